// Package decide works out what one group's roll does next, without doing it. A decision depends only on the roll,
// the observed state and the time, so read-only callers can decide too and discard the actions. Start reading at
// Step.Decide.
package decide

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/health"
	"github.com/asg-drainer/asg-drainer/internal/member"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Observation reads the state of one group. Most decisions need little of it, so each method reads on demand.
type Observation interface {
	// Group has no name if it does not exist. Reread describes it afresh.
	Group() asg.Group
	Reread(context.Context) error
	Freeze() store.Freeze
	// Batch identifies the batch of the rolls that are under way. It is zero if there are none.
	Batch() time.Time
	// Refreshes has the newest first.
	Refreshes(context.Context) ([]asg.Refresh, error)
	Compare(ctx context.Context, roll store.Roll, source *asg.Source, force bool) (drift.Plan, error)
	// Verdict returns the cached verdict that the launches share. FreshVerdict judges the new nodes again now.
	Verdict(context.Context, store.Roll) (store.Verdict, error)
	FreshVerdict(context.Context, store.Roll) (store.Verdict, error)
	Failure(context.Context) (store.RollFailure, error)
	// FiringAlarm describes one of roll.alarms that fires, or is "".
	FiringAlarm(context.Context) (string, error)
	// LocalPVCs names the PVCs whose volumes are local to the plan's instances.
	LocalPVCs(context.Context, drift.Plan) ([]string, error)
	Objection(context.Context, choice.Question) (choice.Objection, error)
	WhyQuorumIsShort(ctx context.Context, instanceIDs []string) (string, error)
	Census(context.Context) (health.Census, error)
	OpenRecords(context.Context, event.Transition) ([]store.Record, error)
	// Termination is the instance's latest record of a termination or drain, or the zero Record.
	Termination(ctx context.Context, instanceID string) (store.Record, error)
	Assignments(context.Context) (store.Assignments, error)
	// Replacements are the group's, with those that have ended.
	Replacements(context.Context) ([]store.Replacement, error)
	Halt(ctx context.Context, batch string) (store.Halt, error)
	HasBooted(ctx context.Context, instanceID string) (bool, error)
	LaunchFailure(ctx context.Context, since time.Time) (asg.LaunchFailure, error)
}

// Strategy is one way to replace a group's instances. Its methods change only the step.
type Strategy interface {
	// Review adds the strategy's notes and refusals to a plan, before the roll is queued.
	Review(*Step, *drift.Plan)
	// Adopt takes over work that the roll does not know about, such as a refresh started from outside. It runs in
	// every state.
	Adopt(context.Context, *Step) error
	// Follow updates the roll from the progress of its own work. It chooses no instance.
	Follow(context.Context, *Step) error
	// Advance starts more work, and may choose instances to replace.
	Advance(context.Context, *Step) error
	// HasChosenAll reports whether no further instance would be chosen, although the roll has not ended.
	HasChosenAll(context.Context, *Step) (bool, error)
	// Stop ensures that no further instance is chosen. If the new nodes are bad, it also saves as many old nodes
	// as it can.
	Stop(ctx context.Context, s *Step, areBad bool) error
	// Release removes what is needed only while instances are being chosen, such as scale-in protection.
	Release(context.Context, *Step) error
	Course(context.Context, *Step) (Course, error)
}

// Course is where a roll is heading.
type Course struct {
	// Source is nil if that is the group's own.
	Source *asg.Source
	// ChangedAt is when instances were last replaced, or zero.
	ChangedAt time.Time
}

// Action is a side effect that a decision asks for. Do records the result in the step.
type Action interface {
	Do(context.Context, Clients, *Step) error
}

// Clients are the clients that actions use.
type Clients struct {
	Lifecycle *asg.Client
	Table     *store.Table
	Mover     member.Mover
	Log       *slog.Logger
}

// Step is one decision being made.
type Step struct {
	Observation
	Strategy Strategy
	Settings config.Group
	Now      time.Time
	// MayChoose is false in a read-only pass, and in a command that is about to stop the roll.
	MayChoose bool
	// IsFrequent is true in a pass that replacements trigger, up to twice a second. Such a pass skips reads that
	// seldom change.
	IsFrequent bool
	// IsPrepared is set by an action after which the decision is to be made again.
	IsPrepared bool
	// HasStopped is set by an action that found something to stop.
	HasStopped bool

	// Roll is as the decision leaves it. It is stored before each action.
	Roll store.Roll
	Decision
}

// Decision is what follows from a step, apart from the roll itself.
type Decision struct {
	// Actions are done in order, up to the first that fails.
	Actions []Action
	// Stops is true if the actions stop the roll. They then run even if the roll cannot be stored.
	Stops bool
	// Chooses is true if the decision chose instances. It is stored only if nobody else has chosen one since the
	// safety check.
	Chooses bool
	Moves   []Move
	Alerts  []store.Alert
	// Ended are the rolls to add to the history.
	Ended []store.PastRoll
}

// Decide takes the roll as far as it can go now.
func (s *Step) Decide(ctx context.Context) error {
	roll := &s.Roll
	if err := s.Strategy.Adopt(ctx, s); err != nil {
		return err
	}
	if roll.State == store.Failed && s.Freeze().IsOn() {
		// With cancelOnTrouble: false, a failed roll's refresh is still running, and a freeze must stop it.
		if err := s.Stop(ctx, false); err != nil {
			return err
		}
	}
	s.restIfDue()
	if !roll.IsRolling() {
		return errors.Join(s.Strategy.Release(ctx, s), s.judgeAfterFailure(ctx))
	}
	s.count()
	verdict, judgeErr := s.Verdict(ctx, *roll)
	if judgeErr == nil && verdict.IsAbout(*roll) {
		s.note(verdict)
	}
	if reported, err := s.Failure(ctx); err != nil {
		return err
	} else if reported.At.After(roll.Since) {
		return errors.Join(s.Fail(ctx, s.WithBlame(ctx, reported, verdict)), judgeErr)
	}
	if s.hasOutlivedAlarm(ctx) {
		const why = "the alarm that started it has cleared, so the version may not be at fault. The group still launches that version"
		return errors.Join(s.Fail(ctx, store.RollFailure{At: s.Now, Reason: why}), judgeErr)
	}
	return errors.Join(s.goOn(ctx, s.MayChoose && judgeErr == nil), judgeErr)
}

func (s *Step) goOn(ctx context.Context, mayChoose bool) (err error) {
	roll := &s.Roll
	// A freeze must apply even if Follow fails, so its error is returned last.
	followErr := s.Strategy.Follow(ctx, s)
	if roll.PausedFor == store.PausedForPromotion && roll.Replaced() >= roll.Total {
		// The other old nodes have gone some other way, so there is nothing to promote.
		s.Move(Unpaused, "")
	}
	s.obeyFreeze(ctx)
	// A blue-green roll that is replacing nodes handles the window itself, after the bake time of the nodes that
	// it keeps.
	if s.IsOutsideWindow() && roll.State.IsActive() && !roll.IsReplacing {
		s.AwaitWindow(ctx)
	}
	if roll.State == store.Paused {
		err = s.Stop(ctx, false)
	} else if mayChoose && !s.Stops && followErr == nil {
		err = s.Strategy.Advance(ctx, s)
	}
	if err == nil && roll.State != store.Starting && roll.State != store.Refreshing {
		err = s.Strategy.Release(ctx, s)
	}
	if err == nil && roll.State == store.Settling {
		err = s.settle(ctx)
	}
	return errors.Join(followErr, err)
}

// Then adds an action.
func (s *Step) Then(action Action) { s.Actions = append(s.Actions, action) }
