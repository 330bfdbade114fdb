package termination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/smithy-go"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/drainstate"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
)

// finalEvictionTime is how long after the deadline the terminate policy keeps evicting the pods that only our own waits
// were holding.
const finalEvictionTime = 2 * time.Minute

// deadlines knows how much time the instance has, and acts when it is up.
type deadlines struct {
	instance
	node      *node
	freezer   *freezer
	reporter  *reporter
	lifecycle *asg.Client

	// unretainable is why the instance could not be retained at checkedAt.
	unretainable string
	checkedAt    time.Time
}

func (d *deadlines) isOverdue() bool {
	// Under retain the instance can keep running, so retain it before the hook's limit would force deletions that bypass budgets.
	return hasPassed(d.state.Deadline()) || (d.group.Drain.OnDeadline == config.Retain && hasPassed(d.node.mustStartAt()))
}

// startOver gives a node that is stopped a whole deadline from its next turn, unless an operator has given it more.
func (d *deadlines) startOver() {
	if time.Until(d.state.Deadline()) < d.group.Drain.Deadline {
		d.state.DeadlineAt = time.Time{}
	}
}

// waitsAreOver reports whether to skip the drain's own waits. Under hold and retain, the deadline does not end them,
// because the machine does not have to be terminated.
func (d *deadlines) waitsAreOver() bool {
	isEnding := d.isOverdue() && d.endsAtDeadline()
	return !d.kind().canWait || d.node.isSilent() || isEnding
}

// endsAtDeadline reports whether the deadline policy terminates the instance, instead of keeping it.
func (d *deadlines) endsAtDeadline() bool {
	return d.group.Drain.OnDeadline == config.Delete || d.group.Drain.OnDeadline == config.Terminate
}

// mayAwaitRoom reports whether pods may still wait for a launch. The wait is limited, because it rests on an estimate
// of free capacity.
func (d *deadlines) mayAwaitRoom() bool {
	longest := min(d.group.Launch.ReadyTimeout, d.group.Drain.Deadline/2)
	return !d.waitsAreOver() && !hasPassed(d.node.urgentAt()) && !hasLasted(d.state.RoomSince, longest)
}

// countsAsDown reports whether other nodes must count this one's pods as down, and by when those should have gone.
func (d *deadlines) countsAsDown() (isDown bool, goneBy time.Time) {
	const slack = time.Minute
	losesNoMorePods := d.state.CleanedUp || slices.Contains([]store.Outcome{store.Drained, store.DataLost, store.Retained}, d.record.Outcome)
	hasStoppedDraining := d.kind().isVoluntary && !d.record.IsHeld()
	switch {
	case d.record.Node.Name == "" || losesNoMorePods || hasStoppedDraining:
		return false, time.Time{}
	case !d.record.IsHeld():
		return true, d.record.EndedAt.Add(2 * slack)
	case !d.kind().canWait:
		return true, d.kind().limits.DiesAt.Add(slack)
	case d.node.isSilent():
		return true, d.state.SilentSince.Add(d.group.Drain.DeadNodeTimeout + slack)
	case d.isOverdue() && d.endsAtDeadline():
		return true, d.state.DeadlineAt.Add(finalEvictionTime)
	}
	return d.isOverdue() && !d.isWaitingForJobs() && !d.kind().isVoluntary, time.Time{}
}

// isWaitingForJobs reports whether, under hold, the drain is waiting only for pods to finish, or has just done so and
// is moving the remaining pods.
func (d *deadlines) isWaitingForJobs() bool {
	isRecent := time.Since(d.state.FinishingAt) < d.group.Drain.RecoveryTimeout
	return d.group.Drain.OnDeadline == config.Hold && (isRecent || drainstate.AreFinishing(d.state.Blockers))
}

// isOutOfTime reports whether the pods must be stopped so soon that there is no time for other steps.
func (d *deadlines) isOutOfTime() bool {
	return !d.kind().canWait || (d.record.IsHeld() && hasPassed(d.node.mustStartAt().Add(-time.Minute)))
}

func (d *deadlines) isInFinalEvictions() bool {
	return d.group.Drain.OnDeadline == config.Terminate && d.isOverdue() && time.Since(d.state.Deadline()) < finalEvictionTime
}

func (d *deadlines) mayForce() bool {
	return d.group.Drain.OnDeadline == config.Delete && d.isOverdue()
}

// apply carries out the deadline policy on an overdue node that still has pods. It reports whether that decided the
// outcome. The drain itself carries out the delete policy.
func (d *deadlines) apply(ctx context.Context) (decided bool) {
	if !d.isOverdue() || !d.kind().canWait {
		return false
	}
	waiting, why := cmp.Or(d.record.Waiting, "it is at the step "+d.record.Step), "is past its deadline"
	if !d.isWaitingForJobs() {
		d.reporter.stopRoll(ctx, "deadline", "its drain is past its deadline: "+waiting)
	}
	switch d.group.Drain.OnDeadline {
	case config.Delete:
		return false
	case config.Terminate:
		d.job.Decide(store.Forced, "terminated at the deadline with pods still on it: "+waiting)
		return true
	case config.Retain:
		if d.kind().isVoluntary {
			break
		}
		if d.retain(ctx, "its drain was past its deadline: "+waiting) {
			return true
		}
		why += " and cannot be retained (" + d.unretainable + ")"
	}
	d.job.Alert(ctx, alert.Deadline, fmt.Sprintf("%s, and is held %s:\n%s", why, d.untilAtLatest(d.kind().limits.DiesAt), waiting))
	return false
}

// retain abandons the action so that the instance keeps running, and reports whether it did. It first checks the
// group's retention policy, without which ABANDON would terminate the instance.
func (d *deadlines) retain(ctx context.Context, why string) bool {
	if time.Since(d.checkedAt) <= time.Minute || d.kind().isVoluntary {
		return false
	}
	group, err := d.lifecycle.Group(ctx, d.record.Group)
	d.checkedAt = time.Now()
	switch {
	case err != nil:
		d.unretainable = err.Error()
	case group.Retains:
		d.job.Abandon(store.Retained, "kept running, because "+why)
		return true
	default:
		d.unretainable = "its group has no policy that retains on TerminateHookAbandon"
	}
	return false
}

// failed receives every step's error before the runner does. It enforces the deadline even if no step gets far enough
// to check it.
func (d *deadlines) failed(ctx context.Context, err error) error {
	err = cluster.Explain(err)
	if frozen, _ := d.freezer.holds(ctx, store.FreezeLag); frozen {
		return err
	}
	d.setClock(running)
	if d.record.IsHeld() && hasLasted(d.record.FailingSince, d.group.Roll.UnreachableTimeout) {
		d.reporter.stopRoll(ctx, "failing", "its drain keeps failing: "+err.Error())
	}
	_, fromAWS := errors.AsType[*smithy.OperationError](err)
	switch {
	case fromAWS:
	case cluster.IsDown(err):
		d.state.APIDownSince = earliest(d.state.APIDownSince, time.Now())
	default:
		d.state.APIDownSince = time.Time{}
	}
	// A control plane's API server may be what is being replaced, so it is waited for only briefly.
	apiIsGone := d.group.Role == config.ControlPlane && !fromAWS && hasLasted(d.state.APIDownSince, d.group.Drain.APITimeout)
	switch {
	case !d.record.IsHeld() || d.record.Outcome != "":
	case apiIsGone:
		d.state.Undrained = true
		d.job.Decide(store.Forced, "terminated without a drain: "+err.Error())
	case d.state.EmptiedAt.IsZero():
		d.apply(ctx)
	}
	return err
}

// forBalancers describes the drain to the balancer package. A node that is out of time or silent may leave even as the
// last healthy target.
func (d *deadlines) forBalancers() balancer.Drain {
	state := balancer.Drain{CannotWait: d.waitsAreOver(), EmptiedAt: d.state.EmptiedAt}
	if d.node.view != nil {
		state.Serving, state.Vacated = d.node.view.LocalPorts()
	}
	return state
}
