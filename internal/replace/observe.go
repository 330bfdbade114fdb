package replace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/roll/judge"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (r *run) objection(ctx context.Context, q choice.Question) (objection choice.Objection, err error) {
	objection, r.ticket, err = r.Choice.Ask(ctx, q, r.group)
	return objection, err
}

func (r *run) record(ctx context.Context, transition event.Transition, instanceID string) (store.Record, error) {
	return r.Table.Record(ctx, transition, instanceID)
}

func (r *run) halt(ctx context.Context) (store.Halt, error) { return r.Table.Halt(ctx, r.item.Batch) }

// whyPodsFail runs the roll's judge on the new node, and returns the failure if pods fail there.
func (r *run) whyPodsFail(ctx context.Context) (string, error) {
	c := judge.Case{Settings: r.settings, Kube: &r.kube}
	c.Settings.Roll.Alarms, c.Roll.QueuedAt, c.Roll.Since = nil, r.item.BeganAt, r.item.BeganAt
	for _, m := range r.group.Members {
		if m.InstanceID != r.item.NewID {
			c.Roll.Remaining = append(c.Roll.Remaining, m.InstanceID)
		}
	}
	verdict, err := r.Judge.Preview(ctx, c)
	if verdict.FailedPods.Controller == "" {
		return "", err
	}
	return verdict.Failure, err
}

func (r *run) terminations(ctx context.Context, since time.Time) (map[string]asg.Cause, error) {
	return r.Lifecycle.Terminations(ctx, r.item.Group, since.Add(-asg.ClockSkew))
}

func (r *run) sizeBeforeExit(ctx context.Context, since time.Time) (size int, isKnown bool, err error) {
	return r.Lifecycle.SizeBeforeExit(ctx, r.item.Group, r.item.InstanceID, since.Add(-asg.ClockSkew))
}

func (r *run) isOutdated(ctx context.Context, instanceID string) (bool, error) {
	return r.IsOutdated(ctx, r.settings, instanceID)
}

// others are the group's other replacements, with those that have ended.
func (r *run) others() []store.Replacement {
	return slices.DeleteFunc(slices.Concat(r.open, r.ended), func(other store.Replacement) bool {
		return other.Group != r.item.Group || other.InstanceID == r.item.InstanceID
	})
}

func (r *run) isAnotherResizing() bool {
	return slices.ContainsFunc(r.others(), func(other store.Replacement) bool {
		hasShrunk := other.Stage == store.Undoing && !other.AsideAt.IsZero() && !other.TerminatedAt.IsZero()
		return other.IsOpen() && (other.HoldsExtra || hasShrunk)
	})
}

func (r *run) ownSize() int {
	size := r.group.Desired
	for _, other := range r.others() {
		isRecent := other.IsOpen() || time.Since(other.StageAt) < asg.StaleReads
		hasShrunk := !other.AsideAt.IsZero() || !other.TerminatedAt.IsZero()
		showsBoth := r.group.Member(other.InstanceID).Counts() && r.group.Member(other.NewID).Counts()
		if other.IsOpen() && other.HoldsExtra {
			return other.SizeBefore
		} else if isRecent && hasShrunk && showsBoth {
			// The description is stale: that replacement has already lowered the desired capacity.
			size--
		}
	}
	for _, item := range append(r.others(), *r.item) {
		if r.group.Member(item.EarlierNew).Counts() && r.group.Member(item.InstanceID).Counts() {
			size--
		}
	}
	return size
}

// node is nil if the instance has none, or the cluster has been deleted.
func (r *run) node(ctx context.Context, instanceID string) (*corev1.Node, error) {
	if instanceID == "" || r.settings.Role == config.External {
		return nil, nil
	}
	if err := r.kube.Open(ctx, r.Cluster); errors.Is(err, cluster.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, cluster.Explain(err)
	}
	name := r.item.Node
	if instanceID != r.item.InstanceID || name == "" {
		// The private DNS name only speeds up the search, so an error does not matter.
		machine, _ := r.machine(ctx, instanceID)
		name = machine.PrivateDNS
	}
	node, err := cluster.FindNode(ctx, r.kube.Client, instanceID, []string{name, instanceID}, func(*corev1.Node) {})
	return node, cluster.Explain(err)
}

func (r *run) isKept(ctx context.Context, instanceID string) (bool, error) {
	node, err := r.node(ctx, instanceID)
	return err == nil && (node == nil || cluster.HasScaleDownSetting(node)), err
}

func (r *run) isDead(ctx context.Context, instanceID string) (bool, error) {
	if machine, err := r.machine(ctx, instanceID); err != nil || machine.IsDying() {
		return err == nil, err
	}
	// A Node that is Unknown for less may only have lost the API server for a moment.
	const silence = time.Minute
	node, err := r.node(ctx, instanceID)
	return node != nil && cluster.HasBeenSilent(node, silence), err
}

func (r *run) newcomer(ctx context.Context) (instanceID string, err error) {
	if r.settings.Attachments.Spares {
		// A member's successor is a spare, and not the instance that was launched for it.
		roster, err := r.Choice.Roster(ctx, r.settings)
		for _, assignment := range roster.Assignments {
			if assignment.Instance == r.item.InstanceID || !assignment.VacantAt.IsZero() {
				return "", err
			} else if assignment.Since.After(r.item.BeganAt) {
				return assignment.Instance, err
			}
		}
		if err != nil {
			return "", err
		}
	}
	machines, err := r.groupMachines(ctx)
	if err != nil {
		return "", err
	}
	item, others := r.item, r.others()
	since, isUndo := item.BeganAt, item.Stage == store.Undoing || item.Stage == store.InStandby
	if item.IsOfRoll() && isUndo {
		// An undo may terminate any of the roll's new instances in exchange for the old one.
		since = item.Roll
	}
	all := append(r.others(), *item)
	var best time.Time
	for _, m := range r.group.Members {
		isClaimed := slices.ContainsFunc(others, func(other store.Replacement) bool {
			return other.NewID == m.InstanceID && (other.IsOpen() || (other.Stage == store.Replaced && !isUndo))
		})
		isGone := !slices.Contains(item.Warm, m.InstanceID) &&
			slices.ContainsFunc(all, func(other store.Replacement) bool { return hasUndone(other, m.InstanceID) })
		// An instance that EC2 does not show yet has only just been launched.
		at := cmp.Or(machines[m.InstanceID].LaunchedAt, time.Now())
		if slices.Contains(item.Warm, m.InstanceID) && at.Before(item.BeganAt) {
			at = item.BeganAt
		}
		// Normally take the newest instance. A roll's replacements overlap, so each takes the oldest; taking the
		// newest would leave a later replacement with none.
		isBetter := !at.Before(best)
		if item.IsOfRoll() && !isUndo {
			isBetter = instanceID == "" || at.Before(best)
		}
		isCandidate := m.Counts() && m.InstanceID != item.InstanceID && !isClaimed && !isGone
		if isCandidate && !at.Before(since.Truncate(time.Second)) && isBetter {
			instanceID, best = m.InstanceID, at
		}
	}
	return instanceID, nil
}

// hasUndone reports whether the replacement's undo has terminated the instance, which a stale description may still show.
func hasUndone(item store.Replacement, instanceID string) bool {
	isRecent := item.Stage != store.Replaced && time.Since(item.TerminatedAt) < asg.StaleReads
	return item.EarlierNew == instanceID || (isRecent && item.NewID == instanceID)
}

// observation is what a step can read from AWS, the cluster and the table. Its methods change nothing.
type observation interface {
	objection(ctx context.Context, q choice.Question) (choice.Objection, error)
	record(ctx context.Context, transition event.Transition, instanceID string) (store.Record, error)
	halt(ctx context.Context) (store.Halt, error)
	// whyUnfit is "" if the instance passes its probe and its Node takes pods.
	whyUnfit(ctx context.Context, instanceID string) (string, error)
	// whyPodsFail is "" unless a pod fails on the new node while its workload is well on the others.
	whyPodsFail(ctx context.Context) (string, error)
	// whyNotServing returns "" once the coming instance can take over the leaving one's traffic in the group's
	// target groups.
	whyNotServing(ctx context.Context, leaving, coming string) (string, error)
	// isDead is true if the machine is off, or its kubelet is silent.
	isDead(ctx context.Context, instanceID string) (bool, error)
	// isKept is true if Cluster Autoscaler will leave the instance alone, or it has no Node.
	isKept(ctx context.Context, instanceID string) (bool, error)
	isOutdated(ctx context.Context, instanceID string) (bool, error)
	// newcomer is the instance that the group has launched since the replacement began, and that no other has claimed, or "".
	newcomer(ctx context.Context) (string, error)
	roll(ctx context.Context) (store.Roll, error)
	// verdict returns the judge's verdict on the roll's new nodes.
	verdict(ctx context.Context, roll store.Roll) (store.Verdict, error)
	// podInTheWay names a pod that is Pending only because the drained old Node still exists, or is "".
	podInTheWay(ctx context.Context) (string, error)
	launchFailure(ctx context.Context) (asg.LaunchFailure, error)
	// terminations returns why each of the group's instances was terminated since that time.
	terminations(ctx context.Context, since time.Time) (map[string]asg.Cause, error)
	// sizeBeforeExit returns the desired capacity just before the old instance left Standby, if it has since that time.
	sizeBeforeExit(ctx context.Context, since time.Time) (size int, isKnown bool, err error)
	// isAnotherResizing is true while another replacement has the group's desired capacity one too high, or one too low.
	isAnotherResizing() bool
	// ownSize is the group's desired capacity, without what other replacements have added to it.
	ownSize() int
}
