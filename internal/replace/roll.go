package replace

import (
	"cmp"
	"context"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/roll/judge"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// followRoll starts to undo the replacement if its blue-green roll no longer wants it. It reports whether the
// replacement continues.
func (s *step) followRoll(ctx context.Context) (goesOn bool, err error) {
	roll, err := s.roll(ctx)
	if err != nil || roll.QueuedAt.Before(s.item.Roll) {
		return false, err
	}
	by, err := s.whoCancelled(ctx, roll)
	if by != "" {
		s.item.CancelledBy = by
		s.startUndo("")
	}
	return by == "" && err == nil, err
}

// whoCancelled returns what has cancelled the replacement, or "" if it continues. A failed roll that is not rolled
// back keeps its drained nodes until an operator decides.
func (s *step) whoCancelled(ctx context.Context, roll store.Roll) (string, error) {
	item := s.item
	hasFailed := roll.State == store.Failed || item.Batch != roll.ReplacementBatch(item.Group)
	switch {
	case !roll.Owns(item) && roll.Rollback:
		return "the rollback of its roll", nil
	case !roll.Owns(item):
		return "a later roll", nil
	case roll.State == store.Cancelled, roll.State == store.Paused && item.Stage == store.InLine:
		return itsRoll(roll.State), nil
	case hasFailed && roll.IsForAge:
		// A roll for age has no rollback, so undo now to give the old nodes their pods back.
	case !hasFailed || item.Stage == store.Kept || item.Stage == store.Terminating:
		return "", nil
	case item.Stage == store.Draining:
		// Let the drain finish, unless the new nodes caused the failure.
		halt, err := s.halt(ctx)
		if err != nil || (halt.Reason == "" && roll.WhyFailed(roll.Target) == "") {
			return "", err
		}
	case !item.DrainAt.IsZero():
		return "", nil
	}
	return "its roll, which has failed", nil
}

// itsRoll names the replacement's roll by its state.
func itsRoll(state store.RollState) string { return "its roll, which is " + string(state) }

// isHeldByJudge reports whether the replacement must wait because the roll's new nodes look unhealthy. The roll's
// first drains also wait until the judge has checked those nodes once.
func (s *step) isHeldByJudge(ctx context.Context) (bool, error) {
	if !s.item.IsOfRoll() {
		return false, nil
	}
	roll, err := s.roll(ctx)
	if err != nil {
		return true, err
	} else if !roll.IsRolling() {
		s.wait("waiting for " + itsRoll(roll.State))
		return true, nil
	}
	verdict, err := s.verdict(ctx, roll)
	isFirst := s.item.Stage == store.SettingAside && roll.Replaced() == 0
	switch {
	case verdict.Failure != "" || verdict.IsSuspect:
		s.wait("waiting for a verdict on the roll: " + cmp.Or(verdict.Failure, verdict.Unhealthy))
	case verdict.At.IsZero(), isFirst && verdict.At.Before(s.item.StageAt.Add(judge.FirstLook)):
		s.wait("waiting for a verdict on the roll's new nodes")
	default:
		return err != nil, err
	}
	return true, err
}

// keep leaves the drained node running in Standby until its roll releases it.
func (s *step) keep(ctx context.Context) error {
	item := &s.item
	if !s.isPresent() {
		return s.noteDeparture(ctx)
	}
	if s.isSweep {
		if isDead, _ := s.isDead(ctx, item.InstanceID); isDead {
			s.enter(store.Terminating, "it has died in Standby")
			return nil
		}
	}
	why, err := s.whyReleased(ctx)
	if why == "" {
		s.wait("it is drained, and kept in case of a rollback")
		return err
	}
	if isHeld, err := s.isHeldByJudge(ctx); isHeld {
		return err
	}
	s.enter(store.Terminating, why)
	return nil
}

func (s *step) whyReleased(ctx context.Context) (string, error) {
	roll, err := s.roll(ctx)
	switch {
	case err != nil:
		return "", err
	case s.settings.Roll.Keep(roll.IsForAge) == 0 || !s.item.StageAt.After(roll.ReleasedAt):
		return "its bake time is over", nil
	}
	if s.item.Accepted.DataLoss || s.settings.Roll.AcceptDataLoss {
		if record, err := s.record(ctx, event.Terminating, s.item.InstanceID); err != nil {
			return "", err
		} else if record.Drain.LocalPVCs != nil {
			return "pods wait for its local volumes to go", nil
		}
	}
	pod, err := s.podInTheWay(ctx)
	if pod == "" {
		return "", err
	}
	return "its Node keeps " + pod + " Pending", nil
}

// sendPodsBack drains the new node at the start of an undo, because swapping the two instances may have to wait
// for many other swaps.
func (s *step) sendPodsBack() bool {
	item := &s.item
	// If the group has load balancers, the old instance must be back in service first.
	isDue := item.IsOfRoll() && !item.HasSentBack && s.fresh().State == "InService" && !s.group.HasBalancers() &&
		s.old().State == "Standby" && item.TerminatedAt.IsZero()
	if isDue {
		s.do(taintNode, item.NewID)
		s.do(drainNew, item.NewID)
	}
	return isDue
}

// awaitRoll handles a roll's replacement that is stuck in Standby. It reports false if the roll leaves the
// decision to awaitWayOut.
func (s *step) awaitRoll(ctx context.Context) (isDecided bool, err error) {
	item := &s.item
	if !item.IsOfRoll() || s.old().State != "Standby" {
		return false, nil
	}
	roll, err := s.roll(ctx)
	isRollRunning := roll.State.IsUnderWay() && roll.HasBegun()
	switch hasWayOut := s.group.Minimum < s.group.Maximum; {
	case err != nil:
		return true, err
	case (roll.Owns(*item) || roll.IsForAge) && isRollRunning:
		newID, err := item.NewID, error(nil)
		if !s.fresh().Counts() {
			newID, err = s.newcomer(ctx)
		}
		// A roll that has been resumed waits for a launch again, and so fails again if none comes.
		if newID != "" || (err == nil && item.Batch != roll.ReplacementBatch(item.Group)) {
			tryAgain(item, newID, s.now)
			item.Roll, item.Cause, item.Batch, s.goesOn = roll.QueuedAt, store.ForRoll, roll.ReplacementBatch(item.Group), true
		}
		return true, err
	case roll.IsChoosing():
		return true, nil
	case roll.State == store.Cancelled && !hasWayOut:
		// Until the cancel, the roll's own alert covered this instance.
		s.pageStuck("its roll was cancelled")
		return false, nil
	default:
		// Wait until the group is pointed back at a good version. Another launch would fail in the same way.
		return !hasWayOut && (roll.State.IsUnderWay() || roll.State == store.Failed), nil
	}
}

// isCoveredByRollAlert reports whether the roll's own alert already covers this stuck replacement.
func (s *step) isCoveredByRollAlert() bool {
	return s.item.IsOfRoll() && s.item.CancelledBy != itsRoll(store.Cancelled)
}
