package chaos

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// blueGreen is asleep, with that strategy for the workers.
func blueGreen(rollSettings string) *scenario {
	s := asleep("")
	s.workersRoll = "strategy: blue-green" + rollSettings
	return s
}

func (w *world) inStandby() []string {
	return idsOf(slices.DeleteFunc(w.cloud.Members(workers), func(i awssim.Instance) bool { return i.Lifecycle != "Standby" }))
}

// beginRoll returns the workers as they were.
func (w *world) beginRoll(image string, flags ...string) []awssim.Instance {
	before := w.cloud.Members(workers)
	w.release(workers, image)
	w.must(append([]string{"roll", "start", workers}, flags...)...)
	return before
}

func (w *world) awaitBake() {
	w.insist(time.Second, func() error {
		require.True(w.t, w.roll(workers).State.IsUnderWay(), w.roll(workers).Reason)
		return w.unless(!w.roll(workers).BakesUntil.IsZero())
	})
}

func (w *world) unless(holds bool) error {
	if holds {
		return nil
	}
	return fmt.Errorf("%s %+v", w.stored("group-roll", workers), documents[store.Replacement](w, "replacement"))
}

// requireRolled waits for the roll's end, and for its old nodes to have gone.
func (w *world) requireRolled(nodes int) {
	w.insist(3*time.Second, func() error { return w.unless(!w.roll(workers).State.IsUnderWay()) })
	require.Equal(w.t, store.Succeeded, w.roll(workers).State, w.roll(workers).Reason)
	time.Sleep(2 * time.Minute)
	require.Equal(w.t, []int{nodes, nodes, 0}, []int{w.desired(workers), len(w.running(newImage)), len(w.inStandby())})
	require.Empty(w.t, w.running(awssim.GoodImage))
	for _, id := range w.running(newImage) {
		require.NotContains(w.t, w.node(w.cloud.Instance(id)).Annotations, noScaleDown)
	}
}

func TestBlueGreenKeepsTheOldNodesForTenMinutesAfterTheLastDrain(t *testing.T) {
	acted(t, blueGreen(""), func(w *world) {
		w.release(workers, newImage)
		require.Regexp(w.t, `(?s)blue-green, with at most 4 extra instances.*instance-hours`, w.must("roll", "plan", workers))
		before := w.beginRoll(newImage)
		require.Contains(w.t, w.refused("roll", "start", workers, "--strategy", "refresh"), "another strategy")
		w.awaitBake()
		time.Sleep(9 * time.Minute)
		require.Equal(w.t, idsOf(before), w.inStandby())
		require.Contains(w.t, w.must("roll", "status"), "4 old nodes drained and kept")
		require.Contains(w.t, w.refused("replace", "--cancel", before[0].ID), "is part of the roll")
		require.Empty(w.t, w.cloud.Calls("TerminateInstanceInAutoScalingGroup"))
		w.requireRolled(4)
		require.Empty(w.t, w.cloud.Calls("StartInstanceRefresh"))
		moves := 0
		for _, record := range documents[store.Record](w, "terminate") {
			moves += record.Drain.Evicted
		}
		require.Equal(w.t, 3, moves, "each pod moves once")
		require.Equal(w.t, []string{"roll-succeeded"}, w.told())
	})
}

func TestBlueGreenWithNoBakeCostsAtMostTwiceItsSurge(t *testing.T) {
	s := blueGreen(", bakeTime: 0s, surge: 25%")
	s.nodes, s.apps[0].Replicas, s.apps[0].Annotations = 8, 8, map[string]string{"sandbox/ready-after": "50s"}
	acted(t, s, func(w *world) {
		w.beginRoll(newImage)
		most := 0
		w.insist(time.Second, func() error {
			most = max(most, len(w.cloud.Members(workers)))
			return w.unless(!w.roll(workers).State.IsUnderWay())
		})
		require.Equal(w.t, 8+2*2, most, "one batch boots while another drains")
		w.requireRolled(8)
	})
}

func TestBlueGreenLosesNoGoodNodeToABadImage(t *testing.T) {
	t.Parallel()
	alarm := func(w *world) {
		w.awaitBake()
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		time.Sleep(20 * time.Second)
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
	}
	for name, c := range map[string]struct {
		image, reason string
		edit          func(*scenario)
		strike        func(*world)
	}{
		"it never joins": {image: awssim.BadImage, reason: "was not Ready"},
		"it breaks a DaemonSet": {image: awssim.CrashingImage, reason: "default/agent", edit: func(s *scenario) {
			s.others, s.otherPods = manifest.App{Name: "agent"}.DaemonSet(), 4
		}},
		"its pods crash": {image: awssim.CrashingImage, reason: "default/app"},
		"its nodes die": {image: newImage, reason: "has vanished", strike: func(w *world) {
			w.awaitBake()
			for _, id := range w.running(newImage) {
				w.kill(id)
			}
		}},
		"only an alarm shows it": {image: newImage, reason: "the alarm errors", strike: alarm},
	} {
		for bounds, size := range map[string][2]int32{"with room": {0, 10}, "at its maximum": {3, 4}, "with min = max": {4, 4}} {
			t.Run(name+", "+bounds, func(t *testing.T) {
				s := blueGreen("")
				if c.edit != nil {
					c.edit(s)
				}
				acted(t, s, func(w *world) {
					w.bound(size[0], size[1])
					serving, before := w.serving(), w.beginRoll(c.image)
					end := w.begin("roll", "status", workers, "--wait")
					if c.strike != nil {
						c.strike(w)
					}
					require.Regexp(w.t, "ended as failed: .*"+c.reason+".*It is being rolled back to", end().text)
					w.insist(3*time.Second, func() error {
						return w.unless(w.roll(workers).Rollback && !w.roll(workers).State.IsUnderWay() && w.inStandby() == nil)
					})
					w.awaitUndone(4)
					if size[0] < size[1] {
						require.Equal(w.t, idsOf(before), w.running(awssim.GoodImage), "the very same machines")
					}
					require.Equal(w.t, []int{serving, 4}, []int{w.serving(), w.desired(workers)})
					require.Len(w.t, w.cloud.Notifications(stack+"-alerts"), 1, w.alerts())
					for _, instance := range w.cloud.Members(workers) {
						require.False(w.t, w.node(instance).Spec.Unschedulable)
						require.Empty(w.t, w.node(instance).Spec.Taints)
					}
				})
			})
		}
	}
}

func TestBlueGreenGivesTheOldNodesBackOnCommand(t *testing.T) {
	t.Parallel()
	for name, giveUp := range map[string]func(*world){
		"rollback":              func(w *world) { w.must("roll", "rollback", "--wait") },
		"cancel":                func(w *world) { w.must("roll", "cancel") },
		"the group points back": func(w *world) { w.pointAt("1") },
	} {
		t.Run(name, func(t *testing.T) {
			acted(t, blueGreen(""), func(w *world) {
				before := w.beginRoll(newImage)
				w.awaitBake()
				giveUp(w)
				w.insist(time.Second, func() error { return w.unless(len(w.cloud.Members(workers)) == 4) })
				time.Sleep(3 * time.Minute)
				require.Equal(w.t, idsOf(before), w.running(awssim.GoodImage))
				require.Len(w.t, documents[store.Record](w, "launch"), 4, "nothing boots")
				require.Equal(w.t, []int{3, 4}, []int{w.serving(), w.desired(workers)})
			})
		})
	}
}

func TestFailedBlueGreenRollThatIsNotRolledBackKeepsItsOldNodes(t *testing.T) {
	s := blueGreen("")
	s.goesBack = false
	acted(t, s, func(w *world) {
		before := w.beginRoll(newImage)
		w.awaitBake()
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		time.Sleep(30 * time.Minute)
		require.Equal(w.t, idsOf(before), w.inStandby())
		require.Equal(w.t, []string{"roll-failed"}, w.told())
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		w.must("roll", "resume")
		w.requireRolled(4)
	})
}

// resumedBehindBatch runs the script once the workers' failed roll has been resumed, and is queued behind another. The
// script must cancel it.
func resumedBehindBatch(t *testing.T, script func(*world)) {
	s := blueGreen("")
	s.goesBack, s.batchNodes, s.groupSettings = false, 2, "  - name: "+batch+"\n"
	acted(t, s, func(w *world) {
		before := w.beginRoll(newImage)
		w.awaitBake()
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		w.awaitRoll(workers, store.Failed)
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		w.release(batch, newImage)
		w.must("roll", "start", batch)
		w.must("roll", "resume", workers)
		require.Equal(w.t, store.Queued, w.roll(workers).State)
		script(w)
		time.Sleep(15 * time.Minute)
		require.Empty(w.t, w.inStandby())
		require.Equal(w.t, idsOf(before), w.running(awssim.GoodImage))
	})
}

func TestResumedRollThatAnotherGroupStopsHasFailedAgain(t *testing.T) {
	resumedBehindBatch(t, func(w *world) {
		w.must("roll", "cancel", batch)
		time.Sleep(2 * time.Minute)
		require.Equal(w.t, store.Failed, w.roll(workers).State)
		require.Contains(w.t, w.alerts(), "the roll of workers has ended as failed: not continued, because the roll of batch")
		w.must("roll", "cancel", workers)
	})
}

func TestCancellingAllRollsDoesNotFailAResumedOneFirst(t *testing.T) {
	resumedBehindBatch(t, func(w *world) {
		w.must("roll", "cancel")
		time.Sleep(2 * time.Minute)
		require.NotContains(w.t, w.alerts(), "because the roll of")
	})
}

func TestPauseAndResumeDoNotLetARollPassTheQueue(t *testing.T) {
	resumedBehindBatch(t, func(w *world) {
		w.must("roll", "pause")
		w.must("roll", "resume")
		require.Regexp(w.t, "paused .* waiting for the roll of batch", w.must("roll", "status", workers))
		require.True(w.t, w.roll(batch).State.IsActive())
		w.must("roll", "cancel")
	})
}

func TestRollFailsUntilTheInstanceThatNeverJoinedIsTerminated(t *testing.T) {
	s := blueGreen("")
	s.goesBack = false
	var neverJoins atomic.Bool
	s.boot = func(m *kubelet.Machine) { m.NeverJoins = neverJoins.Load() }
	acted(t, s, func(w *world) {
		w.beginRoll(newImage)
		w.awaitBake()
		neverJoins.Store(true)
		w.resize(workers, 1)
		time.Sleep(10 * time.Second)
		id := slices.DeleteFunc(w.cloud.Members(workers), func(i awssim.Instance) bool { return i.Lifecycle != "Pending:Wait" })[0].ID
		neverJoins.Store(false)
		w.awaitRoll(workers, store.Failed)
		require.Contains(w.t, w.refused("roll", "resume", "--wait"), id+" is in service, but has no Node")
		w.kill(id)
		w.must("roll", "resume")
		w.requireRolled(5)
	})
}

func TestBlueGreenCanaryIsAnExactCountAcrossZones(t *testing.T) {
	s := blueGreen(", canary: 30%, promote: manual")
	s.nodes, s.zones = 6, []string{"us-east-1a", "us-east-1b", "us-east-1c"}
	acted(t, s, func(w *world) {
		w.beginRoll(newImage)
		w.awaitRoll(workers, store.Paused)
		time.Sleep(20 * time.Minute)
		canaries := w.inStandby()
		require.Len(w.t, canaries, 2)
		require.NotEqual(w.t, w.cloud.Instance(canaries[0]).Zone, w.cloud.Instance(canaries[1]).Zone)
		w.must("roll", "promote")
		w.awaitBake()
		began := time.Now()
		require.Contains(w.t, w.must("roll", "promote", "--wait"), "its bake time is over")
		require.WithinDuration(w.t, began, time.Now(), 2*time.Minute)
		w.requireRolled(6)
	})
}

func TestPausedBlueGreenRollChoosesNoFurtherNode(t *testing.T) {
	acted(t, blueGreen(", bakeTime: 1m"), func(w *world) {
		w.beginRoll(newImage)
		time.Sleep(10 * time.Second)
		w.must("roll", "pause")
		time.Sleep(15 * time.Minute)
		require.Equal(w.t, []int{2, 2}, []int{len(w.inStandby()), w.roll(workers).Kept})
		w.must("roll", "resume")
		w.requireRolled(4)
	})
}

func TestBlockedNodeIsPassedOverAndNamed(t *testing.T) {
	s := blueGreen(", surge: 25%")
	stuck := manifest.App{Name: "stuck", Replicas: 2}
	s.apps, s.budgets = append(s.apps, stuck), stuck.MinAvailable("stuck", 2)
	acted(t, s, func(w *world) {
		w.beginRoll(newImage, "--ignore-blockers")
		time.Sleep(time.Hour)
		blocked := w.inStandby()
		require.Len(w.t, blocked, 2)
		require.Len(w.t, w.cloud.Members(workers), 6, "the others have been replaced, and have gone")
		require.Regexp(w.t, "blocked: .*"+blocked[0], w.must("roll", "status"))
		require.Regexp(w.t, "deadline", w.alerts())
		require.NoError(w.t, w.plane.Apply(w.t.Context(), stuck.MinAvailable("stuck", 1)))
		w.requireRolled(4)
	})
}

func TestLaunchThatEC2RefusesStopsABlueGreenRoll(t *testing.T) {
	t.Parallel()
	for _, refusal := range []string{
		"You have requested more vCPU capacity than your current vCPU limit of 32 allows.",
		"There are not enough free addresses in subnet 'subnet-1' to satisfy the requested number of instances.",
	} {
		t.Run(refusal[:20], func(t *testing.T) {
			acted(t, blueGreen(""), func(w *world) {
				w.cloud.SetQuirks(awssim.Quirks{LaunchError: refusal})
				w.beginRoll(newImage)
				time.Sleep(3 * time.Minute)
				require.Equal(w.t, []string{"roll-failed"}, w.told())
				require.Contains(w.t, w.alerts(), refusal)
				require.Equal(w.t, 3, w.serving())
				w.cloud.SetQuirks(awssim.Quirks{})
				w.must("roll", "resume")
				w.requireRolled(4)
			})
		})
	}
}

func TestBlueGreenBesideOtherThings(t *testing.T) {
	t.Parallel()
	resize := func(size int) func(*world) {
		return func(w *world) { require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, size)) }
	}
	reclaim := func(pick func(*world) []string) func(*world) {
		return func(w *world) {
			id := pick(w)[0]
			w.observer.Doom(id)
			w.cloud.Interrupt(id, 0)
		}
	}
	for name, c := range map[string]struct {
		happen func(*world)
		nodes  int
	}{
		"a scale-out":        {resize(6), 6},
		"a scale-in":         {resize(3), 3},
		"Spot takes old one": {reclaim((*world).inStandby), 4},
		"Spot takes new one": {reclaim(func(w *world) []string { return w.running(newImage) }), 4},
		"min = max":          {func(w *world) { w.bound(4, 4) }, 4},
	} {
		for when, await := range map[string]func(*world){
			"in mid-roll": func(w *world) { w.until(func() bool { return w.running(newImage) != nil }) }, "in the bake": (*world).awaitBake,
		} {
			t.Run(name+" "+when, func(t *testing.T) {
				acted(t, blueGreen(""), func(w *world) {
					w.beginRoll(newImage)
					await(w)
					c.happen(w)
					w.requireRolled(c.nodes)
				})
			})
		}
	}
}

func TestRollbackAfterAScaleInLeavesTheGroupTheSizeThatWasAskedFor(t *testing.T) {
	acted(t, blueGreen(""), func(w *world) {
		w.beginRoll(newImage)
		w.awaitBake()
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 3))
		time.Sleep(2 * time.Minute)
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		w.awaitUndone(3)
		require.Equal(w.t, 3, w.desired(workers))
	})
}

func TestBlueGreenRenewsTheWarmPoolFirst(t *testing.T) {
	s := blueGreen("")
	s.warmPool = true
	acted(t, s, func(w *world) {
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 3))
		time.Sleep(3 * time.Minute)
		w.beginRoll(newImage)
		w.awaitBake()
		require.Len(w.t, w.cloud.Calls("EnterStandby"), 3)
		w.requireRolled(3)
	})
}

func TestBlueGreenKeepsAHealthyTargetThereAndBack(t *testing.T) {
	s := withIngress(time.Minute, 0, nil)
	s.batchNodes, s.goesBack = 3, true
	acted(t, s, func(w *world) {
		before := w.cloud.Members(batch)
		w.release(batch, newImage)
		w.must("roll", "start", batch, "--strategy", "blue-green")
		w.requireServedUntil(func() bool { return !w.roll(batch).BakesUntil.IsZero() })
		require.Equal(w.t, 3, w.desired(batch))
		w.must("roll", "rollback", batch)
		w.requireServedUntil(func() bool { return w.roll(batch).State == store.Succeeded })
		require.Equal(w.t, idsOf(before), idsOf(w.cloud.Members(batch)))
		require.Equal(w.t, 3, w.desired(batch))
	})
}

func TestBlueGreenRefusesAGroupWithAttachments(t *testing.T) {
	acted(t, plain(), func(w *world) {
		w.release("member-a", newImage)
		require.Contains(w.t, w.refused("roll", "plan", "member-a", "--strategy", "blue-green"), "needs the old one's volumes")
		require.Contains(w.t, w.refused("roll", "start", "member-a", "--strategy", "blue-green"), "needs the old one's volumes")
		require.Contains(w.t, w.refused("roll", "start", "--strategy", "green"), "takes refresh or blue-green")
	})
}

func TestReplaceInABakeTimeNamesCommandsThatEndIt(t *testing.T) {
	acted(t, blueGreen(""), func(w *world) {
		w.beginRoll(newImage)
		w.awaitBake()
		require.Contains(w.t, w.refused("replace", w.running(newImage)[0], "--yes"), "drainctl roll promote")
	})
}
