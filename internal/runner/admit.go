package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"golang.org/x/sync/semaphore"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	// leaseAttempts bounds the races that one delivery loses before it is put back.
	leaseAttempts = 3
	// disposableReceives limits the deliveries of a replay. While a record cannot be stored, every sweep sends a new
	// replay, and they would pile up.
	disposableReceives = 5
)

// serve treats a message as a hint to check on an instance.
func (r *Runner) serve(ctx context.Context, log *slog.Logger, message events.SQSMessage, hint event.Hook) fate {
	log = log.With("instance", hint.InstanceID, "group", hint.Group)
	if hint.Name != r.Hook.Name || hint.Transition != r.Hook.Transition {
		log.Info("ignored", "reason", "the hook is not ours", "hookName", hint.Name)
		return acknowledge
	}
	job := &Job{
		runner: r, message: message, holder: rand.Text(), log: log,
		writing: semaphore.NewWeighted(1), alertTried: map[string]time.Time{},
	}
	for range leaseAttempts {
		admitted, next, err := job.admit(ctx, hint)
		hasTriedEnough := isNearReceiveLimit(message) || (job.isDisposable && receives(message) >= disposableReceives)
		switch {
		case errors.Is(err, store.ErrConflict):
			continue
		case err != nil && job.live && hasTriedEnough:
			log.Error("could not start work on the action; the next sweep retries it", "error", err)
			return acknowledge
		case asg.IsThrottle(err) && !job.isUrgent:
			log.Warn("the message will be tried again", "error", err)
			return redeliver(min(backOff(receives(message), job.isKnown), r.Timing.Heartbeat))
		case err != nil:
			return r.retry(log, message, err)
		case admitted:
			return job.run(ctx)
		default:
			return next
		}
	}
	return redeliver(time.Second)
}

// backOff spreads out the retries when a whole fleet terminates at once, which leaves some of the API rate for the
// nodes that are draining.
func backOff(receives int, isKnown bool) time.Duration {
	longest := 8 * time.Second << min(max(0, receives-1), 3)
	if isKnown {
		longest = time.Duration(2+receives/10) * time.Second
	}
	return time.Second + mathrand.N(longest)
}

// admit checks that the action is live, and takes the lease on its record. If this message should not handle the
// action, it returns what to do with the message.
func (j *Job) admit(ctx context.Context, hint event.Hook) (admitted bool, next fate, err error) {
	r := j.runner
	// Read the record first: a successful heartbeat for an ended record then proves a new action. The read has a short
	// timeout, and its error is handled later, so that a failing table cannot prevent the heartbeat.
	readCtx, cancel := context.WithTimeout(ctx, r.Timing.Reserve)
	record, readErr := r.Table.Record(readCtx, hint.Transition, hint.InstanceID)
	cancel()

	if pause := j.peek(ctx, record); pause > 0 {
		return false, redeliver(pause), nil
	}

	j.isKnown, j.isUrgent = record.IsOpen(), !record.ReclaimAt.IsZero() || !hint.ReclaimAt.IsZero()
	ours := slices.Contains(r.Hook.Groups, hint.Group)
	if unknown := r.Hook.groupsErr(); !ours && unknown != nil {
		// The group may be ours, so its action gets a heartbeat. Nothing more is done without its settings.
		ours, readErr = true, cmp.Or(readErr, unknown)
	}
	if ours {
		j.live, err = r.proveLive(ctx, hint, record)
		if err != nil {
			return false, fate{}, err
		}
	}
	if readErr != nil {
		j.noteOutage(ctx, store.Record{InstanceID: hint.InstanceID, Group: hint.Group}, readErr)
		return false, fate{}, readErr
	}

	var reclaimed bool
	if j.live && record.Hookless && !record.IsVoluntary() {
		machine, err := r.Lifecycle.Machine(ctx, hint.InstanceID)
		if err != nil {
			return false, fate{}, err
		}
		reclaimed = machine.IsDying()
	}

	var order store.Order
	if ours {
		if order, err = j.proveOrder(ctx, hint, record); err != nil {
			return false, fate{}, err
		}
	}

	now, news := time.Now(), false
	switch meaningOf(hint, record, proof{live: j.live, reclaimed: reclaimed, order: order}, now) {
	case newOrder:
		record = store.Record{
			Revision: record.Revision, InstanceID: hint.InstanceID, Group: hint.Group, Transition: hint.Transition,
			StartedAt: now, Hookless: true, OrderedAt: order.At, Stays: order.Stays,
		}
		j.log.Info("drain ordered", "step", "receive")
	case hookAfterOrder:
		continueUnderHook(&record, now)
		merge(&record, hint)
		news = true
	case hookAfterWarning:
		// If the machine has gone, only the completion is left.
		record.Hookless, record.EndedAt, record.ClosedAt, news = false, time.Time{}, time.Time{}, true
		merge(&record, hint)
		if !reclaimed {
			record.Outcome, record.Detail = "", ""
		}
	case sameAction:
		news = merge(&record, hint)
		if j.live {
			// The completion failed, so decide the outcome again: a pod may have been scheduled since.
			record.Outcome, record.Detail, record.Abandon = "", "", false
		}
	case newAction:
		record = store.Record{
			Revision: record.Revision, InstanceID: hint.InstanceID, Group: hint.Group, Transition: hint.Transition,
			StartedAt: now, Hookless: !j.live,
		}
		merge(&record, hint)
		warned := !hint.ReclaimAt.IsZero()
		j.log.Info("lifecycle action received", "step", "receive", "replay", hint.Token == "" && !warned, "spot", warned)
	case noAction:
		if ours {
			j.log.Info("ignored", "reason", "the instance is not waiting on our hook, or the token is stale")
		} else {
			j.log.Warn("ignored", "reason", "the group is not in the configuration")
		}
		return false, acknowledge, nil
	}

	arrival := delivery{id: j.message.MessageId, holder: j.holder, isRepeat: receives(j.message) > 1, bringsNews: news}
	if carries, instead := arrival.carries(record, r.Timing.Lease, now); !carries {
		if !instead.keep {
			j.log.Info("ignored", "reason", "another message is already handling this action")
		}
		return false, instead, nil
	}
	j.isDisposable = hint.Token == "" && hint.ReclaimAt.IsZero() && record.Owner != j.message.MessageId
	record.Owner, record.WakeAt = j.message.MessageId, time.Time{}
	j.Record, j.saved.Revision = &record, record.Revision
	record.Limit, j.isOrdered = j.HardLimit(), isOrdered(order, record.OrderedAt)
	if j.live {
		j.heartbeatAt = now
	}
	if err = j.Save(ctx); err != nil && !errors.Is(err, store.ErrConflict) {
		j.noteOutage(ctx, record, err)
	}
	return true, fate{}, err
}

// proveLive checks the action with a heartbeat. A heartbeat by token does not show which instance the token belongs to,
// so a new token is followed by a heartbeat by instance ID.
func (r *Runner) proveLive(ctx context.Context, hint event.Hook, record store.Record) (live bool, err error) {
	action := asg.Action{Group: hint.Group, Hook: hint.Name, InstanceID: hint.InstanceID, Token: hint.Token}
	if action.Token == "" && record.IsHeld() {
		action.Token = record.Token
	}
	if live, err = r.Lifecycle.Heartbeat(ctx, action); !live || hint.Token == "" || hint.Token == record.Token {
		return live, err
	}
	action.Token = ""
	return r.Lifecycle.Heartbeat(ctx, action)
}

// peek returns how much longer the action can stay parked, if its own message has come back before the action is due.
func (j *Job) peek(ctx context.Context, record store.Record) (pause time.Duration) {
	isEarly := record.Owner == j.message.MessageId && time.Now().Before(record.WakeAt)
	if j.runner.Peek == nil || !isEarly || isNearReceiveLimit(j.message) {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, j.runner.Timing.Reserve)
	defer cancel()
	return min(j.runner.Peek(ctx, record), time.Until(record.WakeAt))
}

func (j *Job) noteOutage(ctx context.Context, record store.Record, err error) {
	if j.live {
		j.runner.noteOutage(ctx, record, err)
	}
}

// merge copies new information from the hint into the record, and reports whether there was any. A message with new
// information takes over the action: the previous invocation's next write fails, and it stops.
func merge(record *store.Record, hint event.Hook) (news bool) {
	if !hint.ReclaimAt.IsZero() && record.ReclaimAt.IsZero() {
		record.ReclaimAt, news = hint.ReclaimAt, true
	}
	if hint.Token != "" && record.Token == "" {
		record.Token, record.Origin, record.Destination, news = hint.Token, hint.Origin, hint.Destination, true
		record.ReplacesRoot = hint.ReplacesRoot()
		if !hint.Time.IsZero() && hint.Time.Before(record.StartedAt) {
			record.StartedAt = hint.Time
		}
	}
	return news
}
