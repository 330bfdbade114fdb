package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Cause is something that moves a roll from one state to another.
type Cause string

// The function next defines which cause leads from which state to which.
const (
	Requested     Cause = "a new roll is asked for"
	Resumed       Cause = "it is resumed"
	Reached       Cause = "there is room for it among the groups being rolled"
	WorkRunning   Cause = "its instances are being replaced"
	Paused        Cause = "it is to choose no further node for now"
	Unpaused      Cause = "its pause is over"
	NothingToDo   Cause = "no instance is left to choose"
	Freed         Cause = "an instance that it had to leave can now be chosen"
	AllReplaced   Cause = "every instance is current"
	SomeLeft      Cause = "outdated instances are left"
	Failure       Cause = "something has failed"
	Cancellation  Cause = "it is cancelled"
	AnotherFailed Cause = "another group's roll has failed, or been cancelled or rolled back"
)

// next is the roll's state machine. A cause that does not apply to the current state changes nothing.
func next(roll store.Roll, why Cause) (to store.RollState, moves bool) {
	from := roll.State
	in := func(states ...store.RollState) bool { return slices.Contains(states, from) }
	switch why {
	case Requested:
		return store.Queued, true
	case Resumed:
		return store.Queued, in(store.Incomplete, store.Failed, store.Stopped)
	case Reached:
		return store.Starting, roll.ContinuesByItself()
	case WorkRunning:
		return store.Refreshing, in(store.Queued, store.Starting)
	case Paused:
		return store.Paused, in(store.Queued, store.Starting, store.Refreshing, store.Paused)
	case Unpaused:
		if !roll.HasBegun() {
			return store.Queued, in(store.Paused)
		} else if !roll.IsAtWork() {
			// Other groups may have started meanwhile.
			return store.Paused, in(store.Paused)
		}
		return store.Starting, in(store.Paused)
	case NothingToDo:
		return store.Settling, in(store.Starting, store.Refreshing)
	case Freed:
		return store.Starting, in(store.Settling)
	case AllReplaced:
		return store.Succeeded, in(store.Settling)
	case SomeLeft:
		return store.Incomplete, in(store.Settling)
	case Failure:
		return store.Failed, roll.IsRolling()
	case Cancellation:
		return store.Cancelled, from.IsUnderWay() || in(store.Failed)
	case AnotherFailed:
		if roll.HasBegun() {
			// A resumed roll may have left new nodes in service and old ones in Standby, so someone must be told.
			return store.Failed, roll.IsInQueue()
		}
		return store.Stopped, in(store.Queued, store.Paused)
	}
	return from, false
}

// apply is the only code that changes a roll's state.
func apply(roll *store.Roll, why Cause, reason string, now time.Time) (moved bool) {
	from := roll.State
	to, moves := next(*roll, why)
	if !moves {
		return false
	}
	if roll.IsResting && to.IsUnderWay() {
		// Ignore failures that were reported while the roll was waiting for its window.
		roll.Since = now
	}
	roll.WasWaiting = to == store.Paused && !roll.IsAtWork()
	roll.State, roll.Reason, roll.PausedFor, roll.RestsAt, roll.IsResting = to, reason, "", time.Time{}, false
	switch {
	case why == Resumed:
		roll.SetLeft(nil)
		// The operator has seen why the roll failed, so its target is no longer refused.
		roll.Forgive(roll.Target)
		roll.Undoes = store.RollFailure{}
		roll.EndedAt, roll.RequestedAt, roll.Continues = time.Time{}, time.Time{}, false
		if from != store.Stopped {
			roll.Since = now
		}
	case why == Unpaused && to == store.Paused:
		roll.PausedFor, roll.Reason = store.PausedForQueue, "waiting for the rolls of other groups"
	case from == store.Paused && (why == Unpaused || why == Reached):
		roll.RequestedAt, roll.UnwellSince, roll.Continues = time.Time{}, time.Time{}, roll.HasBegun()
	case to.IsActive():
		roll.Since = cmp.Or(roll.Since, now)
	case !to.IsUnderWay():
		roll.BakesUntil = time.Time{}
		roll.EndedAt, roll.NoAutoRoll, roll.Unhealthy = now, noAutoRollAfter(*roll), ""
	}
	return true
}

// noAutoRollAfter returns the target that roll.auto must not roll to, so that an unsuccessful roll is not retried
// automatically.
func noAutoRollAfter(ended store.Roll) string {
	switch {
	case ended.Rollback, ended.IsForAge:
		return ended.NoAutoRoll
	case ended.State != store.Succeeded:
		return cmp.Or(ended.Own, ended.Target)
	case ended.NoAutoRoll == ended.Target:
		return ""
	}
	return ended.NoAutoRoll
}

// Move is one change of a roll's state.
type Move struct {
	Why    Cause
	To     store.RollState
	Reason string
	// StopsOthers is true if the groups that were waiting for this one to succeed are not to start.
	StopsOthers bool
	WasRollback bool
}

// Move applies the cause to the roll, and reports whether that changed it.
func (s *Step) Move(why Cause, reason string) (moved bool) {
	group, roll, from := s.Settings.Name, &s.Roll, s.Roll.State
	if !apply(roll, why, reason, s.Now) {
		return false
	}
	// A roll for age changes no version, so its failure is no reason to stop other groups.
	stopsOthers := !roll.IsForAge && (why == Failure || (why == Cancellation && roll.HasBegun()))
	s.Moves = append(s.Moves, Move{why, roll.State, reason, stopsOthers, roll.Rollback})
	state := string(roll.State)
	if from == store.Failed {
		next := map[Cause]string{Requested: "replaced by a rollback or a new roll", Resumed: "resumed", Cancellation: "cancelled"}[why]
		s.allClear(alert.RollFailed, "the failed roll of "+group+" has been "+next+"; follow it with drainctl roll status")
	} else if !roll.State.IsUnderWay() {
		s.Ended = append(s.Ended, roll.Past(group))
	}
	if roll.State.IsUnderWay() {
		return true
	}
	s.NoteBlocker("")
	// A successful automatic rollback needs no alert. The alert at its start said that only a failure would be
	// reported.
	if isUndone := roll.By == store.ByItself && roll.State == store.Succeeded; roll.State != store.Stopped && !isUndone {
		s.alert(alert.Kind("roll-"+state), reason, "the roll of "+group+" has ended as "+state+": "+reason+"\nNext: drainctl roll status")
	}
	return true
}
