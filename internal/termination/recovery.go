package termination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/drainstate"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/runner"
)

// awaitRecovery holds the turn, but no longer the instance, until the workloads are back.
func (k *turnGuard) awaitRecovery(ctx context.Context) (runner.Wait, error) {
	if err := errors.Join(k.leaveTurnQueue(ctx), k.turn.ClearDown(ctx)); err != nil || !k.turn.IsHeld() {
		return runner.Done, err
	}
	return k.until(ctx, func(ctx context.Context, _ *drain.Drain) (progress, error) {
		err := k.release(ctx)
		return progress{finished: !k.turn.IsHeld(), waiting: drainstate.Describe(k.state.Unrecovered)}, err
	})
}

// budgetLag is how long a budget's status may take to count a pod that has become Ready.
const budgetLag = 5 * time.Second

// hasJustRecovered reports whether the budgets that block the node may be about to open.
func (k *turnGuard) hasJustRecovered() bool { return time.Since(k.recoveredAt) < budgetLag }

// hasSettled reports whether the pods evicted in this turn are replaced, or the recovery timeout has passed. A timeout
// alerts and stops the roll.
func (k *turnGuard) hasSettled(ctx context.Context) (bool, error) {
	if k.kind().isVoluntary {
		// The drain was undone. Its evicted pods may now be waiting for the new node to be drained, which needs this turn.
		if order, err := k.node.table.Order(ctx, k.record.InstanceID); err == nil && order.At.IsZero() {
			return true, nil
		}
	}
	timeout := k.group.Drain.RecoveryTimeout
	outOfTime := k.idle() >= timeout
	short, err := k.unrecovered(ctx, outOfTime)
	if err == nil {
		if len(short) == 0 && len(k.state.Unrecovered) > 0 {
			k.recoveredAt = time.Now()
		}
		k.record.SetUnrecovered(short)
		if len(short) == 0 {
			return true, nil
		}
	}
	if !outOfTime || ctx.Err() != nil {
		return false, err
	}
	detail, workloads := drainstate.Describe(short), drain.Short(k.state.Awaited, short)
	if err != nil {
		detail, workloads = cluster.Explain(err).Error(), k.state.Awaited
	}
	if err := k.reporter.stopForFailingPods(ctx, "not-recovered", "its evicted pods did not come back: "+detail); err != nil {
		return false, err
	}
	waited, acts := min(timeout, k.idle().Round(time.Second)), "lets the next node drain, although"
	if k.kind().isVoluntary {
		acts = "stops its drain, because"
	}
	text := fmt.Sprintf("%s its evicted pods are not Ready again after %s:\n%s", acts, waited, detail)
	k.job.AlertAndFollowUp(ctx, alert.NotRecovered, text, workloads...)
	return true, nil
}

func (k *turnGuard) unrecovered(ctx context.Context, outOfTime bool) ([]drainstate.Blocker, error) {
	if len(k.state.Awaited) == 0 || k.state.ClusterDeleted {
		return nil, nil
	}
	view, err := k.node.watch(ctx)
	if err != nil {
		return nil, err
	}
	waitsForThem := k.node.hasWork() || (k.record.IsHeld() && k.steps.runs.ArePending(config.PostDrainWait))
	short, err := view.Unrecovered(ctx, drain.Recovery{
		NodeGoes: !waitsForThem && !k.record.Abandon && !k.kind().returns && !k.kind().isVoluntary, OutOfTime: outOfTime,
		CanStop: k.kind().isVoluntary,
	})
	if slices.ContainsFunc(short, func(b drainstate.Blocker) bool { return b.Scheduler != "" }) && k.outlook.isLastOfCluster(ctx) {
		return nil, err
	}
	return short, err
}
