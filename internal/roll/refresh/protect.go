package refresh

import (
	"context"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/roll/decide"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// protect is the action that sets our scale-in protection on exactly these instances, so that a refresh skips
// them.
type protect struct {
	instances []string
	// hadAny is whether the roll protected any before. With adds, those stay protected.
	hadAny, adds bool
}

// protection returns a protect action. It first sets Roll.Protects, so that a crash cannot leave protection that
// we have no record of.
func protection(s *decide.Step, instances []string) protect {
	action := protect{instances: instances, hadAny: s.Roll.Protects}
	s.Roll.Protects = action.hadAny || len(instances) > 0
	return action
}

func (p protect) Do(ctx context.Context, with decide.Clients, s *decide.Step) error {
	name, group := s.Settings.Name, s.Group()
	list, err := with.Table.Protection(ctx, name)
	if err != nil {
		return err
	}
	had, ours := list.Ours(p.hadAny, time.Now()), list.Ours(p.hadAny, time.Now().Add(-asg.StaleReads))
	// Auto Scaling refuses the whole call for one such instance.
	isOut := func(id string) bool { return !group.Member(id).IsProtectable() }
	wanted := slices.DeleteFunc(slices.Clone(p.instances), func(id string) bool {
		return isOut(id) || (group.Member(id).Protected && !slices.Contains(ours, id))
	})
	if len(wanted) > 0 {
		list.QueuedAt, list.Instances = s.Roll.QueuedAt, slices.Compact(slices.Sorted(slices.Values(slices.Concat(had, wanted))))
		if err := with.Table.PutProtection(ctx, name, list); err != nil {
			return err
		}
	}
	if err := with.Lifecycle.Protect(ctx, name, wanted, true); err != nil || p.adds {
		return err
	}
	// An instance that is returning from Standby stays on the list until its protection can be lifted.
	returning := slices.DeleteFunc(slices.Clone(had), func(id string) bool { return !group.Member(id).IsLaunching() })
	lifted := slices.DeleteFunc(had, func(id string) bool { return isOut(id) || slices.Contains(wanted, id) })
	if err := with.Lifecycle.Protect(ctx, name, lifted, false); err != nil {
		return err
	}
	list.Instances = slices.Concat(wanted, returning)
	if len(lifted) > 0 {
		// A stale description may also still show the protection that an earlier call lifted.
		list.Lifted, list.LiftedAt = slices.Concat(lifted, list.Ours(false, time.Now().Add(-asg.StaleReads))), time.Now()
	}
	if err := with.Table.PutProtection(ctx, name, list); err != nil {
		return err
	}
	s.Roll.Protects = len(list.Instances) > 0
	return nil
}

// Release lifts our protection once no refresh runs, and a failed one has left no surplus.
func (Strategy) Release(ctx context.Context, s *decide.Step) error {
	latest, err := latestOf(ctx, s)
	isRefreshing := latest.IsRunning() && !s.Stops
	keepsOld := Surplus(s.Group()) > 0 && (s.Roll.State == store.Failed || s.Roll.Rollback)
	mayLift := !isRefreshing && !keepsOld
	if err == nil && s.Roll.Protects && mayLift {
		s.Then(protection(s, nil))
	}
	return err
}

// spareFinished protects the instances that the roll has already launched from a refresh that cannot skip current
// instances, and removes them from the plan. With roll.replaceProtected, protection has no effect, so it does
// nothing.
func (st *Start) spareFinished(s *decide.Step) {
	roll := s.Roll
	cannotSpare := s.Settings.Roll.ReplaceProtected || roll.RemainingOmitted > 0
	if !roll.Continues || st.Plan.SkipMatching || cannotSpare {
		return
	}
	st.Plan.Replace = slices.DeleteFunc(st.Plan.Replace, func(instance admin.Instance) bool {
		isCurrent := instance.Why == drift.CannotSkip || instance.Why == drift.Forced
		isFinished := isCurrent && !slices.Contains(roll.Remaining, instance.ID) && s.Group().Member(instance.ID).State == "InService"
		if isFinished {
			st.spared = append(st.spared, instance.ID)
		}
		return isFinished
	})
}
