package termination

import (
	"context"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/fleet"
	"github.com/asg-drainer/asg-drainer/internal/health"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/kube/room"
	"github.com/asg-drainer/asg-drainer/internal/quota"
	"github.com/asg-drainer/asg-drainer/internal/roll/failure"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/targets"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
	"github.com/asg-drainer/asg-drainer/internal/termination/quorum"
	"github.com/asg-drainer/asg-drainer/internal/termination/turn"
	"github.com/asg-drainer/asg-drainer/internal/termination/userstep"
)

// Flow holds what every termination needs.
type Flow struct {
	Installation  string
	ClusterName   string
	MaxConcurrent config.Concurrency
	Quota         *quota.Lambda
	Groups        []config.Group
	// Settings returns a group's settings, even for a removed group that still has records.
	Settings  func(group string) config.Group
	Cluster   cluster.Opener
	Lifecycle *asg.Client
	Targets   targets.Client
	Table     *store.Table
	Observed  *store.Observed
	Rolls     failure.Reporter
	Health    health.Checker
	UserSteps userstep.Client
}

// parts are the objects that implement the steps, for one invocation's work on one instance.
type parts struct {
	node      *node
	reporter  *reporter
	freezer   *freezer
	deadlines *deadlines
	turnGuard *turnGuard
	finder    finder
	steps     userSteps
	member    member
	localData *localData
	eviction  eviction
	departure departure
	aftermath aftermath
}

// assemble gives each part what it needs.
func (f *Flow) assemble(job *runner.Job) (p parts) {
	record, id := job.Record, job.Record.InstanceID
	in := instance{
		job: job, record: record, state: &record.Drain, group: f.Settings(record.Group),
		machine: &machine{client: f.Lifecycle, table: f.Table, id: id},
	}
	settings := in.group.Drain
	p.node = &node{
		instance: in, opener: f.Cluster, table: f.Table, targets: f.Targets,
		marks: cluster.Marks{Installation: f.Installation, InOurGroups: true},
	}
	p.reporter = &reporter{instance: in, rolls: f.Rolls}
	p.freezer = &freezer{instance: in, node: p.node, table: f.Table}
	p.deadlines = &deadlines{instance: in, node: p.node, freezer: p.freezer, reporter: p.reporter, lifecycle: f.Lifecycle}

	view := fleet.View{Own: in.group, All: f.Groups, Going: []string{id}, Returns: record.Returns() && record.Destination != "WarmPool"}
	view.IsVoluntary = record.IsVoluntary()
	neighbours := &neighbours{client: f.Lifecycle, view: view, began: record.StartedAt}
	around := outlook{node: p.node, search: &room.Search{Launches: neighbours.launches}, comesAfter: view.ComesAfter()}
	ownTurn := &turn.Turn{
		Table: f.Table, Instance: id, State: &in.state.TurnState, Limit: f.MaxConcurrent, CountFleet: f.countFleet, Log: job.Log,
		Ceiling: f.Quota.Ceiling, ListLeaving: neighbours.in("Terminating:Wait"), RecoveryTimeout: in.group.Drain.RecoveryTimeout,
		Ended: func() { in.state.Awaited, record.Omitted.Awaited = nil, 0 },
	}
	lock := quorum.Lock{
		Table: f.Table, Health: f.Health, Group: in.group, Peers: health.Peers(f.Groups, in.group),
		Member: store.Waiter{Instance: id, Since: record.StartedAt},
	}
	exit := &balancer.Exit{
		Targets: f.Targets, Table: f.Table, Instance: id, Node: p.node, Marks: p.node.marks, State: &in.state.BalancerState,
		ListNodes: neighbours.in("InService", "Standby", "Terminating:Wait"),
		Settings: balancer.Settings{
			WatchTargets: settings.WatchTargets, Timeout: settings.BalancerTimeout, Wait: settings.BalancerWait,
		},
	}
	var steps config.Steps
	if in.kind().runsSteps {
		steps = in.group.Steps
	}
	runs := userstep.Runs{Client: f.UserSteps, Steps: steps.List, State: &in.state.UserStepState, Job: job}

	p.steps = userSteps{
		instance: in, runs: runs, interval: steps.Interval, clusterName: f.ClusterName,
		table: f.Table, deadlines: p.deadlines, reporter: p.reporter,
	}
	p.turnGuard = &turnGuard{
		instance: in, turn: ownTurn, node: p.node, steps: p.steps, exit: exit, lock: lock,
		reporter: p.reporter, deadlines: p.deadlines, outlook: around,
	}
	p.finder = finder{
		instance: in, node: p.node, runs: runs, clusterName: f.ClusterName, lifecycle: f.Lifecycle, table: f.Table, observed: f.Observed,
	}
	p.member = member{instance: in, lock: lock, health: f.Health, deadlines: p.deadlines, reporter: p.reporter}
	accepted := &consent{instance: in, table: f.Table}
	p.localData = &localData{instance: in, node: p.node, turnGuard: p.turnGuard, deadlines: p.deadlines, exit: exit, consent: accepted}
	p.eviction = eviction{
		instance: in, node: p.node, turn: ownTurn, turnGuard: p.turnGuard, deadlines: p.deadlines, exit: exit, consent: accepted,
		outlook: around, localData: p.localData,
	}
	p.departure = departure{instance: in, node: p.node, runs: runs, turnGuard: p.turnGuard, deadlines: p.deadlines, exit: exit}
	p.aftermath = aftermath{instance: in, node: p.node, steps: p.steps, turnGuard: p.turnGuard, lock: lock, exit: exit}
	return p
}

func (f *Flow) countFleet(ctx context.Context) (int, error) {
	groups, err := f.Lifecycle.Groups(ctx, config.Names(f.Groups)...)
	size := 0
	for _, group := range groups {
		leaving := 0
		for _, member := range group.Members {
			if member.State == "Terminating:Wait" {
				leaving++
			}
		}
		// Adding the two would count an instance and its replacement.
		size += max(group.Desired, leaving)
	}
	return size, err
}
