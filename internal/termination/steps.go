package termination

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/termination/userstep"
)

// resumeLimit is how long a step that failed after the termination waits for drainctl retry.
const resumeLimit = 24 * time.Hour

var (
	whileHeld = []config.Phase{config.PreDrain, config.PostDrain, config.PostDrainWait}
	allPhases = append(slices.Clone(whileHeld), config.PostTerminate)
)

// userSteps fits the user's own steps into the termination.
type userSteps struct {
	instance
	runs        userstep.Runs
	interval    time.Duration
	clusterName string
	table       *store.Table
	deadlines   *deadlines
	reporter    *reporter
}

// areStopped reports whether the instance waits for someone to retry its step.
func (s userSteps) areStopped() bool {
	_, failed := s.runs.Stopped(allPhases...)
	return failed && !s.deadlines.isOutOfTime()
}

// needTurn reports whether the next node must keep waiting, for steps that could still stop the roll or for the interval.
func (s userSteps) needTurn() bool {
	if _, failed := s.runs.Stopped(allPhases...); failed {
		return false
	}
	return s.followTermination() || (s.record.IsHeld() && s.runs.ArePending(whileHeld...))
}

// followTermination reports whether there is anything to do once the instance is off.
func (s userSteps) followTermination() bool {
	hasWork := s.interval > 0 || s.runs.ArePending(config.PostTerminate)
	return !s.kind().isVoluntary && !s.kind().returns && !s.runs.AreFinished() && hasWork
}

func (s userSteps) phase(phases ...config.Phase) stepFunc {
	return func(ctx context.Context) (runner.Wait, error) {
		subject := userstep.Subject{
			Payload: userstep.Payload{
				Cluster: s.clusterName, Group: s.record.Group, InstanceID: s.record.InstanceID, NodeName: s.record.Node.Name,
			},
			RunsScripts: s.kind().runsScripts, OutOfTime: s.deadlines.isOutOfTime,
		}
		if wait, err := s.runs.Run(ctx, subject, phases...); wait != runner.Done || err != nil {
			return wait, err
		}
		return s.holdIfStopped(ctx, phases)
	}
}

// runWithoutDrain runs the user's steps for a termination that had nothing to drain.
func (s userSteps) runWithoutDrain(ctx context.Context) (runner.Wait, error) {
	hadNoDrain := slices.Contains([]store.Outcome{store.AlreadyGone, store.NeverJoined, store.DeadNode}, s.record.Outcome)
	if !hadNoDrain && !s.state.Undrained {
		return runner.Done, nil
	}
	return s.phase(whileHeld...)(ctx)
}

// awaitResume keeps an instance whose step has failed from asking for a turn.
func (s userSteps) awaitResume(ctx context.Context) (runner.Wait, error) {
	return s.holdIfStopped(ctx, allPhases)
}

// holdIfStopped holds the instance after a step has failed, until someone asks for another try.
func (s userSteps) holdIfStopped(ctx context.Context, phases []config.Phase) (runner.Wait, error) {
	stop, stopped := s.runs.Stopped(phases...)
	if !stopped || s.deadlines.isOutOfTime() {
		return runner.Done, nil
	}
	s.state.FailedStep = stop.ID
	why := fmt.Sprintf("its step %s failed: %s", stop.ID, stop.Failure)
	occasion := fmt.Sprint(stop.At.UnixMilli())
	s.reporter.stopRollForStep(ctx, "step-failed#"+occasion, why)
	s.job.AlertEach(ctx, alert.StepFailed, occasion, "is stopped, because "+why)
	if !s.record.IsHeld() && hasLasted(stop.At, resumeLimit) {
		return runner.Done, nil
	}
	if s.record.IsHeld() && s.record.Outcome == "" {
		if s.deadlines.retain(ctx, why) {
			s.state.Uncordon = true
			return runner.Done, nil
		}
		s.deadlines.startOver()
	}
	roll, err := s.table.Roll(ctx, s.record.Group)
	if err != nil {
		return runner.Done, err
	}
	if roll.ResumedAt.After(stop.At) {
		s.state.RetryStep()
		return runner.Restart, nil
	}
	return runner.Park(max(tick, time.Since(stop.At)/10), why+". Fix it, then run: drainctl retry "+s.record.InstanceID), nil
}
