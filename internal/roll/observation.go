package roll

import (
	"context"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/health"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/roll/judge"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// observation is decide.Observation, read from AWS, the cluster and the table.
type observation struct {
	pass     *pass
	settings config.Group
	// ticket is that of the last Objection.
	ticket store.Ticket
}

func (o *observation) Group() asg.Group { return o.pass.groups[o.settings.Name] }

func (o *observation) Reread(ctx context.Context) error {
	return o.pass.readGroups(ctx, o.settings.Name)
}

func (o *observation) Freeze() store.Freeze { return o.pass.freeze }

func (o *observation) Batch() (batch time.Time) {
	for _, group := range o.pass.Groups {
		if roll := o.pass.rolls.Of(group.Name); roll.State.IsUnderWay() && roll.PausedFor != store.PausedForWindow {
			batch = roll.Batch
		}
	}
	return batch
}

// Refreshes asks once in a pass.
func (o *observation) Refreshes(ctx context.Context) (refreshes []asg.Refresh, err error) {
	refreshes, known := o.pass.refreshes[o.settings.Name]
	if o.Group().Name != "" && !known {
		if refreshes, err = o.pass.Lifecycle.Refreshes(ctx, o.settings.Name); err == nil {
			o.pass.refreshes[o.settings.Name] = refreshes
		}
	}
	return refreshes, err
}

func (o *observation) Compare(ctx context.Context, roll store.Roll, source *asg.Source, force bool) (drift.Plan, error) {
	return o.compare(ctx, roll, drift.Question{Source: source, Force: force})
}

// compare completes the question with the group's settings and state, and hides our own scale-in protection.
func (o *observation) compare(ctx context.Context, roll store.Roll, question drift.Question) (drift.Plan, error) {
	group := o.Group()
	if slices.ContainsFunc(group.Members, func(m asg.Member) bool { return m.Protected }) {
		ours, err := o.protectedByUs(ctx, roll)
		if err != nil {
			return drift.Plan{}, err
		}
		group.Members = slices.Clone(group.Members)
		for i, m := range group.Members {
			group.Members[i].Protected = m.Protected && !slices.Contains(ours, m.InstanceID)
		}
	}
	question.Settings, question.Group, question.ReadAt, question.Memory = o.settings, group, o.pass.readAt, roll.Memory
	return o.pass.comparer.Compare(ctx, question)
}

// protectedByUs lists the instances that a roll has protected from scale-in, and the members that have spares.
func (o *observation) protectedByUs(ctx context.Context, roll store.Roll) ([]string, error) {
	list, err := o.pass.Table.Protection(ctx, o.settings.Name)
	ours := list.Ours(roll.Protects, o.pass.readAt.Add(-asg.StaleReads))
	if err != nil || !o.settings.Attachments.Spares {
		return ours, err
	}
	assignments, err := o.Assignments(ctx)
	for _, assignment := range assignments {
		if assignment.Protected || !assignment.Since.IsZero() {
			ours = append(ours, assignment.Instance)
		}
	}
	return ours, err
}

// Verdict is renewed if it is due, unless the pass only reads.
func (o *observation) Verdict(ctx context.Context, roll store.Roll) (store.Verdict, error) {
	if o.pass.isReadOnly() {
		return o.pass.Table.Verdict(ctx, o.settings.Name)
	}
	c := judge.Case{Settings: o.settings, Roll: roll, Kube: &o.pass.kube}
	if roll.KeepsOldNodes() {
		c.Group = o.Group()
	}
	return o.pass.Judge.Verdict(ctx, c)
}

func (o *observation) FreshVerdict(ctx context.Context, roll store.Roll) (store.Verdict, error) {
	return o.pass.Judge.Preview(ctx, judge.Case{Settings: o.settings, Roll: roll, Kube: &o.pass.kube})
}

func (o *observation) Failure(ctx context.Context) (store.RollFailure, error) {
	return o.pass.Table.RollFailure(ctx, o.settings.Name)
}

func (o *observation) FiringAlarm(ctx context.Context) (string, error) {
	return o.pass.Judge.Alarms.Firing(ctx, o.settings.Roll.Alarms)
}

func (o *observation) LocalPVCs(ctx context.Context, plan drift.Plan) ([]string, error) {
	if len(plan.Replace) == 0 || o.settings.Role == config.External {
		return nil, nil
	}
	if err := o.pass.readNodes(ctx); err != nil {
		return nil, err
	}
	var machines []drain.Machine
	for _, instance := range plan.Replace {
		if machine, isNode := o.pass.nodes[instance.ID]; isNode {
			machines = append(machines, machine)
		}
	}
	return drain.PVCsOn(ctx, o.pass.kube.Client, machines...)
}

func (o *observation) Objection(ctx context.Context, q choice.Question) (objection choice.Objection, err error) {
	objection, o.ticket, err = o.pass.Choice.Ask(ctx, q, o.Group())
	return objection, err
}

func (o *observation) WhyQuorumIsShort(ctx context.Context, instanceIDs []string) (string, error) {
	return o.pass.Health.WhyNotChosen(ctx, o.pass.Groups, o.settings, instanceIDs...)
}

func (o *observation) Census(ctx context.Context) (health.Census, error) {
	return o.pass.Health.Census(ctx, []config.Group{o.settings})
}

func (o *observation) Termination(ctx context.Context, instanceID string) (store.Record, error) {
	return o.pass.Table.Record(ctx, event.Terminating, instanceID)
}

func (o *observation) OpenRecords(ctx context.Context, transition event.Transition) ([]store.Record, error) {
	return o.pass.Table.OpenRecords(ctx, transition)
}

func (o *observation) Assignments(ctx context.Context) (store.Assignments, error) {
	return o.pass.Table.Assignments(ctx, o.settings.Name)
}

// Replacements are listed once in a pass. They are listed again after an action.
func (o *observation) Replacements(ctx context.Context) (_ []store.Replacement, err error) {
	if o.pass.replacements == nil {
		o.pass.replacements, err = o.pass.Table.Replacements(ctx)
		if err != nil {
			o.pass.replacements = nil
		}
	}
	return slices.DeleteFunc(slices.Clone(o.pass.replacements), func(r store.Replacement) bool { return r.Group != o.settings.Name }), err
}

func (o *observation) Halt(ctx context.Context, batch string) (store.Halt, error) {
	return o.pass.Table.Halt(ctx, batch)
}

func (o *observation) HasBooted(ctx context.Context, instanceID string) (bool, error) {
	return o.pass.Lifecycle.HasBooted(ctx, instanceID)
}

func (o *observation) LaunchFailure(ctx context.Context, since time.Time) (asg.LaunchFailure, error) {
	return o.pass.Lifecycle.LaunchFailure(ctx, o.settings.Name, since)
}

// compare compares the group's instances with source, or with the group's own launch settings if source is nil.
func (p *pass) compare(ctx context.Context, settings config.Group, source *asg.Source) (drift.Plan, error) {
	s := p.step(settings)
	return s.Compare(ctx, s.Roll, source, false)
}

// whatIsDue plans the group's next roll. Only this plan applies roll.maxAge: a roll in progress keeps the nodes
// that it started with.
func (p *pass) whatIsDue(ctx context.Context, settings config.Group, force bool) (drift.Plan, error) {
	s := p.step(settings)
	return s.observed.compare(ctx, s.Roll, drift.Question{Force: force, AppliesMaxAge: true})
}
