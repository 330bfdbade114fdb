package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (c *command) rollback(ctx context.Context) error {
	var groups []config.Group
	wanted := len(c.Groups) > 0
	if c.To != "" && len(c.Groups) != 1 && len(c.chosen) > 1 {
		return errors.New("--to is a version of one group's template, so name that group")
	}
	for _, settings := range c.chosen {
		switch name, roll := settings.Name, c.rolls.Of(settings.Name); {
		case c.To != "":
			groups, wanted = append(groups, settings), true
		case roll.IsForAge && len(c.Groups) == 0:
		case !c.appliesTo(name) && roll.State == store.Failed:
			c.Messages = append(c.Messages, name+": left as it is, since its roll failed before the latest began; name it to roll it back")
		case !c.appliesTo(name):
		case roll.State == "":
			return fmt.Errorf("%s has had no roll to roll back; --to picks a version", name)
		case roll.Previous.ID == "":
			return fmt.Errorf("%s cannot be rolled back: %s", name, roll.NoRollback)
		default:
			groups, wanted = append(groups, settings), wanted || roll.State != store.Succeeded
		}
	}
	if !wanted {
		return errors.New("there is no failed or running roll to roll back; name a group to roll back one that succeeded")
	}
	if err := c.refuseAfterUninstall(ctx, groups); err != nil {
		return err
	}
	plans := map[string]drift.Plan{}
	var later []error
	for _, settings := range groups {
		plan, err := c.planRollbackOf(ctx, settings)
		if err != nil && settings.Quorum != "" && len(plan.Refusals) > 0 {
			// The rollback of its peer may be what makes the quorum whole.
			later = append(later, fmt.Errorf("%w\nNext: drainctl roll rollback %s, when that has changed", err, shellescape.Quote(settings.Name)))
			continue
		} else if err != nil {
			return err
		}
		plans[settings.Name] = plan
	}
	var abandoned string
	for _, settings := range groups {
		name := settings.Name
		plan, isPlanned := plans[name]
		if !isPlanned {
			continue
		}
		if roll := c.rolls.Of(name); isRollingBackTo(*roll, plan.Template) {
			roll.Accepted = roll.Accepted.Or(c.Accepted())
			c.acted(name, strings.TrimSuffix("joined the rollback that is under way; "+c.whyPaused(name), "; "))
			continue
		}
		s := c.step(settings)
		if s.Roll.HasBegun() && !s.Roll.Rollback {
			abandoned = name
		}
		// Stop only queues the cancel. The rollback is stored before that runs, so that no reader takes it for a
		// cancel from outside.
		if err := s.Stop(ctx, true); err != nil {
			return err
		}
		s.QueueRollback(plan, c.By)
		s.Roll.Accepted, s.Roll.Why = s.Roll.Accepted.Or(c.Accepted()), cmp.Or(c.Why, s.Roll.Why)
		if err := c.carryOut(ctx, s); err != nil {
			return err
		}
		const warning = "the group will be pinned to it, so change your own definition of it too"
		c.acted(name, "rolling back to "+plan.Template.String()+"; "+warning)
	}
	if abandoned != "" {
		for _, name := range c.stopWaiting("the roll of "+abandoned+" was rolled back", false) {
			c.Messages = append(c.Messages, name+": "+c.rolls.Of(name).Reason)
		}
	}
	if c.freeze.IsOn() {
		c.Messages = append(c.Messages, "It starts after drainctl unfreeze: everything is "+c.freeze.String())
	}
	return errors.Join(later...)
}

func isRollingBackTo(roll store.Roll, version store.TemplateVersion) bool {
	return roll.Rollback && roll.State.IsUnderWay() && roll.Previous == version
}

// planRollbackOf plans a rollback, and refuses one that would lose data or a quorum. An unreachable cluster does
// not prevent it, since the rollback may be the fix.
func (c *command) planRollbackOf(ctx context.Context, settings config.Group) (drift.Plan, error) {
	roll, source := c.rolls.Of(settings.Name), c.groups[settings.Name].Source
	version, err := c.rollbackVersion(ctx, settings)
	if err != nil {
		return drift.Plan{}, err
	}
	plan, err := c.compare(ctx, settings, drift.RolledBack(source, version))
	plan.IsRollback = true
	if err != nil || isRollingBackTo(*roll, version) {
		return plan, err
	}
	if err := c.guard(ctx, settings, &plan); err != nil {
		return plan, err
	} else if len(plan.Refusals) > 0 {
		return plan, fmt.Errorf("%s is not rolled back: %s", settings.Name, strings.Join(plan.Refusals, "; "))
	}
	if !c.AcceptDataLoss && c.inspect(ctx, settings, &plan) == nil && plan.DataLoss() != "" {
		return plan, fmt.Errorf("%s is not rolled back: %s", settings.Name, plan.DataLoss())
	}
	return plan, nil
}

// rollbackVersion returns the version that --to names, or else the last known good version.
func (c *command) rollbackVersion(ctx context.Context, settings config.Group) (version store.TemplateVersion, err error) {
	if roll := c.rolls.Of(settings.Name); c.To == "" {
		if why := drift.WhyUnsure(*roll, c.groups[settings.Name].Members); why != "" {
			err = fmt.Errorf("%s cannot be rolled back: %s", settings.Name, why)
		}
		return roll.Previous, err
	}
	source := c.groups[settings.Name].Source
	if id, number, named := strings.Cut(c.To, ":"); named {
		version = store.TemplateVersion{ID: id, Version: number}
	} else if own, err := c.compare(ctx, settings, nil); err != nil {
		return version, err
	} else if version = (store.TemplateVersion{ID: own.Template.ID, Version: c.To}); version.ID == "" {
		return version, fmt.Errorf("%s has no usable launch template; name one, as in --to lt-0123456789abcdef0:%s", settings.Name, c.To)
	}
	why, err := c.comparer.WhyNotBackTo(ctx, source, version)
	if why != "" {
		err = fmt.Errorf("%s cannot be rolled back: %s", settings.Name, why)
	}
	return version, err
}
