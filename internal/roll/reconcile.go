package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/decide"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Reconcile advances every roll and starts the automatic rolls that are due. If a group is named, it is checked
// for a new refresh. The result again is true if a roll is waiting for something that sends no event.
func (r *Roller) Reconcile(ctx context.Context, group string) (again bool, err error) {
	// A holder that has died loses the lease within one term.
	return r.reconcile(ctx, group, r.Timing.Lease+time.Second, false)
}

// Hint is Reconcile for a queue message. Many messages arrive at once, so if the lease is taken, Hint asks for a
// retry instead of occupying an invocation while it waits.
func (r *Roller) Hint(ctx context.Context, group string) (again bool, err error) {
	if again, err = r.reconcile(ctx, group, 2*leasePoll, group == ""); errors.Is(err, errBusy) {
		return true, nil
	}
	return again, err
}

func (r *Roller) reconcile(ctx context.Context, group string, patience time.Duration, isFrequent bool) (again bool, err error) {
	if group != "" && !slices.ContainsFunc(r.Groups, func(g config.Group) bool { return g.Name == group }) {
		return false, nil
	}
	err = r.change(ctx, patience, func(ctx context.Context, p *pass) error {
		p.isFrequent = isFrequent
		err := errors.Join(p.follow(ctx, group), p.queueDrifted(ctx), p.proceed(ctx))
		again = p.anyRoll(func(roll *store.Roll) bool {
			isWatched := roll.IsRolling() && (roll.Unhealthy != "" || (roll.Canary.IsOut() && roll.PausedFor != store.PausedForWindow))
			return roll.State == store.Starting || roll.State == store.Settling || roll.IsMovingMembers() || isWatched ||
				(roll.IsReplacing && roll.State.IsActive())
		})
		return err
	})
	return again, err
}

// Sweep is the periodic reconcile, which covers for lost hints. It does nothing if another invocation holds the
// lease. It fails if lease holders keep timing out, because their own errors are too few to trigger the alarm.
func (r *Roller) Sweep(ctx context.Context) error {
	if _, err := r.Reconcile(ctx, ""); !errors.Is(err, errBusy) {
		return err
	}
	order, err := r.Table.RollOrder(ctx)
	if since := order.UnfinishedSince; !since.IsZero() && time.Since(since) > r.Timing.Visibility {
		return fmt.Errorf("%w, and none has finished since %s", errBusy, since.UTC().Format(time.RFC3339))
	}
	return err
}

func (p *pass) anyRoll(test func(*store.Roll) bool) bool {
	return slices.ContainsFunc(p.Groups, func(g config.Group) bool { return test(p.rolls.Of(g.Name)) })
}

// follow brings the rolls up to date with the refreshes, whoever started them.
func (p *pass) follow(ctx context.Context, hinted ...string) error {
	return p.followSome(ctx, p.Groups, hinted)
}

func (p *pass) followSome(ctx context.Context, groups []config.Group, hinted []string) error {
	var errs []error
	for _, settings := range groups {
		// An idle group's refreshes are read only when an event names it. That saves one call per group in each
		// sweep.
		moving := slices.ContainsFunc(p.groups[settings.Name].Members, asg.Member.IsWaiting)
		roll := p.rolls.Of(settings.Name)
		gone := roll.Gone()
		decide.ForgetGone(&roll.Tally, p.groups[settings.Name])
		if roll.Gone() > gone && !roll.State.IsUnderWay() {
			p.recounted = append(p.recounted, roll.Past(settings.Name))
		}
		needsTracking := roll.IsRolling() || roll.Protects || (roll.Rollback && roll.State.IsUnderWay()) ||
			decide.IsInAftermath(*roll, settings.Roll, time.Now())
		if moving || slices.Contains(hinted, settings.Name) || needsTracking {
			errs = append(errs, p.track(ctx, settings))
		}
	}
	return errors.Join(errs...)
}

// isAboutToFail reports whether any roll has a recorded failure that has not been acted on yet.
func (p *pass) isAboutToFail(ctx context.Context) (bool, error) {
	for _, g := range p.Groups {
		if roll := p.rolls.Of(g.Name); roll.IsRolling() {
			if reported, err := p.Table.RollFailure(ctx, g.Name); err != nil || reported.At.After(roll.Since) {
				return true, err
			}
		}
	}
	return false, nil
}

// proceed starts groups while there is room for them, and updates the taints.
func (p *pass) proceed(ctx context.Context) error {
	for !p.freeze.IsOn() {
		first := nextToRoll(p.Groups, p.rolls, p.MaxGroups, time.Now())
		if first < 0 {
			break
		}
		if failing, err := p.isAboutToFail(ctx); failing {
			return errors.Join(err, p.syncTaints(ctx))
		}
		p.move(p.Groups[first], decide.Reached, "")
		// The taints go on before the first pod moves. A cluster that is down must not stop a start.
		taintErr := p.syncTaints(ctx)
		if err := p.track(ctx, p.Groups[first]); err != nil || taintErr != nil {
			return errors.Join(err, taintErr)
		}
	}
	return p.syncTaints(ctx)
}
