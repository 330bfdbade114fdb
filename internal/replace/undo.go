package replace

import (
	"context"
	"fmt"

	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	sizeIsBack = "The group has its size back"
	makeRoom   = "Raise the group's maximum size by one, or point the group at a good version"
)

// undo reverses the replacement. It uncordons the old Node first, which needs no call to AWS. The termination hook
// drains the new node.
func (s *step) undo(ctx context.Context) error {
	item := &s.item
	record, err := s.record(ctx, event.Terminating, item.InstanceID)
	switch {
	case err != nil:
		return err
	case !item.DrainAt.IsZero():
		s.uncordonOld(record)
	case !record.IsReclaimDue() && s.sendPodsBack():
	case !item.AsideAt.IsZero():
		return s.swapBack(ctx, record)
	case item.HoldsExtra:
		return s.removeExtra(ctx)
	case item.TerminatedAt.IsZero():
		s.endUndone("")
	default:
		s.endUndone(sizeIsBack)
	}
	return nil
}

func (s *step) endUndone(size string) {
	stage, reason := store.NotReplaced, s.whyUndone()
	if s.item.Failure == "" && !s.leavesLarger {
		stage = store.CalledOff
	}
	if size != "" {
		reason += ". " + size
	}
	s.end(stage, reason)
}

// endLarger ends an undo that could not remove the extra instance. That is a failure, even after a cancel.
func (s *step) endLarger(why string) {
	s.leavesLarger = true
	s.endUndone("The group's desired capacity may still be one higher than it was, since " + why)
}

func (s *step) uncordonOld(record store.Record) {
	id := s.item.InstanceID
	isGoing := s.old().IsLeaving() || s.old().State == "" || record.IsReclaimDue()
	switch isHeld := record.IsHeld(); {
	case isGoing || (isHeld && !record.IsVoluntary()):
		s.item.DrainAt, s.goesOn = zeroTime, true
	case isHeld && s.now.Before(record.Lease.Until):
		// The drainer is running, and would cordon the Node again.
		s.wait("waiting for its drain to stop")
	case isHeld:
		s.do(callDrainer, id)
		fallthrough
	default:
		if s.item.NewID != "" {
			// Keep new pods off the new Node, since a freeze can delay its termination for hours.
			s.do(taintNode, s.item.NewID)
		}
		s.do(uncordonNode, id)
	}
}

// swapBack takes the old instance out of Standby and terminates the new one, in whichever order the group's size
// limits allow.
func (s *step) swapBack(ctx context.Context, record store.Record) error {
	item := &s.item
	// A call to leave Standby that had no answer may still have raised the desired capacity.
	switch old := s.old(); {
	case old.State == "EnteringStandby", (old.Counts() || item.HoldsExtra) && s.mayBeStale(item.AsideAt):
		s.wait("waiting for the group to show whether it is in Standby")
		return nil
	case old.Counts(), old.State != "Standby" && hasOurExtra(*item, s.group):
		item.AsideAt, s.goesOn = zeroTime, true
		return nil
	case old.State != "Standby":
		item.HoldsExtra = false
		s.endUndone("It has left its group meanwhile, so the new instance stays")
		return nil
	}
	item.HoldsExtra = false
	hasShrunk := !item.TerminatedAt.IsZero() && !s.fresh().Counts()
	// With load balancers each swap takes a minute, during which the pods stay on the new node. So swaps overlap
	// if there is room.
	isOthersTurn := s.isAnotherResizing() && !hasShrunk && (!s.group.HasBalancers() || s.group.Desired >= s.group.Maximum)
	if isOthersTurn {
		s.wait("waiting for another replacement to restore the group's size")
		return nil
	}
	if why := s.whyOldIsLost(ctx, record); why != "" && !hasShrunk && item.NewID != "" {
		s.do(freeNode, "")
		s.do(undrainNew, item.NewID)
		s.then = func() {
			leaveRoll(item)
			item.NewID, item.Failure, item.CancelledBy, item.TerminatedAt = "", "", "", zeroTime
			s.enter(store.Terminating, why)
		}
		return nil
	}
	if !hasShrunk && !s.fresh().Counts() && s.isShort() {
		// Leaving Standby adds one to the group's size, and only the termination of another instance takes that back.
		if (item.Failure != "" && item.NewID == "") || s.isLate() {
			s.stayInStandby("Auto Scaling has launched no instance for it", "The group's activities say why. This continues once a launch succeeds")
		} else {
			s.wait("waiting for the group to launch an instance that the old one can be swapped for")
		}
		return nil
	}
	if !hasShrunk {
		if err := s.findNew(ctx); err != nil {
			return err
		}
	}
	hasNothingToSwap := item.IsOfRoll() && !s.fresh().Counts() && item.TerminatedAt.IsZero()
	if hasNothingToSwap && !s.mayBeStale(item.StageAt) {
		item.Failure, item.CancelledBy = "", ""
		leaveRoll(item)
		s.enter(store.Terminating, "its group has been scaled in, and has no place for it")
		return nil
	} else if hasNothingToSwap {
		s.wait("waiting for the group to show an instance that the old one can be swapped for")
		return nil
	}
	objection, err := s.askToEndNew(ctx)
	switch {
	case err != nil:
		return err
	case objection.Why != "":
		s.waitToEndNew(objection)
	case s.fresh().IsLaunching() && !s.group.HasBalancers():
		// Keep the time between leaving Standby and the termination short. The group is one larger then, and we
		// cannot tell whether a capacity that someone else writes includes that instance.
		s.wait("waiting for the new instance to be in service, so that it can be terminated")
	case s.group.Desired < s.group.Maximum && (hasShrunk || !s.mayBeStale(item.TerminatedAt)):
		if !hasShrunk {
			item.HoldsExtra, item.SizeBefore, item.RaisedAt, item.TerminatedAt = true, s.ownSize(), s.now, zeroTime
		}
		item.AsideAt, s.chooses = s.now, true
		s.holdZones()
		s.do(exitStandby, item.InstanceID)
	case s.mayBeStale(item.TerminatedAt):
		s.wait("waiting for the group to show that the new instance is going")
	case s.group.Desired > s.group.Minimum:
		return s.shrinkFirst(ctx)
	default:
		s.stayInStandby("its group's minimum and maximum are equal, so it can neither grow nor shrink", makeRoom)
	}
	return nil
}

// whyOldIsLost returns why the old instance in Standby cannot take its pods back, or "".
func (s *step) whyOldIsLost(ctx context.Context, record store.Record) string {
	if record.IsReclaimDue() {
		return "it has a Spot warning, so the new instance stays"
	} else if isDead, _ := s.isDead(ctx, s.item.InstanceID); isDead {
		return "it has died in Standby"
	}
	return ""
}

// askToEndNew runs the safety check for terminating the new instance. Risks that were accepted for the rollback
// count as accepted.
func (s *step) askToEndNew(ctx context.Context) (choice.Objection, error) {
	q := choice.Question{Cause: store.ForUndo, Settings: s.settings, HasBegun: true, Accepted: s.item.Accepted}
	if s.fresh().Counts() {
		q.Instances = []string{s.item.NewID}
	}
	if s.item.IsOfRoll() {
		roll, err := s.roll(ctx)
		if err != nil {
			return choice.Objection{}, err
		}
		q.Accepted = q.Accepted.Or(roll.Accepted)
	}
	return s.objection(ctx, q)
}

func (s *step) waitToEndNew(objection choice.Objection) {
	if objection.Reason != choice.LocalData {
		s.wait(objection.Why)
		return
	}
	const format = "the new instance %s stays: %s. Delete those PVCs, or run: drainctl replace %s --accept-data-loss"
	s.wait(fmt.Sprintf(format, s.item.NewID, objection.Why, s.item.InstanceID))
	s.pageStuck("its new node has local data")
}

// shrinkFirst makes room for the old instance in a group that is at its maximum.
func (s *step) shrinkFirst(ctx context.Context) error {
	s.item.TerminatedAt = zeroTime
	if err := s.findNew(ctx); err != nil {
		return err
	}
	switch {
	case s.fresh().State == "InService":
		s.item.TerminatedAt, s.chooses = s.now, true
		s.holdZones()
		s.actions = append(s.actions, action{terminate, s.item.NewID, true})
	case s.item.NewID == "" && s.isLate():
		s.stayInStandby("its group is at its maximum size, and has no new instance to terminate to make room", makeRoom)
	default:
		s.wait("waiting for the new instance to be in service, so that it can be terminated")
	}
	return nil
}

// findNew takes the instance that Auto Scaling has launched in place of a new one that has gone.
func (s *step) findNew(ctx context.Context) error {
	if s.item.NewID != "" && !s.hasNewGone() {
		return nil
	}
	substitute, err := s.newcomer(ctx)
	if err == nil {
		s.item.NewID = substitute
	}
	return err
}

// removeExtra terminates the new instance, once the old one serves again.
func (s *step) removeExtra(ctx context.Context) error {
	if isKnown, err := s.verifyExtra(ctx); !isKnown {
		return err
	}
	// The old instance gets its full time to serve again, however long the undo waited before it left Standby.
	item, mayWait := &s.item, !s.isLate() || s.now.Sub(s.item.RaisedAt) <= s.settings.Launch.ReadyTimeout
	// A description that lacks the new instance may be from before its launch.
	isTaken := !item.TerminatedAt.IsZero() && !s.fresh().Counts() && (s.fresh().IsLeaving() || !s.mayBeStale(item.TerminatedAt))
	isAwaited := s.old().IsInStandby() || s.old().IsLaunching() || (s.fresh().State == "" && s.mayBeStale(item.StageAt))
	switch {
	case isTaken:
		item.HoldsExtra, s.goesOn = false, true
		return nil
	case s.mayBeStale(item.TerminatedAt), isAwaited && mayWait && !hasOurExtra(*item, s.group),
		(s.old().IsLaunching() || s.old().IsInStandby()) && mayWait:
		s.wait("waiting for the group to show both instances")
		return nil
	case !s.fresh().Counts() && !hasOurExtra(*item, s.group):
		s.endUndone(sizeIsBack)
		return nil
	}
	if err := s.findNew(ctx); err != nil {
		return err
	}
	switch {
	case item.NewID == "" && !mayWait:
		s.endLarger("its new instance was not found")
	case s.fresh().State != "InService":
		s.wait("waiting for the new instance to be in service, so that it can be terminated")
	default:
		return s.terminateNew(ctx, mayWait)
	}
	return nil
}

func (s *step) terminateNew(ctx context.Context, mayWait bool) error {
	item := &s.item
	mayWaitForOld := mayWait && s.old().Counts()
	if why, err := s.whyNotServing(ctx, item.NewID, item.InstanceID); mayWaitForOld && (why != "" || err != nil) {
		s.wait("waiting for it to serve again: " + why)
		return err
	}
	objection, err := s.askToEndNew(ctx)
	if objection.Reason == choice.QuorumShort {
		// An unhealthy new instance adds nothing to the quorum, so it may be terminated.
		var unfit string
		if unfit, err = s.whyUnfit(ctx, item.NewID); unfit != "" {
			objection = choice.Objection{}
		}
	}
	switch {
	case err != nil:
		return err
	case objection.Reason == choice.QuorumShort && !mayWait:
		s.endLarger(objection.Why)
	case objection.Why != "":
		s.waitToEndNew(objection)
	default:
		item.TerminatedAt, s.chooses = s.now, true
		s.actions = append(s.actions, action{terminate, item.NewID, hasOurExtra(*item, s.group)})
	}
	return nil
}

// isShort is true while the group has yet to launch an instance that it wants.
func (s *step) isShort() bool { return s.group.Counted() < s.group.Desired }
