package observer

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
)

const foreignTaint = "example.invalid/foreign"

// Mark puts someone else's marks on a Node that has none: a cordon, a taint and the label that
// takes it out of load balancers.
func (o *Observer) Mark(ctx context.Context, node string) error {
	patch := fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}},"spec":{"unschedulable":true,"taints":[{"key":%q,"effect":"PreferNoSchedule"}]}}`,
		corev1.LabelNodeExcludeBalancers, foreignTaint)
	_, err := o.kube.CoreV1().Nodes().Patch(ctx, node, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	defer o.lock()()
	o.marked[node] = true
	return err
}

// Kubernetes passes the functions' requests on, and judges the writes to Nodes and pods.
func (o *Observer) Kubernetes(next http.RoundTripper) http.RoundTripper {
	return wire.Transport(func(in *http.Request) (*http.Response, error) {
		r := wire.ReadKubernetes(in)
		if !slices.Contains([]string{"evict", "patch", "delete"}, r.Verb) || r.Options.DryRun != nil {
			return next.RoundTrip(in)
		}
		ctx, pod := context.WithoutCancel(in.Context()), &corev1.Pod{}
		if r.Resource == "pods" {
			pod, _ = o.kube.CoreV1().Pods(r.Namespace).Get(ctx, r.Name, metav1.GetOptions{})
		}
		detached := &storagev1.VolumeAttachment{}
		if r.Resource == "volumeattachments" {
			detached, _ = o.kube.StorageV1().VolumeAttachments().Get(ctx, r.Name, metav1.GetOptions{})
		}
		o.noteHeld(ctx, pod)
		turns := read(o.cloud.Item(o.terms.Stack, "line", "turns")).Holders
		response, err := next.RoundTrip(in)
		if err != nil || response.StatusCode >= http.StatusBadRequest {
			return response, err
		}
		switch {
		case r.Resource == "nodes":
			var node corev1.Node
			_ = runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), wire.Copy(&response.Body), &node)
			o.judgeNodeWrite(in, r, &node)
		case r.Resource == "volumeattachments":
			o.judgeDetach(r.Name, detached)
		case isDaemon(pod) && r.Verb == "delete":
			o.judgeDaemonStop(in, pod)
		case pod.Spec.NodeName != "":
			o.judgeRemoval(in, r, pod, r.Verb == "evict" && o.wasLast(ctx, pod))
			o.judgeTurn(pod, turns)
			if r.Verb == "evict" {
				o.judgeAllowance(ctx, pod, turns)
			}
		}
		if r.UID == "" {
			defer o.lock()()
			o.breach(OwnMarks, fmt.Sprintf("%s of %s with no UID", r.Verb, r.Name))
		}
		return response, nil
	})
}

func isDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

// judgeDaemonStop lets a DaemonSet's pod go only with its machine. That needs no turn, and no freeze stops it.
func (o *Observer) judgeDaemonStop(in *http.Request, pod *corev1.Pod) {
	instance := o.cloud.InstanceNamed(pod.Spec.NodeName)
	defer o.lock()()
	mayStay := instance.Power == "running" && !o.doomed[instance.ID] && !strings.Contains(instance.Lifecycle, "Terminating")
	if mayStay || strings.HasSuffix(instance.Lifecycle, "Retained") {
		o.breach(KeepBudgets, "deleted the DaemonSet pod "+pod.Name+" from "+instance.ID+", which may yet be given back")
	} else if instance.Power == "running" && !o.isProved(in, instance) {
		o.breach(ProveLive, "deleted "+pod.Name+" from "+instance.ID+" with no proof of its termination")
	}
}

func (o *Observer) judgeNodeWrite(in *http.Request, r wire.Kubernetes, node *corev1.Node) {
	instance := o.cloud.InstanceNamed(r.Name)
	defer o.lock()()
	says := func(text string) bool { return bytes.Contains(r.Body, []byte(text)) }
	marks := says(`"unschedulable":true`) || says(corev1.LabelNodeExcludeBalancers+`":"true"`)
	switch {
	case instance.Power == "terminated", instance.Power == "shutting-down" && o.asleep[instance.ID]:
	case r.Verb == "delete", says(corev1.TaintNodeOutOfService):
		o.breach(ProveLive, "gave up the Node of "+instance.ID+", which is "+instance.Power)
	case marks && !o.isProved(in, instance):
		o.breach(ProveLive, "marked the Node of "+instance.ID+" with no proof of its termination")
	}
	tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == foreignTaint })
	keepsMarks := tainted && node.Spec.Unschedulable && node.Labels[corev1.LabelNodeExcludeBalancers] != ""
	if node.Name != "" && o.marked[node.Name] && !keepsMarks {
		o.breach(OwnMarks, "removed someone else's mark from "+node.Name)
	}
}

func (o *Observer) judgeDetach(name string, attachment *storagev1.VolumeAttachment) {
	defer o.lock()()
	if instance := o.cloud.InstanceNamed(attachment.Spec.NodeName); instance.Power == "running" {
		o.breach(NoGuessing, "deleted the attachment "+name+" of "+instance.ID+", which runs")
	}
}

// wasLast reports whether the pod's going has left its app, which has other replicas, with none Ready.
func (o *Observer) wasLast(ctx context.Context, pod *corev1.Pod) bool {
	siblings, err := o.appOf(ctx, pod)
	isServing := func(other corev1.Pod) bool { return kubelet.IsServing(&other) }
	isLone := slices.Contains(o.terms.Lone, pod.Labels["app"])
	return err == nil && !isLone && kubelet.IsServing(pod) && !slices.ContainsFunc(siblings, isServing)
}

func (o *Observer) judgeRemoval(in *http.Request, r wire.Kubernetes, pod *corev1.Pod, wasLast bool) {
	instance, name := o.cloud.InstanceNamed(pod.Spec.NodeName), pod.Namespace+"/"+pod.Name
	defer o.lock()()
	o.evictedAt = time.Now()
	if instance.Power == "terminated" || instance.Power == "stopped" {
		return
	}
	o.judgeJob(pod, instance)
	if o.isFrozen() && !o.doomed[instance.ID] && instance.Power == "running" && kubelet.IsServing(pod) {
		o.breach(KeepBudgets, "removed "+name+" during a freeze")
	}
	if !o.isProved(in, instance) {
		o.breach(ProveLive, "removed "+name+" from "+instance.ID+" with no proof of its termination")
	}
	// A machine that dies, or another node's deadline, can take the other replicas at any moment.
	if wasLast && !o.wasForced(pod) && time.Since(o.doomedAt) > 5*time.Minute &&
		(o.terms.OnDeadline != "terminate" || !o.isOverdue(instance.ID, time.Now())) {
		o.breach(KeepBudgets, "evicted "+name+", the last Ready pod of its workload")
	}
	// A pod that is not Ready counts for nothing in its budget.
	isScrapped := !kubelet.IsServing(pod) && read(o.cloud.Item(o.terms.Stack, "group-roll", instance.Group)).Rollback
	if r.Verb == "delete" && pod.DeletionTimestamp == nil && !isScrapped {
		o.deleted[name] = loss{instance.ID, time.Now()}
		if !o.doomed[instance.ID] && (o.terms.OnDeadline != "delete" || !o.isOverdue(instance.ID, time.Now())) {
			o.breach(KeepBudgets, "deleted "+name+" past its budget")
		}
	}
}

// judgeTurn leaves out the nodes that go ahead of the line.
func (o *Observer) judgeTurn(pod *corev1.Pod, turns []waiter) {
	instance := o.cloud.InstanceNamed(pod.Spec.NodeName)
	defer o.lock()()
	isEnding := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded
	lostAnyway := o.doomed[instance.ID] || instance.Power != "running" || isEnding
	if lostAnyway || (o.terms.OnDeadline == "terminate" && o.isOverdue(instance.ID, time.Now())) {
		return
	}
	turns = slices.DeleteFunc(slices.Clone(turns), func(t waiter) bool { return o.doomed[t.Instance] })
	if !slices.Contains(turns, waiter{instance.ID}) || len(turns) > o.terms.MaxConcurrent {
		o.breach(KeepBudgets, fmt.Sprintf("%s evicted while the turns were those of %v", instance.ID, turns))
	}
}
