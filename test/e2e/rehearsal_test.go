package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func slowlyReady(m *kubelet.Machine) { m.JoinAfter, m.ReadyAfter = time.Second, 4*time.Second }

// rehearse starts one that is to fail. At its end it gives each failed check, and what it saw, on a line.
func (w *world) rehearse(group string) (failures func() string) {
	end := w.begin("doctor", "--rehearse", group, "--yes", "--json")
	return func() (failed string) {
		w.t.Helper()
		got := end()
		var report admin.Rehearsal
		require.NoError(w.t, json.Unmarshal([]byte(got.stdout), &report), got.stderr)
		require.Equal(w.t, 1, got.code, got.stdout)
		require.NotContains(w.t, got.stdout+got.stderr, awssim.Account)
		for _, finding := range report.Findings {
			if finding.Result == store.Fail {
				failed += finding.Check + ": " + finding.Saw + "\n"
			}
		}
		return failed + report.Error
	}
}

func (w *world) awaitRehearsal(group string, stage store.Stage) store.Replacement {
	w.t.Helper()
	return w.awaitReplacement(awssim.Instance{ID: store.RehearsalOf(group)}, stage)
}

func TestRehearsalPassesAndTouchesOnlyItsOwnInstanceEvenAfterCtrlC(t *testing.T) {
	w := start(t, scene{groups: []awssim.GroupSpec{group(workers, 2), group("left", 1)}, boot: slowlyReady, sweep: 2 * time.Second})
	before, left := w.Cloud.Members(workers), w.Cloud.Members("left")
	// This pod would take the first Node that has room.
	waiting := manifest.App{Name: "waiting", Replicas: 1}
	for _, instance := range append(w.Cloud.Members(workers), left...) {
		w.patchNode(instance, `{"spec":{"unschedulable":true}}`)
	}
	w.apply(waiting.Deployment())

	require.Regexp(t, `(?s)adds one instance to workers.*cost .*m7g.large.*nothing was launched`, w.ctl(1, "doctor", "--rehearse", workers))
	require.Zero(t, w.launches())

	interrupted := w.drainctlCommand(t.Context(), "doctor", "--rehearse", "left", "--yes")
	var parting strings.Builder
	interrupted.Stderr = &parting
	require.NoError(t, interrupted.Start())
	w.awaitRehearsal("left", store.Booting)
	require.NoError(t, interrupted.Process.Signal(os.Interrupt))
	require.Error(t, interrupted.Wait())
	require.Contains(t, parting.String(), "restores the group's size")

	w.typed = "y\n"
	said := w.ctl(0, "doctor", "--rehearse", workers)
	require.Equal(t, 15, strings.Count(said, "\npass  "))
	require.Contains(t, said, "0 pods evicted")
	require.NotContains(t, said, awssim.Account)
	w.awaitRehearsal("left", store.Replaced)
	require.Equal(t, before, w.Cloud.Members(workers))
	require.Equal(t, left, w.Cloud.Members("left"))
	require.Equal(t, []int{2, 1}, []int{w.desired(workers), w.desired("left")})
	require.Len(t, w.Cloud.Calls("TerminateInstanceInAutoScalingGroup"), 2)
	require.Empty(t, w.evictions())
	w.requireNoAlerts()
}

func TestRehearsalIsRefusedWhereItCouldDoHarmAndARollWaitsForOne(t *testing.T) {
	warm := group("warm", 1)
	warm.WarmPool = true
	w := start(t, scene{
		groups:        []awssim.GroupSpec{group(workers, 1), warm, group("full", 1), external("db", 1), group("rolling", 1)},
		groupSettings: map[string]string{"db": withVolume("db")},
	})
	w.updateGroup("full", autoscaling.UpdateAutoScalingGroupInput{MaxSize: new(int32(1))})
	w.release("rolling", awssim.BadImage)
	w.release(workers, awssim.BadImage)
	w.roll(0, "start", "rolling")
	for name, why := range map[string]string{
		"warm": "does not say which instance it has added", "full": "maximum size", "db": "attachments", "rolling": "middle of a roll",
		"other": "is not managed by this installation", "": "is not managed",
	} {
		require.Contains(t, w.ctl(1, "doctor", "--yes", "--rehearse", name), why)
	}
	require.Empty(t, w.Cloud.Calls("LaunchInstances"))

	w.roll(0, "cancel", "rolling")
	rehearsing := w.drainctlCommand(t.Context(), "doctor", "--rehearse", workers, "--yes")
	require.NoError(t, rehearsing.Start())
	t.Cleanup(func() { _ = rehearsing.Wait() })
	w.awaitRehearsal(workers, store.Booting)
	w.roll(0, "start", workers)
	w.eventually("the roll waits", func() bool { return w.rollOf(workers).Reason == "waiting for a rehearsal in workers" })
}

func TestRehearsalFailsEachCheckThatAWSBelies(t *testing.T) {
	w := start(t, scene{
		groups:        []awssim.GroupSpec{group(workers, 1), withRole("denied", 1), group("bad", 1), group("reset", 1), group("grows", 1)},
		groupSettings: map[string]string{"bad": "launch: {readyTimeout: 4s}"}, boot: slowlyReady, sweep: 2 * time.Second,
	})
	w.denied = true
	w.release("bad", awssim.BadImage)
	w.Cloud.SetQuirks(awssim.Quirks{NoAction: "Nothing is pending", UserRequest: "an API call", RedeliveryIsAHop: true})
	w.recursion = true
	require.Regexp(t, `LaunchInstances adds an instance.*roll.nodeRoles.*\n.*nothing was launched`, w.rehearse("denied")())

	// An autoscaler writes back the size that it had cached, and Auto Scaling would then take the oldest instance.
	oldest := w.newest("reset")
	w.Cloud.OnCall("LaunchInstances", func() { w.resize("reset", 1) })
	reset := w.rehearse("reset")
	w.eventually("it has launched", func() bool { return len(w.Cloud.Calls("SetDesiredCapacity")) > 0 })
	worded, bad, grows := w.rehearse(workers), w.rehearse("bad"), w.rehearse("grows")
	w.awaitRehearsal("grows", store.Booting)
	w.resize("grows", 3)
	// Its drain would otherwise give it five minutes to join.
	w.Cloud.Crash(w.awaitRehearsal("bad", store.Draining).NewID)

	require.Regexp(t, `waits on no hook.*Nothing is pending.*\n.*used token.*Nothing is pending.*\n`+
		`.*cause.*an API call.*\n.*recursion: 1\d of 20`, worded())
	require.Regexp(t,
		`The Node registers.*has not registered\n.*passes the gate: not-ready(?s:.*)drains the Node.*: (never-joined|already-gone)`,
		bad())
	require.NotContains(t, grows(), "size back", "the scale-out was someone else's")
	require.Equal(t, 2, w.desired("grows"))
	require.Contains(t, reset(), "raises the desired capacity: the desired capacity was 1 before the launch, and then 1")
	require.Equal(t, []awssim.Instance{oldest}, w.Cloud.Members("reset"))
	require.Equal(t, []int{1, 1, 1}, []int{w.desired(workers), w.desired("bad"), w.desired("denied")})
}

func TestRehearsalTellsOfLostMessagesAndOfAnInstanceThatItCannotTakeBack(t *testing.T) {
	w := start(t, scene{
		groups: []awssim.GroupSpec{external(workers, 1)}, groupSettings: map[string]string{workers: "role: external"}, sweep: time.Second,
	})
	// The launch hook sends to no queue. The sweep would repair that within a second, if it could.
	w.Cloud.Fail("autoscaling:PutLifecycleHook", http.StatusBadRequest, "Unreachable", "no route")
	w.Cloud.PutHook(awssim.HookSpec{
		Group: workers, Name: "asg-drainer-demo-launch", Transition: awssim.Launching, Heartbeat: time.Hour, DefaultResult: "CONTINUE",
	})
	w.Cloud.DropNextHook()
	restore := w.Cloud.Fail("sqs:ChangeMessageVisibility", http.StatusBadRequest, "Unreachable", "no route")
	failed := w.rehearse(workers)
	w.awaitRehearsal(workers, store.Draining)
	restore()
	require.Regexp(t, `launch hook's message arrives: only the sweep.*\n.*termination hook's message arrives: only the sweep.*\n`+
		`A shortened visibility.*deliveries: 1,`, failed())

	w.denied = true
	w.Cloud.Fail("autoscaling:TerminateInstanceInAutoScalingGroup", http.StatusForbidden, "AccessDenied", "by an SCP of "+awssim.Account)
	require.Regexp(t, `by an SCP of <account>\n.*is still there. Run: aws autoscaling terminate`, w.rehearse(workers)())
	require.Contains(t, w.awaitAlert("rehearsal-left", workers), w.newest(workers).ID)
}
