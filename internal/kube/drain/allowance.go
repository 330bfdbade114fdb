package drain

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/asg-drainer/asg-drainer/internal/drainstate"
)

// allowance returns how many pods a workload with no budget may have down: its rollout's maxUnavailable, and at least 1.
func (w *workload) allowance() int {
	if w.deployment == nil || w.deployment.Spec.Strategy.RollingUpdate == nil {
		return 1
	}
	most, _ := intstr.GetScaledValueFromIntOrPercent(w.deployment.Spec.Strategy.RollingUpdate.MaxUnavailable, w.replicas, false)
	return max(1, most)
}

// share describes how much of a workload's allowance is in use, as seen from one draining node.
type share struct {
	allowance int
	// down counts the replicas that are unavailable, or on a node that is ahead in the queue or counts as down. excused
	// counts the pods that this node has evicted while it is allowed to evict them together.
	down, excused int
	// isEarliest is true if no node ahead in the queue has a pod of the workload.
	isEarliest bool
	// isRecovering is true while a missing pod is expected to become available.
	isRecovering bool
}

// allowsAnother reports whether this node may evict one more pod. It needs no lock: if two nodes decide at once, the
// later node has already counted the earlier node's pods as down.
func (s share) allowsAnother() bool {
	hasNothingToAwait := s.down <= s.excused || !s.isRecovering
	return s.down < s.allowance || (s.isEarliest && hasNothingToAwait)
}

// isWorthAwaiting reports whether an unavailable pod is likely to become available. A failing pod still counts if it
// may replace a pod evicted during a turn that this node has seen. Otherwise the drains would evict the healthy pods one
// by one, and every replacement would fail.
func (pace *Pace) isWorthAwaiting(pod *corev1.Pod) bool {
	since := pod.CreationTimestamp.Time
	isReplacement := !since.Before(pace.EarliestTurn.Truncate(time.Second))
	if changed := readySince(pod); changed.After(since) && !isFailing(pod) {
		since = changed
	}
	mayRecover := isReplacement || !isFailing(pod)
	return isReady(pod) || (time.Since(since) < pace.Patience && mayRecover)
}

// isFailing reports whether the pod's containers keep exiting, or cannot be started.
func isFailing(pod *corev1.Pod) bool {
	const restarts = 3
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return IsCrashLooping(pod) || slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool {
		waiting := ptr.Deref(s.State.Waiting, corev1.ContainerStateWaiting{}).Reason
		return s.RestartCount >= restarts || strings.HasSuffix(waiting, "BackOff") || strings.Contains(waiting, "Err")
	})
}

// A key names a set of pods whose replica count we cannot read. Such pods are evicted one node at a time: a node keeps
// its keys until its evicted pods are back.
func peersKey(pod *corev1.Pod) string { return "stateful pods of namespace " + pod.Namespace }

func ownerKey(id drainstate.WorkloadID) string { return "pods of " + id.String() }

func isStateful(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	hasClaim := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
	isInStatefulSet := owner != nil && owner.Kind == "StatefulSet"
	return !runsOnce(pod) && (hasClaim || isInStatefulSet)
}

// Keys returns every key that the node's pods may need, judging by the pods alone.
func (v *view) Keys() (keys []string) {
	for _, pod := range v.taken() {
		if isStateful(pod) {
			keys = append(keys, peersKey(pod))
		}
		id, owned := controllerOf(pod)
		isUncounted := !id.Is("ReplicaSet") && !id.Is("StatefulSet")
		if owned && !runsOnce(pod) && isUncounted {
			keys = append(keys, ownerKey(id))
		}
	}
	return keys
}

// keysOf returns the keys that a pod with no budget needs, given its workload.
func keysOf(pod *corev1.Pod, w *workload, f fate) (keys []string) {
	hasSiblings := w != nil && (w.replicas > 1 || (!w.hasReplicaCount() && len(w.members()) > 1))
	if isStateful(pod) && !hasSiblings {
		keys = append(keys, peersKey(pod))
	}
	if f.replacement == ifObserved && !f.runsOnce {
		keys = append(keys, ownerKey(w.id))
	}
	return keys
}
