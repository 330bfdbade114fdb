package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// silence stops the instance's kubelet, and does at once what the node controller would do after its grace period.
func (w *world) silence(instance awssim.Instance) (revive func()) {
	w.t.Helper()
	return w.silenceSince(instance, time.Now())
}

func (w *world) silenceSince(instance awssim.Instance, since time.Time) (revive func()) {
	w.t.Helper()
	w.patchNode(instance, `{"metadata":{"annotations":{"sandbox/kubelet":"stopped"}}}`)
	const unknown = `{"status":{"conditions":[{"type":"Ready","status":"Unknown","lastTransitionTime":%q}]}}`
	_, err := w.kube.CoreV1().Nodes().Patch(w.t.Context(), instance.PrivateDNS, types.StrategicMergePatchType,
		fmt.Appendf(nil, unknown, since.UTC().Format(time.RFC3339)), metav1.PatchOptions{}, "status")
	require.NoError(w.t, err)
	return func() { w.patchNode(instance, `{"metadata":{"annotations":{"sandbox/kubelet":null}}}`) }
}

func (w *world) inService(group, image string) []awssim.Instance {
	return slices.DeleteFunc(w.Cloud.Members(group), func(i awssim.Instance) bool { return i.Lifecycle != "InService" || i.Image != image })
}

// awaitCanary returns the group's first new instance, once an old one has been given up for it.
func (w *world) awaitCanary(group, image string) awssim.Instance {
	w.t.Helper()
	w.eventually("the canary of "+group+" is out", func() bool {
		roll := w.rollOf(group)
		return roll.IsRolling() && roll.Canary.IsOut()
	})
	return w.inService(group, image)[0]
}

// begin runs drainctl in the background.
func (w *world) begin(arguments ...string) (end func() outcome) {
	ended := make(chan outcome, 1)
	go func() { ended <- w.drainctl(arguments...) }()
	return func() outcome { return <-ended }
}

func (w *world) runDaemon(name string, nodes int, annotations map[string]string) {
	w.t.Helper()
	w.apply(manifest.App{Name: name, Annotations: annotations}.DaemonSet())
	w.eventually("the DaemonSet has its pods", func() bool {
		pods, err := w.kube.CoreV1().Pods("default").List(w.t.Context(), metav1.ListOptions{
			LabelSelector: "app=" + name, FieldSelector: "status.phase=Running",
		})
		return err == nil && len(pods.Items) == nodes
	})
}

var crashLoop = map[string]string{"sandbox/crash-loop": "true"}

func TestCanaryThatDiesCostsNoFurtherNode(t *testing.T) {
	// The canary's time is up before its silence has lasted long enough to be a failure.
	w := start(t, scene{
		settings: "roll: {autoRollback: false, canary: 25%, canaryTime: 4s, tolerance: 7s}", groups: []awssim.GroupSpec{group(workers, 4)},
	})
	w.release(workers, newImage)
	end := w.begin("roll", "start", "--wait")
	canary := w.awaitCanary(workers, newImage)
	w.silence(canary)

	waited := end()
	require.Equal(t, 1, waited.code)
	require.Contains(t, waited.stderr, "ended as failed: the new node "+canary.PrivateDNS+" ("+canary.ID+") has stopped being Ready")
	require.Contains(t, waited.stderr, "unhealthy: the new node")
	w.eventually("the instance that waited at the gate has gone", func() bool { return len(w.Cloud.Members(workers)) == 4 })
	require.Equal(t, 2, w.launches())
	require.Len(t, w.inService(workers, awssim.GoodImage), 3)
	require.Regexp(t, `workers +failed +1/4`, w.ctl(0, "status"))
}

func TestPodsThatFailOnlyOnNewNodesFailTheRoll(t *testing.T) {
	w := start(t, scene{
		settings:      "roll: {autoRollback: false, tolerance: 2s}",
		groups:        []awssim.GroupSpec{group("apps", 3), group("daemons", 2), group("bold", 2)},
		groupSettings: map[string]string{"apps": "roll: {canary: 30%, canaryTime: 0s}", "bold": "roll: {cancelOnTrouble: false, bakeTime: 1h}"},
	})
	// With no DaemonSet, only the pods that move to the canary can show it up.
	nodes := w.Cloud.Members("apps")
	w.place(manifest.App{Name: "web", Edit: needsWebLabel}, nodes...)
	w.release("apps", awssim.CrashingImage)
	end := w.begin("roll", "start", "apps", "--wait", "--ignore-blockers")
	canary := w.awaitCanary("apps", awssim.CrashingImage)
	// The next instance may join before the pod moves, and the scheduler could then choose either.
	w.patchNode(canary, webLabel)
	require.Equal(t, 1, end().code)
	reason := w.rollOf("apps").Reason
	require.Regexp(t, `^pod default/web-\S+ fails on the new node `+canary.PrivateDNS+` \(CrashLoopBackOff\), while 2 of its siblings`, reason)
	w.eventually("the group has its size", func() bool { return len(w.Cloud.Members("apps")) == 3 })
	good := w.inService("apps", awssim.GoodImage)
	require.Len(t, good, 2)
	require.Contains(t, w.ctl(1, "replace", "--yes", good[0].ID), "version 2, whose roll failed: pod default/web-")

	// A DaemonSet shows it at the gate, before any old node has gone. The other group's bad node is no sibling's excuse.
	w.apply(manifest.App{Name: "agent", Edit: inGroup("daemons")}.DaemonSet())
	require.NoError(t, w.AwaitReady(t.Context(), "agent", 2))
	old := w.Cloud.Members("daemons")
	w.release("daemons", awssim.CrashingImage)
	require.Contains(t, w.roll(1, "start", "daemons", "--wait").Rolls[0].Reason, "pod default/agent-")
	w.eventually("the bad instance has gone", func() bool { return slices.Equal(old, w.Cloud.Members("daemons")) })

	w.apply(manifest.App{Name: "agent"}.DaemonSet())
	require.NoError(t, w.AwaitReady(t.Context(), "agent", 6))
	// The next version has the same fault, which the last one's canary does not make pass for an old one.
	w.release("apps", awssim.CrashingImage)
	require.Contains(t, w.roll(1, "start", "apps", "--wait", "--ignore-blockers").Rolls[0].Reason, "pod default/agent-")
	require.Equal(t, good, w.inService("apps", awssim.GoodImage))

	w.release("bold", awssim.CrashingImage)
	require.Regexp(t, "UNPROTECTED +roll.cancelOnTrouble is false", w.ctl(0, "roll", "plan", "bold"))
	w.roll(0, "start", "bold")
	w.sweepUntil("the refresh has gone on, and the roll has failed", func() bool {
		return len(w.inService("bold", awssim.CrashingImage)) == 2 && w.rollOf("bold").State == store.Failed
	})
	require.Zero(t, w.cancellations("bold"))
	require.Contains(t, w.ctl(0, "roll", "pause", "bold"), "the refresh that went on is now cancelled")
	require.Equal(t, 1, w.cancellations("bold"))
}

func TestBlipsAndWhatWasBrokenBeforeFailNothing(t *testing.T) {
	w := start(t, scene{
		settings: "roll: {canary: 30%, promote: manual, tolerance: 6s}", sweep: time.Second,
		groups: []awssim.GroupSpec{group(workers, 3), group("other", 1)},
	})
	nodes, other := w.Cloud.Members(workers), w.Cloud.Members("other")[0]
	w.runDaemon("broken", 4, crashLoop)
	w.runDaemon("agent", 4, nil)
	// One replica is broken wherever it goes, and its siblings are well.
	w.place(manifest.App{Name: "limping", Annotations: crashLoop, Edit: inGroup(workers)}, nodes[0], other, other)
	w.annotate("limping-0", "sandbox/crash-loop", "true")
	w.eventually("it is broken", func() bool { return len(w.ready("limping")) == 2 })
	w.release(workers, newImage)
	w.roll(0, "start", workers)
	canary := w.awaitCanary(workers, newImage)
	awaitDoubt := func(text string) {
		t.Helper()
		w.eventually("the doubt is: "+text, func() bool {
			roll := w.rollOf(workers)
			require.True(t, roll.IsRolling(), roll.Reason)
			return strings.Contains(roll.Unhealthy, text) && (text != "" || roll.Unhealthy == "")
		})
	}
	w.awaitClosed(nodes[0])
	pods := w.podsOn(canary)
	require.True(t, slices.ContainsFunc(pods, func(name string) bool { return strings.HasPrefix(name, "limping-") }), pods)
	agent := pods[slices.IndexFunc(pods, func(name string) bool { return strings.HasPrefix(name, "agent-") })]

	w.annotate(agent, "sandbox/crash-loop", "true")
	awaitDoubt("pod default/" + agent + " fails")
	w.annotate(agent, "sandbox/crash-loop", "false")
	awaitDoubt("")
	revive := w.silence(canary)
	awaitDoubt("has stopped being Ready")
	revive()
	awaitDoubt("")

	// Spot takes the canary, and a scale-in takes the instance that follows it.
	w.Cloud.Interrupt(canary.ID, 115*time.Second)
	w.eventually("another has come", func() bool {
		return slices.ContainsFunc(w.inService(workers, newImage), func(i awssim.Instance) bool { return i.ID != canary.ID })
	})
	w.resize(workers, 4)
	w.awaitLifecycle(w.newest(workers), "InService")
	w.terminate(w.newest(workers))
	w.awaitSweeps(7)
	awaitDoubt("")
	w.roll(0, "promote", "--wait")
}

func TestNewNodeThatVanishesInTheBakeTimeFailsTheRoll(t *testing.T) {
	w := start(t, scene{
		settings: "roll: {autoRollback: false, maxGroups: 2, bakeTime: 1h, tolerance: 2s}", sweep: time.Second,
		groups: []awssim.GroupSpec{group("crashes", 1), group("deleted", 1)},
	})
	w.release("crashes", newImage)
	w.release("deleted", newImage)
	w.roll(0, "start")
	w.eventually("both are baking", func() bool { return w.rollOf("crashes").Gone()+w.rollOf("deleted").Gone() == 2 })
	w.eventually("it says so", func() bool { return strings.Contains(w.ctl(0, "roll", "status"), "in its bake time") })
	require.Contains(t, w.ctl(0, "roll", "pause"), "no further node to choose")
	crashed, deleted := w.newest("crashes"), w.newest("deleted")
	w.Cloud.Crash(crashed.ID)
	w.silence(deleted)
	require.NoError(t, w.kube.CoreV1().Nodes().Delete(t.Context(), deleted.PrivateDNS, metav1.DeleteOptions{}))
	require.Contains(t, w.awaitRoll("crashes", store.Failed).Reason, crashed.ID+") has vanished")
	require.Contains(t, w.awaitRoll("deleted", store.Failed).Reason, deleted.ID+" is in service, but has no Node")
}

func TestAlarmsRefuseAndFailARollButNotItsRollback(t *testing.T) {
	w := start(t, scene{settings: "roll: {autoRollback: false, canary: 50%, canaryTime: 1h, alarms: [errors, 'checkout: all']}"})
	w.release(workers, newImage)
	w.Cloud.PutAlarm("errors", "MetricAlarm", "INSUFFICIENT_DATA")
	require.Contains(t, w.roll(1, "start", "--force", "--ignore-blockers").Error, "checkout: all, in roll.alarms, does not exist")
	w.Cloud.PutAlarm("checkout: all", "CompositeAlarm", "ALARM")
	require.Contains(t, w.roll(1, "start").Error, "the alarm checkout: all is firing")
	w.roll(1, "plan")
	restore := w.Cloud.Fail("cloudwatch:DescribeAlarms", 400, "Throttling", "not now")
	require.Contains(t, w.roll(1, "start").Error, "the alarms in roll.alarms cannot be read")
	restore()
	require.Empty(t, w.Cloud.Calls("StartInstanceRefresh"))

	w.Cloud.PutAlarm("checkout: all", "CompositeAlarm", "OK")
	w.roll(0, "start")
	w.awaitCanary(workers, newImage)
	require.Regexp(t, `workers +refreshing .*Waiting at a checkpoint.*ends at .*roll promote.*no pod has run on the canary`,
		w.ctl(0, "status"))
	w.Cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
	require.Contains(t, w.awaitRoll(workers, store.Failed).Reason, "the alarm errors is firing")
	require.Len(t, w.inService(workers, awssim.GoodImage), 1)
	w.roll(0, "rollback", "--wait")
	require.Len(t, w.inService(workers, awssim.GoodImage), 2)
	w.awaitAllClear("roll-failed", workers)
}
