package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/admin/errcode"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// maxHinted is the most groups for which a command reads all refreshes. Above that, it reads only groups that show
// signs of one.
const maxHinted = 50

// command is a request being served.
type command struct {
	*pass
	admin.RollRequest
	admin.RollResponse
	chosen []config.Group
	// plans are those of the response, in full.
	plans []drift.Plan
}

// Serve carries a command out.
func (r *Roller) Serve(ctx context.Context, request admin.RollRequest) admin.RollResponse {
	c := &command{RollRequest: request}
	c.Failure = admin.FailureOf(c.serve(ctx, r))
	return c.RollResponse
}

func (c *command) serve(ctx context.Context, r *Roller) error {
	var names, known []string
	for _, group := range r.Groups {
		known = append(known, group.Name)
		if len(c.Groups) == 0 || slices.Contains(c.Groups, group.Name) {
			c.chosen, names = append(c.chosen, group), append(names, group.Name)
		}
	}
	for _, name := range c.Groups {
		if !slices.Contains(known, name) {
			const format = "the group %q is not in the deployed configuration, which has %s"
			return errcode.NotFound.Wrap(fmt.Errorf(format, name, clip.Names(known, 0)))
		}
	}
	// Reading every group's refreshes would take minutes in a large fleet. Events and the sweep find them instead.
	hinted := names
	if len(names) > maxHinted && !slices.Contains([]string{"cancel", "pause", "reconcile"}, c.Verb) {
		hinted = nil
	}
	switch c.Verb {
	case "plan":
		return r.read(ctx, func(ctx context.Context, p *pass) error {
			c.pass = p
			if err := c.plan(ctx, c.chosen); err != nil {
				return err
			}
			return c.forecast(ctx)
		})
	case "groups":
		return r.read(ctx, func(ctx context.Context, p *pass) error {
			c.pass = p
			return errors.Join(p.follow(ctx), c.overview(ctx))
		})
	case "nodes":
		return r.read(ctx, func(ctx context.Context, p *pass) error {
			c.pass = p
			return c.listNodes(ctx)
		})
	case "status":
		return c.status(ctx, r, names, hinted)
	}
	acts := map[string]func(context.Context) error{
		"start": c.start, "cancel": c.cancel, "pause": c.pause, "resume": c.resume, "promote": c.promote, "rollback": c.rollback,
		// Every command ends with a reconcile, so this one has nothing else to do.
		"reconcile": func(context.Context) error { return nil },
	}
	act, exists := acts[c.Verb]
	if !exists {
		return fmt.Errorf("the deployed release does not know the command %q", c.Verb)
	}
	return r.change(ctx, r.Timing.Function, func(ctx context.Context, p *pass) error {
		c.pass = p
		stops := slices.Contains([]string{"cancel", "pause", "rollback"}, c.Verb)
		p.mayChoose = !stops
		others := slices.DeleteFunc(slices.Clone(r.Groups), func(g config.Group) bool { return slices.Contains(names, g.Name) })
		if err := p.followSome(ctx, others, nil); err != nil {
			c.Messages = append(c.Messages, "Will be tried again: "+err.Error())
		}
		err := p.followSome(ctx, c.chosen, hinted)
		p.mayChoose = true
		switch {
		case stops:
			err = c.stop(ctx, act, err)
		case err == nil && p.freeze.IsOn() && slices.Contains([]string{"start", "resume", "promote"}, c.Verb):
			err = fmt.Errorf("everything is %s\nNext: drainctl unfreeze", p.freeze)
		case err == nil:
			err = act(ctx)
		}
		// The command has been accepted, so an error here is only reported. The sweep retries the work.
		if laterErr := errors.Join(c.restartActed(ctx), p.proceed(ctx)); laterErr != nil {
			c.Messages = append(c.Messages, "Will be tried again: "+laterErr.Error())
		}
		// Send a hint: no event arrives when a blocked refresh can start, and replacements must react to changes
		// in their roll.
		needsHint := func(name string) bool {
			return p.rolls.Of(name).State == store.Starting || p.rolls.Of(name).IsBlueGreen
		}
		if i := slices.IndexFunc(c.Acted, needsHint); i >= 0 {
			_ = r.SendHint(ctx, c.Acted[i])
		}
		c.report(slices.Concat(names, c.Acted))
		return err
	})
}

// status reads the rolls without the lease. Another command can therefore run between reading the table and
// reading Auto Scaling, and its changes would look as if they came from outside. So status reads again if a roll
// changed state meanwhile.
func (c *command) status(ctx context.Context, r *Roller, names, hinted []string) error {
	var isOvertaken bool
	look := func(ctx context.Context, p *pass) error {
		c.pass = p
		before := stages(p.rolls, names)
		if err := c.followUpToSuccess(ctx, names, hinted); err != nil || slices.Equal(before, stages(p.rolls, names)) {
			return err
		}
		stored, err := r.Table.Rolls(ctx)
		isOvertaken = err == nil && !slices.Equal(before, stages(stored, names))
		return err
	}
	err := r.read(ctx, look)
	if isOvertaken {
		err = r.read(ctx, look)
	}
	if c.pass == nil {
		return err
	}
	if c.freeze.IsOn() {
		c.Messages = append(c.Messages, "Everything is "+c.freeze.String())
	}
	c.report(names)
	return err
}

// followUpToSuccess shows a roll as settling until its success has been stored. A pipeline may start its next roll at once,
// and that roll must know that this one's version is good.
func (c *command) followUpToSuccess(ctx context.Context, names, hinted []string) error {
	unfinished := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.rolls.Of(name).State.IsUnderWay() })
	err := c.follow(ctx, hinted...)
	for _, name := range unfinished {
		if roll := c.rolls.Of(name); roll.State == store.Succeeded {
			roll.State, roll.Reason, roll.EndedAt = store.Settling, "storing its result", time.Time{}
		}
	}
	return err
}

// stages says which roll each group has, and in what state.
func stages(rolls store.Rolls, groups []string) (all []string) {
	for _, group := range groups {
		all = append(all, store.RollID(group, rolls.Of(group).QueuedAt)+" "+string(rolls.Of(group).State))
	}
	return all
}

// stop acts even if the rolls could not be brought up to date, since that may be the very reason to stop them.
func (c *command) stop(ctx context.Context, act func(context.Context) error, followErr error) error {
	if err := act(ctx); err != nil || len(c.Acted) == 0 {
		return errors.Join(err, followErr)
	}
	if followErr != nil {
		c.Messages = append(c.Messages, "Not everything could be read: "+followErr.Error())
	}
	return nil
}

// restartActed starts the refresh of a roll whose pause the command has ended.
func (c *command) restartActed(ctx context.Context) (err error) {
	for _, group := range c.Acted {
		if roll := c.rolls.Of(group); roll.State == store.Starting && roll.Continues {
			err = errors.Join(err, c.track(ctx, config.Find(c.pass.Groups, group)))
		}
	}
	return err
}

// report adds those groups' rolls to the response, in the order of the configuration.
func (c *command) report(groups []string) {
	for _, name := range c.names {
		if slices.Contains(groups, name) {
			c.Rolls = append(c.Rolls, c.statusOf(name))
		}
	}
}

func (c *command) statusOf(group string) admin.RollStatus {
	roll := c.rolls.Of(group)
	status := admin.StatusOf(group, *roll, time.Now())
	if !roll.IsInQueue() {
		return status
	}
	ahead := slices.DeleteFunc(slices.Clone(c.names), func(other string) bool { return !c.rolls.Of(other).IsAtWork() })
	switch {
	case c.freeze.IsOn():
		status.Reason = "everything is " + c.freeze.String()
	case status.Auto && !config.Find(c.pass.Groups, group).Roll.Window.IsOpen(time.Now()):
		status.Reason = "waiting for roll.window"
	case len(ahead) > 0:
		status.Reason = "waiting for the roll of " + clip.Names(ahead, 0)
	}
	return status
}

func (c *command) acted(group, message string) {
	c.Acted, c.Messages = append(c.Acted, group), append(c.Messages, group+": "+message)
}
