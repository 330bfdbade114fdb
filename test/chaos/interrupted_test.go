package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestDeadlineIsPausedWhileANodeIsParkedForItsWave(t *testing.T) {
	s := plain()
	s.functionTimeout, s.maxConcurrent = 15*time.Minute, 2
	var isParked, isQueueBack atomic.Bool
	// The parked node's message stays away, as it does when Lambda throttles its delivery.
	direct(t, s, sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if strings.Contains(string(wire.Copy(&in.Body)), `\"the other terminating nodes to be cordoned`) {
			isParked.Store(true)
		}
		if (action == "ChangeMessageVisibility" || action == "SendMessage") && !isQueueBack.Load() {
			return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
		}
		return nil
	}}, func(t *testing.T, w *world) {
		leaving := w.cloud.Members(workers)[:2]
		w.cloud.DropNextHook()
		s.replace(w, leaving)
		time.Sleep(s.deadline() + time.Minute)
		require.True(t, isParked.Load())
		isQueueBack.Store(true)
		time.Sleep(3 * time.Minute)
		require.Contains(t, w.stored("terminate", leaving[1].ID), `"outcome":"drained"`)
		require.NotContains(t, w.alerts(), "deadline")
	})
}

func TestInvocationThatWasTakenOverLeavesTheForcedDeletionsToTheNext(t *testing.T) {
	s := plain()
	s.block(s.apps[0])
	var isClusterAway, wasTakenOver atomic.Bool
	direct(t, s, sabotage{
		aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
			if action == "PutItem" && strings.Contains(string(wire.Copy(&in.Body)), `\"forced\":`) && !wasTakenOver.Swap(true) {
				return cloud.Refusal(in, http.StatusBadRequest, "ConditionalCheckFailedException")
			}
			return nil
		},
		kubernetes: func(*http.Request, wire.Kubernetes) *http.Response {
			if isClusterAway.Load() {
				return wire.Status(apierrors.NewServiceUnavailable("injected"))
			}
			return nil
		},
	}, func(t *testing.T, w *world) {
		// The drain first sees the pod when it is already due, so it could not record the deletion in advance.
		doomed := w.cloud.Members(workers)[0].ID
		isClusterAway.Store(true)
		w.observer.Doom(doomed)
		w.cloud.Interrupt(doomed, 0)
		time.Sleep(85 * time.Second)
		isClusterAway.Store(false)
		time.Sleep(3 * time.Minute)
		require.True(t, wasTakenOver.Load())
		require.Contains(t, w.stored("terminate", doomed), `"forced":["default/app-`)
	})
}

func TestNodeLeavesItsLoadBalancerAlthoughItsRecordSaysThatItHas(t *testing.T) {
	s := plain()
	s.addTargetGroup(10 * time.Second)
	s.incidents = []incident{{after: 2 * time.Minute, happen: func(w *world) {
		leaving := w.cloud.Members(workers)[:1]
		w.must("freeze", "--for", "20s", "--reason", "to hold the node")
		s.replace(w, leaving)
		time.Sleep(5 * time.Second)
		// This is what an invocation leaves that is killed between removing the label and storing the record.
		record, err := w.table().Record(w.t.Context(), event.Terminating, leaving[0].ID)
		require.NoError(w.t, err)
		record.Drain.ExcludedAt = time.Now().Add(-time.Hour)
		require.NoError(w.t, w.table().PutRecord(w.t.Context(), &record))
	}}}
	requireEnding(t, s, "terminate: drained", noStrike)
}

func TestInstanceWhoseMessageIsLostStillCountsAsBoundForTheWarmPool(t *testing.T) {
	for _, stale := range []string{"InService", "Standby", "Warmed:Stopped"} {
		t.Run(stale, func(t *testing.T) { loseMessageForWarmPool(t, stale) })
	}
}

func loseMessageForWarmPool(t *testing.T, stale string) {
	s := plain()
	s.warmPool = true
	var staleReads atomic.Int32
	isStale := func() bool { return staleReads.Add(-1) >= 0 }
	shown := misreport(t, "DescribeAutoScalingInstances", ">Warmed:Pending:Wait<", ">"+stale+"<", isStale)
	direct(t, s, shown, func(t *testing.T, w *world) {
		time.Sleep(3 * time.Minute)
		staleReads.Store(2)
		w.cloud.DropNextHook()
		require.NoError(t, sandbox.Resize(t.Context(), w.cloud, workers, 2))
		time.Sleep(5 * time.Minute)
		require.NotEmpty(t, w.anyTermination(func(r store.Record) bool { return r.Destination == "WarmPool" }))
	})
}

func TestVolumeGetsAnotherSnapshotAfterAnInstanceThatWasNeverSeenToHaveIt(t *testing.T) {
	s := plain()
	s.snapshots = 2
	var isAttached, isGone atomic.Bool
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		s.replaceMembers(w)
		w.until(isAttached.Load)
		time.Sleep(10 * time.Second)
		for _, instance := range w.cloud.Members("member-a") {
			w.kill(instance.ID)
		}
		isGone.Store(true)
		w.until(func() bool { return len(w.cloud.Calls("AttachVolume")) == 2 })
		require.Len(w.t, w.cloud.Calls("CreateSnapshot"), 2)
	}}}
	requireEnding(t, s, "terminate: drained", func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action == "DescribeVolumes" && isAttached.Load() && !isGone.Load() {
			return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
		}
		isAttached.CompareAndSwap(false, action == "AttachVolume")
		return nil
	})
}

func hideVolumes(isUnlistable *atomic.Bool) sabotage {
	return sabotage{kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
		if r.Resource == "persistentvolumes" && isUnlistable.Load() {
			return wire.Status(apierrors.NewInternalError(errors.New("injected")))
		}
		return nil
	}}
}

func TestLostLocalVolumeIsReportedThoughItCouldNotBeListedAtFirst(t *testing.T) {
	var isUnlistable atomic.Bool
	direct(t, plain(), hideVolumes(&isUnlistable), func(t *testing.T, w *world) {
		dead := w.cloud.Members(workers)[0]
		require.NoError(t, w.plane.Apply(t.Context(), manifest.LocalDisk("cache", dead.PrivateDNS)))
		isUnlistable.Store(true)
		w.kill(dead.ID)
		time.Sleep(5 * time.Minute)
		isUnlistable.Store(false)
		time.Sleep(time.Minute)
		require.Contains(t, w.alerts(), "cannot leave the machine: default/cache")
	})
}

func TestFailedReplacementIsAnnouncedBeforeItsEndingIsStored(t *testing.T) {
	s := sized(3, "")
	s.autoRoll = false
	var wasSilent atomic.Bool
	direct(t, s, sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action == "PutItem" && strings.Contains(string(wire.Copy(&in.Body)), `\"state\":\"failed\"`) {
			// Nothing looks at an ended replacement again, so a crash after this write would lose the alert.
			wasSilent.Store(!strings.Contains(fmt.Sprint(cloud.Notifications(stack+"-alerts")), "could not be replaced"))
		}
		return nil
	}}, func(t *testing.T, w *world) {
		id := w.cloud.Members(workers)[0].ID
		w.release(workers, awssim.BadImage)
		w.must("replace", id, "--yes")
		w.awaitStage(id, store.NotReplaced)
		require.False(t, wasSilent.Load())
	})
}

func TestLocalVolumeThatIsLostAfterADrainByHandIsReported(t *testing.T) {
	s := plain()
	s.onDeadline = "terminate"
	var isUnlistable atomic.Bool
	direct(t, s, hideVolumes(&isUnlistable), func(t *testing.T, w *world) {
		holder := w.cloud.Members(workers)[0]
		require.NoError(t, w.plane.Apply(t.Context(), manifest.LocalDisk("cache", holder.PrivateDNS)))
		w.must("drain", holder.ID, "--yes", "--wait")
		isUnlistable.Store(true)
		s.replace(w, []awssim.Instance{holder})
		time.Sleep(s.deadline() + 3*time.Minute)
		isUnlistable.Store(false)
		time.Sleep(time.Minute)
		require.Contains(t, w.alerts(), "cannot leave the machine: default/cache")
	})
}
