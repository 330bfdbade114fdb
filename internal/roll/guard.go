package roll

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/cloud/health"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/judge"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// guard adds the refusals that no flag overrides: a quorum that cannot spare a member, and an alarm.
func (p *pass) guard(ctx context.Context, settings config.Group, plan *groupPlan) error {
	if len(plan.Replace) == 0 {
		return nil
	}
	if !plan.isRollback {
		if firing, err := p.Judge.Alarms.Firing(ctx, settings.Roll.Alarms); firing != "" {
			plan.Refusals = append(plan.Refusals, firing)
		} else if err != nil {
			plan.Refusals = append(plan.Refusals, err.Error())
		}
	}
	// While a peer is being rolled the quorum is short by design. It is asked again when this group's turn comes.
	if slices.ContainsFunc(health.Peers(p.Groups, settings), func(g config.Group) bool { return p.rolls.Of(g.Name).IsRolling() }) {
		return nil
	}
	why, err := p.Health.WhyNotChosen(ctx, p.Groups, settings, ids(plan.Replace)...)
	if why != "" {
		plan.Refusals = append(plan.Refusals, why)
	}
	return err
}

// tryLaunch foresees a refresh that would be denied. A start does without it, as Auto Scaling then gives the answer that counts.
func (p *pass) tryLaunch(ctx context.Context, plan *groupPlan) error {
	if len(plan.Replace) == 0 {
		return nil
	}
	why, err := p.Lifecycle.WhyLaunchFails(ctx, p.groups[plan.Group])
	if why != "" {
		plan.Refusals = append(plan.Refusals, why)
	}
	return err
}

// whyUnprotected is "" if the gate can keep a bad new node from costing an old one.
func whyUnprotected(settings config.Group) string {
	const cost = ", so a bad image costs an old node before the roll fails"
	switch {
	case !settings.Attachments.IsEmpty():
		return "the group terminates first" + cost
	case !settings.IsGated():
		return "the group has no gate" + cost
	case !settings.Roll.CancelOnTrouble:
		return "roll.cancelOnTrouble is false, so the refresh goes on after a failure"
	}
	return ""
}

// judge has the roll's new nodes judged, and notes what is in doubt. A failure goes the way of all others, through the table.
// A pass that only reads goes by the stored verdict.
func (p *pass) judge(ctx context.Context, settings config.Group) (err error) {
	var verdict store.Verdict
	roll := p.rolls.Of(settings.Name)
	c := judge.Case{Settings: settings, Roll: *roll, Kube: &p.kube}
	if p.isReadOnly() {
		verdict, err = p.Table.Verdict(ctx, settings.Name)
	} else {
		verdict, err = p.Judge.Verdict(ctx, c)
	}
	if err == nil && verdict.IsAbout(*roll) {
		roll.Doubt, roll.Canary.Pods = verdict.Doubt, max(roll.Canary.Pods, verdict.CanaryPods)
	}
	return err
}

// isBeyondDoubt takes the last look, which must be newer than anything that the roll has done.
func (p *pass) isBeyondDoubt(ctx context.Context, settings config.Group) (bool, error) {
	roll := p.rolls.Of(settings.Name)
	verdict, err := p.Judge.Preview(ctx, judge.Case{Settings: settings, Roll: *roll, Kube: &p.kube})
	if err != nil {
		return false, err
	}
	roll.Doubt, roll.Canary.Pods = verdict.Doubt, max(roll.Canary.Pods, verdict.CanaryPods)
	if verdict.Failure == "" {
		if verdict.Doubt != "" && roll.State != store.Paused {
			roll.Reason = "waiting for a verdict on the new nodes"
		}
		return verdict.Doubt == "", nil
	}
	refreshes, err := p.refreshesOf(ctx, settings.Name)
	if err != nil {
		return false, err
	}
	return false, p.fail(ctx, settings, newest(refreshes), verdict.Failure)
}

// awaitQuorum reports whether the quorum can spare any of the instances. If it cannot for long, the roll fails.
func (p *pass) awaitQuorum(ctx context.Context, settings config.Group, instanceIDs []string) (canSpare bool, err error) {
	roll := p.rolls.Of(settings.Name)
	if ahead, err := p.replacementAhead(ctx, settings); ahead != "" || err != nil {
		roll.Reason = "waiting for " + cmp.Or(ahead, "the list of replacements")
		return false, err
	}
	why, err := p.Health.WhyNotChosen(ctx, p.Groups, settings, instanceIDs...)
	if err != nil {
		return false, err
	} else if why != "" {
		p.bearWith(settings, why)
		return false, nil
	}
	roll.UnwellSince = time.Time{}
	return true, nil
}

// bearWith has the roll wait, and fail if it has waited too long.
func (p *pass) bearWith(settings config.Group, why string) {
	p.rolls.Of(settings.Name).Reason = "waiting, because " + why
	p.failIfLasting(settings, why)
}

// failIfLasting fails a roll whose members have been unwell for longer than readyTimeout.
func (p *pass) failIfLasting(settings config.Group, why string) {
	roll := p.rolls.Of(settings.Name)
	if roll.UnwellSince.Before(roll.Since) {
		roll.UnwellSince = time.Now()
	} else if time.Since(roll.UnwellSince) > settings.Launch.ReadyTimeout {
		p.move(settings.Name, failure, why)
	}
}

// replacementAhead is a member of the group's quorum that drainctl replace may terminate at any moment, or a rehearsal
// whose instance a refresh would count as its own, or "".
func (p *pass) replacementAhead(ctx context.Context, settings config.Group) (string, error) {
	open, err := p.Table.OpenReplacements(ctx)
	for _, r := range open {
		rehearsesHere := r.Rehearsal != nil && r.Group == settings.Name
		sharesQuorum := settings.Quorum != "" && config.Find(p.Groups, r.Group).Quorum == settings.Quorum
		if rehearsesHere || sharesQuorum {
			return r.String(), nil
		}
	}
	return "", err
}

// FailedTarget says why the group's roll failed, if the group still launches what that roll brought.
func (r *Roller) FailedTarget(ctx context.Context, settings config.Group) (why string, err error) {
	roll, err := r.Table.Roll(ctx, settings.Name)
	if err != nil || roll.State != store.Failed || roll.Rollback {
		return "", err
	}
	err = r.read(ctx, func(ctx context.Context, p *pass) error {
		plan, err := p.compare(ctx, settings, nil, false)
		if plan.Target == roll.Target && len(plan.outdated()) > 0 {
			why = "the new node would run " + plan.Target + ", whose roll failed: " + roll.Reason
		}
		return err
	})
	return why, err
}

// holdForQuorum ends a refresh that is between two members while the quorum can spare neither. The roll then starts again.
func (p *pass) holdForQuorum(ctx context.Context, settings config.Group) error {
	isMoving := func(m asg.Member) bool { return m.IsLaunching() || m.IsLeaving() }
	if slices.ContainsFunc(p.groups[settings.Name].Members, isMoving) || !settings.Roll.CancelOnTrouble || p.isReadOnly() {
		return nil
	}
	why, err := p.Health.WhyNotChosen(ctx, p.Groups, settings, p.rolls.Of(settings.Name).Remaining...)
	if why == "" {
		return err
	}
	p.restart(settings.Name, "waiting, because "+why)
	return p.endRefresh(ctx, settings.Name)
}
