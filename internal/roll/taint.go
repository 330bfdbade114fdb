package roll

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// syncTaints taints the nodes that a running or queued roll has yet to replace, so that pods avoid them, and
// disables Cluster Autoscaler's scale-down for the roll's new nodes. It removes those marks from all other nodes.
func (p *pass) syncTaints(ctx context.Context) error {
	outdated, members := map[string]bool{}, map[string]asg.Member{}
	var digest string
	for _, settings := range p.Groups {
		for _, m := range p.groups[settings.Name].Members {
			members[m.InstanceID] = m
		}
		if roll := p.rolls.Of(settings.Name); roll.State == store.Failed && settings.Role == config.Worker {
			// It may have left nodes marked as unhealthy.
			digest = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, digest, settings.Name)))
		} else if roll.State.IsUnderWay() && settings.Role == config.Worker {
			for _, id := range roll.Remaining {
				outdated[id] = true
			}
			state := fmt.Append(nil, digest, settings.Name, roll.QueuedAt.UnixNano(), roll.Total, roll.IsAtWork())
			digest = fmt.Sprintf("%.8x", sha256.Sum256(state))
		}
	}
	// While nothing changes, the marks are checked this often, for Nodes that have joined since.
	retaint := p.Timing.Heartbeat
	if last := &p.lease.order; digest == last.Tainted && (digest == "" || time.Since(last.TaintedAt) < retaint) {
		return nil
	}
	// Store this first, so that after a crash the next pass checks every Node's taints.
	if err := p.lease.write(ctx, func(order *store.RollOrder) { order.Tainted = "unknown" }); err != nil {
		return err
	}
	if err := p.save(ctx); err != nil {
		return err
	}
	err := p.eachNode(ctx, func(node *corev1.Node) error {
		member, isOurs := members[cluster.InstanceID(node)]
		marks := cluster.Marks{Installation: p.Installation, InOurGroups: isOurs}
		mark := cluster.Mark(func(node *corev1.Node) {
			switch {
			case outdated[member.InstanceID]:
				marks.Outdated(node)
			case !isLeavingUncordoned(member, node):
				marks.Current(node)
			}
			switch {
			case isOurs && isRetainedUnproven(*p.rolls.Of(member.Group), member):
				marks.Unhealthy(node)
			case !isOurs || !keepsVerdict(*p.rolls.Of(member.Group)):
				marks.Healthy(node)
			}
			if isOurs && joinedDuring(*p.rolls.Of(member.Group), node) && !outdated[member.InstanceID] {
				marks.DisableScaleDown(node)
			} else {
				marks.AllowScaleDown(node)
			}
		})
		_, err := mark.Apply(ctx, p.kube.Client, node)
		return err
	})
	if err != nil && !errors.Is(err, cluster.ErrNotFound) {
		return fmt.Errorf("setting the taints of a roll: %w", err)
	}
	return p.lease.write(ctx, func(order *store.RollOrder) { order.Tainted, order.TaintedAt = digest, time.Now() })
}

// isLeavingUncordoned is true while the group's own load balancers drain the instance, which comes before our hook.
func isLeavingUncordoned(m asg.Member, node *corev1.Node) bool {
	return (m.State == "Terminating" || m.State == "Terminating:Wait") && !node.Spec.Unschedulable
}

// isRetainedUnproven reports whether the instance may have a bad image that no rollback can replace. After a failed
// step, a retained node is not cordoned.
func isRetainedUnproven(roll store.Roll, m asg.Member) bool {
	return m.IsRetained() && slices.Contains(roll.Unproven, drift.Runs(m))
}

// joinedDuring reports whether the Node joined during the roll. It may be empty only because its pods have not
// moved yet.
func joinedDuring(roll store.Roll, node *corev1.Node) bool {
	isResting := roll.PausedFor == store.PausedForWindow
	return roll.State.IsUnderWay() && !isResting && node.CreationTimestamp.After(roll.QueuedAt.Add(-time.Second))
}

// keepsVerdict reports whether nodes that the judge found bad stay tainted. They do until the workload is found to
// be at fault, or an operator accepts the version.
func keepsVerdict(roll store.Roll) bool {
	return roll.State.IsUnderWay() || (roll.State == store.Failed && roll.Undoes.Blame != store.BlamesWorkload)
}
