package drain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/drainstate"
)

const (
	// sigtermMargin is what a shortened grace period leaves before the machine dies.
	sigtermMargin = 5 * time.Second
	// budgetTurnaround is the longest that an eviction waits for another under the same budget.
	// Two at once collide on the budget's status, and the API server makes the loser sleep 500 ms.
	budgetTurnaround = 250 * time.Millisecond
)

// Policy is what a pass may do. The zero value evicts nothing that still runs.
type Policy struct {
	// Evict is permission to evict. Without it, a pass makes only dry runs.
	Evict bool
	// Pace is nil for a node whose pods are lost anyway, and so need no allowance.
	Pace *Pace
	// ComingRoom names a launch that the pod should wait for, or returns "". It may be nil.
	ComingRoom func(Tenant) string
	// Prospect is called only for a pod with node constraints, and IsLastOfCluster only before a pod is held for a
	// replacement. Either may be nil.
	Prospect        func(Tenant) (Prospect, error)
	IsLastOfCluster func() bool
	// StartingNode names a new node that could take the pod, and on which one of the DaemonSets is starting. It may be nil.
	StartingNode func(Tenant, Daemons) string
	// LocalTargets are the load balancers that depend on pods of this node.
	LocalTargets []LocalTarget
	// Consent is called only for a pod whose eviction needs the user's consent.
	Consent func() drainstate.Consent
	// Overdue skips the drain's own waits, because the machine will be terminated regardless.
	Overdue bool
	// Force deletes pods without checking their budgets.
	Force bool
	// DiesAt is when the machine is terminated, whatever we do. Each pod is deleted in time to stop by StopBy, but no
	// earlier than MaxLead before it.
	DiesAt  time.Time
	StopBy  time.Time
	MaxLead time.Duration
}

// Status is what a pass found.
type Status struct {
	// Remaining counts the pods still waited for, and Going those of them that are stopping.
	Remaining int
	Going     int
	// Busy is true while a request is due or unanswered.
	Busy bool
	// Surging is true while a Deployment that we restarted has yet to replace its pod.
	Surging bool
	// Failure explains why the new pod of such a restart is failing.
	Failure string
	// AwaitsBalancer is true while a pod is kept for one of the policy's local targets.
	AwaitsBalancer bool
	// AwaitsRoom is true while a pod is kept for a launch.
	AwaitsRoom bool
	// WantsTurn is true if a pod could be evicted as soon as the node has a turn.
	WantsTurn bool
	Blockers  []drainstate.Blocker
	// Next is when a pass is due if nothing changes first.
	Next time.Time
}

// IsQueueing reports whether a pod waits behind earlier nodes, or for a launch.
func (s Status) IsQueueing() bool {
	return slices.ContainsFunc(s.Blockers, func(b drainstate.Blocker) bool { return b.Queued })
}

func (s *Status) dueAt(t time.Time) {
	if t.Before(s.Next) {
		s.Next = t
	}
}

// pass is the state of one walk over the Node's pods.
type pass struct {
	*Drain
	Status
	policy Policy
	now    time.Time
	index  budgetIndex
	short  Daemons
	// firsts has, for each namespace, the remaining pod that is first in the eviction order.
	firsts   []*corev1.Pod
	outgoing []*attempt
	// restarts and reverts have one pod of each Deployment whose surge starts, or is abandoned, in this pass.
	restarts, reverts []*corev1.Pod
}

// Pass sends every request that is due, and reports what is left.
func (d *Drain) Pass(ctx context.Context, policy Policy) (Status, error) {
	d.collect()
	pods := d.taken()
	d.reportGone(pods)
	p := &pass{Drain: d, policy: policy, now: time.Now()}
	p.Next = p.now.Add(slowTimer)

	// A failed read does not hold a forced deletion back.
	prefetchErr := d.prefetch(ctx, pods)
	if prefetchErr == nil && len(policy.LocalTargets) > 0 && len(pods) > 0 {
		prefetchErr = d.prefetchServices(ctx, pods)
	}
	if prefetchErr == nil && policy.StartingNode != nil && len(pods) > 0 {
		prefetchErr = d.followDaemons(ctx)
		p.short = d.shortDaemons()
	}
	if prefetchErr == nil && d.budgets != nil {
		p.index = d.selectors.index(d.budgets.items(), pods)
	}
	d.gather = 0
	if policy.Pace != nil && len(policy.Pace.Ahead) > 0 {
		d.gather = gatherBehind
		p.prefetchBudgetPods(ctx, pods)
	}
	for _, pod := range pods {
		if prefetchErr == nil || p.mustDelete(pod) {
			p.consider(pod)
		}
	}
	p.noteForcedDeletions(pods)
	p.noteBlockers(pods)
	d.measure()
	var saveErr error
	if d.unsaved {
		saveErr = d.journal.Save(ctx)
		d.unsaved = saveErr != nil
	}
	// A forced deletion cannot wait for a failing table, but another invocation can both make it and record it.
	isTakenOver := saveErr != nil && errors.Is(saveErr, d.journal.TakenOver)
	for _, a := range p.outgoing {
		if saveErr == nil || (p.mustDelete(a.pod) && !isTakenOver) {
			d.send(a, policy.DiesAt)
		} else {
			// The request was not sent, so do not wait for an answer.
			a.verdict = untried
		}
	}
	if saveErr != nil {
		// The caller is about to close the drain, which would cut the requests off.
		d.sending.Wait()
		return Status{}, saveErr
	}
	for _, pod := range p.restarts {
		d.restart(ctx, pod)
	}
	for _, pod := range p.reverts {
		d.revert(ctx, pod)
	}
	if prefetchErr != nil {
		d.sending.Wait()
	}
	return p.Status, prefetchErr
}

func (d *Drain) reportGone(pods []*corev1.Pod) {
	for uid, a := range d.attempts {
		if a.verdict == accepted && !a.reportedGone && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == uid }) {
			a.reportedGone = true
			d.journal.Log().Info("pod gone", "pod", podName(a.pod))
		}
	}
}

// fateOf adjusts the pod's fate for the time that is left. An overdue node waits for no pod to finish, and surges only
// if it is hurried and the pod's forced deletion is not yet near.
func (p *pass) fateOf(pod *corev1.Pod) fate {
	f := fateOf(p.factsOf(pod, p.index), p.options)
	const evictionTime = 5 * time.Second
	hasTime := p.policy.Pace != nil && p.policy.Pace.IsHurried && p.deleteAt(pod).Sub(p.now) > evictionTime
	if p.policy.Overdue && (f.action != surged || !hasTime) {
		f.action = evicted
	}
	return f
}

// consider takes the next action for one pod. It must be called in eviction order.
func (p *pass) consider(pod *corev1.Pod) {
	a := p.attempts[pod.UID]
	if a == nil {
		a = &attempt{}
		p.attempts[pod.UID] = a
	}
	f := p.fateOf(pod)
	budgets, mustDelete := f.budgets, p.mustDelete(pod)
	if mustDelete || !p.isKeptForData(f) {
		for _, pvc := range f.localPVCs {
			p.note(&p.journal.Progress.LocalPVCs, pvc)
		}
	}
	if hasStopped(pod) {
		switch {
		case !mustDelete && !isTerminating(pod) && p.keepsData(pod, f):
			p.Remaining++
		case p.isBeingRemoved(a, pod):
			p.Remaining++
			p.Going++
		default:
			p.discard(a, pod)
		}
		return
	}
	forcing := mustDelete || p.policy.Force
	isBackAgain := p.keepsReturning(pod) && !isTerminating(pod) && !a.isLeaving()
	mayStay := isBackAgain && (forcing || len(budgets) == 0)
	if (forcing && isStuck(pod)) || mayStay {
		p.note(&p.journal.Progress.Left, podName(pod))
		return
	}
	p.Remaining++
	if !isStuck(pod) && !slices.ContainsFunc(p.firsts, func(first *corev1.Pod) bool { return first.Namespace == pod.Namespace }) {
		p.firsts = append(p.firsts, pod)
	}
	stopsTooLate := isTerminating(pod) && mustDelete && pod.DeletionTimestamp.After(p.policy.DiesAt)
	switch {
	case a.verdict == inFlight:
		p.Busy = p.Busy || a.method != probe
	case stopsTooLate && (a.method != force || a.verdict != accepted):
		// Deleting it again shortens its grace period.
		p.try(a, pod, force, nil)
	case isTerminating(pod) || a.verdict == accepted:
		p.awaitStop(pod)
	case mustDelete:
		p.try(a, pod, force, nil)
	case slices.ContainsFunc(p.firsts, func(first *corev1.Pod) bool { return follows(pod, first) }):
		// Pods that come earlier in the eviction order are still running.
	case p.policy.Force:
		p.try(a, pod, force, nil)
	case p.isHeld(pod, f):
	case p.mayDeleteUnready(pod, f):
		if p.policy.Evict {
			p.try(a, pod, deleteUnready, nil)
		} else {
			p.WantsTurn = true
		}
	case p.policy.Evict:
		p.try(a, pod, evict, budgets)
	case a.verdict == cleared:
		p.WantsTurn = true
	case a.byWebhook:
		p.awaitWebhookRetry(a, pod)
	default:
		p.try(a, pod, probe, budgets)
	}
}

// mayDeleteUnready reports whether a rollback may delete a broken pod. Once a bad node has broken more pods than their
// budget allows, Kubernetes by default evicts none of them, so they could never move to a good node.
func (p *pass) mayDeleteUnready(pod *corev1.Pod, f fate) bool {
	isHardToReplace := f.replacement != byCount || isStateful(pod)
	if isReady(pod) || isAllowed(pod, f.budgets) || isHardToReplace {
		return false
	}
	if dueAt := readySince(pod).Add(p.options.Tolerance); p.now.Before(dueAt) {
		p.dueAt(dueAt)
		return false
	}
	return p.consent().BrokenPods
}

// isBeingRemoved is true for a moment after a deleted pod's containers have ended, while the kubelet unmounts its volumes.
func (p *pass) isBeingRemoved(a *attempt, pod *corev1.Pod) bool {
	if !isTerminating(pod) || len(pod.Finalizers) > 0 || isStuck(pod) {
		return false
	}
	a.stoppedAt = cmp.Or(a.stoppedAt, p.now)
	return p.now.Sub(a.stoppedAt) < stopMargin
}

// discard sends one eviction for a pod that has already stopped, and waits only for the answer.
func (p *pass) discard(a *attempt, pod *corev1.Pod) {
	if !isTerminating(pod) && !a.discarded && a.verdict != inFlight {
		a.discarded = true
		p.request(a, pod, evict, nil)
	}
	if a.verdict == inFlight {
		p.Remaining++
		p.Busy = true
	}
}

func (p *pass) awaitStop(pod *corev1.Pod) {
	if !isStuck(pod) {
		p.Going++
	}
	switch {
	case isStuck(pod):
		blocker := drainstate.Blocker{Pod: podName(pod), Reason: "it is still terminating after its grace period", CanClear: true}
		if len(pod.Finalizers) > 0 {
			blocker.Reason += "; it has the finalizer " + pod.Finalizers[0]
		}
		p.Blockers = append(p.Blockers, blocker)
	case isTerminating(pod):
		p.dueAt(pod.DeletionTimestamp.Add(stopMargin))
	}
}
