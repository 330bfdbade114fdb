package kubesim

import (
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

// control is the ReplicaSet controller, the scheduler and the disruption controller.
func (c *Cluster) control() {
	c.scheduled = false
	for _, set := range all[*appsv1.ReplicaSet](c, "replicasets") {
		isStaying := func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }
		for missing := int(*set.Spec.Replicas) - c.count(set.Name, isStaying); missing > 0; missing-- {
			template := set.Spec.Template.DeepCopy()
			template.Name, template.Namespace = fmt.Sprint(set.Name, "-", len(c.log)), set.Namespace
			template.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())}
			c.put(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}})
		}
	}
	for _, pod := range all[*corev1.Pod](c, "pods") {
		if pod.Spec.NodeName == "" {
			c.schedule(pod.DeepCopy())
		}
	}
	for _, budget := range all[*policyv1.PodDisruptionBudget](c, "poddisruptionbudgets") {
		c.recount(budget)
	}
}

func (c *Cluster) count(app string, test func(*corev1.Pod) bool) (count int) {
	for _, pod := range c.apps[app] {
		if test(pod) {
			count++
		}
	}
	return count
}

// schedule picks the Node with the fewest taints, then of the app's pods, then of all pods.
func (c *Cluster) schedule(pod *corev1.Pod) {
	nodes := slices.DeleteFunc(all[*corev1.Node](c, "nodes"), func(node *corev1.Node) bool {
		return node.Spec.Unschedulable || !kubelet.IsReady(node)
	})
	siblings, others := map[string]int{}, map[string]int{}
	for _, other := range c.running {
		if others[other.Spec.NodeName]++; other.Labels["app"] == pod.Labels["app"] {
			siblings[other.Spec.NodeName]++
		}
	}
	cost := func(node *corev1.Node) int {
		return 1e8*len(node.Spec.Taints) + 1e4*siblings[node.Name] + others[node.Name]
	}
	switch {
	case len(nodes) > 0:
		pod.Spec.NodeName, pod.Status.Conditions = slices.MinFunc(nodes, func(a, b *corev1.Node) int { return cost(a) - cost(b) }).Name, nil
		c.put(pod)
		c.startPod(pod)
	case pod.Status.Conditions == nil:
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		}}
		c.put(pod)
	}
}

// replicaSetOf is the one ReplicaSet of a Deployment, which never rolls out.
func replicaSetOf(d *appsv1.Deployment) *appsv1.ReplicaSet {
	set := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template}}
	set.Name, set.Namespace = d.Name, d.Namespace
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(d, d.GroupVersionKind())}
	return set
}

// recount brings the budget's status up to date, and returns it.
func (c *Cluster) recount(budget *policyv1.PodDisruptionBudget) policyv1.PodDisruptionBudgetStatus {
	app := budget.Spec.Selector.MatchLabels["app"]
	status := policyv1.PodDisruptionBudgetStatus{
		ExpectedPods: *c.objects["replicasets"][app].(*appsv1.ReplicaSet).Spec.Replicas, CurrentHealthy: int32(c.count(app, kubelet.IsServing)),
	}
	if budget.Spec.MinAvailable != nil {
		status.DesiredHealthy = budget.Spec.MinAvailable.IntVal
	} else {
		status.DesiredHealthy = status.ExpectedPods - budget.Spec.MaxUnavailable.IntVal
	}
	status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	if !reflect.DeepEqual(status, budget.Status) {
		budget = budget.DeepCopy()
		budget.Status = status
		c.put(budget)
	}
	return status
}

// mayEvict is the eviction API's rule.
func (c *Cluster) mayEvict(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodPending {
		return true
	}
	for _, budget := range all[*policyv1.PodDisruptionBudget](c, "poddisruptionbudgets") {
		if budget.Spec.Selector.MatchLabels["app"] == pod.Labels["app"] {
			status := c.recount(budget)
			return status.DisruptionsAllowed > 0 || (!kubelet.IsServing(pod) && status.CurrentHealthy >= status.DesiredHealthy)
		}
	}
	return true
}
