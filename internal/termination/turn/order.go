package turn

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	// WavePoll is how often a node checks whether its wave has opened.
	WavePoll = 100 * time.Millisecond
	// noticeTime is how long it takes every holder to learn that a node counts as down.
	noticeTime = rivalsPoll + time.Second
)

// Pace is the node's place in the order.
func (t *Turn) Pace(ctx context.Context) (*drain.Pace, error) {
	if paceIn(t.queue, t.Instance, time.Now()).IsEarly && time.Since(t.readAt) >= WavePoll {
		t.readAt = time.Time{}
	}
	err := t.reread(ctx)
	pace := paceIn(t.queue, t.Instance, time.Now())
	pace.EarliestTurn = cmp.Or(t.State.PacedSince, pace.Since)
	return pace, err
}

// noteEarliestTurn remembers when the earliest turn that this node has seen began. A node that has yielded forgets it
// after RecoveryTimeout, or a failing pod that keeps being recreated would hold the drain up for ever.
func (t *Turn) noteEarliestTurn() {
	if turns := t.State.Turns; t.HasYielded() && len(turns) > 0 && time.Since(turns[len(turns)-1].Until) > t.RecoveryTimeout {
		t.State.PacedSince = time.Time{}
	}
	if len(t.queue.Holders) > 0 {
		t.State.PacedSince = cmp.Or(t.State.PacedSince, t.queue.Holders[0].Since)
	}
}

// IsWaveStarved reports whether the node is waiting for other nodes of its wave that have stopped arriving. Their
// messages may be waiting for a free invocation, since Lambda's SQS poller starts with only a few.
func (t *Turn) IsWaveStarved() bool {
	return paceIn(t.queue, t.Instance, time.Now()).IsEarly && time.Until(t.queue.Wave.OpensAt) < waveQuiet/2
}

// paceIn orders the nodes: first those that count as down and are about to lose their pods, and then the holders in
// order of admission. A node with no turn is treated as if it were next.
func paceIn(queue store.Queue, instance string, now time.Time) *drain.Pace {
	var ahead []store.Waiter
	pace, own := &drain.Pace{Since: now}, queue.DownIndex(instance)
	goesFirst := own >= 0 && now.Before(queue.Down[own].GoneBy)
	for i, downNode := range queue.Down {
		switch isGoing := now.Before(downNode.GoneBy); {
		case i == own:
		case isGoing && (!goesFirst || i < own):
			ahead = append(ahead, downNode.Waiter)
		case !isGoing && (own < 0 || goesFirst):
			// Two nodes that are both past their deadlines use only the queue order, or each would wait for the other.
			pace.Down = append(pace.Down, downNode.Node)
		}
	}
	if place := slices.IndexFunc(queue.Holders, func(w store.Waiter) bool { return w.Instance == instance }); place >= 0 {
		// Keep waiting for the earlier holders until they have noticed that this node is down, since they still count on its pods.
		if !goesFirst || now.Sub(queue.Down[own].Since) < noticeTime {
			ahead = append(ahead, queue.Holders[:place]...)
		}
		pace.Since = queue.Holders[0].Since
		pace.IsEarly = !goesFirst && now.Before(queue.Wave.OpensAt) && !queue.Holders[place].Since.Before(queue.Wave.From)
	}
	for _, node := range ahead {
		pace.Ahead = append(pace.Ahead, node.Node)
	}
	pace.IsTaken = func(key string) bool {
		return slices.ContainsFunc(ahead, func(w store.Waiter) bool { return w.Keys.Has(key) })
	}
	return pace
}

// MarkDown tells all nodes to count this node's pods as down. goneBy is when the pods should be gone, or zero if that is unknown.
func (t *Turn) MarkDown(ctx context.Context, node string, keys []string, goneBy time.Time) error {
	if i := t.queue.DownIndex(t.Instance); i >= 0 && t.queue.Down[i].GoneBy.Equal(goneBy) {
		return nil
	}
	return t.update(ctx, func(queue *store.Queue) error {
		entry := store.Waiter{Instance: t.Instance, Node: node, Since: time.Now(), Keys: store.KeysOf(keys)}
		queue.MarkDown(store.DownNode{Waiter: entry, GoneBy: goneBy})
		return nil
	})
}

// ClearDown undoes MarkDown, if the queue as last read shows it.
func (t *Turn) ClearDown(ctx context.Context) error {
	if t.queue.DownIndex(t.Instance) < 0 {
		return nil
	}
	return t.update(ctx, func(queue *store.Queue) error {
		queue.ClearDown(t.Instance)
		return nil
	})
}
