package chaos

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

func TestGateDoesNotTrustAReadyConditionFromTheLastBoot(t *testing.T) {
	t.Parallel()
	// Each way stops the instance, and returns when it is about to boot again.
	ways := map[string]func(w *world, id string){
		"warm pool": func(w *world, id string) {
			w.resize(workers, -1)
			w.insist(time.Second, func() error { return w.unless(w.cloud.Instance(id).Lifecycle == "Warmed:Stopped") })
			w.resize(workers, 1)
		},
		"new root volume": func(w *world, id string) {
			w.cloud.ReplaceRootVolume(id)
			w.insist(100*time.Millisecond, func() error { return w.unless(w.cloud.Instance(id).Lifecycle != "ReplacingRootVolume:Wait") })
		},
	}
	for name, reboot := range ways {
		for _, joins := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, kubelet starts: %t", name, joins), func(t *testing.T) {
				s := plain()
				s.warmPool, s.autoRoll = name == "warm pool", false
				var isBroken atomic.Bool
				s.boot = func(m *kubelet.Machine) { m.JoinAfter, m.NeverJoins = 0, m.Running && isBroken.Load() }
				direct(t, s, sabotage{}, func(t *testing.T, w *world) {
					time.Sleep(2 * time.Minute)
					members := w.cloud.Members(workers)
					id := members[0].ID
					w.protect(idsOf(members[1:])...)
					isBroken.Store(!joins)
					reboot(w, id)
					require.True(t, kubelet.IsReady(w.node(members[0])), "Kubernetes has yet to notice that the machine stopped")
					time.Sleep(10 * time.Second)
					require.Equal(t, joins, w.cloud.Instance(id).Lifecycle == "InService")
					require.Equal(t, joins, !w.node(members[0]).Spec.Unschedulable, "pods may be sent only to a kubelet that runs")
					time.Sleep(2 * time.Minute)
					require.Equal(t, joins, w.cloud.Instance(id).Lifecycle == "InService")
				})
			})
		}
	}
}

func TestNodeIsUncordonedIfSomeoneElseAdmitsItWhileTheGateDoubtsIt(t *testing.T) {
	s := plain()
	s.autoRoll = false
	s.boot = func(m *kubelet.Machine) { m.JoinAfter = 20 * time.Second }
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		time.Sleep(2 * time.Minute)
		instance := w.leaveAndReturn()
		w.insist(time.Second, func() error { return w.unless(strings.Contains(w.stored("launch", instance.ID), "has not reported")) })
		w.completeAsSomeoneElse("launch", instance.ID)
		time.Sleep(5 * time.Minute)
		require.Contains(t, w.stored("launch", instance.ID), `"released"`)
		require.False(t, w.node(instance).Spec.Unschedulable)
	})
}

// completeAsSomeoneElse ends the action of the hook "launch" or "terminate" without telling the functions.
func (w *world) completeAsSomeoneElse(hook, instanceID string) {
	_, err := w.scaling().CompleteLifecycleAction(w.t.Context(), &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: new(workers), LifecycleHookName: new(stack + "-" + hook),
		InstanceId: &instanceID, LifecycleActionResult: new("CONTINUE"),
	})
	require.NoError(w.t, err)
}
