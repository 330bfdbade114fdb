package roll

import (
	"context"
	"slices"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
)

// protectFinished keeps a refresh that cannot skip current instances off those that the roll has brought, and takes
// them out of the plan. With roll.replaceProtected nothing can keep it off them.
func (p *pass) protectFinished(ctx context.Context, settings config.Group, plan *groupPlan) error {
	name, roll := settings.Name, p.rolls.Of(settings.Name)
	wouldRedo := roll.Continues && !plan.skipMatching
	if !wouldRedo || settings.Roll.ReplaceProtected || roll.RemainingOmitted > 0 {
		return nil
	}
	var finished []string
	for _, instance := range plan.Replace {
		isCurrent := instance.Why == cannotSkip || instance.Why == forced
		if isCurrent && !slices.Contains(roll.Remaining, instance.ID) && p.groups[name].Member(instance.ID).State == "InService" {
			finished = append(finished, instance.ID)
		}
	}
	// Stored first, so that a crash cannot leave a protection that nobody knows of.
	finished, err := p.Table.PutProtection(ctx, name, roll.QueuedAt, finished)
	if err != nil {
		return err
	}
	roll.Protects = true
	if err := p.save(ctx); err != nil {
		return err
	}
	plan.Replace = slices.DeleteFunc(plan.Replace, func(instance admin.Instance) bool { return slices.Contains(finished, instance.ID) })
	return p.Lifecycle.Protect(ctx, name, finished, true)
}

// unprotect lifts our protection once no refresh runs.
func (p *pass) unprotect(ctx context.Context, group string, latest asg.Refresh) error {
	roll := p.rolls.Of(group)
	isRefreshing := latest.IsRunning() && latest.ID != roll.CancelledID
	if !roll.Protects || p.isReadOnly() || isRefreshing {
		return nil
	}
	ours, err := p.Table.Protection(ctx, group)
	if err != nil {
		return err
	}
	// Auto Scaling refuses the whole call for one instance that is not in service.
	staying := slices.DeleteFunc(ours.Instances, func(id string) bool { return p.groups[group].Member(id).State != "InService" })
	if err := p.Lifecycle.Protect(ctx, group, staying, false); err != nil {
		return err
	}
	roll.Protects = false
	p.disregard(group, staying)
	return nil
}

// disregardOurProtection is for a description that may be older than its lifting.
func (p *pass) disregardOurProtection(ctx context.Context, group string) error {
	if !p.rolls.Of(group).Continues {
		return nil
	}
	ours, err := p.Table.Protection(ctx, group)
	if ours.QueuedAt.Equal(p.rolls.Of(group).QueuedAt) {
		p.disregard(group, ours.Instances)
	}
	return err
}

func (p *pass) disregard(group string, instanceIDs []string) {
	members := p.groups[group].Members
	for i := range members {
		members[i].Protected = members[i].Protected && !slices.Contains(instanceIDs, members[i].InstanceID)
	}
}
