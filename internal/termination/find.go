package termination

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/termination/userstep"
)

const (
	// joinWindow is how long after its launch an instance may still turn up as a Node.
	joinWindow = 5 * time.Minute
	// maxJoinPoll spaces the searches out, since each reads every Node.
	maxJoinPoll = 15 * time.Second
)

// searchResult is what a search for the Node found out about the other Nodes.
type searchResult struct {
	instances map[string]bool
	// anonymous is a Node with the instance's address that can run pods, and whose providerID names no instance.
	anonymous string
}

// finder matches the instance to its Node, or establishes that it has none.
type finder struct {
	instance
	node        *node
	runs        userstep.Runs
	clusterName string
	lifecycle   *asg.Client
	table       *store.Table
	observed    *store.Observed
}

// findMachine replaces find for an instance that is not a Kubernetes node.
func (f finder) findMachine(ctx context.Context) (runner.Wait, error) {
	if err := errors.Join(f.machine.read(ctx, 0), f.job.LearnDestination(ctx)); err != nil {
		return runner.Done, err
	}
	f.record.Machine = store.Machine{Image: f.machine.latest.Image, Zone: f.machine.latest.Zone}
	if f.machine.latest.IsDying() {
		f.job.Decide(store.DeadNode, "EC2 says that the instance is "+string(f.machine.latest.State))
	}
	return runner.Done, nil
}

func (f finder) find(ctx context.Context) (runner.Wait, error) {
	// EC2's description only shortens the search, so its error matters only if no Node is found.
	machineErr := f.machine.read(ctx, 0)
	if err := f.job.LearnDestination(ctx); err != nil {
		return runner.Done, err
	}
	if err := f.node.connect(ctx); err != nil {
		return runner.Done, f.finishIfClusterDeleted(ctx, err)
	}
	if err := f.node.read(ctx); err != nil || f.node.Latest() != nil {
		return runner.Done, err
	}
	seen := searchResult{instances: map[string]bool{}}
	err := f.node.search(ctx, func(other *corev1.Node) {
		seen.instances[cluster.InstanceID(other)] = true
		if f.couldBeOurs(other) {
			seen.anonymous = other.Name
		}
	})
	if err == nil {
		err = f.observed.NoteReached(ctx)
	}
	switch {
	case err != nil:
		return runner.Done, err
	case f.node.Latest() != nil:
		return runner.Done, f.observed.NoteMember(ctx, f.record.Group)
	case machineErr != nil:
		return runner.Done, machineErr
	case f.machine.latest.IsDying():
		f.job.Decide(store.AlreadyGone, "the instance is off and has no Node")
		return runner.Done, nil
	case f.record.Node.Name != "":
		// Someone deleted the Node of a running machine. Pods may still be bound to its name.
		return runner.Done, nil
	default:
		return f.awaitJoin(ctx, seen)
	}
}

// search stores the instance's Node, if it has one. It calls visit for other Nodes that it reads on the way.
func (n *node) search(ctx context.Context, visit func(*corev1.Node)) error {
	machine := n.machine.latest
	found, err := cluster.FindNode(ctx, n.kube.Client, n.record.InstanceID, []string{machine.PrivateDNS, n.record.InstanceID}, visit)
	if err == nil && found != nil {
		n.latest, n.record.Node = found, store.Node{Name: found.Name, UID: string(found.UID)}
		n.record.Machine = store.Machine{Image: machine.Image, Zone: machine.Zone, Kubelet: found.Status.NodeInfo.KubeletVersion}
	}
	return err
}

// finishIfClusterDeleted ends the action if the cluster has been deleted. If we have never reached the cluster, its
// name is more likely misspelt, so the error stands.
func (f finder) finishIfClusterDeleted(ctx context.Context, connectErr error) error {
	if !errors.Is(connectErr, cluster.ErrNotFound) {
		return connectErr
	}
	if reached, err := f.observed.WasReached(ctx); err != nil || !reached {
		return errors.Join(connectErr, err)
	}
	f.state.ClusterDeleted = true
	f.job.Decide(store.AlreadyGone, "the cluster has been deleted")
	return nil
}

func namesAnInstance(node *corev1.Node) bool {
	return strings.HasPrefix(cluster.InstanceID(node), "i-")
}

func (f finder) couldBeOurs(node *corev1.Node) bool {
	return !namesAnInstance(node) &&
		!slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == cluster.UninitializedTaint }) &&
		slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address == f.machine.latest.PrivateIP })
}

// awaitJoin handles an instance that has no Node. It waits if the instance may still join, and otherwise ends the action.
func (f finder) awaitJoin(ctx context.Context, seen searchResult) (runner.Wait, error) {
	if seen.anonymous != "" {
		return runner.Done, fmt.Errorf("the Node %s has this instance's address but no providerID that names an EC2 instance; "+
			"give its kubelet --provider-id=aws:///ZONE/ID, or drain it and release the instance by hand", seen.anonymous)
	}
	launch, err := f.table.Record(ctx, event.Launching, f.record.InstanceID)
	if err != nil {
		return runner.Done, err
	}
	if launch.Outcome == store.Abandoned {
		// The instance never served, so skip the user's steps too.
		f.runs.Finish()
		f.job.Decide(store.NeverJoined, "its launch was abandoned")
		return runner.Done, nil
	}
	launched := f.machine.latest.LaunchedAt
	if launched.IsZero() {
		// EC2 does not show the instance yet, or no longer does. It launched before its action began.
		launched = f.record.StartedAt
	}
	if until := launched.Add(joinWindow); time.Now().Before(until) {
		pause := min(time.Since(f.record.StartedAt)/3, maxJoinPoll, time.Until(until))
		return runner.Park(max(tick, pause), "the instance has no Node, and may still join until "+clock(until)), nil
	}
	belongs, err := f.groupBelongs(ctx, seen)
	if err != nil {
		return runner.Done, err
	}
	if !belongs {
		return runner.Done, fmt.Errorf("the instance has no Node, and nothing shows that its group belongs to cluster %[1]s; "+
			"check cluster.name, or tag the group kubernetes.io/cluster/%[1]s", f.clusterName)
	}
	f.job.Decide(store.NeverJoined, "the instance has no Node, five minutes after its launch")
	return runner.Done, nil
}

// groupBelongs looks for evidence that this is the cluster in which the Node would be.
func (f finder) groupBelongs(ctx context.Context, seen searchResult) (bool, error) {
	if had, err := f.observed.HadMember(ctx, f.record.Group); had || err != nil {
		return had, err
	}
	groups, err := f.lifecycle.Groups(ctx, f.record.Group)
	if err != nil {
		return false, err
	}
	for _, group := range groups {
		_, tagged := group.Tags[config.ClusterTagPrefix+f.clusterName]
		if tagged || group.Tags["eks:cluster-name"] == f.clusterName {
			return true, nil
		}
		for _, member := range group.Members {
			if seen.instances[member.InstanceID] {
				return true, f.observed.NoteMember(ctx, group.Name)
			}
		}
	}
	return false, nil
}
