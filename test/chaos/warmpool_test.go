package chaos

import (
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
)

func (w *world) nodeOfDB() string {
	db, err := w.kube.CoreV1().Pods("default").Get(w.t.Context(), "db-0", metav1.GetOptions{})
	require.NoError(w.t, err)
	return db.Spec.NodeName
}

// releaseIntoWarmPool sends the worker that has the pod db-0 to its warm pool undrained.
func (w *world) releaseIntoWarmPool() awssim.Instance {
	leaving := w.protectAllButDB()
	w.must("freeze", "--for", "1h", "--reason", "to keep the pods on the node")
	require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 2))
	time.Sleep(30 * time.Second)
	w.observer.Doom(leaving.ID)
	w.must("release", leaving.ID, "--yes")
	w.must("unfreeze")
	return leaving
}

// protectAllButDB makes the instance that runs the db the next one to be scaled in, and returns it.
func (w *world) protectAllButDB() awssim.Instance {
	members := w.cloud.Members(workers)
	at := slices.IndexFunc(members, func(i awssim.Instance) bool { return i.PrivateDNS == w.nodeOfDB() })
	leaving := members[at]
	w.protect(idsOf(slices.Delete(members, at, at+1))...)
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
		// Kubernetes waits six minutes before it detaches the volume.
		time.Sleep(9 * time.Minute)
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
	watch := misreport(t, "DescribeAutoScalingInstances", ">InService<", ">Warmed:Stopped<", isBack.Load)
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
		require.Equal(t, returning.PrivateDNS, w.nodeOfDB())
	})
}

func TestPodsStayOnAMachineThatHibernatesInItsWarmPool(t *testing.T) {
	hibernates := misreport(t, "DescribeAutoScalingInstances", ">Warmed:Stopped<", ">Warmed:Hibernated<", func() bool { return true })
	direct(t, withDiskAndWarmPool(), hibernates, func(t *testing.T, w *world) {
		time.Sleep(3 * time.Minute)
		asleep := w.releaseIntoWarmPool()
		time.Sleep(3 * time.Minute)
		require.Equal(t, asleep.PrivateDNS, w.nodeOfDB())
		require.Contains(t, w.stored("terminate", asleep.ID), `"closedAt"`)
	})
}
