package judge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatAPodSaysOfItsNode(t *testing.T) {
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
	ended := func(code int32, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason}}
	}
	type statuses = []corev1.ContainerStatus
	for name, c := range map[string]struct {
		edit      func(*corev1.Pod)
		isIgnored bool
		sign      string
	}{
		"starting": {edit: func(p *corev1.Pod) { p.Status.ContainerStatuses = statuses{{State: waiting("ContainerCreating")}} }},
		"an init container has done its work": {edit: func(p *corev1.Pod) {
			p.Status.InitContainerStatuses = statuses{{State: ended(0, "Completed")}}
			p.Status.ContainerStatuses = statuses{{State: waiting("PodInitializing")}}
		}},
		"an init container fails": {sign: "CrashLoopBackOff", edit: func(p *corev1.Pod) {
			p.Status.InitContainerStatuses = statuses{{State: waiting("CrashLoopBackOff"), LastTerminationState: ended(1, "Error")}}
			p.Status.ContainerStatuses = statuses{{State: waiting("PodInitializing")}}
		}},
		"the node cannot pull": {sign: "ErrImagePull", edit: func(p *corev1.Pod) {
			p.Status.ContainerStatuses = statuses{{State: waiting("ErrImagePull")}}
		}},
		"between two crashes": {sign: "OOMKilled", edit: func(p *corev1.Pod) {
			p.Status.ContainerStatuses = statuses{{LastTerminationState: ended(137, "OOMKilled")}}
		}},
		"well after a crash": {edit: func(p *corev1.Pod) {
			p.Status.ContainerStatuses = statuses{{Ready: true, LastTerminationState: ended(1, "Error")}}
		}},
		"a Job's":                {isIgnored: true, edit: func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyOnFailure }},
		"bare":                   {isIgnored: true, edit: func(p *corev1.Pod) { p.OwnerReferences = nil }},
		"being deleted":          {isIgnored: true, edit: func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Now()) }},
		"evicted by its kubelet": {isIgnored: true, edit: func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }},
	} {
		t.Run(name, func(t *testing.T) {
			full := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}}
			c.edit(full)
			p, counts := podOf(full)
			require.Equal(t, !c.isIgnored, counts)
			require.Equal(t, c.sign, p.sign)
		})
	}
}

func TestSiblingsAreWellIfAtMostATenthAreBroken(t *testing.T) {
	now := time.Now()
	count := func(ready int, others ...pod) (siblings tally) {
		for range ready {
			others = append(others, pod{isReady: true})
		}
		for _, p := range others {
			siblings.add(p, now, time.Minute)
		}
		return siblings
	}
	starting, stuck, crashing := pod{since: now}, pod{since: now.Add(-time.Hour)}, pod{since: now, sign: "Error"}
	require.True(t, count(1, starting, starting).isWell())
	require.True(t, count(9, crashing).isWell())
	require.False(t, count(8, crashing).isWell())
	require.False(t, count(1, stuck).isWell())
	require.False(t, count(0, starting).isWell())
	require.True(t, count(0, pod{isReady: true, restarts: 1, crashedAt: now}).isWell())
	require.False(t, count(0, pod{isReady: true, restarts: 40, crashedAt: now}).isWell(), "it is between two crashes")
}
