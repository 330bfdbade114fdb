package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// asleep has four nodes, an alarm, and the default for roll.autoRollback.
func asleep(rollSettings string) *scenario {
	s := sized(4, ", alarms: [errors]"+rollSettings)
	s.goesBack = true
	s.prepare(func(w *world) { w.cloud.PutAlarm("errors", "MetricAlarm", "OK") })
	return s
}

// told lists the kinds of the alerts about rolls.
func (w *world) told() (kinds []string) {
	for _, n := range w.cloud.Notifications(stack + "-alerts") {
		if strings.HasPrefix(n.Attributes["kind"], "roll") {
			kinds = append(kinds, n.Attributes["kind"])
		}
	}
	return kinds
}

func (w *world) awaitUndone(nodes int) {
	w.insist(3*time.Second, func() error {
		if roll := w.roll(workers); !roll.Rollback || roll.State.IsUnderWay() {
			return fmt.Errorf("not rolled back: %s", w.stored("group-roll", workers))
		}
		return nil
	})
	require.Equal(w.t, store.Succeeded, w.roll(workers).State, w.roll(workers).Reason)
	time.Sleep(3 * time.Minute)
	require.Equal(w.t, idsOf(w.cloud.Members(workers)), w.running(awssim.GoodImage))
	require.Len(w.t, w.running(awssim.GoodImage), nodes)
	require.Contains(w.t, w.must("groups", workers), "version 1")
	require.Equal(w.t, []string{"rolled-back"}, w.told())
}

func TestBadImageUndoesItself(t *testing.T) {
	withDaemon := asleep("")
	withDaemon.others, withDaemon.otherPods = manifest.App{Name: "agent"}.DaemonSet(), 4
	for name, c := range map[string]struct {
		s      *scenario
		image  string
		reason string
		// strike follows the first new node's entering service.
		strike func(w *world, id string)
	}{
		"it never joins":        {asleep(""), awssim.BadImage, "was not Ready", nil},
		"it breaks a DaemonSet": {withDaemon, awssim.CrashingImage, "default/agent", nil},
		"its nodes die":         {asleep(", bakeTime: 10m"), newImage, "has vanished", (*world).kill},
		"only an alarm shows it": {asleep(", bakeTime: 10m"), newImage, "the alarm errors", func(w *world, _ string) {
			w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			acted(t, c.s, func(w *world) {
				serving := w.serving()
				w.release(workers, c.image)
				end := w.begin("roll", "start", workers, "--wait")
				if c.strike != nil {
					w.until(func() bool { return w.running(c.image) != nil })
					c.strike(w, w.running(c.image)[0])
				}
				waited := end()
				require.False(w.t, waited.succeeded)
				require.Regexp(w.t, "ended as failed: .*"+c.reason+".*It is being rolled back to", waited.text)
				require.GreaterOrEqual(w.t, len(w.running(awssim.GoodImage)), 2, "it costs at most the first batch")
				w.awaitUndone(4)
				require.Equal(w.t, serving, w.serving())
			})
		})
	}
}

func TestRollbackThatAnAlarmBeganStopsWhenItClears(t *testing.T) {
	acted(t, asleep(", bakeTime: 10m"), func(w *world) {
		w.release(workers, newImage)
		w.must("roll", "start", workers)
		w.until(func() bool { return len(w.running(newImage)) == 4 && len(w.cloud.Members(workers)) == 4 })
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		w.until(func() bool { return w.roll(workers).Rollback })
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		time.Sleep(10 * time.Minute)
		require.Contains(w.t, w.roll(workers).Reason, "has cleared")
		require.Len(w.t, w.running(newImage), 4)
		w.must("roll", "resume", "--wait")
		require.Len(w.t, w.running(awssim.GoodImage), 4)
	})
}

func TestGroupThatARollbackCouldHarmOnlyStops(t *testing.T) {
	acted(t, asleep(""), func(w *world) {
		w.release("member-a", newImage)
		w.must("roll", "start", "member-a")
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		w.awaitRoll("member-a", store.Failed)
		require.Contains(w.t, w.roll("member-a").Reason, "It is not rolled back, since the group has volumes")
		time.Sleep(5 * time.Minute)
		require.Equal(w.t, []string{"roll-failed"}, w.told())
		require.Len(w.t, w.cloud.Calls("StartInstanceRefresh"), 1)
	})
}

func TestFailedVersionIsRefusedUntilItIsRetried(t *testing.T) {
	acted(t, asleep(""), func(w *world) {
		w.release(workers, awssim.BadImage)
		w.must("roll", "start", workers)
		w.awaitUndone(4)
		w.pointAt("2")
		const earlier = "its roll failed: i-.* was not Ready"
		require.Regexp(w.t, earlier, w.refused("roll", "plan", workers))
		require.Regexp(w.t, earlier, w.refused("roll", "start", workers))
		require.Regexp(w.t, earlier, w.refused("replace", w.running(awssim.GoodImage)[0], "--yes"))
		w.must("replace", w.running(awssim.GoodImage)[0], "--yes", "--retry-failed")
		w.drainctl("replace", "--cancel", "--wait")
		w.must("roll", "start", workers, "--retry-failed")
		w.must("roll", "rollback", "--wait")
	})
}

func TestAutomaticRollRefusesAFailedVersionThatComesBack(t *testing.T) {
	t.Parallel()
	s := asleep("")
	s.incidents = []incident{{happen: func(w *world) {
		w.release(workers, awssim.BadImage)
		w.awaitUndone(4)
		w.pointAt("2")
		time.Sleep(5 * time.Minute)
		require.Equal(w.t, []string{"rolled-back", "roll-refused"}, w.told())
		require.Len(w.t, w.cloud.Calls("StartInstanceRefresh"), 2)
		w.pointAt("1")
	}}}
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}

// pointAt is what the next terraform apply does.
func (w *world) pointAt(version string) {
	_, err := w.scaling().UpdateAutoScalingGroup(w.t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: new(workers),
		LaunchTemplate:       &types.LaunchTemplateSpecification{LaunchTemplateName: new(workers), Version: &version},
	})
	require.NoError(w.t, err)
}

func TestInstanceOfAVersionThatWasGivenUpIsAbandonedAtOnce(t *testing.T) {
	for name, revert := range map[string]func(*world){
		"by a rollback":      func(w *world) { w.must("roll", "rollback", "--wait") },
		"by another version": func(w *world) { w.release(workers, newImage); w.must("roll", "start", workers, "--wait") },
	} {
		t.Run(name, func(t *testing.T) {
			acted(t, asleep(""), func(w *world) {
				w.release(workers, awssim.BadImage)
				w.must("roll", "start", workers)
				time.Sleep(20 * time.Second)
				began, bad := time.Now(), w.cloud.Members(workers)[4].ID
				revert(w)
				launch := documents[store.Record](w, "launch")[bad]
				require.Equal(w.t, store.Abandoned, launch.Outcome, launch.Detail)
				require.WithinDuration(w.t, began, launch.EndedAt, 40*time.Second)
			})
		})
	}
}

func TestRollThatFailsInAFreezePagesAndIsNotForgivenByAnotherStart(t *testing.T) {
	acted(t, asleep(", bakeTime: 10m"), func(w *world) {
		w.release(workers, newImage)
		w.must("roll", "start", workers)
		w.until(func() bool { return len(w.running(newImage)) == 4 && len(w.cloud.Members(workers)) == 4 })
		w.must("freeze", "--for", "5m", "--reason", "an incident")
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		w.awaitRoll(workers, store.Failed)
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		time.Sleep(6 * time.Minute)
		require.Equal(w.t, []string{"roll-failed"}, w.told())
		require.Contains(w.t, w.refused("roll", "start", workers), "--retry-failed")
	})
}

func TestBadImageUndoesItselfThoughItsRollHasFailedForAnotherReason(t *testing.T) {
	for _, strategy := range []string{"refresh", "blue-green"} {
		for _, image := range []string{awssim.CrashingImage, awssim.BadImage, newImage} {
			t.Run(strategy+" "+image, func(t *testing.T) {
				s := asleepWithAgents()
				acted(t, s, func(w *world) {
					w.failForADrain(image, "--strategy", strategy)
					// The group goes on launching the new version.
					s.replace(w, s.inService(w, workers, 2))
					time.Sleep(30 * time.Minute)
					if image == newImage {
						require.Equal(w.t, store.Failed, w.roll(workers).State)
						w.must("roll", "cancel")
						return
					}
					require.Empty(w.t, w.running(image))
					require.Equal(w.t, awssim.GoodImage, w.cloud.Setup(workers).Image)
					require.Equal(w.t, 3+4, w.serving(), "the app's pods and the agent's")
					require.Equal(w.t, []string{"roll-failed", "roll-failed", "rolled-back"}, w.told(), "a page, its all-clear and a notice")
				})
			})
		}
	}
}

// failForADrain starts a roll, and fails it before any node has been replaced.
func (w *world) failForADrain(image string, flags ...string) {
	w.release(workers, image)
	w.must(append([]string{"roll", "start", workers}, flags...)...)
	time.Sleep(5 * time.Second)
	failure := store.RollFailure{At: time.Now(), Reason: "a drain keeps failing"}
	require.NoError(w.t, w.table().NoteRollFailure(w.t.Context(), workers, failure))
	w.awaitRoll(workers, store.Failed)
}

func asleepWithAgents() *scenario {
	s := asleep("")
	s.others, s.otherPods = manifest.App{Name: "agent"}.DaemonSet(), s.nodes
	return s
}

func TestAlarmBeforeAnyNewNodeDoesNotEndTheJudgingOfAFailedRoll(t *testing.T) {
	s := asleepWithAgents()
	acted(t, s, func(w *world) {
		w.failForADrain(awssim.CrashingImage)
		time.Sleep(2 * time.Minute)
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		time.Sleep(5 * time.Minute)
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		require.Equal(w.t, store.Failed, w.roll(workers).State)
		s.replace(w, s.inService(w, workers, 2))
		time.Sleep(20 * time.Minute)
		require.Empty(w.t, w.running(awssim.CrashingImage))
	})
}

func TestFailedRollIsNotBlamedForNodesOfALaterVersion(t *testing.T) {
	s := asleepWithAgents()
	acted(t, s, func(w *world) {
		w.failForADrain(newImage)
		time.Sleep(2 * time.Minute)
		w.release(workers, awssim.CrashingImage)
		s.replace(w, s.inService(w, workers, 1))
		time.Sleep(10 * time.Minute)
		require.Empty(w.t, w.roll(workers).Failed)
		require.Equal(w.t, []string{"roll-failed"}, w.told())
		w.release(workers, newImage)
	})
}

func TestForcedRollThatAnAlarmFailsPagesOnceAndBlamesNoVersion(t *testing.T) {
	acted(t, asleep(", bakeTime: 10m"), func(w *world) {
		w.must("roll", "start", workers, "--force")
		time.Sleep(2 * time.Minute)
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		time.Sleep(10 * time.Minute)
		require.Empty(w.t, w.roll(workers).Failed)
		require.Equal(w.t, []string{"roll-failed"}, w.told())
	})
}

func TestResumeFailsIfItsRollIsRolledBackInstead(t *testing.T) {
	s := asleep("")
	acted(t, s, func(w *world) {
		w.failForADrain(newImage)
		s.replace(w, s.inService(w, workers, 1))
		time.Sleep(3*time.Minute + 20*time.Second)
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		require.Contains(w.t, w.refused("roll", "resume", "--wait"), "was rolled back")
	})
}

func TestRollWhoseOldNodesOthersTerminateDoesNotSucceedWithoutAReadyNode(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]int{"during the roll": 0, "before it, but for one": 2} {
		t.Run(name, func(t *testing.T) {
			s := sized(3, "")
			s.autoRoll, s.goesBack = false, true
			var isFree atomic.Bool
			busy := refuse("StartInstanceRefresh", func(string) bool { return !isFree.Load() })
			direct(t, s, busy, func(t *testing.T, w *world) {
				old := w.cloud.Members(workers)
				w.release(workers, awssim.BadImage)
				for _, instance := range old[:before] {
					w.kill(instance.ID)
				}
				time.Sleep(10 * time.Minute)
				w.must("roll", "start", workers, "--ignore-blockers")
				for _, instance := range old[before:] {
					w.kill(instance.ID)
				}
				time.Sleep(4 * time.Minute)
				require.NotEqual(t, store.Succeeded, w.roll(workers).State)
				isFree.Store(true)
				time.Sleep(30 * time.Minute)
				require.Len(t, w.running(awssim.GoodImage), 3)
			})
		})
	}
}

func TestDrainThatARollbackFreesPagesNobody(t *testing.T) {
	s := asleep("")
	s.isAsleep, s.maxConcurrent, s.nodes, s.apps[0].Replicas = true, 50, 2, 4
	s.budgets = s.apps[0].MaxUnavailable(1)
	acted(t, s, func(w *world) {
		w.beginRoll(awssim.CrashingImage)
		w.awaitUndone(2)
		for _, sent := range w.cloud.Notifications(stack + "-alerts") {
			require.NotEqual(w.t, "page", sent.Attributes["severity"], sent.Message)
		}
	})
}

func TestRetainedNodeWhoseVersionIsRolledBackTakesNoPods(t *testing.T) {
	s := sized(4, "")
	s.onDeadline, s.stepSettings = "retain", "steps: {preDrain: [{name: check, lambda: step, timeout: 50s}]}"
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		var isFixed atomic.Bool
		var bad atomic.Pointer[awssim.Instance]
		w.cloud.CreateFunction("step", func(_ context.Context, payload []byte, _ string) ([]byte, error) {
			for _, m := range w.cloud.Members(workers) {
				if !isFixed.Load() && m.Image == newImage && bytes.Contains(payload, []byte(m.ID)) {
					bad.Store(&m)
					return nil, errors.New("the check has failed")
				}
			}
			return []byte("{}"), nil
		})
		w.beginRoll(newImage)
		w.until(func() bool { return len(w.running(newImage)) > 0 })
		s.replace(w, []awssim.Instance{{ID: w.running(newImage)[0]}})
		w.awaitRoll(workers, store.Failed)
		isFixed.Store(true)
		w.must("roll", "rollback", workers, "--wait")
		time.Sleep(3 * time.Minute)
		require.Equal(t, "Terminating:Retained", w.cloud.Instance(bad.Load().ID).Lifecycle)
		require.Contains(t, fmt.Sprint(w.node(*bad.Load()).Spec.Taints), "NoSchedule")
	})
}
