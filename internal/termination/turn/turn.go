// Package turn manages an instance's turn, which is its permission to evict. A queue in the table grants the turns, and
// is the source of truth. The instance's record only mirrors it.
package turn

import (
	"context"
	"log/slog"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// rivalsPoll is how often a node that has a turn checks who else does.
const rivalsPoll = 2 * time.Second

// Turn is one instance's place in the queue.
type Turn struct {
	Table    *store.Table
	Instance string
	State    *store.TurnState
	Limit    config.Concurrency
	// RecoveryTimeout is how long an evicted pod's replacement is waited for.
	RecoveryTimeout time.Duration
	// CountFleet is called only if the limit is a percentage. Ceiling is how many nodes the account's Lambda quota lets
	// drain at once.
	CountFleet, Ceiling func(context.Context) (int, error)
	// ListLeaving lists the instances that a termination hook holds.
	ListLeaving func(context.Context) ([]string, error)
	Log         func() *slog.Logger
	// Ended is called when the instance is first seen to have lost a turn that it had.
	Ended func()

	queue  store.Queue
	readAt time.Time
}

// IsHeld reports whether the instance had the turn when the queue was last read.
func (t *Turn) IsHeld() bool { return t.queue.Holds(t.Instance) }

// Since is when the latest turn began.
func (t *Turn) Since() time.Time {
	if len(t.State.Turns) == 0 {
		return time.Time{}
	}
	return t.State.Turns[len(t.State.Turns)-1].From
}

// asWaiter builds the queue entry. A node that has already had a turn goes to the back.
func (t *Turn) asWaiter(request Request) store.Waiter {
	waiter := store.Waiter{Instance: t.Instance, Node: request.Node, Since: request.Arrived, Keys: store.KeysOf(request.Keys)}
	if len(t.State.Turns) > 0 {
		waiter.Since = time.Now()
	}
	if request.Serial != "" {
		waiter.Serial = store.KeyOf(request.Serial)
	}
	return waiter
}

// Withdraw gives up a waiter's place. A turn that is held stays held.
func (t *Turn) Withdraw(ctx context.Context) error {
	if !t.readAt.IsZero() && t.queue.Place(t.Instance) < 0 {
		return nil
	}
	return t.update(ctx, func(queue *store.Queue) error {
		queue.Withdraw(t.Instance)
		return nil
	})
}

// Release passes the turn on.
func (t *Turn) Release(ctx context.Context) error {
	return t.update(ctx, func(queue *store.Queue) error {
		queue.Leave(t.Instance)
		return nil
	})
}

// HasYielded is true from when a stalled node gives up its turn until it can make progress again.
func (t *Turn) HasYielded() bool { return t.State.Yielded }

// SetYielded keeps the node from asking for a turn, or lets it again.
func (t *Turn) SetYielded(yielded bool) { t.State.Yielded = yielded }

// Earlier returns the instances that had a turn before this one and still do, as last read.
func (t *Turn) Earlier() (instances []string) {
	for _, holder := range t.queue.Holders {
		if holder.Instance == t.Instance {
			return instances
		}
		instances = append(instances, holder.Instance)
	}
	return nil
}

// IsWanted reports whether another node waits for a turn, or may be waiting behind this one.
func (t *Turn) IsWanted(ctx context.Context) (bool, error) {
	err := t.reread(ctx)
	hasFollowers := len(t.Earlier()) < len(t.queue.Holders)-1
	return len(t.queue.Waiters) > 0 || hasFollowers, err
}

// reread reads the queue, unless that was done within rivalsPoll.
func (t *Turn) reread(ctx context.Context) error {
	if time.Since(t.readAt) <= rivalsPoll {
		return nil
	}
	return t.update(ctx, func(*store.Queue) error { return nil })
}

func (t *Turn) update(ctx context.Context, change func(*store.Queue) error) error {
	queue, err := t.Table.UpdateQueue(ctx, store.TurnsQueue, change)
	if err != nil {
		return err
	}
	t.queue, t.readAt = queue, time.Now()
	t.noteEarliestTurn()
	last := len(t.State.Turns) - 1
	switch wasHeld := last >= 0 && t.State.Turns[last].Until.IsZero(); {
	case t.IsHeld() && !wasHeld:
		t.State.Turns, t.State.Yielded = append(t.State.Turns, store.Turn{From: time.Now()}), false
		t.Log().Info("turn started")
	case !t.IsHeld() && wasHeld:
		t.State.Turns[last].Until = time.Now()
		t.Ended()
		t.Log().Info("turn ended")
	}
	return nil
}
