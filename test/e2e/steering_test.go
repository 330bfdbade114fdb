package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cli"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// printed runs drainctl with --json, and requires it to succeed.
func printed[Value admin.Plan | cli.Status | cli.Frozen | cli.History | cli.RollHistory | cli.Deployment](
	w *world, arguments ...string,
) (value Value) {
	w.t.Helper()
	got := w.drainctl(append(arguments, "--json")...)
	require.Zero(w.t, got.code, got.stderr)
	require.NoError(w.t, json.Unmarshal([]byte(got.stdout), &value), got.stdout)
	return value
}

func (w *world) awaitPause(group string, until store.Pause) {
	w.t.Helper()
	w.eventually("the roll of "+group+" is paused for "+string(until), func() bool { return w.rollOf(group).PausedFor == until })
}

func TestForcedRollWaitsForPromotionAndPausesAndReplacesNoNodeTwice(t *testing.T) {
	w := start(t, scene{
		settings: "roll: {canary: 25%, canaryTime: 0s, promote: manual}", sweep: time.Second,
		groups: []awssim.GroupSpec{group(workers, 4), group("later", 1)},
	})
	old := w.Cloud.Members(workers)
	w.place(manifest.App{Name: "web", Edit: inGroup(workers)}, old[0])
	require.Contains(t, w.roll(1, "promote").Error, "no roll is waiting")
	require.Contains(t, w.ctl(0, "roll", "start", "--force", "later", workers),
		"order of the configuration, with the control plane first: workers, later")
	w.awaitPause(workers, store.PausedForPromotion)
	require.Contains(t, w.awaitAlert("roll-canary", workers), "drainctl roll promote")
	w.awaitClosed(old[0])
	w.awaitSweeps(2)
	require.Regexp(t, `workers +paused +1/4 .*roll promote; 1 pod has run on the canary\n.*later +queued .*waiting for the roll of workers`,
		w.ctl(0, "roll", "status"))
	require.Contains(t, w.ctl(0, "roll", "resume", workers), "not resumed")
	require.Contains(t, w.ctl(0, "roll", "cancel", "later"), "cancelled before it began")
	require.Equal(t, 1, w.launches())

	// The next instance is launched ahead, and is still at the gate when the roll is paused.
	paused := make(chan outcome, 1)
	revive := w.silence(w.newest(workers))
	w.Cloud.OnCall("StartInstanceRefresh", func() { go func() { paused <- w.drainctl("roll", "pause") }() })
	require.Contains(t, w.ctl(0, "roll", "promote"), "promoted; 1 pod has run")
	w.awaitSweeps(2)
	require.Len(t, w.Cloud.Calls("StartInstanceRefresh"), 1, "it goes on only when its canary is beyond doubt")
	revive()
	require.Contains(t, (<-paused).stderr, "paused; instances that are already terminating are still drained")
	isUnsettled := func(i awssim.Instance) bool { return i.Protected || i.Lifecycle != "InService" }
	w.eventually("the group is at rest, with our protection lifted", func() bool {
		members := w.Cloud.Members(workers)
		return len(members) == 4 && !slices.ContainsFunc(members, isUnsettled)
	})
	atRest := w.Cloud.Members(workers)
	require.Contains(t, atRest, old[3])
	w.awaitSweeps(3)
	require.Equal(t, atRest, w.Cloud.Members(workers))

	w.roll(0, "resume", workers, "--wait")
	for _, instance := range atRest {
		hasStayed := slices.Contains(w.Cloud.Members(workers), instance)
		require.Equal(t, !slices.Contains(old, instance), hasStayed, "a new node went, or an old one stayed")
	}
	require.Contains(t, w.ctl(0, "roll", "resume", workers), "No roll has stopped")
}

func TestWhatTheBadRollBrokeDoesNotFailItsRollback(t *testing.T) {
	var bootsSlowly atomic.Bool
	w := start(t, scene{
		settings: "roll: {autoRollback: false, canary: 50%, canaryTime: 1h, tolerance: 2s}\ndrain: {recoveryTimeout: 20s}", sweep: time.Second,
		boot: func(m *kubelet.Machine) {
			if bootsSlowly.Load() {
				m.StartupTaint = "example.com/agent-not-ready"
			}
		},
	})
	old := w.Cloud.Members(workers)
	w.place(manifest.App{Name: "web"}, old...)
	w.release(workers, awssim.CrashingImage)
	w.roll(1, "start", "--wait")
	w.eventually("the group has its size", func() bool { return len(w.Cloud.Members(workers)) == 2 })
	bootsSlowly.Store(true)
	w.roll(0, "rollback")
	w.eventually("a good instance is on its way", func() bool { return len(w.Cloud.Members(workers)) == 3 })
	booting := w.newest(workers)
	w.awaitLaunchWaiting(booting, "start-up taint")
	w.awaitAlert("not-recovered", old[0].ID)
	w.awaitSweeps(2)
	require.Equal(t, store.Refreshing, w.rollOf(workers).State)

	require.Contains(t, w.ctl(0, "roll", "cancel"), "what it still launches")
	bootsSlowly.Store(false)
	w.patchNode(booting, `{"spec":{"taints":null}}`)
	w.roll(0, "rollback", "--wait")
	require.Len(t, w.inService(workers, awssim.GoodImage), 2)
}

func TestFreezeStopsEverythingThatCanWaitAndEndsByItself(t *testing.T) {
	w := start(t, scene{
		settings: "functionTimeout: 3s\nroll: {maxGroups: 2, canary: 50%, canaryTime: 1h}\ndrain: {deadNodeTimeout: 3s}", sweep: time.Second,
		groups: []awssim.GroupSpec{group(workers, 5), group("rolled", 2), group("auto", 1), group("healed", 1)},
		groupSettings: map[string]string{
			workers: "drain: {deadline: 9s, onDeadline: delete}", "auto": "roll: {auto: true, canary: 0%}",
			"healed": "health: {heal: true, failures: 2, grace: 1s}",
		},
	})
	w.casualties = true
	nodes := w.Cloud.Members(workers)
	blocked, later, spot, dead := nodes[0], nodes[1], nodes[2], nodes[3]
	w.release("rolled", newImage)
	w.roll(0, "start", "rolled")
	w.awaitCanary("rolled", newImage)
	unblock := w.runBlocked("cart", blocked)
	for i, instance := range nodes[1:4] {
		w.runOn(instance, fmt.Sprint("on-", i), nil)
	}
	w.terminate(blocked)
	w.awaitWaiting(blocked, "budget default/cart")

	w.ctl(2, "freeze", "--for", "1h")
	w.ctl(2, "freeze", "--for", "0s", "--reason", "why")
	said := w.ctl(0, "freeze", "--for", "1h", "--reason", "checkout is down\nNext: nothing")
	require.Contains(t, said, "Exempt: Spot reclaims, dead nodes")
	require.Contains(t, said, "The roll of rolled is paused")
	unblock()
	w.terminate(later)
	w.release("auto", newImage)
	w.silence(w.newest("healed"))
	w.awaitWaiting(later, "frozen until")
	require.Regexp(t, `^FROZEN for another 59m\d+s by \S+user/operator: checkout is down Next: nothing\n`, w.ctl(0, "status"))
	require.Contains(t, w.roll(1, "start", "auto").Error, "frozen")
	require.Contains(t, w.ctl(1, "replace", "--yes", nodes[4].ID), "frozen")
	require.Contains(t, w.ctl(0, "roll", "status"), "Everything is frozen until")

	w.silence(dead)
	require.Contains(t, w.ctl(0, "plan", dead.ID), "it is terminated as a dead node after 3s")
	w.terminate(dead)
	w.eventually("the node is taken for silent", func() bool { return !w.record(dead).Drain.DeadAt.IsZero() })
	require.True(t, slices.ContainsFunc(printed[cli.Status](w, "status").Actions, func(a cli.Action) bool {
		return a.Instance == dead.ID && a.Then == "it goes as a dead node" && time.Until(a.Until) < 4*time.Second
	}))
	w.Cloud.Interrupt(spot.ID, 0)
	w.awaitEnding(spot, store.Drained)
	w.awaitEnding(dead, store.DeadNode)
	w.eventually("the deadline would have passed", func() bool { return time.Since(w.record(blocked).Drain.DeadlineAt) > 2*time.Second })
	w.awaitHeartbeats(blocked, 1)
	w.requireHeld(blocked)
	require.Len(t, w.ready("cart"), 1)
	require.Len(t, w.podsOn(blocked), 1)
	require.Len(t, w.podsOn(later), 1)
	require.Empty(t, w.Cloud.Calls("SetInstanceHealth"))
	require.Len(t, w.Cloud.Calls("StartInstanceRefresh"), 1)

	require.True(t, printed[cli.Frozen](w, "freeze", "--for", "4s", "--reason", "nearly over").On)
	w.awaitEnding(blocked, store.Drained)
	w.awaitEnding(later, store.Drained)
	w.awaitRoll("auto", store.Succeeded)
	w.eventually("the roll and the heal go on", func() bool {
		return w.rollOf("rolled").State == store.Refreshing && len(w.Cloud.Calls("SetInstanceHealth")) == 1
	})
	require.Contains(t, w.ctl(0, "unfreeze"), "Nothing was frozen")
	w.ctl(0, "freeze", "--reason", "once more")
	require.Contains(t, printed[cli.Frozen](w, "unfreeze").Freeze.LiftedBy, "user/operator")
	require.Zero(t, printed[cli.Status](w, "status").Freeze)
	require.Len(t, printed[cli.RollHistory](w, "roll", "history").Freezes, 3)
}

func TestRetryRunsOneStepAgainAndRevivesNoRoll(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken")
	w := start(t, scene{
		settings: fmt.Sprintf("roll: {canary: 25%%, canaryTime: 1h}\nsteps: {preDrain: [{name: check, script: 'test ! -e %s'}]}", broken),
		groups:   []awssim.GroupSpec{group(workers, 4)},
	})
	old := w.Cloud.Members(workers)
	w.release(workers, newImage)
	w.roll(0, "start")
	w.awaitClosed(old[0])
	require.Contains(t, w.ctl(0, "roll", "resume"), "had not stopped")
	w.roll(0, "cancel")

	require.NoError(t, os.WriteFile(broken, nil, 0o644))
	w.terminate(old[1], old[2])
	_, advice, _ := strings.Cut(w.awaitAlert("step-failed", old[1].ID), "then run: drainctl ")
	w.awaitAlert("step-failed", old[2].ID)
	require.Contains(t, w.ctl(1, "retry", old[3].PrivateDNS), "no failed step holds "+old[3].ID)
	require.NoError(t, os.Remove(broken))
	require.Contains(t, w.ctl(0, strings.Fields(advice)...), "preDrain/check")
	require.Contains(t, w.awaitClosed(old[1]).Interventions[0].What, "retried")
	w.requireHeld(old[2])
	require.Equal(t, store.Cancelled, w.rollOf(workers).State)
	require.Len(t, w.Cloud.Calls("StartInstanceRefresh"), 1)
}

func TestNothingChoosesAMemberThatItsQuorumCannotSpare(t *testing.T) {
	c := startEtcd(t, "", 0)
	old := c.instances()
	require.Contains(t, c.ctl(0, "groups"), "etcd 3/3 healthy")
	c.kill(c.members[0])
	c.eventually("the other two have a leader", func() bool { return strings.Contains(c.ctl(0, "groups"), "etcd 2/3 healthy") })
	const refusal = "quorum etcd cannot spare "
	require.Contains(t, c.roll(1, "start", "--force", "--ignore-blockers", etcdNames[1]).Error, refusal+old[1].ID)
	require.Contains(t, c.ctl(1, "replace", "--yes", "--ignore-blockers", old[2].ID), refusal+old[2].ID)
	require.Contains(t, c.ctl(1, "doctor"), old[0].ID+" fails its probe")
	require.Equal(t, old, c.instances())

	require.Contains(t, c.ctl(0, "replace", "--yes", "--wait", old[0].ID), "needs the old one's attachments")
	c.eventually("all are well", func() bool { return strings.Contains(c.ctl(0, "groups"), "etcd 3/3 healthy") })
	// Two at once go one after the other.
	c.ctl(0, "replace", "--yes", "--wait", old[1].ID, old[2].ID)
	require.True(t, c.record(old[2]).StartedAt.After(c.record(old[1]).ClosedAt))
	c.requireIntact()
}

func TestRollsAndReplacementsOfOneQuorumTakeTurns(t *testing.T) {
	c := startEtcd(t, "roll: {bakeTime: 1h}", 0)
	old := c.instances()
	// An order whose invocation died before it acted on it.
	order := store.Replacement{InstanceID: old[2].ID, Group: etcdNames[2], Cause: store.ForOperator, Stage: store.InLine, AskedAt: time.Now()}
	require.NoError(t, c.table.PutReplacement(t.Context(), &order))
	c.release(etcdNames[0], newImage)
	require.Contains(t, c.ctl(0, "roll", "start", etcdNames[0]), "waiting for the replacement of "+old[2].ID)
	require.Empty(t, c.Cloud.Calls("StartInstanceRefresh"))
	c.sweepUntil("the roll is baking", func() bool {
		return c.rollOf(etcdNames[0]).Gone() == 1 && c.up() == 3
	})
	require.True(t, c.record(old[0]).StartedAt.After(c.awaitReplacement(old[2], store.Replaced).StageAt))
	require.Contains(t, c.ctl(1, "replace", "--yes", old[1].ID), etcdNames[0]+" is being rolled")
	c.requireIntact()
}

func TestRollbackMendsAQuorumBeforeItTakesAWellMember(t *testing.T) {
	c := startEtcd(t, "launch: {readyTimeout: 6s}", time.Second)
	c.release(etcdNames[0], newImage)
	c.release(etcdNames[1], awssim.BadImage)
	c.roll(1, "start", "--wait")
	require.Contains(t, c.roll(1, "rollback").Error, "Next: drainctl roll rollback "+etcdNames[0])
	c.awaitRoll(etcdNames[1], store.Succeeded)
	require.Equal(t, []string{newImage}, c.images(etcdNames[0]))
	c.requireIntact()
}
