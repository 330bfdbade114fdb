package chaos

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// These tests strike at moments that random faults hit only once in hundreds of seeds, or never.

// strike may answer a call in the place of AWS.
type strike func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response

func noStrike(*awssim.Cloud, *http.Request, string) *http.Response { return nil }

func requireEnding(t *testing.T, s *scenario, ending string, fault strike) (counts map[string]int) {
	t.Parallel()
	var mu sync.Mutex
	result := playBriefly(t, s, sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		mu.Lock()
		defer mu.Unlock()
		return fault(cloud, in, action)
	}})
	require.Empty(t, result.violations)
	require.Equal(t, 1, result.counts["ending of "+ending], result.counts)
	return result.counts
}

func rollTo(image string) *scenario {
	s := plain()
	// By then a sweep has described the group as it was.
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, workers, image))
	}}}
	return s
}

// stale keeps the last answer to a question up to the call that it freezes at, and gives that
// answer for half a minute from the first call that passes the test.
func stale(t *testing.T, question, freezeAt string, test func(*awssim.Cloud, *http.Request, string) bool) sabotage {
	var kept []byte
	var frozen bool
	var from time.Time
	return sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		switch frozen = frozen || action == freezeAt; {
		case action == question && time.Since(from) < 30*time.Second:
			return answer(kept)
		case action == question && !frozen:
			kept = answerTo(t, cloud, in)
		case from.IsZero() && test(cloud, in, action):
			from = time.Now()
		}
		return nil
	}}
}

// misreport replaces some text in the answers to that action, while holds is true.
func misreport(t *testing.T, action, truth, shown string, holds func() bool) sabotage {
	return sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, called string) *http.Response {
		if called != action || !holds() {
			return nil
		}
		return answer(bytes.ReplaceAll(answerTo(t, cloud, in), []byte(truth), []byte(shown)))
	}}
}

func answer(body []byte) *http.Response {
	return wire.Stream(http.StatusOK, io.NopCloser(bytes.NewReader(body)))
}

// answerTo makes the call once more than the function does.
func answerTo(t *testing.T, cloud *awssim.Cloud, in *http.Request) []byte {
	response, err := cloud.RoundTrip(in)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	return wire.Copy(&response.Body)
}

const describeGroups = "DescribeAutoScalingGroups"

func TestRollOutlastsAStaleReadBeforeItsRefresh(t *testing.T) {
	var before []byte
	var refusedAt time.Time
	counts := requireEnding(t, rollTo(newImage), "roll: succeeded", func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		switch {
		case action == describeGroups && before == nil:
			before = answerTo(t, cloud, in)
		case action == describeGroups && time.Since(refusedAt) < 30*time.Second:
			return answer(before)
		case action == "StartInstanceRefresh" && refusedAt.IsZero():
			refusedAt = time.Now()
			return cloud.Refusal(in, http.StatusInternalServerError, "InternalFailure")
		}
		return nil
	})
	require.Equal(t, 1, counts["alerts about rolls"])
}

func TestRollOutlastsAStaleReadAfterItsRefresh(t *testing.T) {
	isTheMoment := func(cloud *awssim.Cloud, in *http.Request, action string) bool {
		return action == "Query" && bytes.Contains(wire.Copy(&in.Body), []byte("terminate")) &&
			!slices.ContainsFunc(cloud.Members(workers), func(i awssim.Instance) bool { return i.Image != newImage })
	}
	requireEnding(t, rollTo(newImage), "roll: succeeded", stale(t, describeGroups, "StartInstanceRefresh", isTheMoment).aws)
}

func TestRollbackOutlastsAStaleReadOfTheRefreshThatFailed(t *testing.T) {
	s := rollTo(awssim.BadImage)
	s.autoRoll = false
	for i, verb := range []string{"start", "rollback"} {
		s.incidents = append(s.incidents, incident{
			after:  time.Duration(2+7*i) * time.Minute,
			happen: func(w *world) { require.NoError(w.t, rollCommand(w, verb)) },
		})
	}
	isSecondStart := func(cloud *awssim.Cloud, _ *http.Request, action string) bool {
		return action == "StartInstanceRefresh" && len(cloud.Calls(action)) > 0
	}
	requireEnding(t, s, "roll: succeeded", stale(t, "DescribeInstanceRefreshes", "CancelInstanceRefresh", isSecondStart).aws)
}

func TestQuorumLockOutlastsAStaleRead(t *testing.T) {
	s := plain()
	s.peers, s.incidents = 4, []incident{{after: 70 * time.Second, happen: s.replaceMembers}}
	// Each member is described as in service, and running, for a second after its hook has ended.
	inService, running, completedAt := map[string][]byte{}, map[string][]byte{}, map[string]time.Time{}
	var mu sync.Mutex
	require.Empty(t, playBriefly(t, s, sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		mu.Lock()
		defer mu.Unlock()
		_, _, form, _ := cloud.Peek(in)
		switch group := form.Get("AutoScalingGroupNames.member.1"); {
		case action == "CompleteLifecycleAction" && form.Get("LifecycleHookName") == terminateHook:
			group = form.Get("AutoScalingGroupName")
			completedAt[group] = time.Now()
			inService[group] = fmt.Appendf(nil, `<R><DescribeAutoScalingGroupsResult><AutoScalingGroups><member>`+
				`<AutoScalingGroupName>%s</AutoScalingGroupName><DesiredCapacity>1</DesiredCapacity>`+
				`<Instances><member><InstanceId>%s</InstanceId><LifecycleState>InService</LifecycleState></member></Instances></member>`+
				`</AutoScalingGroups></DescribeAutoScalingGroupsResult></R>`,
				group, cloud.Members(group)[0].ID)
		case action == describeGroups && len(form) == 3 && time.Since(completedAt[group]) < time.Second:
			return answer(inService[group])
		case action == "DescribeInstances" && form.Has("Filter.1.Name"):
			if group = form.Get("Filter.1.Value.1"); time.Since(completedAt[group]) > time.Second {
				running[group] = answerTo(t, cloud, in)
			}
			return answer(running[group])
		case action == "AttachNetworkInterface" && time.Since(cloud.Instance(form.Get("InstanceId")).LaunchedAt) < 20*time.Second:
			return cloud.Refusal(in, http.StatusBadRequest, "IncorrectState")
		}
		return nil
	}}).violations)
}

// requireLaunchAfterOutage takes EC2's volumes away for longer than attach.timeout, from the first attachment on.
func requireLaunchAfterOutage(t *testing.T, afterwards strike) {
	s := plain()
	s.incidents = []incident{{happen: s.replaceMembers}}
	var from time.Time
	requireEnding(t, s, "launch: passed", func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action == "AttachVolume" && from.IsZero() {
			from = time.Now()
		}
		if (action == "AttachVolume" || action == "DescribeVolumes") && time.Since(from) < 6*time.Minute {
			return cloud.Refusal(in, http.StatusBadRequest, "Unavailable")
		}
		return afterwards(cloud, in, action)
	})
}

func TestLaunchOutlastsAnOutageLongerThanItsTimeout(t *testing.T) {
	requireLaunchAfterOutage(t, noStrike)
}

func TestLaunchIsNotAbandonedForALateAttachmentThatHadNoAnswer(t *testing.T) {
	requireLaunchAfterOutage(t, func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action != "AttachVolume" {
			return nil
		}
		answerTo(t, cloud, in)
		return cloud.Refusal(in, http.StatusBadRequest, "NoAnswer")
	})
}

func TestTurnOfAnActionThatHasEndedIsFreed(t *testing.T) {
	s := plain()
	s.incidents = []incident{{happen: func(w *world) {
		_, err := w.table().UpdateQueue(w.t.Context(), store.TurnsQueue, func(queue *store.Queue) error {
			queue.Seize(store.Waiter{Instance: "i-0123456789abcdef0"})
			return nil
		})
		require.NoError(w.t, err)
		s.replace(w, s.inService(w, workers, 1))
	}}}
	requireEnding(t, s, "terminate: drained", noStrike)
}

func TestRollGoesOnWhenEveryWriteOfItIsRepeated(t *testing.T) {
	requireEnding(t, rollTo(newImage), "roll: succeeded", func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action == "PutItem" && bytes.Contains(wire.Copy(&in.Body), []byte(`roll"`)) {
			answerTo(t, cloud, in)
		}
		return nil
	})
}

func TestBadImageIsAbandonedWhileRefreshesCannotBeRead(t *testing.T) {
	var cancelledAt time.Time
	requireEnding(t, rollTo(awssim.BadImage), "roll: failed", func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action == "CancelInstanceRefresh" {
			cancelledAt = time.Now()
		} else if action == "DescribeInstanceRefreshes" && time.Since(cancelledAt) < 2*time.Minute {
			return cloud.Refusal(in, http.StatusBadRequest, "Throttling")
		}
		return nil
	})
}

func TestEndingUnderWayKeepsItsName(t *testing.T) {
	for name, interrupt := range map[string]func(w *world, id string){
		"a late hook message": func(w *world, id string) { w.cloud.Send(drainQueue, hookMessage(id, w.cloud.Token(id, terminateHook))) },
		"an operator":         func(w *world, id string) { w.must("extend", id, "2m") },
	} {
		t.Run(name, func(t *testing.T) {
			s := plain()
			var w *world
			s.incidents = []incident{{happen: func(opened *world) {
				w = opened
				w.cloud.DropNextHook()
				s.replace(w, s.inService(w, workers, 1))
			}}}
			var sentAt time.Time
			requireEnding(t, s, "terminate: drained", func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
				_, _, form, _ := cloud.Peek(in)
				completing := action == "CompleteLifecycleAction" && form.Get("LifecycleHookName") == terminateHook
				switch {
				case completing && sentAt.IsZero():
					sentAt = time.Now()
					interrupt(w, form.Get("InstanceId"))
					// The SDK's pause before it tries again lets the message in first.
					return cloud.Refusal(in, http.StatusBadRequest, "Throttling")
				case action == "DescribeCluster" && time.Since(sentAt) < time.Minute:
					return cloud.Refusal(in, http.StatusBadRequest, "Unavailable")
				}
				return nil
			})
		})
	}
}

func TestEvictionThatIsOnItsWayAsTheInvocationEndsIsNotCutOff(t *testing.T) {
	t.Parallel()
	s := plain()
	// An invocation then works for 4 s.
	s.functionTimeout = 6 * time.Second
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) { s.replace(w, w.cloud.Members(workers)[:1]) }}}
	var sent, cutOff atomic.Int32
	result := playBriefly(t, s, sabotage{kubernetes: func(in *http.Request, r wire.Kubernetes) *http.Response {
		if r.Verb == "evict" && sent.Add(1) == 1 {
			time.Sleep(4200 * time.Millisecond)
			if in.Context().Err() != nil {
				cutOff.Add(1)
			}
		}
		return nil
	}})
	require.Empty(t, result.violations)
	require.Positive(t, sent.Load())
	require.Zero(t, cutOff.Load())
}
