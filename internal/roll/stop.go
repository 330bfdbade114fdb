package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/decide"
	"github.com/asg-drainer/asg-drainer/internal/roll/refresh"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (c *command) pause(ctx context.Context) error {
	for _, settings := range c.chosen {
		name, s := settings.Name, c.step(settings)
		switch roll := s.Roll; {
		case roll.State == store.Failed:
			if wasGoing, err := c.halt(ctx, settings, true); err != nil {
				return err
			} else if wasGoing {
				c.acted(name, "its roll has failed, and the refresh that went on is now cancelled")
			}
		case !roll.State.IsUnderWay():
		case roll.PausedFor == store.PausedForOperator:
			c.Messages = append(c.Messages, name+": already "+roll.Reason)
		case !s.Pause(ctx, store.PausedForOperator, "paused by "+c.By+", until drainctl roll resume"):
			c.Messages = append(c.Messages, name+": not paused, since it has no further node to choose; drainctl roll cancel stops it")
		default:
			if err := errors.Join(s.Stop(ctx, false), c.carryOut(ctx, s)); err != nil {
				return err
			}
			c.acted(name, "paused; "+whatStillGoes(s.Roll, s.Group()))
		}
	}
	if c.Messages == nil {
		c.Messages = append(c.Messages, "No roll is under way.")
	}
	return nil
}

func whatStillGoes(roll store.Roll, group asg.Group) string {
	if roll.IsReplacing && roll.State == store.Paused {
		return "nodes that have been set aside are still drained"
	} else if roll.IsReplacing {
		return "the pods move back to the kept old nodes, and their new nodes are terminated"
	}
	const leaving = "instances that are already terminating are still drained and terminated"
	if surplus := refresh.Surplus(group); surplus > 0 {
		return fmt.Sprintf("%s, and Auto Scaling scales in the %d that the group has above its size", leaving, surplus)
	}
	return leaving
}

// inCancelOrder returns the chosen groups. Cancelling a roll that has begun stops the queued rolls, so those come first,
// and end as cancelled.
func (c *command) inCancelOrder() []config.Group {
	rank := func(settings config.Group) int {
		switch roll := c.rolls.Of(settings.Name); {
		case !roll.HasBegun():
			return 0
		case roll.IsInQueue():
			return 1
		}
		return 2
	}
	return slices.SortedStableFunc(slices.Values(c.chosen), func(a, b config.Group) int { return rank(a) - rank(b) })
}

func (c *command) cancel(ctx context.Context) error {
	for _, settings := range c.inCancelOrder() {
		name, roll := settings.Name, c.rolls.Of(settings.Name)
		if wasGoing, err := c.halt(ctx, settings, false); err != nil {
			return err
		} else if !wasGoing && !roll.State.IsUnderWay() && roll.State != store.Failed {
			continue
		}
		c.move(settings, decide.Cancellation, "cancelled by "+c.By)
		if roll.HasBegun() {
			c.acted(name, "cancelled; "+whatStillGoes(*roll, c.groups[name]))
		} else {
			c.acted(name, "cancelled before it began")
		}
		if roll.Rollback {
			const warning = "the group is pointed back only when a rollback ends, so check with drainctl groups what it still launches"
			roll.Reason, c.Messages = roll.Reason+"; "+warning, append(c.Messages, name+": "+warning)
		}
	}
	if c.Acted == nil {
		c.Messages = append(c.Messages, "No roll is under way.")
	}
	return nil
}
