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
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/asg-drainer/asg-drainer/internal/drainstate"
)

const (
	// slowTimer is a fallback for the watches: a refused eviction is retried after that long even if nothing has changed.
	// These retries are at least slowGap apart, however many budgets and pods there are.
	slowTimer = time.Minute
	slowGap   = 15 * time.Second
)

// Options are the settings of one drain. The zero value evicts as kubectl drain does.
type Options struct {
	// KeepReady delays an eviction that would leave a workload with no budget without a Ready pod.
	KeepReady bool
	// Surge restarts a one-replica Deployment, so that its new pod is Ready before the old pod is removed.
	Surge bool
	// MaySurgeOn reports whether rbac.yaml can grant the permission to restart on that version of Kubernetes.
	MaySurgeOn func(gitVersion string) bool
	// EndsAtDeadline is true if the machine is terminated at its deadline. Only plans use it.
	EndsAtDeadline bool
	// Tolerance is how long a pod on a new node may fail, or a DaemonSet take to start there.
	Tolerance time.Duration
	// WaitAnnotations mean the same as asg-drainer/wait-for-completion.
	WaitAnnotations []string
	// Topology is called only while a pod is Pending because of a spread constraint or anti-affinity.
	Topology func(context.Context) (Topology, error)
	// If Targets is set, a pod counts as available only once it is a healthy load balancer target. TargetPatience limits
	// the wait for a target group that cannot be read, or in which none of the workload's pods is healthy. Plans use
	// neither.
	Targets        Targets
	TargetPatience time.Duration
	// Services lists the cluster's Services. Only plans use it.
	Services func(context.Context) ([]Service, error)
}

// Journal stores a drain's progress, so that a later invocation can continue it.
type Journal struct {
	Progress *drainstate.Progress
	// Save stores the progress. It is called before the evictions that the progress describes.
	Save func(context.Context) error
	// TakenOver is the error of a Save that finds another invocation at work on this drain.
	TakenOver error
	Log       func() *slog.Logger
}

// Drain empties one Node. Its methods belong to one goroutine.
type Drain struct {
	*view
	*requests
	options Options
	journal Journal
	unsaved bool
	// deletions has the latest attempt to delete each DaemonSet pod.
	deletions map[types.UID]lastTry
}

func newDrain(client kubernetes.Interface, options Options, journal Journal) *Drain {
	d := &Drain{view: newView(client), requests: newRequests(), options: options, journal: journal}
	d.readNodes, d.targets = options.Topology, newPodTargets(options, journal.Progress)
	d.foundVolume = func(name string) { d.note(&journal.Progress.Volumes, name) }
	return d
}

// Open starts to watch the machine's Node and its pods.
func Open(ctx context.Context, client kubernetes.Interface, machine Machine, options Options, journal Journal) (*Drain, error) {
	d, node := newDrain(client, options, journal), machine.Node
	d.name, d.deletions = node, map[types.UID]lastTry{}
	d.life, d.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	var opening errgroup.Group
	opening.Go(func() (err error) {
		d.nodes, err = follow[*corev1.Node](ctx, d.watches, "the Node", client.CoreV1().Nodes(), selecting("metadata.name", node))
		return err
	})
	opening.Go(func() (err error) {
		d.pods, err = follow[*corev1.Pod](ctx, d.watches, "the Node's pods", client.CoreV1().Pods(metav1.NamespaceAll), d.onNode())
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

// Close ends the watches, and gives the requests in flight a moment to be answered.
func (d *Drain) Close() {
	d.fail(context.Canceled)
	d.running.Wait()
	d.sending.Wait()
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
