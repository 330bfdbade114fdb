package decide

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/health"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// settle ends the roll once the last evicted workloads are healthy again. Until then they could still fail.
func (s *Step) settle(ctx context.Context) error {
	roll := &s.Roll
	if why, err := s.whyUnsettled(ctx); why != "" || err != nil {
		roll.Reason = cmp.Or(why, roll.Reason)
		return err
	}
	if well, err := s.IsWell(ctx); err != nil || !well {
		return err
	}
	course, err := s.Strategy.Course(ctx, s)
	if err != nil {
		return err
	}
	plan, err := s.Compare(ctx, *roll, course.Source, false)
	if err != nil {
		return err
	}
	if showsGone, err := s.showsTerminated(ctx, plan); showsGone || err != nil || IsStale(*roll, plan, course.ChangedAt) {
		roll.Reason = "waiting for the group to show what has been replaced"
		return err
	}
	isPointedBack := plan.Template == roll.Previous && roll.To != roll.Previous && roll.To.ID != ""
	if isPointedBack && roll.Own == "" && !roll.Rollback {
		s.Move(Cancellation, "the group has been pointed back at "+plan.Target)
		return nil
	}
	if sure, err := s.IsHealthy(ctx); !sure {
		return err
	}
	pointedAt := plan.Target
	if roll.Rollback {
		if pointedAt, err = s.ignoreFixedVersion(ctx, &plan); err != nil {
			return err
		}
	}
	replacements, err := s.Replacements(ctx)
	switch {
	case err != nil:
	case s.canChooseAgain(plan, pointedAt, replacements):
		s.Move(Freed, "")
	case s.canRenewPool(plan, pointedAt):
		roll.IsReplacing, roll.HasRenewedPool = false, true
		s.Move(Freed, "")
	default:
		s.end(plan, pointedAt, replacements)
	}
	return err
}

// whyUnsettled names an old instance that is still on its way out.
func (s *Step) whyUnsettled(ctx context.Context) (string, error) {
	records, err := s.OpenRecords(ctx, event.Terminating)
	if err != nil {
		return "", err
	}
	for _, r := range records {
		isOfThisRoll := r.IsHeld() || r.EndedAt.After(s.Roll.QueuedAt)
		if r.Group == s.Settings.Name && !r.IsVoluntary() && isOfThisRoll {
			return strings.TrimSuffix("waiting for "+r.InstanceID+": "+r.Waiting, ": "), nil
		}
	}
	// Describe the group again. It was read before its refresh was, and may have changed in between.
	if err := s.Reread(ctx); err != nil {
		return "", err
	}
	for _, m := range s.Group().Members {
		if m.State == "Terminating" {
			return "waiting for " + m.InstanceID + " to leave the group's load balancers, after which it is drained", nil
		}
	}
	return s.whyInOtherHands(ctx)
}

// whyInOtherHands names a replacement that is taking an instance which the roll has therefore skipped, or that has
// taken one which the group may still show.
func (s *Step) whyInOtherHands(ctx context.Context) (string, error) {
	replacements, err := s.Replacements(ctx)
	for _, r := range replacements {
		m := s.Group().Member(r.InstanceID)
		isSkipped := m.IsInStandby() || (r.Stage != store.InLine && slices.Contains(s.Roll.Remaining, r.InstanceID))
		switch {
		case r.IsOfRoll() || r.Cause == store.ForDrain:
		case (r.Stage.IsAtWork() || r.Stage == store.InStandby) && isSkipped:
			return "waiting for " + r.String(), nil
		case r.Stage == store.Replaced && drift.IsStaying(m) && s.Now.Sub(r.StageAt) < asg.StaleReads:
			return "waiting for the group to show that " + r.InstanceID + " has been replaced", nil
		}
	}
	return "", err
}

func (s *Step) end(plan drift.Plan, pointedAt string, replacements []store.Replacement) {
	roll, members := &s.Roll, s.Group().Members
	roll.Leaving, roll.LeavingOmitted, roll.Canary.Passed = nil, 0, roll.Canary.Size > 0
	left := leftBehind(*roll, plan, members, s.Settings.Roll)
	roll.SetLeft(admin.IDs(left))
	// Like the instances that were skipped from the start, those that are left are no part of the total.
	roll.Total -= len(slices.DeleteFunc(slices.Clone(roll.Remaining), func(id string) bool { return !slices.Contains(roll.Left, id) }))
	roll.SetRemaining(nil)
	if slices.ContainsFunc(members, func(m asg.Member) bool { return m.State == "InService" && drift.Runs(m) == roll.To }) {
		roll.MarkGood(roll.To)
	}
	if len(left) == 0 {
		reason := "every instance runs " + plan.Target
		if roll.IsForAge {
			reason = "the nodes that were older than roll.maxAge have been replaced"
		} else if pointedAt != roll.Target {
			reason = "no instance is older than " + roll.Target + "; the group has since been pointed at " + pointedAt
		}
		if roll.Canary.Pods == 0 && roll.Canary.Evidence() != "" && s.Settings.Role != config.External {
			reason += "; " + roll.Canary.Evidence()
		}
		s.Move(AllReplaced, reason)
		return
	}
	var reasons []string
	for _, instance := range left[:min(10, len(left))] {
		isDrain := func(r store.Replacement) bool {
			return r.InstanceID == instance.ID && r.Cause == store.ForDrain && r.IsOpen()
		}
		if slices.ContainsFunc(replacements, isDrain) {
			instance.Why += "; drainctl drain holds it, until drainctl drain --undo"
		}
		reasons = append(reasons, instance.ID+" "+instance.Why)
	}
	if rest := len(left) - len(reasons); rest > 0 {
		reasons = append(reasons, fmt.Sprintf("and %d more", rest))
	}
	if pointedAt != roll.Target {
		reasons = append(reasons, "the group has since been pointed at "+pointedAt)
	}
	why := SomeLeft
	if roll.By == store.ByItself {
		// An automatic rollback that leaves bad nodes must fail and alert, since nobody is watching it.
		why = Failure
	}
	s.Move(why, "not replaced: "+strings.Join(reasons, "; "))
}

// ignoreFixedVersion handles a group that was pointed at a fixed version during a rollback. It removes that
// version's instances from the plan, and returns the target that the group is known to launch.
func (s *Step) ignoreFixedVersion(ctx context.Context, plan *drift.Plan) (string, error) {
	if len(plan.Replace) == 0 {
		return plan.Target, nil
	}
	own, err := s.Compare(ctx, s.Roll, nil, false)
	if err != nil || own.Target == "" || own.Target == s.Roll.NoAutoRoll {
		return plan.Target, err
	}
	if group := s.Group(); own.Target != plan.Target {
		plan.Replace = slices.DeleteFunc(plan.Replace, func(i admin.Instance) bool {
			return drift.IsPartOf(own.Target, drift.Runs(group.Member(i.ID)))
		})
	}
	return own.Target, nil
}

// leftBehind lists the instances that the roll was meant to replace and has not.
func leftBehind(roll store.Roll, plan drift.Plan, members []asg.Member, settings config.Roll) (left []admin.Instance) {
	if roll.IsForAge {
		for _, id := range slices.Concat(roll.Left, roll.Remaining) {
			exemption := drift.Exemption(asg.Group{Members: members}.Member(id), settings)
			left = append(left, admin.Instance{ID: id, Why: strings.TrimSuffix("is older than roll.maxAge; "+exemption, "; ")})
		}
		return left
	}
	left = slices.Concat(plan.Skip, plan.Outdated())
	for _, m := range members {
		// If the group was pointed at another version during the roll, the roll's own new nodes look outdated.
		// They are not left behind.
		if plan.Target != roll.Target && drift.IsPartOf(roll.Target, drift.Runs(m)) && !slices.Contains(roll.Remaining, m.InstanceID) {
			left = slices.DeleteFunc(left, func(instance admin.Instance) bool { return instance.ID == m.InstanceID })
		}
		if exempt := drift.Exemption(m, settings); roll.Forced && exempt != "" && !slices.Contains(admin.IDs(left), m.InstanceID) {
			left = append(left, admin.Instance{ID: m.InstanceID, Why: "is current, and " + exempt})
		}
	}
	return left
}

// IsWell reports whether all of the group's members pass their probe. The next member or group waits until they
// do.
func (s *Step) IsWell(ctx context.Context) (bool, error) {
	if s.Settings.Health.Probe.Protocol == "" {
		return true, nil
	}
	census, err := s.Census(ctx)
	i := slices.IndexFunc(census.Members, func(m health.Member) bool { return m.Err != nil })
	if err != nil {
		return false, err
	} else if i < 0 {
		s.Roll.UnwellSince = time.Time{}
		return true, nil
	}
	s.Roll.Reason = fmt.Sprintf("%s fails its probe: %v", census.Members[i].InstanceID, census.Members[i].Err)
	s.failIfLasting(s.Roll.Reason)
	return false, nil
}
