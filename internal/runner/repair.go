package runner

import (
	"context"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// headStart delays a replay, because the hook's own message may be just behind the sweep. Only that message has the
// action's token and origin, and without them a rehearsal reports the message as lost.
const headStart = 5 * time.Second

// repair is an instance that no message is working on.
type repair struct {
	group, instanceID         string
	hasRecord, needsHeartbeat bool
	// live and err are what its heartbeat found.
	live bool
	err  error
}

// heartbeatsAtOnce keeps a slow call from holding up the rest, and leaves most of Auto Scaling's request rate to others.
const heartbeatsAtOnce = 4

// repairAll sends a message for each action that has lost its own: an instance that waits on our hook with no record,
// or a record whose message is overdue.
func (r *Runner) repairAll(ctx context.Context) (open []store.Record, err error) {
	// As at admission, a dead table must leave time for the heartbeats below.
	readCtx, cancel := context.WithTimeout(ctx, r.Timing.Reserve)
	records, tableErr := r.Table.OpenRecords(readCtx, r.Hook.Transition)
	cancel()
	errs := []error{tableErr}
	if tableErr == nil {
		r.noteRecovery(ctx)
	}

	names := r.Hook.Groups
	if r.Hook.groupsErr() != nil {
		reachable, err := r.Hook.Reachable(ctx)
		names, errs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(names, reachable)))), append(errs, err)
	}
	groups, err := r.Lifecycle.PartialGroups(ctx, names...)
	errs = append(errs, err)
	held, now := map[string]bool{}, time.Now()
	for _, record := range records {
		held[record.InstanceID] = record.IsHeld() && !record.Hookless
	}
	overdue := slices.DeleteFunc(slices.Clone(records), func(record store.Record) bool { return !isOverdue(record, r.Timing.Lease, now) })
	lost := len(overdue)
	for i := range groups {
		groups[i].Members = slices.DeleteFunc(groups[i].Members, func(m asg.Member) bool {
			return !r.Hook.Transition.MayHold(m.State) || held[m.InstanceID]
		})
		lost += len(groups[i].Members)
	}

	var repairs []*repair
	for _, record := range overdue {
		timeout := r.Hook.Timeout(record.Group)
		if !record.ReclaimAt.IsZero() || isDueThisSweep(record.InstanceID, lost, timeout, now) {
			// Send a heartbeat too, since the new message may also be delayed, and the next sweeps may fail for the same reason.
			isDue := held[record.InstanceID] && time.Since(record.HeartbeatAt) > min(timeout/3, r.Timing.Heartbeat)
			repairs = append(repairs, &repair{group: record.Group, instanceID: record.InstanceID, hasRecord: true, needsHeartbeat: isDue})
		}
	}
	for _, group := range groups {
		for _, member := range group.Members {
			if isDueThisSweep(member.InstanceID, lost, r.Hook.Timeout(group.Name), now) {
				// The state does not say whose hook holds the instance; a heartbeat does.
				repairs = append(repairs, &repair{group: group.Name, instanceID: member.InstanceID, needsHeartbeat: true})
			}
		}
	}

	r.sendHeartbeats(ctx, repairs)
	for _, item := range repairs {
		errs = append(errs, item.err)
		switch {
		case item.hasRecord:
			errs = append(errs, r.enqueue(ctx, item, "its message is overdue", 0))
		case item.live && tableErr == nil:
			errs = append(errs, r.enqueue(ctx, item, "it waits on our hook with no record", headStart))
		case item.live:
			// With the table down the heartbeat is all we can do, and more messages would only pile up.
			r.noteOutage(ctx, store.Record{InstanceID: item.instanceID, Group: item.group}, tableErr)
		}
	}
	return records, errors.Join(errs...)
}

// sendHeartbeats comes before the sweep's other work, since a sweep may be killed or run out of time. The order is
// random, so that sweeps which are cut short do not all miss the same instances.
func (r *Runner) sendHeartbeats(ctx context.Context, repairs []*repair) {
	var sending errgroup.Group
	sending.SetLimit(heartbeatsAtOnce)
	for _, i := range rand.Perm(len(repairs)) {
		if item := repairs[i]; item.needsHeartbeat {
			sending.Go(func() error {
				action := asg.Action{Group: item.group, Hook: r.Hook.Name, InstanceID: item.instanceID}
				// A call that hangs must leave time for the messages.
				ctx, cancel := context.WithTimeout(ctx, r.Timing.Reserve)
				defer cancel()
				item.live, item.err = r.Lifecycle.Heartbeat(ctx, action)
				return nil
			})
		}
	}
	_ = sending.Wait()
}

// isDueThisSweep spreads a large number of repairs over several sweeps, but still reaches each instance three times
// within its hook's timeout. Many messages are late only if Lambda is behind, and sending one for each in every sweep
// would keep it behind.
func isDueThisSweep(instance string, lost int, timeout time.Duration, now time.Time) bool {
	const eachSweep = 60
	sweeps := int64(1)
	for int64(lost) > sweeps*eachSweep && time.Duration(2*sweeps)*config.SweepPeriod <= timeout/3 {
		sweeps *= 2
	}
	return (int64(crc32.ChecksumIEEE([]byte(instance)))+now.UnixNano()/int64(config.SweepPeriod))%sweeps == 0
}

// isOverdue reports whether the record's message should have been delivered by now.
func isOverdue(record store.Record, lease time.Duration, now time.Time) bool {
	due := record.Lease.Until
	if record.Lease.Holder == "" {
		due = record.WakeAt
		if record.Owner != "" {
			// A parked message needs a moment to be delivered.
			due = due.Add(lease)
		}
	}
	return now.After(due)
}

func (r *Runner) enqueue(ctx context.Context, item *repair, why string, delay time.Duration) error {
	r.Log.Warn("enqueueing an instance", "step", "sweep", "instance", item.instanceID, "group", item.group, "reason", why)
	replay := event.Hook{Group: item.group, Name: r.Hook.Name, Transition: r.Hook.Transition, InstanceID: item.instanceID}
	return r.Queue.Enqueue(ctx, replay, delay)
}
