package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (w *world) desired(group string) int {
	w.t.Helper()
	out, err := w.scaling().DescribeAutoScalingGroups(w.t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{
		AutoScalingGroupNames: []string{group},
	})
	require.NoError(w.t, err)
	return int(*out.AutoScalingGroups[0].DesiredCapacity)
}

func (w *world) awaitReplacement(instance awssim.Instance, stage store.Stage) (r store.Replacement) {
	w.t.Helper()
	w.eventually("the replacement of "+instance.ID+" is "+string(stage), func() bool {
		var err error
		r, err = w.table.Replacement(w.t.Context(), instance.ID)
		return err == nil && r.Stage != "" && (r.Stage == stage || !r.IsOpen())
	})
	require.Equal(w.t, stage, r.Stage, r.Reason)
	return r
}

func TestReplaceShowsItsPlanAndBringsTheNewNodeFirstInTheSameZone(t *testing.T) {
	w := start(t, scene{
		settings: fmt.Sprintf("roll: {nodeRoles: [%q]}\nlaunch: {readyTimeout: 4s}", nodeRole),
		groups:   []awssim.GroupSpec{withRole(workers, 2), group("full", 1), group("bad", 1)},
	})
	sick := w.first()
	w.updateGroup(workers, autoscaling.UpdateAutoScalingGroupInput{AvailabilityZones: []string{"us-east-1f", sick.Zone}})
	unblock := w.runBlocked("cart", sick)
	require.Contains(t, w.ctl(1, "replace", "--yes", sick.PrivateDNS), "--ignore-blockers")
	unblock()
	w.eventually("the budget has room", func() bool { return w.drainctl("plan", sick.ID).code == 0 })
	w.typed = "n\n"
	require.Regexp(t, `(?s)evict +default/cart.*new node +comes first, in `+sick.Zone+`.*Replace 1 node\?.*nothing was replaced`,
		w.ctl(1, "replace", sick.PrivateDNS, sick.ID))
	w.ctl(1, "replace", "--yes", "no-such-node")
	require.Empty(t, w.Cloud.Calls("LaunchInstances"))

	w.typed = "y\n"
	said := w.ctl(0, "replace", sick.PrivateDNS, "--wait")
	next := w.newest(workers)
	require.Contains(t, said, "replaced by "+next.ID)
	require.Equal(t, sick.Zone, next.Zone)
	require.True(t, w.record(sick).StartedAt.After(w.launchRecord(next).StartedAt))
	require.Equal(t, store.Ready, w.launchRecord(next).Outcome)
	require.Equal(t, 2, w.desired(workers))
	require.Contains(t, w.ctl(1, "replace", "--yes", sick.ID), "none of this installation's groups")

	// A bad image costs no node, and a group at its maximum has no room for one more.
	spared, last := w.newest("bad"), w.newest("full")
	w.release("bad", awssim.BadImage)
	w.updateGroup("full", autoscaling.UpdateAutoScalingGroupInput{MaxSize: new(int32(1))})
	said = w.ctl(1, "replace", "--yes", "--wait", "--json", spared.ID, last.ID)
	require.Contains(t, said, "since the group is at its maximum size")
	require.Contains(t, w.awaitAlert("replace-failed", spared.ID), "was not Ready after 4s")
	require.Equal(t, w.newest("full").ID, w.awaitReplacement(last, store.Replaced).NewID)
	require.Empty(t, w.inService("bad", awssim.BadImage))
	require.Equal(t, []awssim.Instance{spared}, w.inService("bad", awssim.GoodImage))
	require.Equal(t, []int{1, 1}, []int{w.desired("bad"), w.desired("full")})
}

func TestReplaceUndoesExactlyItsOwnOneAfterCrashesAndBesideAnAutoscaler(t *testing.T) {
	w := start(t, scene{
		settings: "functionTimeout: 4s", sweep: time.Second,
		groups: []awssim.GroupSpec{group("crashes", 2), group("grows", 2), group("reset", 2)},
		boot:   func(m *kubelet.Machine) { m.ReadyAfter = 3 * time.Second },
	})
	web := manifest.App{Name: "web", Replicas: 3, Spread: true}
	w.run(web, web.MaxUnavailable(1), web.Deployment())
	old := w.newest("crashes")
	require.Contains(t, w.ctl(0, "roll", "plan", "--force"), "Deployment default/web: stays up, within budget default/web")
	w.Cloud.OnCall("LaunchInstances", w.Functions["replacer"].Kill)
	w.Cloud.OnCall("TerminateInstanceInAutoScalingGroup", w.Functions["replacer"].Kill)
	// The command dies with the function, and nobody runs it again.
	w.drainctl("replace", "--yes", old.ID)
	w.awaitReplacement(old, store.Replaced)
	require.Equal(t, 2, w.desired("crashes"))
	require.Equal(t, 1, w.launches())
	require.Len(t, w.Cloud.Calls("TerminateInstanceInAutoScalingGroup"), 1)

	// One autoscaler adds two to what it has read. The other writes back the size that it had cached.
	grows, reset := w.newest("grows"), w.newest("reset")
	w.ctl(0, "replace", "--yes", grows.ID, reset.ID)
	w.resize("grows", 5)
	w.resize("reset", 2)
	require.Regexp(t, grows.ID+` .* booting `, w.ctl(0, "status"))
	w.awaitReplacement(grows, store.Replaced)
	w.awaitReplacement(reset, store.Replaced)
	require.Equal(t, []int{4, 2}, []int{w.desired("grows"), w.desired("reset")})
}

func TestReplaceWaitsOutAFreezeAndThenLooksAtItsNewNodeAgain(t *testing.T) {
	w := start(t, scene{
		settings: "launch: {readyTimeout: 8s}", sweep: time.Second, boot: func(m *kubelet.Machine) { m.ReadyAfter = 4 * time.Second },
	})
	old := w.first()
	w.ctl(0, "replace", "--yes", old.ID)
	w.ctl(0, "freeze", "--reason", "an incident")
	w.awaitReplacement(old, store.Terminating)
	revive := w.silence(w.newest(workers))
	w.ctl(0, "unfreeze")
	w.awaitReplacement(old, store.Booting)
	require.Empty(t, w.Cloud.Calls("TerminateInstanceInAutoScalingGroup"))
	revive()
	w.awaitReplacement(old, store.Replaced)
}
