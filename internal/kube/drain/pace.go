package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/drainstate"
)

// Pace is a node's position among the nodes that are evicting. It keeps each workload within its allowance across all of them.
type Pace struct {
	// Ahead are the nodes that evict before this one. Down are the nodes whose pods count as down even if they still run.
	Ahead, Down []string
	// IsTaken reports whether a node ahead holds the key. See Keys.
	IsTaken func(key string) bool
	// Since is when the earliest node that is still evicting began. EarliestTurn also counts the turns that this node has seen end.
	Since, EarliestTurn time.Time
	// Began is when this node began to terminate.
	Began time.Time
	// Patience is how long a drain keeps waiting for an unready pod.
	Patience time.Duration
	// IsEarly is true while nodes that were terminated with this one have yet to be cordoned.
	IsEarly bool
	// IsHurried lets this node evict all its pods together, because the machine has only minutes left.
	IsHurried bool
}

func (pace *Pace) isAhead(pod *corev1.Pod) bool {
	return slices.Contains(pace.Ahead, pod.Spec.NodeName)
}

func (pace *Pace) isDown(pod *corev1.Pod) bool {
	return slices.Contains(pace.Down, pod.Spec.NodeName)
}

func (pace *Pace) isRival(pod *corev1.Pod) bool {
	return pace != nil && (pace.isAhead(pod) || pace.isDown(pod))
}

// isPaced holds a Ready pod if evicting it would exceed its workload's allowance, counted across all nodes. If together
// is true, the pods that this node has evicted are not counted.
func (p *pass) isPaced(pod *corev1.Pod, w *workload, f fate, together bool) bool {
	var blocker drainstate.Blocker
	switch pace := p.policy.Pace; {
	case pace == nil:
	case len(f.budgets) == 1:
		blocker = p.yieldBudget(w, f.budgets[0])
	case len(f.budgets) == 0:
		keys := keysOf(pod, w, f)
		if i := slices.IndexFunc(keys, pace.IsTaken); i >= 0 {
			blocker = drainstate.Blocker{
				Reason: "the " + keys[i] + " are evicted one node at a time, and a node ahead in the queue has some", Queued: true,
			}
		} else if f.replacement == byCount {
			blocker = p.keepAllowance(w, together)
		} else if f.replacement == ifObserved && !f.runsOnce && !together {
			blocker = p.keepOneDown(w)
		}
	}
	blocker.CanClear = true
	if blocker.Reason != "" {
		p.block(pod, blocker)
	}
	return blocker.Reason != ""
}

// yieldBudget leaves a budget's allowed disruptions to the nodes ahead in the queue, so that nodes finish in order.
func (p *pass) yieldBudget(w *workload, b *budget) drainstate.Blocker {
	pace := p.policy.Pace
	pods, areAll := p.podsUnder(b, w)
	healthy, first, isRecovering := 0, 0, w != nil && p.isRecovering(w)
	for _, other := range pods {
		switch {
		case p.isLeaving(other):
		case !isReady(other):
			isRecovering = isRecovering || (!IsFinished(other) && pace.isWorthAwaiting(other))
		case pace.isAhead(other):
			healthy, first = healthy+1, first+1
		default:
			healthy++
		}
	}
	left := disruptionsAllowed(b) - p.spent(b)
	if areAll {
		// Pods show an eviction before the budget's status does. Counting them avoids a request that would be refused.
		left = min(left, healthy-int(b.Status.DesiredHealthy))
	}
	hasNobodyToWaitFor := len(pace.Ahead) == 0 || (first == 0 && !isRecovering)
	if left > first || blocksAlways(b) || hasNobodyToWaitFor {
		return drainstate.Blocker{}
	}
	names := budgetNames([]*budget{b})
	blocker := drainstate.Blocker{Budgets: names, Queued: true, Healthy: int(b.Status.CurrentHealthy), Required: int(b.Status.DesiredHealthy)}
	blocker.Reason = "nodes ahead in the queue evict first under budget " + names[0]
	if first == 0 {
		blocker.Reason = fmt.Sprintf("budget %s allows no disruption until the pods that are down are back", names[0])
	}
	return blocker
}

// spansWorkloads reports whether the budget covers more than the one workload, which is nil for a pod that has none.
func spansWorkloads(b *budget, w *workload) bool {
	return w == nil || int(b.Status.ExpectedPods) > max(w.replicas, len(w.members()))
}

// podsUnder returns the budget's pods, as far as they are known.
func (p *pass) podsUnder(b *budget, w *workload) (pods []*corev1.Pod, areAll bool) {
	if wide := p.budgetPods[b.UID]; wide != nil {
		pods, areAll = wide.items(), true
	} else if w != nil {
		pods, areAll = w.members(), !spansWorkloads(b, w) && w.hasReplicaCount()
	}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !p.index.covers(b, pod) }), areAll
}

// prefetchBudgetPods watches the pods of budgets that cover several workloads. If that fails, nodes may only finish out of order.
func (p *pass) prefetchBudgetPods(ctx context.Context, pods []*corev1.Pod) {
	due := reads{}
	for _, pod := range pods {
		budgets := p.index.of(pod)
		isUnread := len(budgets) == 1 && p.budgetPods[budgets[0].UID] == nil
		if !isUnread || isTerminating(pod) || !spansWorkloads(budgets[0], p.workloadOf(pod)) {
			continue
		}
		b := budgets[0]
		due[string(b.UID)] = func(ctx context.Context) (func(), error) {
			selector, _ := metav1.LabelSelectorAsSelector(b.Spec.Selector)
			covered, err := p.followSelected(ctx, "budget "+b.Name, b.Namespace, selector.String())
			return func() { p.budgetPods[b.UID] = covered }, err
		}
	}
	p.read(ctx, due)
}

// isBehind reports whether the workload may be short of pods because of a node ahead in the queue.
func (p *pass) isBehind(w *workload) bool {
	pace := p.policy.Pace
	if pace == nil || len(pace.Ahead) == 0 || w == nil {
		return false
	}
	return slices.ContainsFunc(w.members(), pace.isAhead) || p.isRecovering(w)
}
