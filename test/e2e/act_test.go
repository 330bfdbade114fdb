package e2e

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/asg-drainer/asg-drainer/events"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/controlplane"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// patience bounds each wait. It is far longer than any should take.
const patience = 120 * time.Second

// The placeholders in the samples.
const (
	sampleInstance = "i-0123456789abcdef0"
	sampleToken    = "c4a81f6d-2e95-4b37-8d0c-f15b7e3a9620"
)

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for limit := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		require.True(w.t, time.Now().Before(limit), "gave up waiting until %s", what)
	}
}

func (w *world) first() awssim.Instance { return w.Cloud.Members(workers)[0] }

func (w *world) apply(manifests ...string) {
	w.t.Helper()
	require.NoError(w.t, w.Plane.Apply(w.t.Context(), strings.Join(manifests, "\n---\n")))
}

// run applies the manifests and waits for the app's pods.
func (w *world) run(app manifest.App, manifests ...string) {
	w.t.Helper()
	w.apply(manifests...)
	w.awaitReady(app)
}

func (w *world) awaitReady(app manifest.App) {
	w.t.Helper()
	if err := w.AwaitReady(w.t.Context(), app.Name, max(1, app.Replicas)); err != nil {
		pods, listErr := w.kube.CoreV1().Pods("").List(w.t.Context(), metav1.ListOptions{})
		require.NoError(w.t, listErr, err.Error())
		for _, pod := range pods.Items {
			w.t.Log(pod.Name, pod.Spec.NodeName, pod.Status.Phase, pod.Status.Conditions)
		}
		w.t.Fatal(err)
	}
}

var noSurge = map[string]string{"asg-drainer/surge": "false"}

func withoutSurge(annotations map[string]string) map[string]string {
	maps.Copy(annotations, noSurge)
	return annotations
}

// runBlocked puts a pod on the instance that its budget never lets go.
func (w *world) runBlocked(name string, on awssim.Instance) (unblock func()) {
	w.t.Helper()
	app := manifest.App{Name: name, Replicas: 1, Prefer: on.PrivateDNS, Annotations: noSurge}
	w.run(app, app.MinAvailable(name, 1), app.Deployment())
	require.Equal(w.t, on.PrivateDNS, w.ready(name)[0].Spec.NodeName)
	return func() { w.apply(app.MinAvailable(name, 0)) }
}

func (w *world) ready(app string) []corev1.Pod {
	w.t.Helper()
	pods, err := w.Ready(w.t.Context(), app)
	require.NoError(w.t, err)
	return pods
}

func (w *world) watchReady(app manifest.App) (lowest func() int) {
	w.t.Helper()
	lowest, err := w.WatchReady(w.t.Context(), app.Name)
	require.NoError(w.t, err)
	return lowest
}

func (w *world) podsOn(instance awssim.Instance) (names []string) {
	w.t.Helper()
	list, err := w.kube.CoreV1().Pods("").List(w.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + instance.PrivateDNS})
	require.NoError(w.t, err)
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return names
}

func (w *world) node(instance awssim.Instance) *corev1.Node {
	w.t.Helper()
	node, err := w.kube.CoreV1().Nodes().Get(w.t.Context(), instance.PrivateDNS, metav1.GetOptions{})
	require.NoError(w.t, err)
	return node
}

func (w *world) patchNode(instance awssim.Instance, patch string) {
	w.t.Helper()
	_, err := w.kube.CoreV1().Nodes().Patch(w.t.Context(), instance.PrivateDNS, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(w.t, err)
}

// terminate has the group shrink by these instances.
func (w *world) terminate(instances ...awssim.Instance) {
	w.t.Helper()
	for _, instance := range instances {
		require.NoError(w.t, sandbox.Terminate(w.t.Context(), w.Cloud, instance.ID, true))
	}
}

// sample returns a file of events/, about this instance and its open action.
func (w *world) sample(name string, instance awssim.Instance) string {
	w.t.Helper()
	text, err := events.Samples.ReadFile(name)
	require.NoError(w.t, err)
	pairs := []string{sampleInstance, instance.ID, "2026-11-02T08:15:30", time.Now().UTC().Format("2006-01-02T15:04:05")}
	if token := w.Cloud.Token(instance.ID, terminateHook); token != "" {
		pairs = append(pairs, sampleToken, token)
	}
	return strings.NewReplacer(pairs...).Replace(string(text))
}

func (w *world) awaitQuietQueue() {
	w.t.Helper()
	w.eventually("the drain queue is empty", func() bool { return len(w.Cloud.Messages(drainQueue)) == 0 })
}

func (w *world) record(instance awssim.Instance) store.Record {
	w.t.Helper()
	record, err := w.table.Record(w.t.Context(), event.Terminating, instance.ID)
	require.NoError(w.t, err)
	return record
}

// awaitWaiting waits until the record says that it is waiting for this.
func (w *world) awaitWaiting(instance awssim.Instance, text string) (record store.Record) {
	w.t.Helper()
	w.eventually("the record says: "+text, func() bool {
		record = w.record(instance)
		return strings.Contains(record.Waiting, text)
	})
	return record
}

func (w *world) awaitOutcome(
	read func(awssim.Instance) store.Record, instance awssim.Instance, outcome store.Outcome,
) (record store.Record) {
	w.t.Helper()
	w.eventually("the action of "+instance.ID+" ends", func() bool {
		record = read(instance)
		return !record.EndedAt.IsZero()
	})
	require.Equal(w.t, outcome, record.Outcome, record.Detail)
	return record
}

func (w *world) awaitEnding(instance awssim.Instance, outcome store.Outcome) store.Record {
	w.t.Helper()
	record := w.awaitOutcome(w.record, instance, outcome)
	require.Empty(w.t, w.Cloud.Token(instance.ID, terminateHook))
	return record
}

func (w *world) requireHeld(instance awssim.Instance) {
	w.t.Helper()
	require.Equal(w.t, "Terminating:Wait", w.Cloud.Instance(instance.ID).Lifecycle)
}

// awaitHeartbeats waits for that many more successful heartbeats on the instance's action.
func (w *world) awaitHeartbeats(instance awssim.Instance, more int) {
	w.t.Helper()
	token := w.Cloud.Token(instance.ID, terminateHook)
	require.NotEmpty(w.t, token)
	count := func() int {
		return len(slices.DeleteFunc(w.Cloud.Calls("RecordLifecycleActionHeartbeat"), func(call awssim.Call) bool {
			return call.Error != "" || (!call.Mentions(token) && !call.Mentions(instance.ID))
		}))
	}
	wanted := count() + more
	w.eventually("heartbeats go on", func() bool { return count() >= wanted })
}

// requests returns what the functions have asked of the API server, for URIs that hold the text.
func (w *world) requests(text string) []controlplane.Request {
	w.t.Helper()
	requests, err := w.Plane.Requests()
	require.NoError(w.t, err)
	return slices.DeleteFunc(requests, func(r controlplane.Request) bool { return !strings.Contains(r.URI, text) })
}

// evictions returns the evictions that the API server carried out, in order.
func (w *world) evictions() []controlplane.Request {
	w.t.Helper()
	done := slices.DeleteFunc(w.requests("/eviction"), func(r controlplane.Request) bool {
		return r.Response.Code != 201 || strings.Contains(string(r.Body), "dryRun")
	})
	slices.SortFunc(done, func(a, b controlplane.Request) int { return a.Time.Compare(b.Time) })
	return done
}

func (w *world) logged(message string) []sandbox.LogLine {
	return slices.DeleteFunc(w.Log("drainer"), func(line sandbox.LogLine) bool { return line.Msg != message })
}

func stopAfter(d string) map[string]string { return map[string]string{"sandbox/stop-after": d} }

func readyAfter(d string) map[string]string { return map[string]string{"sandbox/ready-after": d} }

// pinTo binds a pod to the instance's Node without the scheduler.
func pinTo(instance awssim.Instance) func(*corev1.PodSpec) {
	return func(spec *corev1.PodSpec) { spec.NodeName = instance.PrivateDNS }
}

// alerts returns the published alerts of one kind about an instance or group.
func (w *world) alerts(kind, about string) (texts []string) {
	for _, sent := range w.Cloud.Notifications("asg-drainer-demo-alerts") {
		if sent.Tells(kind, about) {
			texts = append(texts, sent.Message)
		}
	}
	return texts
}

func (w *world) awaitAlert(kind, about string) string {
	w.t.Helper()
	w.eventually("the alert "+kind+" is sent", func() bool { return len(w.alerts(kind, about)) > 0 })
	return w.alerts(kind, about)[0]
}

func (w *world) isAllClear(kind, about string) bool {
	return slices.ContainsFunc(w.Cloud.Notifications("asg-drainer-demo-alerts"), func(sent awssim.Notification) bool {
		return maps.Equal(sent.Attributes, map[string]string{"severity": "clear", "kind": kind, "about": about})
	})
}

func (w *world) awaitAllClear(kind, about string) {
	w.t.Helper()
	w.eventually("the all-clear of "+kind+" is sent", func() bool { return w.isAllClear(kind, about) })
}

// isClearAfterASweep is for a page that outlasts its action.
func (w *world) isClearAfterASweep(kind, about string) bool {
	require.NoError(w.t, w.sweepReplacer())
	return w.isAllClear(kind, about)
}

// awaitClosed waits until nothing more will be done for the instance.
func (w *world) awaitClosed(instance awssim.Instance) (record store.Record) {
	w.t.Helper()
	w.eventually("the record of "+instance.ID+" is closed", func() bool {
		record = w.record(instance)
		return !record.ClosedAt.IsZero()
	})
	return record
}

// runOn puts a pod with no controller on the instance.
func (w *world) runOn(instance awssim.Instance, name string, annotations map[string]string) {
	w.t.Helper()
	app := manifest.App{Name: name, Edit: pinTo(instance), Annotations: annotations}
	w.run(app, app.Pod())
}

// occupyTurn has the instance take a turn and keep it, by evicting a pod whose replacement is slow to start.
func (w *world) occupyTurn(instance awssim.Instance) (free func()) {
	w.t.Helper()
	app := manifest.App{Name: "occupier", Prefer: w.newest(workers).PrivateDNS, Annotations: withoutSurge(readyAfter("1h"))}
	app = w.place(app, instance)
	w.terminate(instance)
	w.awaitEnding(instance, store.Drained)
	return func() { w.startReplacements(app, 1) }
}

func (w *world) resize(group string, size int) {
	w.t.Helper()
	require.NoError(w.t, sandbox.Resize(w.t.Context(), w.Cloud, group, size))
}
