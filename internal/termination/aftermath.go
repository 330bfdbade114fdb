package termination

import (
	"context"
	"errors"
	"fmt"
	"time"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
	"github.com/asg-drainer/asg-drainer/internal/termination/quorum"
)

const (
	// cleanupLimit is how long after the action ends we keep trying to clean up the Node. If another hook holds the
	// instance for longer, the cloud controller deletes the Node.
	cleanupLimit = time.Hour
	// visibleWithin is how long EC2 may take to list a new instance. An instance that is still unknown after that is gone.
	visibleWithin = 5 * time.Minute
)

// aftermath is the work that follows the end of the lifecycle action.
type aftermath struct {
	instance
	node      *node
	steps     userSteps
	turnGuard *turnGuard
	lock      quorum.Lock
	exit      *balancer.Exit
}

// report posts the outcome as an Event and alerts. It also leaves the queues, so that no node waits behind a terminated instance.
func (a aftermath) report(ctx context.Context) (runner.Wait, error) {
	outcome, detail := a.record.Outcome, a.record.Detail
	if a.record.Node.Name != "" && a.node.connect(ctx) == nil && a.job.Once("ended") {
		a.node.post(ctx, outcome != store.Drained, "DrainEnded", fmt.Sprintf("%s: %s", outcome, detail))
	}
	if outcome.IsUnclean() {
		a.job.Alert(ctx, alert.Kind(outcome), fmt.Sprintf("ended as %s: %s", outcome, detail))
	}
	a.alertIfUndrained(ctx)
	a.setClock(running)
	if err := a.reportLostData(ctx); err != nil {
		a.job.Log().Warn("could not look for local volumes that no pod had mounted", "error", cluster.Explain(err))
	}
	_, lockErr := a.lock.Withdraw(ctx)
	err := errors.Join(lockErr, a.exit.End(ctx), a.turnGuard.turn.Withdraw(ctx), a.turnGuard.publishDownState(ctx))
	if err != nil || len(a.state.Awaited) > 0 {
		return runner.Done, err
	}
	return runner.Done, a.turnGuard.releaseIfUnused(ctx)
}

// alertIfUndrained is for a node that someone else let go with its pods.
func (a aftermath) alertIfUndrained(ctx context.Context) {
	hadPods := a.record.Node.Name != "" && a.state.EmptiedAt.IsZero()
	if a.record.Outcome == store.Released && hadPods && !a.record.WasReleasedSince(a.record.StartedAt) {
		a.job.Alert(ctx, alert.Released, "was terminated before its node was drained, since "+a.record.Detail)
	}
}

// findLate looks for the Node of an action that ended before the step find had stored it.
func (a aftermath) findLate(ctx context.Context) error {
	// With no destination, the instance may be hibernating in a warm pool, and would not register a deleted Node again.
	mayReturnUnseen := a.record.Destination == "" && !a.record.Hookless
	if a.record.Node.Name != "" || a.record.Outcome == store.AlreadyGone || mayReturnUnseen {
		return nil
	}
	if err := a.node.connect(ctx); err != nil {
		return err
	}
	// EC2's description only shortens the search.
	_ = a.machine.read(ctx, machinePoll)
	err := a.node.search(ctx, func(*corev1.Node) {})
	a.alertIfUndrained(ctx)
	return err
}

func (a aftermath) isTooLate() bool { return hasLasted(a.record.EndedAt, cleanupLimit) }

// cleanUp frees the pods, disks and Node of a machine that is off.
func (a aftermath) cleanUp(ctx context.Context) (runner.Wait, error) {
	hasNoNode := !a.kind().isNode || a.state.ClusterDeleted || a.record.Outcome == store.NeverJoined
	if hasNoNode || a.state.CleanedUp || a.isTooLate() {
		return runner.Done, nil
	}
	wait, err := a.removeLeftovers(ctx)
	if errors.Is(err, cluster.ErrNotFound) {
		a.state.ClusterDeleted, err = true, nil
	}
	if err != nil && a.group.Role == config.ControlPlane && hasLasted(a.record.EndedAt, a.group.Drain.APITimeout) {
		a.job.Log().Warn("leaving the Node to the cloud controller", "error", err)
		err = nil
	}
	a.state.CleanedUp = wait == runner.Done && err == nil
	return wait, err
}

func (a aftermath) removeLeftovers(ctx context.Context) (wait runner.Wait, err error) {
	if a.record.Outcome == store.Retained {
		// A retained node's pods keep serving for as long as the instance runs.
		return runner.Done, a.restore(ctx)
	}
	if err := a.findLate(ctx); err != nil {
		return runner.Done, err
	}
	if a.kind().returns {
		return a.freeStoppedPods(ctx)
	}
	if wait, err := a.awaitOff(ctx); wait != runner.Done || err != nil {
		return wait, err
	}
	if err := a.node.read(ctx); err != nil {
		return runner.Done, err
	}
	if a.node.Latest() != nil {
		return a.removeNode(ctx)
	}
	mayHaveOrphans := a.record.Outcome != store.Drained || len(a.state.Volumes) > 0
	if mayHaveOrphans && a.machine.latest.State != ec2types.InstanceStateNameStopped {
		return runner.Done, drain.FreeOrphans(ctx, a.node.kube.Client, a.record.InstanceID, a.record.Node.Name)
	}
	return runner.Done, nil
}

// awaitOff waits for EC2 to report the instance off. It keeps the invocation only while it holds a turn that may be
// released at any moment, and otherwise parks.
func (a aftermath) awaitOff(ctx context.Context) (runner.Wait, error) {
	parks := func() bool { return !a.turnGuard.turn.IsHeld() || a.steps.needTurn() }
	check := func(ctx context.Context, _ *drain.Drain) (progress, error) {
		const waiting = "EC2 to confirm that the instance is off"
		// Poll slowly: the account's DescribeInstances calls share one rate limit, and most shutdowns take half a minute or more.
		waited := time.Since(a.record.EndedAt)
		pause := max(tick, min(waited, machinePoll), waited/5)
		if err := a.machine.read(ctx, pause); err != nil {
			return done, err
		}
		if m := a.machine.latest; m.IsOff() || (m.Unknown && hasLasted(a.record.StartedAt, visibleWithin)) {
			a.state.OffAt = earliest(a.state.OffAt, time.Now())
			return done, nil
		}
		return progress{finished: parks(), result: runner.Park(pause, waiting), waiting: waiting}, nil
	}
	if parks() {
		p, err := check(ctx, nil)
		return p.result, err
	}
	return a.turnGuard.until(ctx, check)
}

// removeNode frees the pods and volumes, and then deletes the Node. The out-of-service taint works only while the Node exists.
func (a aftermath) removeNode(ctx context.Context) (runner.Wait, error) {
	view, err := a.node.watch(ctx)
	if err != nil {
		return runner.Done, err
	}
	if view.HasPods() || len(a.node.Latest().Status.VolumesAttached) > 0 {
		if err := a.node.Mark(ctx, a.node.marks.OutOfService); err != nil {
			return runner.Done, err
		}
		if err := view.DeletePodsOfDeadMachine(ctx); err != nil {
			return runner.Done, err
		}
		if wait, err := a.turnGuard.until(ctx, a.checkVolumes); wait != runner.Done || err != nil || a.isTooLate() {
			return wait, err
		}
	}
	a.job.Log().Info("deleting the Node of the instance, which is off")
	return runner.Done, cluster.DeleteNode(ctx, a.node.kube.Client, a.node.Latest())
}

func (a aftermath) checkVolumes(ctx context.Context, view *drain.Drain) (progress, error) {
	attached, err := view.Attached(ctx)
	a.node.follow(view)
	if a.node.Latest() == nil {
		return finish(runner.Restart), nil
	}
	waiting := "volumes to leave the dead Node: " + clip.Names(attached, 0)
	return progress{finished: len(attached) == 0 || a.isTooLate(), waiting: waiting}, err
}

// restore puts a retained node back into service.
func (a aftermath) restore(ctx context.Context) error {
	if err := a.node.read(ctx); err != nil {
		return err
	}
	// Restore lifts the label too, but only Undo stores when that happened.
	if err := a.exit.Undo(ctx); err != nil || !a.state.Uncordon {
		return err
	}
	return a.node.Mark(ctx, a.node.marks.Restore)
}

// undoCordon uncordons the Node of a drain that was undone. The replacer does that too, but may have run before the
// cordon was set.
func (a aftermath) undoCordon(ctx context.Context) (runner.Wait, error) {
	if a.record.Outcome != store.Withdrawn || a.record.Node.Name == "" || a.state.CleanedUp {
		return runner.Done, nil
	}
	if order, err := a.node.table.Order(ctx, a.record.InstanceID); err != nil || !order.At.IsZero() {
		return runner.Done, err
	}
	a.state.Uncordon = true
	err := a.restore(ctx)
	a.state.CleanedUp, a.state.Uncordon = err == nil, false
	return runner.Done, err
}

// postTerminate runs once the instance is off and the interval has passed.
func (a aftermath) postTerminate(ctx context.Context) (runner.Wait, error) {
	wait, err := a.runOnceOff(ctx)
	if wait == runner.Done && err == nil {
		a.steps.runs.Finish()
	}
	return wait, err
}

func (a aftermath) runOnceOff(ctx context.Context) (runner.Wait, error) {
	if !a.steps.followTermination() {
		return runner.Done, nil
	}
	if a.state.OffAt.IsZero() && a.record.Outcome != store.Retained && !a.isTooLate() {
		if wait, err := a.awaitOff(ctx); wait != runner.Done || err != nil {
			return wait, err
		}
	}
	if a.state.OffAt.IsZero() {
		return runner.Done, nil
	}
	if left := time.Until(a.state.OffAt.Add(a.steps.interval)); left > 0 {
		return runner.Park(left, "the interval between nodes"), nil
	}
	return a.steps.phase(config.PostTerminate)(ctx)
}
