package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/drainstate"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/process"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// withLocalDisk makes a bound PVC whose volume is tied to the instance by that label.
func (w *world) withLocalDisk(name string, on awssim.Instance, label string) func(*corev1.PodSpec) {
	w.t.Helper()
	w.patchNode(on, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, label, on.PrivateDNS))
	w.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
		capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /mnt/data},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}}}`,
		name, label, on.PrivateDNS))
	return w.claim(name)
}

// follow runs the kubectl command with which a piece of advice ends.
func (w *world) follow(advice string) {
	w.t.Helper()
	kubectl, err := process.Tool("kubectl")
	require.NoError(w.t, err)
	_, arguments, found := strings.Cut(advice, ": kubectl ")
	require.True(w.t, found, advice)
	cmd := exec.CommandContext(w.t.Context(), "sh", "-c", "kubectl "+arguments)
	cmd.Env = []string{"KUBECONFIG=" + w.Plane.Kubeconfig, "HOME=" + w.dir, "PATH=" + filepath.Dir(kubectl)}
	said, err := cmd.CombinedOutput()
	require.NoError(w.t, err, string(said))
}

func TestWhatHappensToEachWorkloadIsWhatPlanSaid(t *testing.T) {
	w := start(t, scene{
		settings: "drain: {waitAnnotations: [cluster-autoscaler.kubernetes.io/safe-to-evict]}",
		groups:   []awssim.GroupSpec{group(workers, 3)},
	})
	instance := w.first()
	here := func(name string, replicas int) manifest.App {
		return manifest.App{Name: name, Replicas: replicas, Prefer: instance.PrivateDNS}
	}
	marked := func(safe string) map[string]string {
		return map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": safe}
	}
	w.addOperators(instance)
	pinned := manifest.App{Name: "pinned", Replicas: 1, Edit: selectNode(instance)}
	w.run(pinned, pinned.Deployment())
	local, oneDisk, careful, shut := here("local", 1), here("one-disk", 2), here("careful", 2), here("shut", 2)
	local.Edit, careful.MinReadySeconds = w.withLocalDisk("local", instance, corev1.LabelHostname), 2
	// Its two pods can share their disk only on one node, so they are given one other to go to.
	mount := w.withDisk("shared")
	oneDisk.Edit = func(spec *corev1.PodSpec) { mount(spec); spec.NodeSelector = map[string]string{"rack": "a"} }
	for _, inRack := range w.Cloud.Members(workers)[:2] {
		w.patchNode(inRack, `{"metadata":{"labels":{"rack":"a"}}}`)
	}
	w.run(local, local.StatefulSet())
	w.apply(careful.MaxUnavailable(1), shut.MaxUnavailable(0))
	unsurged := here("unsurged", 1)
	unsurged.Annotations = noSurge
	for _, app := range []manifest.App{here("solo", 1), unsurged, here("pair", 2), oneDisk, careful, shut, strictlySpread("spread", 6)} {
		w.run(app, app.Deployment())
	}
	w.runBlocked("lonely", instance)
	w.runOn(instance, "safe", marked("true"))
	w.runOn(instance, "unsafe", marked("false"))

	got := w.drainctl("plan", "--json", instance.ID)
	require.Equal(t, 1, got.code)
	var plan admin.Plan
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &plan))
	said, lowest := map[string]drain.Effect{}, map[string]func() int{}
	for _, outlook := range plan.Workloads {
		app := strings.TrimSuffix(filepath.Base(outlook.Workload), "runner-1")
		app = cmp.Or(app, "runner")
		said[app], lowest[app] = outlook.Effect, w.watchReady(manifest.App{Name: app})
	}
	require.Equal(t, map[string]drain.Effect{
		"pair": drain.StaysUp, "careful": drain.StaysUp, "spread": drain.StaysUp, "rollout": drain.StaysUp, "solo": drain.StaysUp,
		"unsurged": drain.Down, "one-disk": drain.Down, "local": drain.LosesData, "shut": drain.Blocked, "lonely": drain.Blocked,
		"postgres": drain.Waits, "kafka": drain.Waits, "vm": drain.Waits, "step": drain.Waits, "manager": drain.Waits,
		"runner": drain.NotReplaced, "workflow": drain.NotReplaced, "osd": drain.NotReplaced, "pinned": drain.Blocked,
		"finalized": drain.NotReplaced, "safe": drain.NotReplaced, "unsafe": drain.Finishes,
	}, said)
	text := w.ctl(1, "plan", instance.ID)
	for _, line := range []string{
		"Deployment default/pair: stays up", "Deployment default/unsurged: down until its replacement is Ready",
		"Deployment default/shut: blocked by budget default/shut", "StatefulSet default/local: loses data", "It has maxUnavailable: 0",
	} {
		require.Contains(t, text, line)
	}

	w.terminate(instance)
	isLeft := func(app string) bool {
		return slices.ContainsFunc(w.ready(app), func(pod corev1.Pod) bool { return pod.Spec.NodeName == instance.PrivateDNS })
	}
	stays := []drain.Effect{drain.Blocked, drain.Finishes, drain.LosesData}
	for app, effect := range said {
		if !slices.Contains(stays, effect) {
			w.eventually(app+" has left", func() bool { return !isLeft(app) })
		}
	}
	for app, effect := range said {
		require.Equal(t, slices.Contains(stays, effect), isLeft(app), app)
	}
	require.Contains(t, w.ctl(0, "status"), "the data of PVC default/local would be lost")
	for _, advice := range slices.CompactFunc(plan.Blockers, func(a, b drainstate.Blocker) bool { return a.Fix == b.Fix }) {
		if len(advice.Budgets) > 0 {
			w.follow(advice.Fix)
		}
	}
	w.ctl(0, "retry", instance.ID, "--accept-data-loss", "--ignore-blockers")
	said["pinned"] = drain.NotReplaced
	w.follow("End it: kubectl annotate pod unsafe sandbox/exit-after=1ms")
	record := w.awaitClosed(instance)
	require.Equal(t, store.DataLost, record.Outcome)
	require.Equal(t, plan.LocalPVCs, record.Drain.LocalPVCs)
	require.Contains(t, w.awaitAlert("data-loss", instance.ID), "default/local")
	require.Empty(t, w.alerts("not-recovered", instance.ID), "no replacement is awaited that cannot come")

	for app, effect := range said {
		switch effect {
		case drain.StaysUp, drain.Blocked:
			require.Positive(t, lowest[app](), app)
		case drain.Down:
			require.Zero(t, lowest[app](), app)
			require.NotEmpty(t, w.ready(app), app)
		case drain.NotReplaced, drain.LosesData:
			require.Zero(t, lowest[app](), app)
			require.Equal(t, app == "runner", len(w.ready(app)) > 0, "only a runner has a successor, of another owner: "+app)
		default:
			// What was waited for either moved with no gap, or had nowhere to go.
			require.Equal(t, len(w.ready(app)) > 0, lowest[app]() > 0, app)
		}
	}
}

func TestClusterFullOfOperatorsRollsWithDefaultSettingsAndNoAlert(t *testing.T) {
	w := start(t, scene{groups: []awssim.GroupSpec{group(workers, 3)}})
	old := w.Cloud.Members(workers)
	w.addOperators(old[0])
	careful, spread := manifest.App{Name: "careful", Replicas: 2, Spread: true, MinReadySeconds: 3}, strictlySpread("spread", 9)
	w.run(careful, careful.MaxUnavailable(1), careful.Deployment())
	w.run(spread, spread.Deployment())
	lowest := map[string]func() int{}
	for _, app := range []string{"postgres", "kafka", "vm", "rollout", "careful", "spread"} {
		lowest[app] = w.watchReady(manifest.App{Name: app})
	}

	outages, _ := w.expose(careful)

	w.release(workers, newImage)
	require.Contains(t, w.ctl(0, "roll", "plan"), "budget default/primary allows no disruption; an operator is expected to relax the budget")
	w.roll(0, "start")
	for _, instance := range old {
		require.Equal(t, store.Drained, w.awaitClosed(instance).Outcome)
	}
	w.awaitRoll(workers, store.Succeeded)
	w.requireNoAlerts()
	for app, count := range lowest {
		require.Positive(t, count(), app)
	}
	require.Empty(t, w.logged("the step failed and will be tried again"))
	require.Empty(t, w.requests("/daemon/eviction"))
	require.Zero(t, outages.Load())
}

func TestNamedBudgetRefusesNoRoll(t *testing.T) {
	w := start(t, scene{settings: "roll: {auto: true, ignoreBudgets: [default/named]}", groups: []awssim.GroupSpec{group(workers, 1)}})
	instance := w.first()
	unblock := w.runBlocked("named", instance)
	w.release(workers, newImage)
	w.awaitWaiting(instance, "budget default/named allows no disruption")
	unblock()
	w.awaitRoll(workers, store.Succeeded)
}

func TestAdviceOpensBudgetsOfOddShapes(t *testing.T) {
	w := start(t, scene{})
	instance := w.first()
	numberless := manifest.App{Name: "numberless", Replicas: 2, Prefer: instance.PrivateDNS}
	byName := manifest.App{Name: "by-name", Replicas: 1, Prefer: instance.PrivateDNS}
	w.run(numberless, numberless.Deployment())
	w.run(byName, byName.StatefulSet())
	w.runOn(instance, "bare", nil)
	const budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s, namespace: default}, spec: {%s}}"
	w.apply(manifest.App{Name: "bare"}.MaxUnavailable(1), fmt.Sprintf(budget, "numberless", "selector: {matchLabels: {app: numberless}}"),
		fmt.Sprintf(budget, "by-name", "minAvailable: 1, selector: {matchLabels: {statefulset.kubernetes.io/pod-name: by-name-0}}"))
	var plan admin.Plan
	w.eventually("all four pods are said to be blocked", func() bool {
		return json.Unmarshal([]byte(w.drainctl("plan", "--json", instance.ID).stdout), &plan) == nil && len(plan.Blockers) == 4
	})
	for _, blocker := range plan.Blockers {
		w.follow(blocker.Fix)
	}
	w.terminate(instance)
	w.awaitEnding(instance, store.Drained)
}
