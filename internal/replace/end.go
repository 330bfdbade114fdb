package replace

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// terminateOld terminates the old instance. This is the only step that cannot be undone.
func (s *step) terminateOld(ctx context.Context) error {
	item := &s.item
	switch {
	case !s.isPresent() && item.TerminatedAt.IsZero() && hasOurExtra(*item, s.group):
		return s.noteDeparture(ctx)
	case !s.isPresent():
		return s.awaitEnd(ctx)
	case s.mayBeStale(item.TerminatedAt):
		s.wait("waiting for the group to show that the instance is terminating")
		return nil
	case s.old().State == "EnteringStandby":
		s.wait("waiting for it to enter Standby")
		return nil
	}
	// Any earlier attempt has failed, so the replacement can still be undone.
	item.TerminatedAt = zeroTime
	if passesRecheck, err := s.passesRecheck(ctx); !passesRecheck {
		return err
	} else if isKnown, err := s.verifyExtra(ctx); !isKnown {
		return err
	}
	item.TerminatedAt, s.chooses = s.now, true
	if item.Cause == store.ForRepair {
		// The group's own maintenance policy then decides which instance comes first.
		s.do(markUnhealthy, item.InstanceID)
	} else {
		s.actions = append(s.actions, action{terminate, item.InstanceID, hasOurExtra(*item, s.group)})
	}
	return nil
}

// isFollowedUp reports whether the replacement waits for the new instance after the termination. Rolls, repairs
// and restores check the new instance themselves.
func (s *step) isFollowedUp() bool {
	return s.item.Cause == store.ForOperator || s.item.Cause == store.ForNotice
}

// awaitEnd waits for the termination hook's drain. If the old instance went first, it then waits for Auto
// Scaling's replacement.
func (s *step) awaitEnd(ctx context.Context) error {
	item := &s.item
	record, err := s.record(ctx, event.Terminating, item.InstanceID)
	isOurs := !record.IsVoluntary() && record.StartedAt.After(item.AskedAt.Add(-asg.StaleReads))
	switch {
	case err != nil:
		return err
	case !s.isFollowedUp():
		s.end(store.Replaced, "it is terminating")
	case isOurs && record.IsOpen():
		s.wait(waitingForDrain(record))
	case isOurs && record.Outcome.IsUnclean():
		s.end(store.NotReplaced, fmt.Sprintf("its drain ended as %s: %s", record.Outcome, record.Detail))
	case s.old().IsLeaving() || s.old().Counts():
		s.wait("waiting for it to terminate")
	case s.old().State == "" && item.TerminatedAt.IsZero() && s.mayBeStale(item.StageAt):
		s.wait("waiting to see whether it has really left the group")
	case item.Way != store.OldFirst && item.NewID != "":
		s.end(store.Replaced, "replaced by "+item.NewID)
	default:
		return s.awaitSuccessor(ctx, cmp.Or(record.ClosedAt, item.StageAt))
	}
	return nil
}

func (s *step) awaitSuccessor(ctx context.Context, since time.Time) error {
	id, err := s.newcomer(ctx)
	if err != nil {
		return err
	}
	waiting := "Auto Scaling to launch a new instance"
	needsNoInstance := s.group.Counted() >= s.group.Desired && s.settings.Attachments.IsEmpty()
	switch successor := s.group.Member(id); {
	case id == "" && needsNoInstance && !s.mayBeStale(s.item.BeganAt):
		s.end(store.Replaced, "the old instance has terminated, and the group is already at its desired capacity")
		return nil
	case successor.State == "InService":
		why, err := s.whyUnfit(ctx, id)
		if err != nil {
			why = err.Error()
		} else if why == "" {
			s.item.NewID = id
			s.end(store.Replaced, "replaced by "+id)
			return nil
		}
		waiting = "the new instance " + id + ": " + why
	case id != "":
		waiting = "the new instance " + id + ": it is not in service"
	}
	if s.now.Sub(since) > s.settings.Launch.ReadyTimeout+asg.StaleReads {
		s.end(store.NotReplaced, "the old instance has terminated, and no new instance is ready. The last wait was for "+waiting)
	} else {
		s.wait("waiting for " + waiting)
	}
	return nil
}
