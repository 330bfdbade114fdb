// Package drain evicts the pods of one Node, driven by watches. It knows nothing of AWS.
//
// The caller runs a loop: Pass sends what is due and reports what is left, and Wait sleeps until
// something changes.
package drain

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

const (
	// slowTimer backs the watches up: a refusal is tried again after that long even if nothing has
	// changed. Such tries are slowGap apart, however many budgets and pods refuse.
	slowTimer = time.Minute
	slowGap   = 15 * time.Second
	// gatherPerPod spaces the passes out. A pass costs time for each pod, and each pod that goes
	// brings about ten changes, so a pass for every change would grow with the square of the pods.
	gatherPerPod = 300 * time.Microsecond
	// gatherBehind spaces them out further for a node behind others, most of whose changes are those nodes' work.
	gatherBehind = 40 * time.Millisecond
)

// Options are the settings of one drain. The zero value evicts as kubectl drain does.
type Options struct {
	// KeepReady holds back the pods that would take a workload with no budget down.
	KeepReady bool
	// Surge restarts a one-replica Deployment elsewhere before its pod goes.
	Surge bool
	// WaitAnnotations mean the same as asg-drainer/wait-for-completion.
	WaitAnnotations []string
	// Topology is called only while a pod is Pending for where other pods are.
	Topology func(context.Context) (Topology, error)
}

// Journal is where a drain keeps what must outlast it.
type Journal struct {
	Progress *Progress
	// Save stores the progress. It is called before the evictions that the progress describes.
	Save func(context.Context) error
	Log  func() *slog.Logger
}

// Drain is a live view of one Node and its pods. Its methods belong to one goroutine.
type Drain struct {
	client   kubernetes.Interface
	name     string
	leaving  []Machine
	machines machineNames
	options  Options
	journal  Journal

	life             context.Context // The watches outlive each call, and end with Close. A plan has none.
	fail             context.CancelCauseFunc
	running, sending sync.WaitGroup
	changes          chan struct{}

	nodes       *cache[*corev1.Node]
	pods        *cache[*corev1.Pod]
	budgets     *cache[*policyv1.PodDisruptionBudget]
	selectors   parsedSelectors
	budgetPods  map[types.UID]*cache[*corev1.Pod]
	attachments *cache[*storagev1.VolumeAttachment]
	workloads   map[WorkloadID]*workload
	owners      map[types.UID]*workload
	disks       map[types.NamespacedName]disk
	topology    Topology
	topologyAt  time.Time
	services    []localService
	attempts    map[types.UID]*attempt
	slowTries   map[types.UID]time.Time
	setbacks    map[string]setback
	unsaved     bool
	wokeAt      time.Time
	gather      time.Duration

	mu      sync.Mutex
	answers []answer
	// selected opens one watch for each namespace and selector, however many workloads need it.
	selected map[[2]string]func() (*cache[*corev1.Pod], error)
}

func newDrain(client kubernetes.Interface, options Options, journal Journal) *Drain {
	return &Drain{
		client: client, options: options, journal: journal,
		changes:    make(chan struct{}, 1),
		selectors:  parsedSelectors{},
		budgetPods: map[types.UID]*cache[*corev1.Pod]{},
		workloads:  map[WorkloadID]*workload{},
		owners:     map[types.UID]*workload{},
		disks:      map[types.NamespacedName]disk{},
		slowTries:  map[types.UID]time.Time{},
		setbacks:   map[string]setback{},
		selected:   map[[2]string]func() (*cache[*corev1.Pod], error){},
		attempts:   map[types.UID]*attempt{},
	}
}

// Open starts to watch the machine's Node and its pods.
func Open(ctx context.Context, client kubernetes.Interface, machine Machine, options Options, journal Journal) (*Drain, error) {
	d, node := newDrain(client, options, journal), machine.Node
	d.name = node
	d.life, d.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	var opening errgroup.Group
	opening.Go(func() (err error) {
		d.nodes, err = follow[*corev1.Node](ctx, d, "the Node", client.CoreV1().Nodes(), selecting("metadata.name", node))
		return err
	})
	opening.Go(func() (err error) {
		d.pods, err = follow[*corev1.Pod](ctx, d, "the Node's pods", client.CoreV1().Pods(metav1.NamespaceAll), d.onNode())
		return err
	})
	if err := opening.Wait(); err != nil {
		d.Close()
		return nil, err
	}
	if node := d.Node(); node != nil {
		machine.Hostname, machine.Attached = node.Labels[corev1.LabelHostname], node.Status.VolumesAttached
	}
	d.leaving, d.machines = []Machine{machine}, namesOf(machine)
	return d, nil
}

func selecting(field, value string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(field, value).String()}
}

func (d *Drain) onNode() metav1.ListOptions { return selecting("spec.nodeName", d.name) }

// Close ends the watches and the requests in flight.
func (d *Drain) Close() {
	d.fail(context.Canceled)
	d.running.Wait()
	d.sending.Wait()
}

func (d *Drain) wake() {
	select {
	case d.changes <- struct{}{}:
	default:
	}
}

// Wait returns when anything watched has changed, or at the given time. It returns an error if a
// watch has failed, since the view can then no longer be trusted.
func (d *Drain) Wait(ctx context.Context, until time.Time) error {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-d.life.Done():
	case <-d.changes:
		time.Sleep(max(time.Duration(d.pods.size())*gatherPerPod, d.gather) - time.Since(d.wokeAt))
	case <-timer.C:
	}
	d.wokeAt = time.Now()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return context.Cause(d.life)
}

// Node returns the Node that now has the name, or nil.
func (d *Drain) Node() *corev1.Node {
	for _, node := range d.nodes.items() {
		return node
	}
	return nil
}

// IsEmpty asks the API server, not the watch, whether a pod that we wait for is on the Node. It
// catches one that was bound a moment ago.
func (d *Drain) IsEmpty(ctx context.Context) (bool, error) {
	list, err := d.client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, d.onNode())
	if err != nil {
		return false, fmt.Errorf("listing the Node's pods: %w", err)
	}
	return !slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool {
		return Takes(&pod) && !hasStopped(&pod) && !slices.Contains(d.journal.Progress.Left, podName(&pod))
	}), nil
}
