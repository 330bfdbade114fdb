package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (w *world) launchRecord(instance awssim.Instance) store.Record {
	w.t.Helper()
	record, err := w.table.Record(w.t.Context(), event.Launching, instance.ID)
	require.NoError(w.t, err)
	return record
}

func (w *world) awaitLaunch(instance awssim.Instance, outcome store.Outcome) store.Record {
	w.t.Helper()
	return w.awaitOutcome(w.launchRecord, instance, outcome)
}

func (w *world) awaitLaunchWaiting(instance awssim.Instance, text string) {
	w.t.Helper()
	w.eventually("the launch says: "+text, func() bool { return strings.Contains(w.launchRecord(instance).Waiting, text) })
	require.Equal(w.t, "Pending:Wait", w.Cloud.Instance(instance.ID).Lifecycle)
}

func (w *world) awaitLifecycle(instance awssim.Instance, state string) {
	w.t.Helper()
	w.eventually(instance.ID+" is "+state, func() bool { return w.Cloud.Instance(instance.ID).Lifecycle == state })
}

func bad(name string, size int) awssim.GroupSpec {
	return awssim.GroupSpec{Name: name, Size: size, Image: awssim.BadImage}
}

func TestGateWaitsForASlowNodeAndItsTaintsAndNeverBlocksScaleOut(t *testing.T) {
	w := start(t, scene{
		settings: shortInvocations,
		groups:   []awssim.GroupSpec{group(workers, 1), group("slow", 0), bad("broken", 0), bad("ungated", 0)},
		groupSettings: map[string]string{
			"slow": "launch: {startupTaints: [example.com/warming]}", "broken": "launch: {readyTimeout: 2s}", "ungated": "launch: {gate: false}",
		},
		boot: func(m *kubelet.Machine) {
			if m.Group == "slow" {
				m.NodeName, m.ReadyAfter, m.StartupTaint = "unusual-name", 7*time.Second, "example.com/warming"
			}
		},
	})
	for _, name := range []string{"slow", "broken", "ungated"} {
		w.resize(name, 1)
	}
	slow, broken := w.Cloud.Members("slow")[0], w.Cloud.Members("broken")[0]
	w.awaitLaunchWaiting(slow, "the Node is not Ready")
	w.awaitLaunchWaiting(slow, "start-up taint example.com/warming")
	w.patchNode(awssim.Instance{PrivateDNS: "unusual-name"}, `{"spec":{"taints":null}}`)
	w.awaitLaunch(slow, store.Ready)

	w.awaitLaunch(broken, store.NotReady)
	w.awaitLifecycle(broken, "InService")
	require.Contains(t, w.awaitAlert("not-ready", broken.ID), "has no Node")
	w.awaitLaunch(w.Cloud.Members("ungated")[0], store.Passed)

	require.False(t, w.isClearAfterASweep("not-ready", broken.ID))
	w.terminate(broken)
	w.eventually("the page has its all-clear", func() bool { return w.isClearAfterASweep("not-ready", broken.ID) })
}

func TestInstanceOfACancelledRefreshIsStillAbandoned(t *testing.T) {
	w := start(t, scene{settings: "launch: {readyTimeout: 3s}"})
	old := w.Cloud.Members(workers)
	w.release(workers, awssim.BadImage)
	w.refreshFromOutside(workers)
	w.eventually("it has launched", func() bool { return len(w.Cloud.Members(workers)) == 3 })
	launched := w.Cloud.Members(workers)[2]
	_, err := w.scaling().CancelInstanceRefresh(t.Context(), &autoscaling.CancelInstanceRefreshInput{
		AutoScalingGroupName: new(workers), WaitForTransitioningInstances: new(false),
	})
	require.NoError(t, err)

	w.awaitLaunch(launched, store.Abandoned)
	w.awaitEnding(launched, store.NeverJoined)
	w.awaitLifecycle(launched, "")
	require.Equal(t, old, w.Cloud.Members(workers))
}

func TestWarmInstancesPassInAndComeBackWithOurMarksLifted(t *testing.T) {
	pool := group(workers, 2)
	pool.WarmPool = true
	w := start(t, scene{groups: []awssim.GroupSpec{pool, {Name: "cold", WarmPool: true, Image: awssim.BadImage}}, undeployed: true})
	// This one was warmed before there was any hook.
	early := w.Cloud.Instance(w.Cloud.Warm(workers))
	w.awaitLifecycle(early, "Warmed:Stopped")
	w.deploy()
	w.awaitLaunch(w.Cloud.Instance(w.Cloud.Warm("cold")), store.Passed)
	w.resize(workers, 3)
	w.awaitLaunch(early, store.Ready)
	w.awaitLifecycle(early, "InService")

	ours, theirs := w.Cloud.Members(workers)[0], w.Cloud.Members(workers)[1]
	w.patchNode(theirs, `{"spec":{"unschedulable":true}}`)
	for range 2 {
		w.resize(workers, 1)
		w.awaitLifecycle(ours, "Warmed:Stopped")
		w.awaitLifecycle(theirs, "Warmed:Stopped")
		require.True(t, w.node(ours).Spec.Unschedulable)
		w.resize(workers, 3)
		w.awaitLifecycle(ours, "InService")
		w.awaitLifecycle(theirs, "InService")
		require.False(t, w.node(ours).Spec.Unschedulable)
		require.NotContains(t, w.node(ours).Labels, corev1.LabelNodeExcludeBalancers)
		require.True(t, w.node(theirs).Spec.Unschedulable, "someone else's cordon stays")
	}

	w.Cloud.ReplaceRootVolume(ours.ID)
	w.awaitLifecycle(ours, "InService")
	require.False(t, w.node(ours).Spec.Unschedulable)
}
