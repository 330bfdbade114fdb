package runner

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"golang.org/x/sync/semaphore"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Job is one invocation's work on one lifecycle action, under a lease.
type Job struct {
	// Record is the steps' working copy. Only the goroutine that runs the steps may touch it.
	Record *store.Record

	runner  *Runner
	message events.SQSMessage
	holder  string
	log     *slog.Logger
	// live is what the heartbeat at admission found.
	live bool
	// isOrdered replaces live in a drain with no hook.
	isOrdered bool
	// isKnown is true if the instance had an open record at admission, and isUrgent if Spot is reclaiming it.
	isKnown, isUrgent bool
	// isDisposable is true for a replay that did not own the action before. It is safe to drop, since the sweep sends another.
	isDisposable bool
	alertTried   map[string]time.Time
	// undelivered is why an alert could be neither sent nor stored.
	undelivered error
	unsaid      bool
	saidAt      time.Time

	// writing is held across a write to the table, which can be slow, so the wait for it can be cancelled.
	writing *semaphore.Weighted
	// saved is the record as last stored. Renewing the lease writes it again.
	saved store.Record

	beatMu      sync.Mutex
	heartbeatAt time.Time
}

// Log returns a logger that names the instance, group, node and step.
func (j *Job) Log() *slog.Logger {
	return j.log.With("node", j.Record.Node.Name, "step", j.Record.Step)
}

// Decide sets the action's outcome, unless it already has one. The runner then skips the remaining held steps, and
// completes the action.
func (j *Job) Decide(outcome store.Outcome, detail string) {
	if j.Record.Outcome == "" {
		j.Record.Outcome, j.Record.Detail = outcome, clip.Line(detail)
	}
}

// Abandon is Decide for an action that is to be completed with ABANDON.
func (j *Job) Abandon(outcome store.Outcome, detail string) {
	if j.Record.Outcome == "" {
		j.Record.Outcome, j.Record.Detail, j.Record.Abandon = outcome, clip.Line(detail), true
	}
}

// LearnDestination works out from the instance's state what a lost message would have said.
func (j *Job) LearnDestination(ctx context.Context) error {
	record := j.Record
	if record.Destination != "" || record.Hookless {
		return nil
	}
	member, err := j.runner.Lifecycle.Member(ctx, record.InstanceID)
	// A heartbeat has shown that the instance waits, so a state of rest is stale. Spot has only one destination.
	atRest := []string{"InService", "Standby", "Warmed:Stopped", "Warmed:Running", "Warmed:Hibernated"}
	for err == nil && slices.Contains(atRest, member.State) && record.ReclaimAt.IsZero() && time.Since(record.StartedAt) < asg.StaleReads {
		if err = Sleep(ctx, 2*time.Second); err == nil {
			member, err = j.runner.Lifecycle.Member(ctx, record.InstanceID)
		}
	}
	switch {
	case err != nil:
		return err
	case member.State == "Warmed:Pending:Wait":
		record.Destination = "WarmPool"
	case member.State == "ReplacingRootVolume:Wait" || member.State == "Pending:Wait":
		record.Destination = "AutoScalingGroup"
	default:
		record.Destination = "EC2"
	}
	return nil
}

// HardLimit is when Auto Scaling ends the action, whatever heartbeats it gets.
func (j *Job) HardLimit() time.Time {
	if j.Record.IsVoluntary() {
		return j.Record.StartedAt.Add(never)
	}
	timeout := j.runner.Hook.Timeout(j.Record.Group)
	limit := j.Record.StartedAt.Add(min(maxHold, maxTimeouts*timeout))
	if j.Record.Token == "" {
		// We never saw its message, and it may have waited a whole timeout before we found it.
		return limit.Add(-timeout)
	}
	return limit
}

// Save stores the record and renews the lease. store.ErrConflict means that the lease is lost.
func (j *Job) Save(ctx context.Context) error { return j.store(ctx, j.lease()) }

func (j *Job) lease() store.Lease {
	return store.Lease{Holder: j.holder, Until: time.Now().Add(j.runner.Timing.Lease)}
}

func (j *Job) store(ctx context.Context, lease store.Lease) error {
	snapshot, err := j.Record.Clone()
	if err != nil {
		return err
	}
	return j.write(ctx, &snapshot, lease)
}

// renew writes the record as it was last stored.
func (j *Job) renew(ctx context.Context) error { return j.write(ctx, &j.saved, j.lease()) }

func (j *Job) write(ctx context.Context, from *store.Record, lease store.Lease) error {
	if err := j.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer j.writing.Release(1)
	record := *from
	record.Revision, record.Lease = j.saved.Revision, lease
	if beat := j.lastHeartbeat(); beat.After(record.HeartbeatAt) {
		record.HeartbeatAt = beat
	}
	err := j.runner.Table.PutRecord(ctx, &record)
	if err == nil {
		j.saved = record
	}
	// Keep the revision even after an error, because it tracks a write that may have succeeded.
	j.saved.Revision = record.Revision
	return err
}

func (j *Job) lastHeartbeat() time.Time {
	j.beatMu.Lock()
	defer j.beatMu.Unlock()
	return j.heartbeatAt
}

func (j *Job) action() asg.Action {
	return asg.Action{Group: j.Record.Group, Hook: j.runner.Hook.Name, InstanceID: j.Record.InstanceID, Token: j.Record.Token}
}
