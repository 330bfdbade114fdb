// Package launch is the list of steps that a launching instance goes through.
package launch

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/cloud/volume"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/health"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/member"
	"github.com/asg-drainer/asg-drainer/internal/roll/judge"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Roller advances the rolls, which includes cancelling the refresh of a failed roll.
type Roller interface {
	Reconcile(ctx context.Context, group string) (again bool, err error)
}

// Flow holds what every launch needs.
type Flow struct {
	Installation string
	// Settings returns a group's settings, including for a removed group that still has records.
	Settings  func(group string) config.Group
	Cluster   cluster.Opener
	Lifecycle *asg.Client
	Volumes   volume.Client
	Table     *store.Table
	Observed  *store.Observed
	Roller    Roller
	Judge     judge.Judge
	Health    health.Checker
	Groups    []config.Group
	Mover     member.Mover
	// Hint asks the replacer to reconcile soon.
	Hint func(ctx context.Context, group string) error
	// Restore uncordons the Node of an instance that has returned, and whose launch has ended.
	Restore func(ctx context.Context, kube *cluster.Lazy, instanceID string) error
}

// Plan returns the steps for one invocation.
func (f *Flow) Plan(job *runner.Job) runner.Plan {
	l := &launch{Flow: f, job: job, record: job.Record, settings: f.Settings(job.Record.Group)}
	return runner.Plan{
		Held: []runner.Step{
			{Name: "route", Run: l.passToWarmPool},
			{Name: "attach", Run: l.attach},
			{Name: readyStep, Run: l.awaitReady},
			{Name: judgeStep, Run: l.awaitVerdict},
			{Name: "give-up", Run: l.giveUp},
		},
		After:   l.afterwards(),
		Failed:  func(_ context.Context, err error) error { return cluster.Explain(err) },
		Closing: l.finish,
		Close:   l.kube.Close,
	}
}

// launch is one invocation's work on one instance.
type launch struct {
	*Flow
	job      *runner.Job
	record   *store.Record
	settings config.Group

	machine asg.Machine
	kube    cluster.Lazy
	node    *corev1.Node
	// earned is the outcome that the instance gets if it enters service. It is "" until the instance has passed
	// the gate.
	earned       store.Outcome
	earnedDetail string
}

// passToWarmPool skips the gate for an instance that is entering the warm pool, since it is about to be stopped.
func (l *launch) passToWarmPool(ctx context.Context) (runner.Wait, error) {
	if err := l.job.LearnDestination(ctx); err != nil {
		return runner.Done, err
	}
	if l.record.Destination == "WarmPool" {
		l.job.Decide(store.Passed, "it is on its way into the warm pool")
	}
	return runner.Done, nil
}

func (l *launch) finish(ctx context.Context) error {
	err := l.restoreIfReleased(ctx)
	l.tellRoll(ctx)
	return err
}

// restoreIfReleased is for an action that someone else ended, perhaps before the gate had uncordoned the Node. It gives up
// after an hour, so that an unreachable cluster cannot keep the record open for ever.
func (l *launch) restoreIfReleased(ctx context.Context) error {
	if l.record.Outcome != store.Released || time.Since(l.record.EndedAt) > time.Hour {
		return nil
	}
	return l.Restore(ctx, &l.kube, l.record.InstanceID)
}

// tellRoll wakes a blue-green roll, so that it drains the old node at once. If the hint fails, the next sweep does
// the same.
func (l *launch) tellRoll(ctx context.Context) {
	if roll, err := l.Table.Roll(ctx, l.record.Group); err == nil && roll.IsBlueGreen && roll.State.IsUnderWay() {
		_ = l.Hint(ctx, "")
	}
}

// failRoll records the failure, for the next reconcile to act on.
func (l *launch) failRoll(ctx context.Context, blame store.Blame, why string) error {
	failure := store.RollFailure{At: time.Now(), Reason: l.record.InstanceID + " " + why, Blame: blame}
	return l.Table.NoteRollFailure(ctx, l.record.Group, failure)
}

// launchedAt returns EC2's launch time. It returns the lifecycle action's start if EC2 does not show the instance
// yet, or if the instance was already in its group.
func (l *launch) launchedAt() time.Time {
	if l.machine.LaunchedAt.IsZero() || l.record.Origin == "AutoScalingGroup" {
		return l.record.StartedAt
	}
	return l.machine.LaunchedAt
}
