// Package kubesim is a small Kubernetes in memory, for runs under a fake clock, where the real
// control plane cannot go. It has Nodes, pods and their usual controllers, budgets and CSI volumes.
package kubesim

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

// controllerLag is how long the controllers take to act on a change.
const controllerLag = 50 * time.Millisecond

type object interface {
	metav1.Object
	runtime.Object
}

// change is one write. Its place in the log, counted from 1, is its resource version.
type change struct {
	resource string
	kind     watch.EventType
	object   object
}

// Cluster is an http.RoundTripper. Stored objects are never changed in place.
type Cluster struct {
	mu sync.Mutex
	// objects is keyed by resource and name: there is one namespace.
	objects map[string]map[string]object
	// apps has the pods again, by their label app and their name.
	apps map[string]map[string]*corev1.Pod
	log  []change
	// compacted is the oldest version from which a watch can start.
	compacted int
	// changed is closed and replaced whenever a watch should look again.
	changed   chan struct{}
	restarts  int
	down      bool
	closed    bool
	scheduled bool

	machines   map[string]kubelet.Machine
	running    map[string]*corev1.Pod
	casualties []kubelet.Casualty
	// unusedSince is when each VolumeAttachment lost its last pod.
	unusedSince map[string]time.Time
}

// New returns an empty cluster.
func New() *Cluster {
	return &Cluster{
		objects: map[string]map[string]object{}, apps: map[string]map[string]*corev1.Pod{}, unusedSince: map[string]time.Time{},
		changed: make(chan struct{}), machines: map[string]kubelet.Machine{}, running: map[string]*corev1.Pod{},
	}
}

func (c *Cluster) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// after runs work under the lock once the delay has passed.
func (c *Cluster) after(delay time.Duration, work func()) {
	time.AfterFunc(delay, func() {
		defer c.lock()()
		if !c.closed {
			work()
		}
	})
}

func (c *Cluster) signal() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// write takes an object that nobody else has.
func (c *Cluster) write(kind watch.EventType, o object) {
	kinds, _, _ := scheme.Scheme.ObjectKinds(o)
	o.GetObjectKind().SetGroupVersionKind(kinds[0])
	plural, _ := meta.UnsafeGuessKindToResource(kinds[0])
	o.SetResourceVersion(strconv.Itoa(len(c.log) + 1))
	if c.objects[plural.Resource] == nil {
		c.objects[plural.Resource] = map[string]object{}
	}
	if earlier := c.objects[plural.Resource][o.GetName()]; earlier != nil {
		o.SetUID(earlier.GetUID())
	} else {
		kind = watch.Added
		o.SetUID(types.UID("uid-" + o.GetResourceVersion()))
		o.SetCreationTimestamp(metav1.Now())
	}
	if c.objects[plural.Resource][o.GetName()] = o; kind == watch.Deleted {
		delete(c.objects[plural.Resource], o.GetName())
	}
	if pod, isPod := o.(*corev1.Pod); isPod {
		app := pod.Labels["app"]
		if c.apps[app] == nil {
			c.apps[app] = map[string]*corev1.Pod{}
		}
		if c.apps[app][pod.Name] = pod; kind == watch.Deleted {
			delete(c.apps[app], pod.Name)
		}
	}
	c.log = append(c.log, change{plural.Resource, kind, o})
	c.signal()
	if !c.scheduled {
		c.scheduled = true
		c.after(controllerLag, c.control)
	}
}

func (c *Cluster) put(o object) { c.write(watch.Modified, o) }

func (c *Cluster) remove(o object) { c.write(watch.Deleted, o.DeepCopyObject().(object)) }

// all returns a resource's objects by name.
func all[Object object](c *Cluster, resource string) (objects []Object) {
	for _, name := range slices.Sorted(maps.Keys(c.objects[resource])) {
		objects = append(objects, c.objects[resource][name].(Object))
	}
	return objects
}

// Apply creates or replaces the objects that package manifest renders.
func (c *Cluster) Apply(_ context.Context, manifests string) error {
	defer c.lock()()
	for text := range strings.SplitSeq(strings.TrimSuffix(manifests, "\n---\n"), "\n---\n") {
		decoded, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), []byte(text))
		if err != nil {
			return err
		}
		deployment, isDeployment := decoded.(*appsv1.Deployment)
		if isDeployment {
			deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromString("25%"))}
		}
		if c.put(decoded.(object)); isDeployment {
			c.put(replicaSetOf(deployment))
		}
	}
	return nil
}

// Nodes are read past the API server, as by a controller with a cache.
func (c *Cluster) Nodes() []*corev1.Node {
	defer c.lock()()
	return all[*corev1.Node](c, "nodes")
}

// StopAPIServer ends every watch, and refuses connections.
func (c *Cluster) StopAPIServer() {
	defer c.lock()()
	c.down = true
	c.restarts++
	c.signal()
}

// StartAPIServer serves again, with no history.
func (c *Cluster) StartAPIServer(context.Context) error {
	defer c.lock()()
	c.down, c.compacted = false, len(c.log)
	return nil
}

// Close stops the controllers.
func (c *Cluster) Close() {
	c.StopAPIServer()
	defer c.lock()()
	c.closed = true
}
