package decide

import (
	"context"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// IsStale reports whether a plan comes from a stale description of the group. That is assumed if the plan
// contradicts something that the roll saw happen less than asg.StaleReads earlier.
func IsStale(roll store.Roll, plan drift.Plan, changedAt time.Time) bool {
	var contradicts bool
	var since time.Time
	switch {
	case roll.State == store.Starting:
		// The drift for which the roll was queued does not show.
		contradicts, since = len(plan.Replace) == 0 && !roll.Rollback && plan.Target != roll.Target, roll.QueuedAt
	case roll.State == store.Settling && !changedAt.IsZero():
		// What the refresh has replaced does not show.
		showsKept := roll.KeepsOldNodes() && len(plan.Skip) > 0
		contradicts, since = len(plan.Outdated()) > 0 || showsKept || plan.Target != roll.Target, changedAt
	case roll.State == store.Succeeded && plan.Target == roll.Target:
		contradicts, since = len(plan.Replace) > 0, roll.EndedAt
	case roll.State != "" && !roll.State.IsUnderWay():
		// The group seems to be back at what the roll set out to replace.
		isBack := plan.Template == roll.Previous && roll.Previous.ID != ""
		contradicts, since = isBack && !roll.Rollback, roll.QueuedAt
	}
	return contradicts && plan.ReadAt.Sub(since) < asg.StaleReads
}

// showsTerminated reports whether the plan lists an instance whose termination has just ended. Others terminate
// instances too, so the roll's own work does not show when the group last changed.
func (s *Step) showsTerminated(ctx context.Context, plan drift.Plan) (bool, error) {
	for _, id := range admin.IDs(slices.Concat(plan.Outdated(), plan.Skip)) {
		record, err := s.Termination(ctx, id)
		if err != nil || (!record.IsVoluntary() && s.Now.Sub(record.EndedAt) < asg.StaleReads) {
			return err == nil, err
		}
	}
	return false, nil
}
