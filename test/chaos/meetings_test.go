package chaos

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// These tests set two features against each other, as the seeds do only now and then.

func TestAlertThatTheTopicRefusesIsSentOnceItIsBack(t *testing.T) {
	s := plain()
	s.onDeadline = "terminate"
	s.block(s.apps[0])
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		restore := w.cloud.Fail("sns", http.StatusInternalServerError, "InternalFailure", "injected")
		leaving := w.cloud.Members(workers)[:1]
		s.replace(w, leaving)
		time.Sleep(30 * time.Minute)
		require.Contains(t, w.stored("terminate", leaving[0].ID), `"closedAt"`)
		require.Empty(t, w.cloud.Notifications(stack+"-alerts"))

		restore()
		time.Sleep(3 * time.Minute)
		var forced []string
		for _, n := range w.cloud.Notifications(stack + "-alerts") {
			if n.Tells("forced", leaving[0].ID) {
				forced = append(forced, n.Message)
			}
		}
		require.Len(t, forced, 1)
		require.Contains(t, forced[0], "This could not be sent at")
	})
}

func TestStepThatLambdaThrottlesWaitsForHalfOfItsTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		throttledFor time.Duration
		stored       string
	}{
		"briefly":  {20 * time.Second, `"outcome":"drained"`},
		"for long": {time.Hour, "TooManyRequestsException"},
	} {
		t.Run(name, func(t *testing.T) {
			s := plain()
			s.stepSettings = "steps: {preDrain: [{name: check, lambda: step, timeout: 50s}]}"
			var until atomic.Pointer[time.Time]
			throttle := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, _ string) *http.Response {
				if !strings.Contains(in.URL.Path, "/functions/step/") {
					return nil
				}
				if until.CompareAndSwap(nil, new(time.Now().Add(c.throttledFor))); time.Now().After(*until.Load()) {
					return nil
				}
				return cloud.Refusal(in, http.StatusTooManyRequests, "TooManyRequestsException")
			}}
			direct(t, s, throttle, func(t *testing.T, w *world) {
				w.cloud.CreateFunction("step", func(context.Context, []byte, string) ([]byte, error) { return []byte("{}"), nil })
				leaving := w.cloud.Members(workers)[:1]
				s.replace(w, leaving)
				time.Sleep(2 * time.Minute)
				require.NotNil(t, until.Load())
				require.Contains(t, w.stored("terminate", leaving[0].ID), c.stored)
			})
		})
	}
}

func TestReleaseKeepsItsNameThroughAnOutageOfTheTableThatOutlastsTheHook(t *testing.T) {
	s := plain()
	s.block(s.apps[0])
	var isAway atomic.Bool
	outage := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, _ string) *http.Response {
		if service, _, _, _ := cloud.Peek(in); service == "dynamodb" && isAway.Load() {
			return cloud.Refusal(in, http.StatusServiceUnavailable, "ServiceUnavailable")
		}
		return nil
	}}
	direct(t, s, outage, func(t *testing.T, w *world) {
		leaving := w.cloud.Members(workers)[:1]
		s.replace(w, leaving)
		time.Sleep(time.Minute)
		isAway.Store(true)
		w.must("release", leaving[0].ID, "--yes")
		time.Sleep(40 * time.Minute)
		isAway.Store(false)
		time.Sleep(3 * time.Minute)
		require.Contains(t, w.stored("terminate", leaving[0].ID), `"outcome":"released"`)
	})
}

func TestSweepSendsTheHeartbeatsOfAnActionWhoseMessagesDoNotGetThrough(t *testing.T) {
	s := plain()
	// A message that cannot be put back stays hidden for longer than this.
	s.functionTimeout = 15 * time.Minute
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		w.must("freeze", "--for", "1h", "--reason", "a frozen drain holds no invocation")
		s.replace(w, w.cloud.Members(workers)[:1])
		time.Sleep(time.Minute)
		defer w.cloud.Fail("sqs", http.StatusInternalServerError, "InternalFailure", "injected")()
		for range 15 {
			time.Sleep(time.Minute)
			for _, a := range w.cloud.Actions() {
				if a.Transition == awssim.Terminating {
					require.WithinDuration(t, time.Now(), slices.MaxFunc(a.Heartbeats, time.Time.Compare), 7*time.Minute)
				}
			}
		}
	})
}

func TestSnapshotThatCouldNotBeRecordedIsNotTakenAgainBeforeItCanShow(t *testing.T) {
	s := plain()
	s.snapshots, s.incidents = 2, []incident{{after: 70 * time.Second, happen: s.replaceMembers}}
	var lostAt time.Time
	requireEnding(t, s, "terminate: drained", func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		switch {
		case action == "CreateSnapshot" && lostAt.IsZero():
			lostAt = time.Now()
		case action == "PutItem" && time.Since(lostAt) < 5*time.Second:
			return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
		case action == "DescribeSnapshots" && time.Since(lostAt) < 50*time.Second:
			return answer([]byte("<DescribeSnapshotsResponse/>"))
		}
		return nil
	})
	require.False(t, lostAt.IsZero())
}

func TestNodeThatIsRegisteredJustBeforeItsLabelIsSeenOutOfItsTargetGroup(t *testing.T) {
	s := plain()
	s.addBalancer()
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) { s.replace(w, w.cloud.Members(workers)[:1]) }}}
	var readings int
	requireEnding(t, s, "terminate: drained", func(_ *awssim.Cloud, _ *http.Request, action string) *http.Response {
		if action != "DescribeTargetHealth" {
			return nil
		} else if readings++; readings == 1 {
			return answer([]byte("<DescribeTargetHealthResponse><DescribeTargetHealthResult/></DescribeTargetHealthResponse>"))
		}
		return nil
	})
	require.Greater(t, readings, 1)
}

func TestRollPlanHasAnOldInstanceThatIsOnItsWayIntoTheWarmPool(t *testing.T) {
	s := plain()
	s.warmPool, s.autoRoll = true, false
	s.block(s.apps[0])
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 2))
		require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, workers, newImage))
		members := w.cloud.Members(workers)
		returning := members[slices.IndexFunc(members, func(i awssim.Instance) bool {
			return strings.HasPrefix(i.Lifecycle, "Warmed:Pending") && i.Image != newImage
		})]
		require.Contains(w.t, w.drainctl("roll", "plan", workers, "--json").text, `"id": "`+returning.ID+`"`)
	}}}
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}

func TestRollSucceedsBesideAnInstanceThatWasRetainedOnItsWayIntoTheWarmPool(t *testing.T) {
	s := plain()
	s.warmPool, s.autoRoll, s.onDeadline = true, false, "retain"
	s.block(s.apps[0])
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 2))
		time.Sleep(s.deadline() + time.Minute)
		isRetained := func(i awssim.Instance) bool { return i.Lifecycle == "Warmed:Pending:Retained" }
		require.True(w.t, slices.ContainsFunc(w.cloud.Members(workers), isRetained))
		s.mends[0](w)
		require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, workers, newImage))
		w.must("roll", "start", workers)
	}}}
	requireEnding(t, s, "roll: succeeded", noStrike)
}

func TestVersionThatARollNeverRanIsNotTakenForGood(t *testing.T) {
	s := steered(func(w *world) {
		w.must("roll", "start", workers, batch)
		require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, batch, awssim.GoodImage))
		plain().replace(w, w.cloud.Members(batch))
		w.awaitRoll(batch, store.Succeeded)
		require.Equal(w.t, "3", documents[store.Roll](w, "group-roll")[batch].Good.Version)
	})
	t.Parallel()
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}

func TestSpotNodeWhoseCordonFailsAtFirstIsCordonedBeforeItCountsAsDrained(t *testing.T) {
	s := plain()
	var failing atomic.Bool
	direct(t, s, sabotage{kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
		if strings.Contains(string(r.Body), `"unschedulable":true`) && failing.Load() {
			return wire.Status(apierrors.NewServiceUnavailable("injected"))
		}
		return nil
	}}, func(t *testing.T, w *world) {
		doomed := w.cloud.Members(workers)[0]
		failing.Store(true)
		w.observer.Doom(doomed.ID)
		w.cloud.Interrupt(doomed.ID, 0)
		time.Sleep(time.Minute)
		require.Contains(t, w.stored("terminate", doomed.ID), `"evicted":`)
		failing.Store(false)
		time.Sleep(30 * time.Second)
		node, err := w.kube.CoreV1().Nodes().Get(t.Context(), doomed.PrivateDNS, metav1.GetOptions{})
		require.NoError(t, err)
		require.True(t, node.Spec.Unschedulable)
	})
}

func TestRollWhoseFirstRefreshIsRefusedDoesNotWaitForThePromotionOfNothing(t *testing.T) {
	s := steered(func(w *world) {
		w.must("roll", "start", workers)
		w.awaitRoll(workers, store.Paused)
		require.Len(w.t, w.cloud.Calls("StartInstanceRefresh"), 1)
	})
	s.rollSettings = ", canary: 25%, canaryTime: 1m, promote: manual"
	var refused atomic.Bool
	requireEnding(t, s, "roll: succeeded", refuse("StartInstanceRefresh", func(string) bool { return !refused.Swap(true) }).aws)
}

func TestPodDeletedForSpotWhileTheTableIsDownIsNamedInTheRecord(t *testing.T) {
	s := plain()
	s.block(s.apps[0])
	var isAway atomic.Bool
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		s.interrupt(w)
		time.Sleep(30 * time.Second)
		isAway.Store(true)
		time.Sleep(4 * time.Minute)
		isAway.Store(false)
		time.Sleep(3 * time.Minute)
		require.NotEmpty(w.t, w.anyTermination(func(r store.Record) bool { return len(r.Drain.Forced) == 1 && r.Outcome != store.Drained }))
	}}}
	t.Parallel()
	require.Empty(t, playBriefly(t, s, sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, _ string) *http.Response {
		if service, _, _, _ := cloud.Peek(in); service == "dynamodb" && isAway.Load() {
			return cloud.Refusal(in, http.StatusServiceUnavailable, "ServiceUnavailable")
		}
		return nil
	}}).violations)
}

func TestNodeThatLeavesTheWarmPoolWhileTheClusterIsDownIsUncordonedAfterwards(t *testing.T) {
	s := plain()
	s.warmPool = true
	requireUncordonedAfterOutage(t, s, func(w *world, beginOutage func()) {
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 2))
		time.Sleep(2 * time.Minute)
		beginOutage()
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 3))
	})
}

func TestNodeThatGetsANewRootVolumeWhileTheClusterIsDownIsUncordonedAfterwards(t *testing.T) {
	requireUncordonedAfterOutage(t, plain(), func(w *world, beginOutage func()) {
		id := w.cloud.Members(workers)[0].ID
		w.cloud.ReplaceRootVolume(id)
		w.insist(100*time.Millisecond, func() error {
			if documents[store.Record](w, "terminate")[id].EndedAt.IsZero() {
				return errors.New("it is not drained")
			}
			return nil
		})
		beginOutage()
	})
}

func requireUncordonedAfterOutage(t *testing.T, s *scenario, leaveAndReturn func(w *world, beginOutage func())) {
	t.Parallel()
	var isDown atomic.Bool
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		leaveAndReturn(w, func() { isDown.Store(true) })
		time.Sleep(6 * time.Minute)
		isDown.Store(false)
	}}}
	result := playBriefly(t, s, sabotage{kubernetes: func(*http.Request, wire.Kubernetes) *http.Response {
		if isDown.Load() {
			return wire.Status(apierrors.NewServiceUnavailable("injected"))
		}
		return nil
	}})
	require.Empty(t, result.violations)
	require.Equal(t, 1, result.counts["ending of launch: not-ready"], result.counts)
}

func TestInvocationThatHasLostItsLeaseDoesNotGiveTheTurnUp(t *testing.T) {
	s := plain()
	s.block(s.apps[0])
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		leaving := w.cloud.Members(workers)[:1]
		s.replace(w, leaving)
		read := func() store.Record { return documents[store.Record](w, "terminate")[leaving[0].ID] }
		time.Sleep(5 * time.Second)
		// A moment before it would stall, another invocation takes over.
		time.Sleep(time.Until(read().Drain.Turns[0].From.Add(s.unit/2 - 50*time.Millisecond)))
		record, err := w.table().Record(w.t.Context(), event.Terminating, leaving[0].ID)
		require.NoError(w.t, err)
		record.Lease = store.Lease{Holder: "another", Until: time.Now().Add(20 * time.Second)}
		require.NoError(w.t, w.table().PutRecord(w.t.Context(), &record))
		time.Sleep(10 * time.Second)
		queue, err := w.table().Queue(w.t.Context(), store.TurnsQueue)
		require.NoError(w.t, err)
		require.True(w.t, queue.Holds(leaving[0].ID))
	}}}
	requireEnding(t, s, "terminate: drained", noStrike)
}

func TestDeadlineDoesNotRunWhileANodeQueuesForAnotherTurn(t *testing.T) {
	s := plain()
	s.nodes, s.autoRoll, s.onDeadline = 16, false, "terminate"
	s.apps[0].Replicas, s.apps[0].Spread, s.apps[0].Annotations = 32, true, map[string]string{"sandbox/ready-after": "30s"}
	s.budgets = s.apps[0].MinAvailable("app", 31)
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		time.Sleep(time.Minute)
		s.replace(w, w.cloud.Members(workers)[:12])
		time.Sleep(30 * time.Minute)
		var longestWait time.Duration
		for _, record := range documents[store.Record](w, "terminate") {
			require.Equal(t, store.Drained, record.Outcome, record.Detail)
			if turns := record.Drain.Turns; len(turns) > 1 {
				longestWait = max(longestWait, turns[1].From.Sub(turns[0].Until))
			}
		}
		require.Greater(t, longestWait, s.deadline())
	})
}
