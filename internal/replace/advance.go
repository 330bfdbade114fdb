package replace

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// mostSteps bounds one invocation's work on one replacement.
const mostSteps = 12

// Advance takes each replacement as far as it can go now. It reports whether any is still in progress.
func (r Replacer) Advance(ctx context.Context) (again bool, err error) {
	return (&pass{Replacer: r}).advance(ctx)
}

// Sweep does what Advance does, and also checks the nodes that are drained and waiting.
func (r Replacer) Sweep(ctx context.Context) error {
	_, err := (&pass{Replacer: r, isSweep: true}).advance(ctx)
	return err
}

// pass is one invocation's work on all replacements.
type pass struct {
	Replacer
	isSweep bool
	open    []store.Replacement
	// ended are the replacements that had already ended when the pass began.
	ended []store.Replacement
	cache
	// needsHint is true if the pass has done something that the next one, or a roll, should act on.
	needsHint bool
	kube      cluster.Lazy
	// forDrainer are the orders to send to the drainer at the end of the pass, once all their nodes are cordoned.
	forDrainer []store.Replacement
}

func (p *pass) advance(ctx context.Context) (again bool, err error) {
	defer p.kube.Close()
	all, err := p.Table.Replacements(ctx)
	p.open = slices.DeleteFunc(slices.Clone(all), func(r store.Replacement) bool { return !r.IsOpen() })
	p.ended = slices.DeleteFunc(all, store.Replacement.IsOpen)
	p.cache, p.Choice.Hooked = newCache(), map[string]bool{}
	errs := []error{err}
	p.describeAll(ctx)
	for i := range p.open {
		r := &run{pass: p, item: &p.open[i], settings: config.Find(p.Groups, p.open[i].Group)}
		work := r.advance
		if r.item.Cause == store.ForRehearsal {
			work = (&rehearsal{run: r}).advance
		}
		if err := work(ctx); errors.Is(err, store.ErrConflict) {
			again = true
			r.reload(ctx)
		} else {
			errs = append(errs, err)
		}
	}
	for _, item := range p.forDrainer {
		errs = append(errs, p.CallDrainer(ctx, item.Group, item.InstanceID))
	}
	if p.needsHint {
		// If the hint fails, the next sweep does the work.
		_ = p.Hint(ctx, "")
	}
	return again || slices.ContainsFunc(p.open, func(r store.Replacement) bool { return r.Stage.IsAtWork() }), errors.Join(errs...)
}

// describeAll describes all the groups in one call. A group that it misses is described separately later.
func (p *pass) describeAll(ctx context.Context) {
	var names []string
	for _, item := range p.open {
		names = append(names, item.Group)
	}
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > 1 {
		groups, _ := p.Lifecycle.Groups(ctx, names...)
		for _, group := range groups {
			p.groups[group.Name] = group
		}
	}
}

// run is one invocation's work on one replacement.
type run struct {
	*pass
	item     *store.Replacement
	settings config.Group
	group    asg.Group
	// ticket is from the latest safety check. A choice of instance must be stored through it.
	ticket store.Ticket
	// busyUntil is the last BusyUntil that this run has set.
	busyUntil time.Time
}

// describe reads the group once in a pass, and again after each call that changes it.
func (r *run) describe(ctx context.Context) (err error) {
	group, isKnown := r.groups[r.item.Group]
	if !isKnown {
		if group, err = r.Lifecycle.Group(ctx, r.item.Group); err != nil {
			return err
		}
	}
	r.group, r.groups[r.item.Group] = group, group
	return nil
}

// advance decides, stores and acts, until the replacement has to wait.
func (r *run) advance(ctx context.Context) error {
	if time.Now().Before(r.item.BusyUntil) {
		return store.ErrConflict
	}
	for range mostSteps {
		err := r.describe(ctx)
		s := &step{observation: r, settings: r.settings, group: r.group, now: time.Now(), isSweep: r.isSweep, item: *r.item}
		if err == nil {
			err = s.decide(ctx)
		}
		// Handling an action's result can append further actions.
		for i := 0; err == nil && i < len(s.actions); i++ {
			if i == 0 {
				r.busyUntil = callsEndAt(ctx)
				s.item.BusyUntil = r.busyUntil
			}
			if err := r.store(ctx, s); err != nil {
				return err
			}
			callCtx, cancel := context.WithDeadline(ctx, r.busyUntil)
			launched, actErr := r.perform(callCtx, s.actions[i])
			cancel()
			err = s.recordResult(s.actions[i], launched, actErr)
		}
		s.item.BusyUntil = time.Time{}
		if err != nil && !errors.Is(err, store.ErrConflict) && s.item.Stage.IsAtWork() {
			s.wait(err.Error())
		}
		if err := cmp.Or(r.store(ctx, s), err); err != nil || !s.goesOn || !s.item.IsOpen() {
			return err
		}
	}
	return nil
}

// callsEndAt is the deadline for the calls of a step that begins now.
func callsEndAt(ctx context.Context) time.Time {
	end := time.Now().Add(slowCall)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(end) {
		return deadline
	}
	return end
}

// reload reads the item after a conflict, so that later replacements in this pass know which new instance it has claimed. If a
// command changed the item during our calls, it is still marked as busy, and that mark is removed.
func (r *run) reload(ctx context.Context) {
	latest, err := r.Table.Replacement(ctx, r.item.InstanceID)
	if err == nil && !r.busyUntil.IsZero() && latest.BusyUntil.Equal(r.busyUntil) {
		latest.BusyUntil = time.Time{}
		// If this fails, the mark expires.
		err = r.Table.PutReplacement(ctx, &latest)
	}
	if err == nil {
		*r.item = latest
	}
}

// store writes the item if it has changed, and sends the alerts about that change.
func (r *run) store(ctx context.Context, s *step) error {
	if reflect.DeepEqual(s.item, *r.item) {
		return nil
	}
	log := r.Log.With("instance", s.item.InstanceID, "group", s.item.Group, "step", "replace")
	if !s.item.IsOpen() {
		// Nothing looks at an ended replacement again, so a crash after the write would lose its alerts.
		if err := r.deliver(ctx, log, s); err != nil {
			return err
		}
	}
	write := func(ctx context.Context) error { return r.Table.PutReplacement(ctx, &s.item) }
	var err error
	if s.chooses {
		err = r.ticket.Commit(ctx, write)
	} else {
		err = write(ctx)
	}
	if err != nil {
		return err
	}
	if s.item.Stage != r.item.Stage {
		log.Info("replacement moved on", "outcome", s.item.Stage, "detail", s.item.Reason)
		r.needsHint = r.needsHint || s.item.IsOfRoll()
	}
	*r.item, s.chooses = s.item, false
	return r.deliver(ctx, log, s)
}

func (r *run) deliver(ctx context.Context, log *slog.Logger, s *step) (err error) {
	for ; len(s.alerts) > 0; s.alerts = s.alerts[1:] {
		err = errors.Join(err, r.Alerts.Deliver(ctx, log, s.alerts[0]))
	}
	return err
}
