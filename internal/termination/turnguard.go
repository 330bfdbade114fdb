package termination

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/drainstate"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
	"github.com/asg-drainer/asg-drainer/internal/termination/quorum"
	"github.com/asg-drainer/asg-drainer/internal/termination/turn"
)

// operatorPatience is how long a node that waits only for Kubernetes operators keeps a turn that another node wants.
const operatorPatience = 5 * time.Second

// turnGuard makes sure that the instance holds the turn only while it needs it. No other code releases the turn.
type turnGuard struct {
	instance
	turn      *turn.Turn
	node      *node
	steps     userSteps
	exit      *balancer.Exit
	lock      quorum.Lock
	reporter  *reporter
	deadlines *deadlines
	outlook   outlook
	// stalled is true while an emptied node waits for something that may take until its deadline.
	stalled bool
	// recoveredAt is when this invocation saw the evicted pods come back after a wait.
	recoveredAt time.Time
}

// enforce wraps the steps, so that a step that parks or keeps failing releases the turn and queue places that it may not keep.
func (k *turnGuard) enforce(steps []step) (enforced []runner.Step) {
	for _, s := range steps {
		enforced = append(enforced, runner.Step{Name: s.name, Run: func(ctx context.Context) (runner.Wait, error) {
			wait, err := s.run(ctx)
			if ctx.Err() != nil {
				return wait, err
			}
			k.reporter.retry(ctx)
			switch {
			case err != nil && k.hasFailedForLong():
				if err := errors.Join(k.leaveTurnQueue(ctx), k.leaveQuorumQueue(ctx)); err != nil {
					k.job.Log().Warn("could not give up the turn or a place in a queue", "error", err)
				}
			case err == nil && wait.IsPark() && !s.keeps.allows(k.stillNeedsTurn()):
				err = k.leaveTurnQueue(ctx)
				if s.keeps != keepsQuorumPlace {
					err = errors.Join(err, k.leaveQuorumQueue(ctx))
				}
				if k.turn.IsHeld() {
					// The evicted pods are not back yet. Check again soon, because the next node is waiting for nothing else.
					wait = wait.Within(tick)
				}
			}
			return wait, err
		}})
	}
	return enforced
}

func (k keeps) allows(hasUseForTurn bool) bool {
	return k == keepsPlace || (k == keepsTurn && hasUseForTurn)
}

// stillNeedsTurn reports whether the node needs the turn for anything besides waiting for its evicted pods.
func (k *turnGuard) stillNeedsTurn() bool {
	if k.stalled || k.steps.areStopped() {
		return false
	}
	return k.steps.needTurn() || k.node.hasWork()
}

func (k *turnGuard) hasFailedForLong() bool {
	settings := k.group.Drain
	patience := settings.StallTimeout
	if k.steps.needTurn() {
		patience = max(patience, settings.RecoveryTimeout)
	}
	hasOutstayed := !k.record.IsHeld() && k.turn.IsHeld() && k.idle() >= settings.RecoveryTimeout
	return hasOutstayed || hasLasted(k.record.FailingSince, patience)
}

// idle is how long the turn has gone without an eviction.
func (k *turnGuard) idle() time.Duration {
	return min(time.Since(k.state.LastEviction), time.Since(k.turn.Since()))
}

// leaveTurnQueue leaves the queue for turns, whether the node is waiting or holds one.
func (k *turnGuard) leaveTurnQueue(ctx context.Context) error {
	if err := k.turn.Withdraw(ctx); err != nil {
		return err
	}
	return k.release(ctx)
}

// leaveQuorumQueue gives up a waiter's place. A quorum lock that is held stays held.
func (k *turnGuard) leaveQuorumQueue(ctx context.Context) error {
	_, err := k.lock.Withdraw(ctx)
	return err
}

// release gives up the turn, but only once the evicted pods are back or the recovery timeout has passed.
func (k *turnGuard) release(ctx context.Context) error {
	if !k.turn.IsHeld() {
		return nil
	}
	if k.node.view != nil {
		// An eviction in flight would otherwise take effect during the next node's turn.
		if err := k.node.view.AwaitAnswers(ctx); err != nil {
			return err
		}
	}
	if settled, err := k.hasSettled(ctx); err != nil || !settled {
		return err
	}
	if k.record.IsHeld() && k.state.EmptiedAt.IsZero() {
		// Check that we still hold the lease. If drainctl has revoked it, the next invocation may already be evicting under this turn.
		if err := k.job.Save(ctx); err != nil {
			return err
		}
	}
	awaitsRetry := k.record.IsHeld() && k.steps.areStopped()
	if k.node.hasWork() || awaitsRetry {
		// Its remaining pods may serve for a long time yet, and other nodes may need its share of the target groups.
		if err := k.exit.Undo(ctx); err != nil && k.idle() < k.group.Drain.RecoveryTimeout {
			return err
		}
	}
	return k.turn.Release(ctx)
}

// publishDownState tells the other nodes whether to count this node's pods as down.
func (k *turnGuard) publishDownState(ctx context.Context) error {
	isDown, goneBy := k.deadlines.countsAsDown()
	if !isDown {
		return k.turn.ClearDown(ctx)
	}
	var keys []string
	if k.node.view != nil {
		keys = k.node.view.Keys()
	}
	return k.turn.MarkDown(ctx, k.record.Node.Name, keys, goneBy)
}

// releaseIfUnused releases the turn if the node no longer needs it.
func (k *turnGuard) releaseIfUnused(ctx context.Context) error {
	if k.stillNeedsTurn() {
		return nil
	}
	return k.release(ctx)
}

// yieldIfStalled releases the turn of a node that is making no progress, so that other nodes can drain.
func (k *turnGuard) yieldIfStalled(ctx context.Context, status drain.Status) error {
	if !k.turn.IsHeld() || !k.kind().canWait || !k.node.hasWork() {
		return nil
	}
	if idle := min(k.idle(), k.state.Unpaused()); !isStalled(status, idle, k.group.Drain) {
		if !waitsOnlyForBudgets(status) || idle < operatorPatience {
			return nil
		}
		if wanted, err := k.turn.IsWanted(ctx); err != nil || !wanted {
			return err
		}
	}
	if err := k.release(ctx); err != nil || k.turn.IsHeld() {
		return err
	}
	k.turn.SetYielded(true)
	return k.job.Save(ctx)
}

// waitsOnlyForBudgets reports whether the drain waits only for budgets that should relax by themselves. That needs no
// turn, and the replica that an operator needs may be on the next node in the queue. A webhook's refusal does need the
// turn, because the operator is already moving the pod.
func waitsOnlyForBudgets(status drain.Status) bool {
	isWebhook := func(b drainstate.Blocker) bool { return b.Budgets == nil && !b.Finishing }
	return drainstate.AreExpected(status.Blockers) && status.Going == 0 && !slices.ContainsFunc(status.Blockers, isWebhook)
}

func isStalled(status drain.Status, idle time.Duration, settings config.Drain) bool {
	patience := settings.StallTimeout
	if status.Going > 0 || status.Surging {
		patience = max(patience, settings.RecoveryTimeout)
	}
	return !status.Busy && !status.AwaitsBalancer && idle >= patience
}
