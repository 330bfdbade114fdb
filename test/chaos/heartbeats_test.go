package chaos

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

func TestEverySweepSendsAHeartbeatOnceAMessageIsOverdue(t *testing.T) {
	s := plain()
	// A message that cannot be put back stays hidden for longer than this.
	s.functionTimeout = 15 * time.Minute
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		silence := func() time.Duration {
			actions := w.cloud.Actions()
			i := slices.IndexFunc(actions, func(a awssim.Action) bool { return a.Transition == awssim.Terminating })
			return time.Since(slices.MaxFunc(actions[i].Heartbeats, time.Time.Compare))
		}
		w.must("freeze", "--for", "1h", "--reason", "a frozen drain holds no invocation")
		s.replace(w, w.cloud.Members(workers)[:1])
		time.Sleep(10 * time.Second)
		defer w.cloud.Fail("sqs", http.StatusInternalServerError, "InternalFailure", "injected")()
		time.Sleep(4*time.Minute + 30*time.Second)

		// The sweeps that could get through must not have left the heartbeat to those that cannot.
		restore := w.cloud.Fail("autoscaling", http.StatusBadRequest, "Throttling", "injected")
		time.Sleep(4 * time.Minute)
		require.Greater(t, silence(), 4*time.Minute, "the outage has struck")
		require.Less(t, silence(), 5*time.Minute+10*time.Second)

		restore()
		time.Sleep(70 * time.Second)
		require.Less(t, silence(), 70*time.Second)
	})
}

func TestSweepThatGetsStuckStillSendsTheOtherHeartbeats(t *testing.T) {
	const beat = "RecordLifecycleActionHeartbeat"
	// Each case has one kind of call hang until the sweep's time is up, or fail.
	for name, isStruck := range map[string]func(action string, isAboutFirst bool) bool{
		"messages":      func(action string, _ bool) bool { return action == "SendMessage" },
		"one heartbeat": func(action string, isAboutFirst bool) bool { return isAboutFirst && action == beat },
		"the warm pool": func(action string, _ bool) bool { return action == "DescribeWarmPool" },
	} {
		t.Run(name, func(t *testing.T) {
			s := plain()
			s.warmPool = true
			var struck atomic.Int32
			stuck := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
				_, _, form, _ := cloud.Peek(in)
				if !isStruck(action, form.Get("InstanceId") == cloud.Members(workers)[0].ID) {
					return nil
				}
				if struck.Add(1); action != "DescribeWarmPool" {
					<-in.Context().Done()
				}
				return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
			}}
			direct(t, s, stuck, func(t *testing.T, w *world) {
				leaving := w.cloud.Members(workers)
				for i := range leaving {
					w.cloud.DropNextHook()
					w.cloud.ReplaceRootVolume(leaving[i].ID)
				}
				time.Sleep(90 * time.Second)
				require.Positive(t, struck.Load())
				for _, instance := range leaving[1:] {
					hasHadOne := func(a awssim.Action) bool { return a.Instance == instance.ID && len(a.Heartbeats) > 0 }
					require.True(t, slices.ContainsFunc(w.cloud.Actions(), hasHadOne), "%s has had no heartbeat", instance.ID)
				}
			})
		})
	}
}

func TestSweepSendsNoHeartbeatToAHookThatCannotHoldTheInstance(t *testing.T) {
	s := plain()
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		w.must("freeze", "--for", "1h", "--reason", "the node is to stay held")
		leaving := w.cloud.Members(workers)[0]
		s.replace(w, []awssim.Instance{leaving})
		time.Sleep(5 * time.Minute)
		require.Equal(t, "Terminating:Wait", w.cloud.Instance(leaving.ID).Lifecycle)
		for _, call := range w.cloud.Calls("RecordLifecycleActionHeartbeat") {
			require.False(t, call.Caller == "replacer" && call.Mentions(leaving.ID), call.Error)
		}
	})
}
