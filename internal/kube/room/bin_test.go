package room

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
)

const ebsZone = "topology.ebs.csi.aws.com/zone"

func node(cpus, pods string, taints ...corev1.Taint) *corev1.Node {
	labels := map[string]string{corev1.LabelHostname: "old", corev1.LabelTopologyZone: "a", ebsZone: "a"}
	allocatable := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus), corev1.ResourcePods: resource.MustParse(pods)}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "old", Labels: labels},
		Spec:       corev1.NodeSpec{Taints: taints}, Status: corev1.NodeStatus{Allocatable: allocatable},
	}
}

func pod(kind, cpus string) *corev1.Pod {
	requests := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)}}
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: kind, Controller: new(true)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: cpus, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: requests}}},
	}
}

func withVolume(label, value string) drain.Tenant {
	rule := corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
	terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{rule}}}
	return drain.Tenant{Pod: pod("StatefulSet", "1"), Volumes: []*corev1.NodeSelector{{NodeSelectorTerms: terms}}}
}

func TestWhatANodeOrItsSuccessorTakes(t *testing.T) {
	two, running := drain.Tenant{Pod: pod("ReplicaSet", "2")}, []*corev1.Pod{pod("DaemonSet", "1"), pod("ReplicaSet", "2")}
	finished, gpu := pod("Job", "4"), pod("ReplicaSet", "1")
	finished.Status.Phase = corev1.PodSucceeded
	gpu.Spec.Containers[0].Resources.Requests["nvidia.com/gpu"] = resource.MustParse("1")
	dedicated := corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}
	outdated := corev1.Taint{Key: "asg-drainer/outdated", Effect: corev1.TaintEffectPreferNoSchedule}
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	for name, c := range map[string]struct {
		bin    Bin
		tenant drain.Tenant
		takes  bool
	}{
		"exactly enough":                  {NewBin(node("5", "3", outdated), append(running, finished)), two, true},
		"too few processors":              {NewBin(node("4999m", "9"), running), two, false},
		"too many pods":                   {NewBin(node("9", "2"), running), two, false},
		"no such device":                  {NewBin(node("9", "9"), nil), drain.Tenant{Pod: gpu}, false},
		"a taint":                         {NewBin(node("9", "9", dedicated), nil), two, false},
		"a volume in another zone":        {NewBin(node("9", "9"), nil), withVolume(ebsZone, "b"), false},
		"a successor has only DaemonSets": {Successor(node("3", "9", cordon), running, ""), two, true},
		"and they take room":              {Successor(node("2", "9"), running, ""), two, false},
		"it has its group's taints":       {Successor(node("9", "9", dedicated), nil, ""), two, false},
		"and its own zone":                {Successor(node("9", "9"), nil, "b"), withVolume(ebsZone, "b"), true},
		"and another name":                {Successor(node("9", "9"), nil, ""), withVolume(corev1.LabelHostname, "old"), false},
	} {
		require.Equal(t, c.takes, c.bin.Takes(c.tenant), name)
	}
}

func TestPodsThatFitNoNewNodeAreNamed(t *testing.T) {
	moves := func(cpus string) []Move {
		return []Move{
			{Old: node("8", "9"), New: node(cpus, "9"), Pods: []*corev1.Pod{pod("ReplicaSet", "5"), pod("ReplicaSet", "3")}},
			{Old: node("8", "9"), New: node(cpus, "9"), Pods: []*corev1.Pod{pod("ReplicaSet", "1")}},
		}
	}
	require.Empty(t, Homeless(moves("5")))
	require.Equal(t, []string{"default/5"}, Homeless(moves("4")))
}
