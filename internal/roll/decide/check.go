package decide

import (
	"context"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// These are reasons that every strategy gives.
const (
	Baking      = "in its bake time, in which the new nodes are still judged"
	AfterCanary = "waiting after its canary"
)

// MayGo runs the safety check of package choice on the instances. The roll fails if a quorum cannot spare them, or
// the hook is missing, for too long.
func (s *Step) MayGo(ctx context.Context, instanceIDs []string) (bool, error) {
	// HasBegun is set because the checks for a new roll ran when it was queued. Queued replacements go first,
	// unless the roll is already choosing, in which case they wait for it.
	objection, err := s.Objection(ctx, choice.Question{
		Cause: store.ForRoll, Settings: s.Settings, Instances: instanceIDs, HasBegun: true, IsRollback: s.Roll.Rollback,
		YieldsToQueue: !s.Roll.IsChoosing(), Roll: s.Roll.QueuedAt,
	})
	switch {
	case err != nil:
		return false, err
	case objection.Why == "":
		s.Roll.UnwellSince = time.Time{}
		return true, nil
	case objection.Reason == choice.QuorumShort || objection.Reason == choice.NoHook:
		s.WaitOrFail(objection.Why)
	default:
		s.Roll.Reason = objection.Why
	}
	return false, nil
}

// WaitOrFail makes the roll wait for the given reason, and fails the roll once it has waited for
// launch.readyTimeout.
func (s *Step) WaitOrFail(why string) {
	s.Roll.Reason = "waiting, because " + why
	s.failIfLasting(why)
}

// failIfLasting fails a roll whose members have been unwell for longer than readyTimeout.
func (s *Step) failIfLasting(why string) {
	if roll := &s.Roll; roll.UnwellSince.Before(roll.Since) {
		roll.UnwellSince = s.Now
	} else if s.Now.Sub(roll.UnwellSince) > s.Settings.Launch.ReadyTimeout {
		s.Move(Failure, why)
	}
}

// IsHealthy judges the new nodes afresh, and fails the roll if they have failed.
func (s *Step) IsHealthy(ctx context.Context) (bool, error) {
	verdict, err := s.FreshVerdict(ctx, s.Roll)
	if err != nil {
		return false, err
	}
	s.note(verdict)
	if verdict.Failure != "" {
		return false, s.Fail(ctx, verdict.AsFailure())
	}
	if verdict.Unhealthy != "" && s.Roll.State != store.Paused {
		s.Roll.Reason = "waiting for a verdict on the new nodes"
	}
	return verdict.Unhealthy == "", nil
}

func (s *Step) note(verdict store.Verdict) {
	s.Roll.Unhealthy, s.Roll.Canary.Pods = verdict.Unhealthy, max(s.Roll.Canary.Pods, verdict.CanaryPods)
	s.Roll.IsBlind = !verdict.BlindSince.IsZero()
}
