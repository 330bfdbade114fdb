// Package turn owns an instance's turn: its permission to evict. Turns are handed out by a queue in
// the table, which is the only truth about who has one. The instance's record follows it.
package turn

import (
	"context"
	"log/slog"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	// rivalsPoll is how often a node that shares its turn with others checks who they are.
	rivalsPoll = 2 * time.Second
	// recount is how long a count of the fleet is shared.
	recount = 30 * time.Second
)

// Turn is one instance's place in the queue.
type Turn struct {
	Table    *store.Table
	Instance string
	State    *store.TurnState
	Limit    config.Concurrency
	// CountFleet is called only if the limit is a percentage.
	CountFleet func(context.Context) (int, error)
	// Ceiling and ListLeaving are called only if it is auto. The list has the instances that a termination hook holds.
	Ceiling     func(context.Context) (int, error)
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

// asWaiter puts a node that has had a turn behind those that wait.
func (t *Turn) asWaiter(request Request) store.Waiter {
	waiter := store.Waiter{Instance: t.Instance, Node: request.Node, Since: request.Arrived}
	if len(t.State.Turns) > 0 {
		waiter.Since = time.Now()
	}
	if t.Limit.Auto {
		waiter.Keys = store.KeysOf(request.Keys)
	}
	if t.Limit.Auto && request.Serial != "" {
		waiter.Serial = store.KeyOf(request.Serial)
	}
	return waiter
}

// Ask joins the queue, or takes the turn if it is due.
func (t *Turn) Ask(ctx context.Context, request Request) (Standing, error) {
	waiter := t.asWaiter(request)
	if t.Limit.Auto {
		return t.askPaced(ctx, waiter, request)
	}
	err := t.update(ctx, func(queue *store.Queue) error {
		if t.Limit.Percent && time.Since(queue.CountedAt) > recount {
			fleet, err := t.CountFleet(ctx)
			if err != nil {
				return err
			}
			// Until the queue empties, the limit does not shrink with the fleet that it is draining.
			queue.Fleet, queue.CountedAt = max(queue.Fleet, fleet), time.Now()
		}
		queue.Request(waiter, t.Limit.Of(queue.Fleet))
		if request.goesAhead(*queue, t.Instance, time.Now()) {
			queue.Seize(waiter)
		}
		return nil
	})
	return standingIn(t.queue, t.Instance, t.Limit.Of(t.queue.Fleet), time.Now()), err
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

// HasYielded is true from when a stalled node gives up its turn until it could use another.
func (t *Turn) HasYielded() bool { return t.State.Yielded }

// SetYielded keeps the node from asking for a turn, or lets it again.
func (t *Turn) SetYielded(yielded bool) { t.State.Yielded = yielded }

// Rivals names the nodes that were evicting before this one, and still are.
func (t *Turn) Rivals(ctx context.Context) ([]string, error) {
	if t.IsHeld() && len(t.queue.Before(t.Instance)) > 0 {
		if err := t.reread(ctx); err != nil {
			return nil, err
		}
	}
	if !t.IsHeld() {
		return nil, nil
	}
	return t.queue.Before(t.Instance), nil
}

// Earlier returns the instances of those rivals, as last read.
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
	hasFollowers := t.Limit.Auto && len(t.Earlier()) < len(t.queue.Holders)-1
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
