package termination

import (
	"context"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/drainstate"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
)

// localData protects the local volumes that no running pod has mounted. The drain itself protects those of running pods.
type localData struct {
	instance
	node      *node
	turnGuard *turnGuard
	deadlines *deadlines
	exit      *balancer.Exit
	consent   *consent

	// hasNone is final, since a cordoned node gets no new volume.
	hasNone  bool
	warnedAt time.Time
}

func (l *localData) list(ctx context.Context) (pvcs []string, err error) {
	if !l.hasNone && !l.record.Stays {
		pvcs, err = l.node.localPVCs(ctx)
		l.hasNone = len(pvcs) == 0 && err == nil
	}
	return pvcs, err
}

func (l *localData) mayHold() bool {
	return !l.deadlines.waitsAreOver() && !hasPassed(l.kind().limits.StopBy)
}

// warn pages about the volumes early, because other pods may hold the node for most of the hook's time. It ignores
// errors, which hold reports later.
func (l *localData) warn(ctx context.Context) {
	const pause = 15 * time.Minute
	if !l.mayHold() || time.Since(l.warnedAt) < pause {
		return
	}
	l.warnedAt = time.Now()
	if pvcs, _ := l.list(ctx); len(pvcs) > 0 && !l.consent.given(ctx).DataLoss && l.consent.err == nil {
		l.deadlines.announceLoss(ctx, []drainstate.Blocker{drain.DataBlocker(l.record.InstanceID, pvcs)})
	}
}

// hold keeps the emptied machine until the loss is accepted.
func (l *localData) hold(ctx context.Context) (runner.Wait, error) {
	pvcs, err := l.list(ctx)
	if err != nil && l.mayHold() {
		return runner.Done, err
	}
	if len(pvcs) == 0 || !l.mayHold() || l.consent.given(ctx).DataLoss {
		l.record.SetBlockers(nil)
		if err == nil && !l.record.Stays {
			l.node.noteLocalPVCs(pvcs)
		}
		return runner.Done, nil
	}
	if l.consent.err != nil {
		return runner.Done, l.consent.err
	}
	l.record.SetBlockers([]drainstate.Blocker{drain.DataBlocker(l.record.InstanceID, pvcs)})
	l.deadlines.announceLoss(ctx, l.state.Blockers)
	if l.deadlines.apply(ctx) {
		return runner.Done, nil
	}
	// This may take days, so release the turn and put the node back into its target groups.
	l.turnGuard.stalled = true
	if !l.turnGuard.turn.IsHeld() && !l.state.ExcludedAt.IsZero() {
		err = l.exit.Undo(ctx)
	}
	return pollSince(l.state.EmptiedAt, drainstate.Describe(l.state.Blockers)), err
}
