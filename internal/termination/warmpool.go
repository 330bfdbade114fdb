package termination

import (
	"context"
	"strings"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// freeStoppedPods deletes the pods of a machine that has stopped undrained in its warm pool. Kubernetes would never
// replace a StatefulSet's pod there. A running or hibernated machine keeps its pods, because their processes live on.
// The Node gets no out-of-service taint, which would be dangerous on a machine that can start again at any moment.
func (a aftermath) freeStoppedPods(ctx context.Context) (runner.Wait, error) {
	if a.record.Destination != "WarmPool" || a.record.Outcome == store.Drained {
		return runner.Done, nil
	}
	member, err := a.machine.client.Member(ctx, a.record.InstanceID)
	if err != nil {
		return runner.Done, err
	}
	mayBeStale := member.State == "InService" && !hasLasted(a.record.StartedAt, asg.StaleReads)
	if mayBeStale || strings.HasPrefix(member.State, "Warmed:Pending") {
		return pollSince(a.record.EndedAt, "the instance to reach its warm pool"), nil
	}
	if member.State != "Warmed:Stopped" {
		return runner.Done, nil
	}
	if err := a.node.read(ctx); err != nil || a.node.Latest() == nil {
		return runner.Done, err
	}
	if cluster.IsReporting(a.node.Latest()) {
		// The instance may have left its pool again, which Auto Scaling can take a while to show.
		return pollSince(a.record.EndedAt, "the stopped instance's kubelet to go silent"), nil
	}
	view, err := a.node.watch(ctx)
	if err != nil {
		return runner.Done, err
	}
	return runner.Done, view.DeletePodsOfDeadMachine(ctx)
}
