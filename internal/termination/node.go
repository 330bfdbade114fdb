package termination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/targets"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
)

const (
	// machinePoll is how often EC2 is asked whether the machine still runs. Kubernetes takes most of
	// a minute to notice that it does not.
	machinePoll = 10 * time.Second
	// reconnectTime is how long a Node may be Unknown although its kubelet is healthy. After an API server outage, a
	// kubelet's watches back off for up to that long before it corrects the status.
	reconnectTime = time.Minute
	// listTimeout keeps the search for local volumes from holding the turn for long.
	listTimeout = 10 * time.Second
	// eventTimeout limits the time to post an Event, which is optional.
	eventTimeout = 900 * time.Millisecond
)

// node is the instance's Node and its pods. The connection and the view open when first needed.
type node struct {
	instance
	opener  cluster.Opener
	marks   cluster.Marks
	table   *store.Table
	targets targets.Client

	kube cluster.Lazy
	// latest is what we know of the Node, and watched the latest that the view has shown.
	latest, watched *corev1.Node
	view            *drain.Drain
	uncordonable    bool
	posting         sync.WaitGroup
}

func (n *node) connect(ctx context.Context) error { return n.kube.Open(ctx, n.opener) }

// watch returns the view of the Node and its pods.
func (n *node) watch(ctx context.Context) (_ *drain.Drain, err error) {
	if n.view != nil {
		return n.view, nil
	}
	if err := n.connect(ctx); err != nil {
		return nil, err
	}
	options := cluster.DrainOptions(n.kube.Client, n.group)
	options.Topology = n.readTopology
	balancer.Pods{Targets: n.targets, Cluster: n.kube.Client, Log: n.job.Log()}.Inform(&options, n.group.Drain)
	journal := drain.Journal{Progress: &n.state.Progress, Save: n.job.Save, TakenOver: store.ErrConflict, Log: n.job.Log}
	n.view, err = drain.Open(ctx, n.kube.Client, n.asMachine(), options, journal)
	return n.view, err
}

func (n *node) asMachine() drain.Machine {
	machine := drain.Machine{Node: n.record.Node.Name, Instance: n.record.InstanceID}
	if n.latest != nil {
		machine.Hostname = n.latest.Labels[corev1.LabelHostname]
	}
	return machine
}

// listedVolumes is noted once the record has the PVCs that no pod had mounted.
const listedVolumes = "local-volumes"

// localPVCs names the PVCs whose volumes cannot leave the machine.
func (n *node) localPVCs(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	return drain.PVCsOn(ctx, n.kube.Client, n.asMachine())
}

func (n *node) noteLocalPVCs(pvcs []string) {
	n.job.Once(listedVolumes)
	n.state.LocalPVCs = slices.Compact(slices.Sorted(slices.Values(append(n.state.LocalPVCs, pvcs...))))
}

// readTopology reads the Nodes, and marks as leaving those that have a termination record. A cordon proves nothing,
// since anyone may set one and leave it.
func (n *node) readTopology(ctx context.Context) (drain.Topology, error) {
	topology, nodesErr := cluster.Topology(ctx, n.kube.Client)
	records, recordsErr := n.table.OpenRecords(ctx, event.Terminating)
	for _, record := range append(records, *n.record) {
		topology.Leaving[record.Node.Name] = !record.Abandon && !record.Stays
	}
	replacements, replacementsErr := n.table.OpenReplacements(ctx)
	for _, r := range replacements {
		if r.Stage == store.Kept {
			// A kept node is terminated as soon as it keeps a pod Pending.
			topology.Leaving[r.Node] = true
		}
	}
	return topology, errors.Join(nodesErr, recordsErr, replacementsErr)
}

func (n *node) close() {
	if n.view != nil {
		n.view.Close()
	}
	n.posting.Wait()
	n.kube.Close()
}

// read fetches the Node that the record names, if it names one.
func (n *node) read(ctx context.Context) (err error) {
	if err = n.connect(ctx); err == nil && n.record.Node.Name != "" {
		n.latest, err = cluster.GetNode(ctx, n.kube.Client, n.record.Node.Name, types.UID(n.record.Node.UID))
	}
	return err
}

// Latest is nil if the instance has no Node.
func (n *node) Latest() *corev1.Node { return n.latest }

// Mark changes the Node, if there is one.
func (n *node) Mark(ctx context.Context, mark cluster.Mark) error {
	if n.latest == nil {
		return nil
	}
	marked, err := mark.Apply(ctx, n.kube.Client, n.latest)
	if err == nil {
		n.latest = marked
	}
	return err
}

// hasWork reports whether the drain is known to have a pod left to evict.
func (n *node) hasWork() bool { return n.record.IsHeld() && n.view != nil && n.view.HasWork() }

func (n *node) isSilent() bool { return !n.state.SilentSince.IsZero() }

// mustStartAt is when the node's slowest pod has to be told to stop.
func (n *node) mustStartAt() time.Time {
	limits := n.kind().limits
	if n.view == nil {
		return limits.StopBy
	}
	return limits.StopBy.Add(-min(n.view.LongestGrace(), limits.MaxLead))
}

// urgentAt is when a waiting node may start to skip the queue.
func (n *node) urgentAt() time.Time {
	return n.mustStartAt().Add(-min(n.group.Drain.Deadline, time.Hour))
}

// cordon runs before the node asks for a turn, so that no pod moves to a node that is about to be drained.
func (n *node) cordon(ctx context.Context) (runner.Wait, error) {
	// The previous step has just reached the API server.
	n.state.APIDownSince = time.Time{}
	if n.latest != nil && !cluster.IsExcluded(n.latest) {
		// An earlier invocation may have removed the label, and ended before it could store that.
		n.state.ExcludedAt = time.Time{}
	}
	if n.latest != nil && !n.latest.Spec.Unschedulable {
		if err := n.keepCordoned(ctx); err != nil {
			return runner.Done, err
		}
		if !n.uncordonable {
			n.job.Log().Info("cordoned")
		}
	}
	if n.job.Once("started") {
		why := "is terminating"
		if n.record.Stays {
			why = "is drained by drainctl drain"
		}
		n.post(ctx, false, "DrainStarted", fmt.Sprintf("Instance %s of group %s %s", n.record.InstanceID, n.record.Group, why))
	}
	_, err := n.watch(ctx)
	return runner.Done, err
}

// keepCordoned cordons the Node if needed. If that fails and time is short, it gives up, because stopping the pods
// gracefully matters more.
func (n *node) keepCordoned(ctx context.Context) error {
	if n.uncordonable || (n.latest != nil && n.latest.Spec.Unschedulable) {
		return nil
	}
	if n.record.IsVoluntary() {
		// An undo lifts the cordon, and this invocation may not have noticed the undo yet.
		if order, err := n.table.Order(ctx, n.record.InstanceID); err != nil || !order.Evicts {
			return cmp.Or(err, errors.New("its drain has been stopped or undone"))
		}
	}
	err := n.Mark(ctx, n.marks.Cordon)
	if err != nil && (!n.kind().canWait || hasPassed(n.urgentAt())) {
		n.uncordonable = true
		n.job.Log().Warn("continuing without a cordon", "error", err)
		return nil
	}
	return err
}

// retryCordon retries the cordon of an emptied node that was drained without one, and would otherwise get new pods
// until its machine stops.
func (n *node) retryCordon(ctx context.Context) error {
	if !n.uncordonable || n.latest == nil || n.latest.Spec.Unschedulable {
		return nil
	}
	err := n.Mark(ctx, n.marks.Cordon)
	if drain.IsRefusal(err) || hasPassed(n.kind().limits.StopBy) {
		return nil
	}
	return err
}

// follow updates latest from the watch, unless our own last write is newer. It reports whether another machine has
// taken the Node's name.
func (n *node) follow(view *drain.Drain) (replaced bool) {
	watched := view.Node()
	switch {
	case watched == nil:
		n.latest = nil
	case string(watched.UID) != n.record.Node.UID && cluster.InstanceID(watched) != n.record.InstanceID:
		// A Node that has just registered has no providerID yet, and may be this instance again.
		n.latest = nil
		return namesAnInstance(watched)
	case watched != n.watched:
		n.latest, n.watched, n.record.Node.UID = watched, watched, string(watched.UID)
	}
	return false
}

// checkAlive ends the action if the node has died, and otherwise keeps it cordoned.
func (n *node) checkAlive(ctx context.Context, view *drain.Drain) error {
	if n.follow(view) {
		n.job.Decide(store.AlreadyGone, "another machine has taken the Node's name")
		return nil
	}
	if err := n.machine.read(ctx, machinePoll); err != nil {
		// The check only lets the drain end sooner, so continue without it.
		n.job.Log().Warn("could not check the machine", "error", err)
	}
	switch {
	case n.latest == nil:
	case !cluster.HasBeenSilent(n.latest, min(reconnectTime, n.group.Drain.DeadNodeTimeout)):
		n.state.SilentSince, n.state.DeadAt = time.Time{}, time.Time{}
	case !n.isSilent():
		n.state.SilentSince, n.state.DeadAt = time.Now(), time.Now().Add(n.group.Drain.DeadNodeTimeout)
	}
	switch timeout := n.group.Drain.DeadNodeTimeout; {
	case n.machine.latest.IsDying():
		n.job.Decide(store.DeadNode, "EC2 says that the instance is "+string(n.machine.latest.State))
	case n.isSilent() && hasPassed(n.state.SilentSince.Add(timeout)):
		n.job.Decide(store.DeadNode, fmt.Sprintf("the kubelet has been silent for %s", timeout))
	default:
		return n.keepCordoned(ctx)
	}
	return nil
}

// post puts an Event on the Node without holding up the drain.
func (n *node) post(ctx context.Context, warning bool, reason, message string) {
	if n.kube.Client == nil || n.record.Node.Name == "" {
		return
	}
	posted := cluster.Event{Node: n.record.Node.Name, UID: n.record.Node.UID, Warning: warning, Reason: reason, Message: message}
	client, log := n.kube.Client, n.job.Log()
	n.posting.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), eventTimeout)
		defer cancel()
		if err := posted.Post(ctx, client); err != nil {
			log.Warn("could not post an Event", "reason", reason, "error", err)
		}
	})
}
