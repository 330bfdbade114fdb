package roll

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/bluegreen"
	"github.com/asg-drainer/asg-drainer/internal/roll/decide"
	"github.com/asg-drainer/asg-drainer/internal/roll/refresh"
	"github.com/asg-drainer/asg-drainer/internal/roll/spares"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// strategyOf is the only code here that knows the strategies.
func strategyOf(settings config.Group, keepsOldNodes bool) decide.Strategy {
	switch {
	case keepsOldNodes:
		return bluegreen.Strategy{}
	case settings.Attachments.Spares:
		return spares.Strategy{}
	}
	return refresh.Strategy{}
}

// step is a decision about one group, on a copy of its roll.
type step struct {
	decide.Step
	observed *observation
}

func (p *pass) step(settings config.Group) *step {
	observed, roll := &observation{pass: p, settings: settings}, *p.rolls.Of(settings.Name)
	return &step{observed: observed, Step: decide.Step{
		Observation: observed, Strategy: strategyOf(settings, roll.KeepsOldNodes()), Settings: settings, Now: time.Now(),
		MayChoose: p.mayChoose, IsFrequent: p.isFrequent, Roll: roll,
	}}
}

// track takes one group's roll as far as it can go now.
func (p *pass) track(ctx context.Context, settings config.Group) error {
	s := p.step(settings)
	err := errors.Join(s.Decide(ctx), p.carryOut(ctx, s))
	if err == nil && s.IsPrepared {
		err = errors.Join(s.Decide(ctx), p.carryOut(ctx, s))
	}
	return err
}

// carryOut accepts the decision and runs its actions, storing the roll before each. A read-only pass discards the
// actions.
func (p *pass) carryOut(ctx context.Context, s *step) (err error) {
	actions, stops := s.Actions, s.Stops
	if p.isReadOnly() {
		actions = nil
	} else if s.Chooses {
		if isClaimed, err := p.claim(ctx, s); !isClaimed || err != nil {
			return err
		}
	}
	p.accept(s)
	clients := decide.Clients{Lifecycle: p.Lifecycle, Table: p.Table, Mover: p.Mover, Log: p.log(s.Settings.Name)}
	for _, action := range actions {
		if err = cmp.Or(err, p.save(ctx)); err != nil && !stops {
			return err
		}
		actionErr := action.Do(ctx, clients, &s.Step)
		p.accept(s)
		if !stops {
			delete(p.refreshes, s.Settings.Name)
			p.replacements = nil
		}
		if actionErr != nil {
			return errors.Join(err, actionErr)
		}
	}
	return err
}

// claim stores the decision, unless someone else has chosen an instance since the safety check. The next pass then
// decides again.
func (p *pass) claim(ctx context.Context, s *step) (isClaimed bool, err error) {
	err = s.observed.ticket.Commit(ctx, func(ctx context.Context) error {
		isClaimed = true
		p.accept(s)
		return p.save(ctx)
	})
	if !isClaimed && errors.Is(err, store.ErrConflict) {
		return false, nil
	}
	return isClaimed, err
}

// accept copies the step's roll into the pass, logs its changes of state, and resets the step for another
// decision.
func (p *pass) accept(s *step) {
	name, decision := s.Settings.Name, s.Decision
	item := p.rolls.Item(name)
	item.Roll, item.Unsent, p.ended = s.Roll, append(item.Unsent, decision.Alerts...), append(p.ended, decision.Ended...)
	s.Decision, s.Now = decide.Decision{}, time.Now()
	for _, move := range decision.Moves {
		switch {
		case move.Why == decide.Requested:
			p.log(name).Info("roll queued", "detail", item.Target, "by", item.By)
		case move.Why == decide.Paused:
			p.log(name).Info("roll paused", "detail", move.Reason)
		case !move.To.IsUnderWay():
			p.log(name).Info("roll ended", "outcome", string(move.To), "detail", move.Reason)
		}
		if move.StopsOthers {
			p.stopWaiting("the roll of "+name+" ended as "+string(move.To), move.WasRollback)
		}
	}
}

// edit applies a change that needs no actions to a group's roll.
func (p *pass) edit(settings config.Group, change func(*step)) *store.Roll {
	s := p.step(settings)
	change(s)
	p.accept(s)
	return p.rolls.Of(settings.Name)
}

// move applies the cause to a group's roll, and reports whether that changed it.
func (p *pass) move(settings config.Group, why decide.Cause, reason string) (moved bool) {
	p.edit(settings, func(s *step) { moved = s.Move(why, reason) })
	return moved
}

// halt keeps any further instance of the group from being chosen, and reports whether one might have been.
func (p *pass) halt(ctx context.Context, settings config.Group, newNodesAreBad bool) (wasGoing bool, err error) {
	s := p.step(settings)
	err = errors.Join(s.Stop(ctx, newNodesAreBad), p.carryOut(ctx, s))
	return s.HasStopped, err
}

// stopWaiting stops the rolls that are still queued. Queued rollbacks are the fix for a bad roll, so they stop
// only if another rollback has failed or been cancelled.
func (p *pass) stopWaiting(because string, rollbacksToo bool) (stopped []string) {
	for _, group := range p.Groups {
		roll, reason := p.rolls.Of(group.Name), "not started, because "+because
		if roll.HasBegun() {
			reason = "not continued, because " + because
		}
		if (rollbacksToo || !roll.Rollback) && p.move(group, decide.AnotherFailed, reason) {
			stopped = append(stopped, group.Name)
		}
	}
	return stopped
}
