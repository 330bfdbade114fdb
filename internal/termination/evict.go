package termination

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/drainstate"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
	"github.com/asg-drainer/asg-drainer/internal/termination/turn"
)

// excludeTimeout keeps a load balancer API that hangs from delaying the evictions.
const excludeTimeout = 8 * time.Second

// eviction gets a turn and empties the node.
type eviction struct {
	instance
	node      *node
	turn      *turn.Turn
	turnGuard *turnGuard
	deadlines *deadlines
	exit      *balancer.Exit
	consent   *consent
	outlook   outlook
	localData *localData
}

func (e eviction) awaitTurn(ctx context.Context) (runner.Wait, error) {
	wait, err := e.turnGuard.until(ctx, e.askForTurn)
	if wait != runner.Done || err != nil || e.record.Outcome != "" {
		return wait, err
	}
	if e.state.DeadlineAt.IsZero() && (e.turn.IsHeld() || !e.node.hasWork()) {
		e.state.DeadlineAt = time.Now().Add(e.group.Drain.Deadline)
	}
	e.state.OnDeadline = string(e.group.Drain.OnDeadline)
	brief, cancel := context.WithTimeout(ctx, excludeTimeout)
	defer cancel()
	if e.turn.IsHeld() {
		e.exit.Survey(brief)
	}
	return runner.Done, e.job.Save(ctx)
}

func (e eviction) forBalancers() balancer.Drain {
	state := e.deadlines.forBalancers()
	state.Rivals = e.turn.Earlier()
	return state
}

// needsNoTurn reports whether the node may evict without a turn. A silent node may: its pods are already down, so
// evicting them disrupts nothing.
func (e eviction) needsNoTurn() bool { return e.node.isSilent() || e.deadlines.isInFinalEvictions() }

func (e eviction) askForTurn(ctx context.Context, view *drain.Drain) (progress, error) {
	canWait := e.kind().canWait
	staysAside := e.turn.HasYielded() && canWait
	if !view.HasWork() || e.needsNoTurn() || staysAside {
		return done, e.turn.Withdraw(ctx)
	}
	if e.deadlines.apply(ctx) {
		return done, nil
	}
	standing, err := e.turn.Ask(ctx, turn.Request{
		Node: e.record.Node.Name, Arrived: e.record.StartedAt,
		AtOnce: !canWait, UrgentAt: e.node.urgentAt(), MustStartAt: e.node.mustStartAt(),
		Serial: serialOf(e.group), Keys: view.Keys(),
	})
	switch {
	case err != nil || (standing.Granted && !canWait):
		return done, err
	case standing.Granted:
		return done, runner.Sleep(ctx, standing.Sleep)
	}
	// Cheap peeks notice when the turn comes. A full check, which also notices a dead node, runs at least by the time the
	// node becomes urgent.
	recheck := min(max(time.Minute, 3*standing.Sleep), time.Until(e.node.urgentAt()))
	queued := finish(runner.Park(max(tick, recheck), standing.String()).WithPeeks(standing.Sleep))
	// The deadline of a node that has had a turn is running, and the queue may be longer than that.
	queued.clock.isQueued = !e.state.DeadlineAt.IsZero()
	return queued, nil
}

func (e eviction) evictPods(ctx context.Context) (runner.Wait, error) {
	return e.turnGuard.until(ctx, e.evictOnce)
}

func (e eviction) evictOnce(ctx context.Context, view *drain.Drain) (progress, error) {
	// Retain the instance before the forced deletions start, since those bypass budgets.
	if e.group.Drain.OnDeadline == config.Retain && view.HasWork() && e.deadlines.apply(ctx) {
		return done, nil
	}
	policy, err := e.policy(ctx, view)
	if err != nil {
		return progress{}, err
	}
	if view.HasWork() && e.kind().canWait && e.turn.IsWaveStarved() {
		// The node is still queued, however long its message takes to come back.
		wait := runner.Park(tick, "the other terminating nodes to be cordoned")
		return progress{finished: true, result: wait, clock: e.clockWhile(true)}, nil
	}
	status, err := view.Pass(ctx, policy)
	if err = cmp.Or(err, e.consent.err); err != nil {
		return progress{}, err
	}
	if unsurged := e.state.Unsurged; len(unsurged) > 0 && !status.Busy {
		const text = "abandons a surge, and evicts the pod if no budget forbids it: "
		e.job.AlertEach(ctx, alert.Surge, fmt.Sprint(len(unsurged)), text+clip.Names(unsurged, e.record.Omitted.Unsurged))
	}
	if status.Failure != "" {
		if err := e.deadlines.reporter.stopForFailingPods(ctx, "surge", status.Failure); err != nil || e.record.Outcome != "" {
			return done, err
		}
	}
	if status.AwaitsRoom {
		e.state.RoomSince = earliest(e.state.RoomSince, time.Now())
	}
	if policy.Pace != nil && policy.Pace.IsEarly {
		status.Next = time.Now().Add(turn.WavePoll)
	}
	exit := e.leaveBalancers(ctx, status)
	status.Next = earliest(status.Next, exit.Next)
	isQueued := status.IsQueueing() || exit.Stage == balancer.Queued
	if status.Remaining == 0 {
		e.record.SetBlockers(nil)
		e.state.EmptiedAt = earliest(e.state.EmptiedAt, time.Now())
		return done, nil
	}
	e.state.EmptiedAt = time.Time{}
	if drainstate.AreFinishing(status.Blockers) {
		e.state.FinishingAt = time.Now()
	}

	stopping := e.deadlines.isInFinalEvictions() && (status.Busy || status.Going > 0)
	if !stopping && e.deadlines.apply(ctx) {
		return done, nil
	}
	couldUseTurn := status.WantsTurn || e.deadlines.mayForce() || !e.turn.HasYielded()
	if !policy.Evict && view.HasWork() && couldUseTurn {
		e.turn.SetYielded(false)
		return finish(runner.Restart), nil
	}
	if status.Busy {
		return progress{next: status.Next, clock: e.clockWhile(isQueued)}, nil
	}
	e.record.SetBlockers(status.Blockers)
	if !isQueued {
		if err := e.turnGuard.yieldIfStalled(ctx, status); err != nil {
			return progress{}, err
		}
	}
	waiting := cmp.Or(drainstate.Describe(status.Blockers), "pods are stopping")
	e.announce(ctx, status.Blockers, waiting)
	return progress{waiting: waiting, next: status.Next, clock: e.clockWhile(isQueued)}, nil
}

// clockWhile pauses the deadline only if the queued node holds a turn. A node that has given up its turn is not waiting
// for other nodes.
func (e eviction) clockWhile(isQueued bool) clockState {
	return clockState{isQueued: isQueued && e.turn.IsHeld()}
}

// leaveBalancers advances the deregistration if a pod is waiting for it. Otherwise it starts the deregistration along
// with the first eviction.
func (e eviction) leaveBalancers(ctx context.Context, status drain.Status) balancer.Progress {
	ctx, cancel := context.WithTimeout(ctx, excludeTimeout)
	defer cancel()
	state := e.forBalancers()
	if status.AwaitsBalancer {
		state.HoldsOthersUp = len(state.Rivals) == 0
		return e.exit.Advance(ctx, state)
	}
	if e.turn.IsHeld() && len(e.state.Awaited)+status.Going > 0 {
		e.exit.Try(ctx, state)
	}
	return balancer.Progress{}
}

func (e eviction) policy(ctx context.Context, view *drain.Drain) (policy drain.Policy, err error) {
	policy = e.kind().limits
	if !e.needsNoTurn() {
		policy.Pace, err = e.turn.Pace(ctx)
		policy.Pace.Patience, policy.Pace.IsHurried = e.group.Drain.RecoveryTimeout, !e.kind().canWait
		policy.Pace.Began = e.record.StartedAt
		if e.kind().isVoluntary {
			// The drain stops at recoveryTimeout, and no further pod may go just before it does.
			policy.Pace.Patience *= 3
		}
	}
	policy.Evict = e.turn.IsHeld() || e.needsNoTurn()
	if e.turn.IsHeld() {
		policy.LocalTargets = e.exit.LocalTargets(e.forBalancers(), time.Now().Add(-min(time.Since(e.turn.Since()), e.state.Unpaused())))
	}
	if e.turn.IsHeld() && e.deadlines.mayAwaitRoom() {
		policy.ComingRoom = func(tenant drain.Tenant) string { return e.outlook.comingRoom(ctx, tenant) }
	}
	if !e.deadlines.waitsAreOver() {
		policy.Prospect = func(tenant drain.Tenant) (drain.Prospect, error) { return e.outlook.prospect(ctx, tenant) }
		policy.IsLastOfCluster = func() bool { return e.outlook.isLastOfCluster(ctx) }
	}
	if e.turn.IsHeld() && !e.deadlines.waitsAreOver() && !hasPassed(e.node.urgentAt()) {
		policy.StartingNode = func(tenant drain.Tenant, daemons drain.Daemons) string {
			return e.outlook.startingNode(ctx, tenant, daemons)
		}
	}
	policy.Consent = func() drainstate.Consent { return e.consent.given(ctx) }
	policy.Overdue = e.deadlines.waitsAreOver()
	policy.Force = e.deadlines.mayForce() && (policy.Evict || !view.HasWork())
	return policy, err
}

func (e eviction) announce(ctx context.Context, blockers []drainstate.Blocker, waiting string) {
	e.deadlines.announceLoss(ctx, blockers)
	if len(blockers) > 0 {
		e.localData.warn(ctx)
	}
	needsPerson := func(b drainstate.Blocker) bool { return b.Loss == "" && !b.Finishing }
	if e.state.IsBlocked() && slices.ContainsFunc(blockers, needsPerson) && !e.turnGuard.hasJustRecovered() {
		e.deadlines.announceStuck(ctx, waiting)
	}
	if e.state.PausedAt.IsZero() && (!drainstate.AreFinishing(blockers) || e.group.Drain.OnDeadline != config.Hold) {
		e.deadlines.announceIfNear(ctx, waiting)
	}
	if slices.ContainsFunc(blockers, func(b drainstate.Blocker) bool { return !b.CanClear }) && e.job.Once("blocked") {
		e.node.post(ctx, true, "DrainBlocked", waiting)
	}
}
