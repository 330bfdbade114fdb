package launch

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
)

const (
	readyStep = "ready"
	// recheck is how often a parked instance is checked in full, whatever the shared list of Nodes shows.
	recheck = 30 * time.Second
	// staleReady is how long a Node can stay Ready after its machine stops. Kubernetes waits 50 s by default.
	staleReady = time.Minute
)

// awaitReady is the gate: it waits until the instance's Node is Ready and has no start-up taint. An error counts
// as "not ready yet", so that the timeout applies however the gate is broken.
func (l *launch) awaitReady(ctx context.Context) (runner.Wait, error) {
	gate, began := l.settings.Launch, l.record.Began(readyStep)
	// Only workers are gated. A control-plane Node may be unable to become Ready until its instance is in service.
	if l.settings.Role != config.Worker || (!gate.Gate && l.record.Origin == "EC2") {
		return l.pass(store.Passed, "the group has no gate")
	}
	// A Node that was Ready and is being held for a verdict may briefly go NotReady, so extend the timeout to the
	// end of that hold.
	l.record.Launch.GateUntil = slices.MaxFunc([]time.Time{began.Add(gate.ReadyTimeout), l.record.Launch.HeldUntil}, time.Time.Compare)
	left := time.Until(l.record.Launch.GateUntil)
	// An instance that returns from Standby or the warm pool may have a Node too old for the shared list, so
	// search for it once.
	isBack := l.record.Origin != "EC2" && l.record.Origin != "" && l.record.Waiting == ""
	unfit, err := l.check(ctx, left <= 0 || !gate.Gate || isBack)
	switch {
	case ctx.Err() != nil:
		return runner.Done, ctx.Err()
	case err != nil:
		unfit = cluster.Explain(err).Error()
	case !gate.Gate:
		return l.pass(store.Passed, "the group has no gate")
	case unfit == "":
		return l.pass(store.Ready, "the Node is Ready")
	}
	if replacement, _ := l.replacementOfRoll(ctx); replacement.Stage == store.Undoing {
		return l.pass(store.Passed, "it is about to be terminated, and must be in service first")
	}
	// Ignore an error from isLeftOver, so that the timeout below still applies.
	if isLeftOver, _ := l.isLeftOver(ctx); isLeftOver && err == nil {
		l.job.Abandon(store.Abandoned, "it runs the version of a roll that did not succeed, and "+unfit)
		return runner.Done, nil
	}
	if left <= 0 {
		return runner.Done, l.job.Say(ctx, unfit)
	}
	if leaving, err := l.isUninstalling(ctx); err == nil && leaving {
		return l.pass(store.Passed, "the installation is being removed")
	}
	return runner.Park(min(left, recheck), unfit).WithPeeks(peekPause(*l.record)), nil
}

// replacementOfRoll returns the blue-green replacement that launched this instance, or the zero Replacement.
func (l *launch) replacementOfRoll(ctx context.Context) (store.Replacement, error) {
	if roll, err := l.Table.Roll(ctx, l.record.Group); err != nil || !roll.IsBlueGreen {
		return store.Replacement{}, err
	}
	open, err := l.Table.OpenReplacements(ctx)
	for _, r := range open {
		if r.IsOfRoll() && r.NewID == l.record.InstanceID {
			return r, nil
		}
	}
	return store.Replacement{}, err
}

// isLeftOver reports whether the instance runs the version of an unsuccessful roll while a newer roll targets
// another version. Waiting for such an instance would delay the newer roll and then fail it.
func (l *launch) isLeftOver(ctx context.Context) (bool, error) {
	roll, err := l.Table.Roll(ctx, l.record.Group)
	givenUp := slices.DeleteFunc(roll.Unproven, func(v store.TemplateVersion) bool { return drift.IsPartOf(roll.Target, v) })
	// An instance launched after the roll was requested is not left over: the group launched it because it needs
	// one.
	askedAt := slices.MaxFunc([]time.Time{roll.QueuedAt, roll.ResumedAt}, time.Time.Compare)
	if roll.IsBlueGreen {
		// Until the rollback's refresh starts, abandoning the instance would only launch another of the same
		// version.
		if roll.RequestedAt.IsZero() {
			return false, nil
		}
		askedAt = roll.RequestedAt
	}
	isSuperseded := roll.State.IsUnderWay() && len(givenUp) > 0 && !l.launchedAt().After(askedAt)
	if err != nil || !isSuperseded || !l.settings.Attachments.IsEmpty() {
		return false, err
	}
	group, err := l.Lifecycle.Group(ctx, l.record.Group)
	return slices.Contains(givenUp, drift.Runs(group.Member(l.record.InstanceID))), err
}

// isUninstalling reports whether an uninstall may delete the hook at any moment, which would abandon a waiting
// instance. It returns false while the group is being rolled, because the roll still needs the gate.
func (l *launch) isUninstalling(ctx context.Context) (bool, error) {
	if registry, err := l.Table.Registry(ctx); err != nil || !registry.Closed {
		return false, err
	}
	groupRoll, err := l.Table.Roll(ctx, l.record.Group)
	return !groupRoll.State.IsUnderWay(), err
}

// pass records the outcome that the instance gets unless awaitVerdict abandons it.
func (l *launch) pass(outcome store.Outcome, detail string) (runner.Wait, error) {
	l.earned, l.earnedDetail = outcome, detail
	if l.machine.Image != "" {
		l.record.Machine.Image, l.record.Machine.Zone = l.machine.Image, l.machine.Zone
	}
	return runner.Done, nil
}

// check returns why the Node is not ready for service, or "". It removes our cordon, taints and labels, which a
// returning Node may still have, unless that could send pods to a kubelet that is not running.
func (l *launch) check(ctx context.Context, search bool) (unfit string, err error) {
	if err := l.findNode(ctx, search); err != nil || l.node == nil {
		return "the instance has no Node", err
	}
	if l.settings.Launch.Gate && l.mayBeReadyFromLastBoot() {
		return "the Node has not reported since the instance came back", nil
	}
	marks := cluster.Marks{Installation: l.Installation, InOurGroups: true}
	back := balancer.Return{Table: l.Table, Marks: marks, Instance: l.record.InstanceID}
	err = back.Lift(ctx, l.node, func() (err error) {
		l.node, err = cluster.Mark(marks.Restore).Apply(ctx, l.kube.Client, l.node)
		return err
	})
	if err != nil || l.node == nil {
		return "the instance has no Node", err
	}
	return whyUnfit(asNewcomer(l.node), l.settings.Launch.StartupTaints), nil
}

// mayBeReadyFromLastBoot reports whether the Node's Ready condition could predate a restart of its machine. A kubelet posts
// its status when it starts. One that kept running in a warm pool may not post for minutes, so the doubt lasts only for staleReady.
func (l *launch) mayBeReadyFromLastBoot() bool {
	began, ready := l.record.StartedAt, cluster.ReadyCondition(l.node)
	// A replay names no origin, but a Node that was drained is still cordoned.
	mayHaveRestarted := l.record.Origin == "WarmPool" || l.record.ReplacesRoot || (l.record.Origin == "" && l.node.Spec.Unschedulable)
	isOld := ready.Status == corev1.ConditionTrue && ready.LastHeartbeatTime.Time.Before(began.Truncate(time.Second))
	return mayHaveRestarted && isOld && time.Since(began) < min(staleReady, l.settings.Launch.ReadyTimeout)
}

// whyUnfit says what keeps the Node from service, or "".
func whyUnfit(node store.Newcomer, startupTaints []string) string {
	if !node.Ready {
		return "the Node is not Ready"
	}
	for _, taint := range node.Taints {
		if cluster.IsStartupTaint(taint, startupTaints) {
			return "the Node still has the start-up taint " + taint
		}
	}
	return ""
}

// findNode looks the Node up by its usual names. If that fails it lists all Nodes when search is set, and
// otherwise uses the shared list of new Nodes.
func (l *launch) findNode(ctx context.Context, search bool) (err error) {
	if err := l.kube.Open(ctx, l.Cluster); err != nil {
		return err
	}
	if l.machine.PrivateDNS == "" {
		// Without EC2's name for it, the search still finds the Node.
		l.machine, _ = l.Lifecycle.Machine(ctx, l.record.InstanceID)
	}
	if known := l.record.Node; known.Name != "" {
		// A Node that has stopped reporting may be left over from an earlier host name, so keep looking.
		l.node, err = cluster.GetNode(ctx, l.kube.Client, known.Name, types.UID(known.UID))
		if err != nil || (l.node != nil && cluster.IsReporting(l.node)) {
			return err
		}
	}
	names := []string{l.machine.PrivateDNS, l.record.InstanceID}
	found, err := cluster.GuessNode(ctx, l.kube.Client, l.record.InstanceID, names)
	switch {
	case err != nil || found != nil:
	case search:
		found, err = cluster.FindNode(ctx, l.kube.Client, l.record.InstanceID, nil, func(*corev1.Node) {})
	case l.record.Waiting != "":
		// Skipped on the first check, when the Node has hardly had time to join.
		found, err = l.findNewcomer(ctx)
	}
	if err != nil || found == nil {
		return err
	}
	l.node = found
	l.record.Node = store.Node{Name: l.node.Name, UID: string(l.node.UID)}
	l.record.Machine = store.Machine{Image: l.machine.Image, Zone: l.machine.Zone, Kubelet: l.node.Status.NodeInfo.KubeletVersion}
	return l.Observed.NoteMember(ctx, l.record.Group)
}

func (l *launch) findNewcomer(ctx context.Context) (*corev1.Node, error) {
	listed, err := l.newcomer(ctx, &l.kube, l.record.InstanceID)
	if err != nil || listed.Node == "" {
		return nil, err
	}
	node, err := l.kube.Client.CoreV1().Nodes().Get(ctx, listed.Node, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || (err == nil && cluster.InstanceID(node) != l.record.InstanceID) {
		return nil, nil
	}
	return node, err
}
