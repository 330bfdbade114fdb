package chaos

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// These tests are about instances that come back. In the first two, a Node that has long been Ready loses our label, and
// leaves again before AWS shows it as a target.

// leaveAndReturn drains a worker that comes back, and returns it as soon as the drain has ended.
func (w *world) leaveAndReturn() awssim.Instance {
	instance := w.cloud.Members(workers)[0]
	w.cloud.ReplaceRootVolume(instance.ID)
	w.insist(100*time.Millisecond, func() error {
		if documents[store.Record](w, "terminate")[instance.ID].EndedAt.IsZero() {
			return errors.New("it is not drained")
		}
		return nil
	})
	return instance
}

func TestNodeThatHasComeBackIsSeenOutOfItsTargetGroupAgain(t *testing.T) {
	// The gate lifts the label, or the sweep does if the gate has given up first.
	for lifter, outage := range map[string]time.Duration{"gate": 3 * time.Minute, "sweep": 8 * time.Minute} {
		t.Run(lifter, func(t *testing.T) {
			t.Parallel()
			s, registration := plain(), new(lagging)
			s.addTargetGroup(10 * time.Second)
			var isDown atomic.Bool
			s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
				instance := w.leaveAndReturn()
				isDown.Store(true)
				time.Sleep(outage)
				isDown.Store(false)
				w.awaitTarget(instance.ID, "healthy")
				registration.begin()
				time.Sleep(5 * time.Second)
				s.replace(w, []awssim.Instance{instance})
			}}}
			result := playBriefly(t, s, sabotage{
				aws: registration.hideTargets,
				kubernetes: func(*http.Request, wire.Kubernetes) *http.Response {
					if isDown.Load() {
						return wire.Status(apierrors.NewServiceUnavailable("injected"))
					}
					return nil
				},
			})
			require.Empty(t, result.violations)
			require.Equal(t, 1, result.counts["ending of terminate: drained"], result.counts)
			require.Equal(t, lifter == "sweep", result.counts["ending of launch: not-ready"] == 1, result.counts)
		})
	}
}

func TestNodeThatWasPutBackWhileItsRecordCouldNotBeStoredIsSeenOutAgain(t *testing.T) {
	s, registration := plain(), new(lagging)
	s.addTargetGroup(10 * time.Second)
	s.block(s.apps[0])
	var isUnstorable atomic.Bool
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		leaving := w.cloud.Members(workers)[:1]
		s.replace(w, leaving)
		w.awaitTarget(leaving[0].ID, "")
		w.must("freeze", "--for", "1h", "--reason", "a frozen node gives up its turn")
		w.awaitTarget(leaving[0].ID, "healthy")
		registration.begin()
		time.Sleep(10 * time.Second)
		require.True(w.t, isUnstorable.Swap(false))
		s.mends[0](w)
		w.must("unfreeze")
	}}}
	t.Parallel()
	result := playBriefly(t, s, sabotage{
		aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
			if action == "PutItem" && isUnstorable.Load() && bytes.Contains(wire.Copy(&in.Body), []byte(`"terminate"`)) {
				return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
			}
			return registration.hideTargets(cloud, in, action)
		},
		kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
			if r.Verb == "patch" && bytes.Contains(r.Body, []byte(`"asg-drainer/excluded-by":null`)) {
				isUnstorable.Store(true)
			}
			return nil
		},
	})
	require.Empty(t, result.violations)
	require.Equal(t, 1, result.counts["ending of terminate: drained"], result.counts)
}

// releaseIntoWarmPool sends the worker that has the pod db-0 to its warm pool undrained.
func (w *world) releaseIntoWarmPool() awssim.Instance {
	members := w.cloud.Members(workers)
	db, err := w.kube.CoreV1().Pods("default").Get(w.t.Context(), "db-0", metav1.GetOptions{})
	require.NoError(w.t, err)
	at := slices.IndexFunc(members, func(i awssim.Instance) bool { return i.PrivateDNS == db.Spec.NodeName })
	leaving := members[at]
	w.protect(idsOf(slices.Delete(members, at, at+1))...)
	w.must("freeze", "--for", "1h", "--reason", "to keep the pods on the node")
	require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 2))
	time.Sleep(30 * time.Second)
	w.observer.Doom(leaving.ID)
	w.must("release", leaving.ID, "--yes")
	w.must("unfreeze")
	return leaving
}

func withDiskAndWarmPool() *scenario {
	s := plain()
	s.warmPool = true
	volume, mount := manifest.Disk("db")
	s.others += volume + manifest.App{Name: "db", Replicas: 1, Edit: mount}.StatefulSet()
	return s
}

func TestPodsThatStopWithTheirMachineInAWarmPoolRunElsewhere(t *testing.T) {
	direct(t, withDiskAndWarmPool(), sabotage{}, func(t *testing.T, w *world) {
		time.Sleep(3 * time.Minute)
		before := w.serving()
		stopped := w.releaseIntoWarmPool()
		uid := w.node(stopped).UID
		time.Sleep(3 * time.Minute)
		require.Contains(t, w.stored("terminate", stopped.ID), `"destination":"WarmPool"`)
		require.Equal(t, before, w.serving())

		require.NoError(t, sandbox.Resize(t.Context(), w.cloud, workers, 4))
		time.Sleep(3 * time.Minute)
		node := w.node(stopped)
		require.Equal(t, uid, node.UID)
		require.Empty(t, node.Spec.Taints)
		require.False(t, node.Spec.Unschedulable)
	})
}

func TestPodsStayOnAMachineThatIsBackFromItsWarmPoolButLooksStopped(t *testing.T) {
	var isBack atomic.Bool
	watch := misreport(t, "DescribeInstances", ">running<", ">stopped<", isBack.Load)
	var isClusterAway atomic.Bool
	watch.kubernetes = func(*http.Request, wire.Kubernetes) *http.Response {
		if isClusterAway.Load() {
			return wire.Status(apierrors.NewServiceUnavailable("injected"))
		}
		return nil
	}
	direct(t, withDiskAndWarmPool(), watch, func(t *testing.T, w *world) {
		time.Sleep(3 * time.Minute)
		returning := w.releaseIntoWarmPool()
		isClusterAway.Store(true)
		w.until(func() bool { return w.cloud.Instance(returning.ID).Lifecycle == "Warmed:Stopped" })
		require.NoError(t, sandbox.Resize(t.Context(), w.cloud, workers, 4))
		time.Sleep(2 * time.Minute)
		isBack.Store(true)
		isClusterAway.Store(false)
		time.Sleep(2 * time.Minute)
		db, err := w.kube.CoreV1().Pods("default").Get(t.Context(), "db-0", metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, returning.PrivateDNS, db.Spec.NodeName)
	})
}
