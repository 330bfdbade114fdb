package choice

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/health"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Checker gathers the facts that are needed to answer a Question.
type Checker struct {
	health.Checker
	Groups []config.Group
	// Hook is our termination hook.
	Hook string
	// Hooked caches which groups have the hook, for callers that ask about many instances at once. It may be nil.
	Hooked  map[string]bool
	Cluster cluster.Opener
	// FailedTarget returns why the group's roll failed if the group still launches that roll's version, and ""
	// otherwise.
	FailedTarget func(context.Context, config.Group) (string, error)
}

// Ask returns the first objection. If there is none, the caller must store its choice through the ticket's Commit.
func (c Checker) Ask(ctx context.Context, q Question, group asg.Group) (Objection, store.Ticket, error) {
	ticket, err := c.Table.Ticket(ctx, Line(q.Settings))
	if err != nil || ticket.IsTaken {
		return Objection{ReplacementAhead, "waiting for another choice in " + Line(q.Settings)}, ticket, err
	}
	objections, err := c.objections(ctx, q, group, 1)
	return append(objections, Objection{})[0], ticket, err
}

// Preview returns every objection, for a plan.
func (c Checker) Preview(ctx context.Context, q Question, group asg.Group) ([]Objection, error) {
	return c.objections(ctx, q, group, len(rules))
}

func (c Checker) objections(ctx context.Context, q Question, group asg.Group, most int) (found []Objection, err error) {
	r := reading{Checker: c, Question: q, group: group}
	r.replacements = sync.OnceValues(func() ([]store.Replacement, error) { return c.Table.Replacements(ctx) })
	readers := map[Reason]func(context.Context) (string, error){
		Frozen: r.freeze, Uninstalling: r.uninstall, NoHook: r.hook, NoLaunch: r.suspension, RollAhead: r.rollAhead,
		ReplacementAhead: r.replacementAhead, Protected: r.protection, FailedVersion: r.failedVersion,
		QuorumShort: r.quorum, LocalData: r.localData,
	}
	facts := Facts{}
	for _, rule := range rules {
		if rule.applies(q) && len(found) < most {
			if facts[rule.reason], err = readers[rule.reason](ctx); err != nil {
				return nil, err
			}
			found = WhyNot(q, facts)
		}
	}
	return found, nil
}

// reading holds the state of one check. It has one method per Reason, which returns the objection's text or "".
type reading struct {
	Checker
	Question
	group        asg.Group
	replacements func() ([]store.Replacement, error)
}

func when(isSo bool, why string, err error) (string, error) {
	if !isSo || err != nil {
		return "", err
	}
	return why, nil
}

func (r reading) freeze(ctx context.Context) (string, error) {
	freeze, err := r.Table.Freeze(ctx)
	return when(freeze.IsOn(), "everything is "+freeze.String(), err)
}

func (r reading) uninstall(ctx context.Context) (string, error) {
	registry, err := r.Table.Registry(ctx)
	return when(registry.Closed, "the installation is being removed; to keep it, run: drainctl uninstall --undo", err)
}

func (r reading) hook(ctx context.Context) (string, error) {
	if r.group.Name == "" || r.Hooked[r.group.Name] {
		return "", nil
	}
	hooked, err := r.Lifecycle.HasHook(ctx, r.Settings.Name, r.Hook)
	if r.Hooked != nil {
		r.Hooked[r.group.Name] = hooked
	}
	return when(!hooked, "its group does not have the hook "+r.Hook+", so it would go undrained", err)
}

func (r reading) suspension(context.Context) (string, error) {
	return r.group.WhyNothingLaunches(), nil
}

// rollAhead objects while a peer group is being rolled. A census cannot show which member a refresh will choose
// next.
func (r reading) rollAhead(ctx context.Context) (string, error) {
	for _, peer := range health.Peers(r.Groups, r.Settings) {
		switch roll, err := r.Table.Roll(ctx, peer.Name); {
		case err != nil:
			return "", err
		case roll.IsChoosing() && !roll.BakesUntil.IsZero():
			return peer.Name + " is in the bake time of a roll; wait for its end, or run drainctl roll promote or drainctl roll cancel", nil
		case roll.IsChoosing():
			return peer.Name + " is being rolled; run drainctl roll pause first", nil
		}
	}
	return "", nil
}

func (r reading) replacementAhead(context.Context) (string, error) {
	all, err := r.replacements()
	ahead := Ahead(r.Question, r.Groups, all)
	return when(ahead != "", "waiting for "+ahead, err)
}

// protection objects to scale-in protection that a user set. It ignores the protection that asg-drainer sets
// itself, on members of a group with spares and during a roll.
func (r reading) protection(ctx context.Context) (string, error) {
	const why = "it is protected from scale-in"
	protected := slices.DeleteFunc(slices.Clone(r.Instances), func(id string) bool { return !r.group.Member(id).Protected })
	if len(protected) == 0 || r.Settings.Attachments.Spares {
		return "", nil
	}
	if roll, err := r.Table.Roll(ctx, r.Settings.Name); err != nil || !roll.Protects {
		return when(true, why, err)
	}
	ours, err := r.Table.Protection(ctx, r.Settings.Name)
	return when(slices.ContainsFunc(protected, func(id string) bool { return !slices.Contains(ours.Instances, id) }), why, err)
}

func (r reading) failedVersion(ctx context.Context) (string, error) {
	return r.FailedTarget(ctx, r.Settings)
}

// quorum objects if the quorum cannot spare the instances. A member that we have just terminated counts as
// leaving, even though Auto Scaling may not show that yet.
func (r reading) quorum(ctx context.Context) (string, error) {
	if len(r.Instances) == 0 {
		return "", nil
	}
	all, listErr := r.replacements()
	census, censusErr := r.Census(ctx, health.Peers(r.Groups, r.Settings))
	if err := errors.Join(listErr, censusErr); err != nil {
		return "", err
	}
	for _, item := range all {
		if time.Since(item.TerminatedAt) < asg.StaleReads {
			census.NoteChosen(item.Chosen())
		}
	}
	why := ""
	for _, id := range r.Instances {
		why = cmp.Or(why, census.WhyNotChosen(r.Settings.Quorum, id))
	}
	return why, nil
}

// localData objects if terminating the instances would destroy local volumes. A failure to list the pods is
// ignored if the operator accepted blockers, if AWS is about to take the instance anyway, or if it is a
// control-plane node, whose replacement may be what fixes the API server.
func (r reading) localData(ctx context.Context) (string, error) {
	if len(r.Instances) == 0 {
		return "", nil
	}
	pvcs, err := r.localPVCs(ctx)
	mayIgnoreError := r.Accepted.Blockers || r.Settings.Role == config.ControlPlane || r.Cause == store.ForNotice
	if err != nil && mayIgnoreError {
		return "", nil
	}
	why := "data would be lost, since the volumes of these PVCs cannot leave it: " + clip.Names(pvcs, 0)
	return when(len(pvcs) > 0, why, cluster.Explain(err))
}

func (r reading) localPVCs(ctx context.Context) ([]string, error) {
	client, disconnect, err := r.Cluster.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer disconnect()
	var machines []drain.Machine
	for _, id := range r.Instances {
		// The private DNS name only speeds up the search, so an error does not matter.
		machine, _ := r.Lifecycle.Machine(ctx, id)
		node, err := cluster.FindNode(ctx, client, id, []string{machine.PrivateDNS, id}, func(*corev1.Node) {})
		if err != nil {
			return nil, err
		} else if node != nil {
			machines = append(machines, cluster.MachineOf(node))
		}
	}
	if machines == nil {
		return nil, nil
	}
	return drain.PVCsOn(ctx, client, machines...)
}
