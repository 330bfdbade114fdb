package replace

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
)

// perform carries out one action. Apart from a refresh, this is the only place where asg-drainer asks to terminate
// an instance.
func (r *run) perform(ctx context.Context, a action) (launched string, err error) {
	item := *r.item
	cordons := cluster.Marks{Installation: r.Installation, InOurGroups: true}
	// Use a separate owner name. A roll or the gate removes annotations that have the installation's own name.
	keeps := cluster.Marks{Installation: r.Installation + "/replace"}
	switch a.verb {
	case keepNode:
		return "", r.mark(ctx, a.instance, keeps.DisableScaleDown)
	case freeNode:
		errs := []error{r.mark(ctx, item.InstanceID, keeps.AllowScaleDown)}
		for _, id := range item.MarkedNew {
			errs = append(errs, r.mark(ctx, id, func(node *corev1.Node) {
				keeps.AllowScaleDown(node)
				keeps.Healthy(node)
			}))
		}
		return "", errors.Join(errs...)
	case taintNode:
		return "", r.mark(ctx, a.instance, keeps.Unhealthy)
	case untaintNode:
		return "", r.mark(ctx, a.instance, keeps.Healthy)
	case cordonNode:
		return "", r.mark(ctx, a.instance, func(node *corev1.Node) {
			keeps.DisableScaleDown(node)
			cordons.Cordon(node)
		})
	case uncordonNode:
		return "", r.uncordon(ctx, cordons)
	case callDrainer:
		r.forDrainer = append(r.forDrainer, item)
		return "", nil
	case haltBatch:
		return "", r.Table.HaltBatch(ctx, item.InstanceID, cmp.Or(item.Failure, item.Reason))
	case drainNew:
		order := store.Replacement{InstanceID: a.instance, Group: item.Group, Cause: store.ForDrain, By: item.String()}
		if _, err := r.Table.Enqueue(ctx, order); err != nil {
			return "", err
		}
		r.needsHint = true
		return "", nil
	case undrainNew:
		_, err := r.Table.UpdateReplacement(ctx, cmp.Or(a.instance, "none"), func(order *store.Replacement) {
			if order.Cause == store.ForDrain && order.By == item.String() {
				order.CancelledBy = order.By
			}
		})
		r.needsHint = true
		return "", err
	}
	if !skipsDescribe(item, a) {
		delete(r.groups, item.Group)
		delete(r.machines, item.Group)
	}
	switch a.verb {
	case holdZones, freeZones:
		return "", r.Lifecycle.SuspendRebalance(ctx, item.Group, a.verb == holdZones)
	case launch:
		return r.Lifecycle.Launch(ctx, item.Group, item.Zone, item.Token)
	case enterStandby:
		return "", r.Lifecycle.EnterStandby(ctx, item.Group, a.instance, a.shrinks)
	case exitStandby:
		return "", r.Lifecycle.ExitStandby(ctx, item.Group, a.instance)
	case markUnhealthy:
		return "", r.Lifecycle.MarkUnhealthy(ctx, a.instance)
	}
	return "", r.Lifecycle.Terminate(ctx, a.instance, a.shrinks)
}

// skipsDescribe reports whether the pass can continue without describing the group again after this action. A roll
// makes dozens of these calls in a row.
func skipsDescribe(item store.Replacement, a action) bool {
	return item.IsOfRoll() && !a.shrinks && (a.verb == enterStandby || a.verb == terminate)
}

func (r *run) mark(ctx context.Context, instanceID string, mark cluster.Mark) error {
	node, err := r.node(ctx, instanceID)
	if node != nil {
		_, err = mark.Apply(ctx, r.kube.Client, node)
	}
	return err
}

func (r *run) uncordon(ctx context.Context, marks cluster.Marks) error {
	node, err := r.node(ctx, r.item.InstanceID)
	if node == nil {
		return err
	}
	return balancer.Return{Table: r.Table, Marks: marks, Instance: r.item.InstanceID}.Lift(ctx, node, func() error {
		_, err := cluster.Mark(marks.Restore).Apply(ctx, r.kube.Client, node)
		return err
	})
}
