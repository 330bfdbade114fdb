package launch

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/cloud/volume"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestWhatKeepsANodeFromService(t *testing.T) {
	node := func(ready corev1.ConditionStatus, taint string) store.Newcomer {
		return asNewcomer(&corev1.Node{
			Spec:   corev1.NodeSpec{Taints: []corev1.Taint{{Key: taint}}},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
		})
	}
	own := []string{"example.com/booting"}
	require.Empty(t, whyUnfit(node(corev1.ConditionTrue, "dedicated"), own))
	require.Equal(t, "the Node is not Ready", whyUnfit(node(corev1.ConditionUnknown, "dedicated"), own))
	for _, taint := range []string{own[0], "node.cilium.io/agent-not-ready", cluster.UninitializedTaint} {
		require.Equal(t, "the Node still has the start-up taint "+taint, whyUnfit(node(corev1.ConditionTrue, taint), own))
	}
}

func TestWhichReadyConditionsAreDoubted(t *testing.T) {
	began := time.Now().Add(-30 * time.Second)
	for name, c := range map[string]struct {
		record                store.Record
		isCordoned, hasPosted bool
		readyTimeout          time.Duration
		want                  bool
	}{
		"from a warm pool":                 {record: store.Record{Origin: "WarmPool"}, want: true},
		"its kubelet has posted":           {record: store.Record{Origin: "WarmPool"}, hasPosted: true},
		"the gate is about to give up":     {record: store.Record{Origin: "WarmPool"}, readyTimeout: 30 * time.Second},
		"with a new root volume":           {record: store.Record{Origin: "AutoScalingGroup", ReplacesRoot: true}, want: true},
		"from Standby":                     {record: store.Record{Origin: "AutoScalingGroup"}, isCordoned: true},
		"a replay for a new Node":          {},
		"a replay for a Node that is back": {isCordoned: true, want: true},
	} {
		ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
		if c.hasPosted {
			ready.LastHeartbeatTime.Time = began
		}
		l := launch{record: &c.record, node: &corev1.Node{}}
		l.record.StartedAt, l.settings.Launch.ReadyTimeout = began, cmp.Or(c.readyTimeout, time.Hour)
		l.node.Spec.Unschedulable, l.node.Status.Conditions = c.isCordoned, []corev1.NodeCondition{ready}
		require.Equal(t, c.want, l.mayBeReadyFromLastBoot(), name)
	}
}

func TestOnlyWhatARefreshLaunchedIsAbandoned(t *testing.T) {
	launched := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	before, after := launched.Add(-time.Minute), launched.Add(time.Minute)
	running := asg.Refresh{Status: "InProgress", StartedAt: before}
	cancelled := asg.Refresh{Status: "Cancelled", StartedAt: before, EndedAt: after}
	later := asg.Refresh{Status: "InProgress", StartedAt: after}
	for name, c := range map[string]struct {
		refreshes []asg.Refresh
		want      verdict
	}{
		"scale-out":                       {nil, letIn},
		"scale-out before a refresh":      {[]asg.Refresh{later}, letIn},
		"its refresh runs":                {[]asg.Refresh{running}, failRollAndAbandon},
		"its refresh is over":             {[]asg.Refresh{cancelled}, abandon},
		"another refresh has since begun": {[]asg.Refresh{later, cancelled}, abandon},
	} {
		require.Equal(t, c.want, verdictOn(launched, c.refreshes, true), name)
		require.Equal(t, letIn, verdictOn(launched, c.refreshes, false), name)
	}
}

func TestInstanceKeepsToOneSetOfAttachments(t *testing.T) {
	taken, first, second := volume.Set{{ID: "a", Holder: "i-other"}}, volume.Set{{ID: "b", Free: true}}, volume.Set{{ID: "c", Free: true}}
	sets := []volume.Set{taken, first, second}
	require.Equal(t, first, chooseSet(sets, nil, "i-new", false))
	require.Equal(t, second, chooseSet(sets, store.Reservations{"b": "i-rival"}, "i-new", false))
	require.Equal(t, second, chooseSet(sets, store.Reservations{"c": "i-new"}, "i-new", true))
	require.Equal(t, taken, chooseSet(sets, store.Reservations{"c": "i-other"}, "i-other", true))
	require.Nil(t, chooseSet(sets, nil, "i-new", true))
}
