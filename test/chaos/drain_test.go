package chaos

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// besideANewGroup has every pod on the workers, and the script begin once the group batch has two nodes of that image.
func besideANewGroup(t *testing.T, s *scenario, image string, script func(w *world, old []awssim.Instance)) {
	s.batchNodes, s.groupSettings, s.editBatch = 1, "  - name: "+batch+"\n", func(g *awssim.GroupSpec) { g.Size, g.Image = 0, image }
	acted(t, s, func(w *world) {
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, batch, 2))
		time.Sleep(2 * time.Minute)
		script(w, w.cloud.Members(workers))
	})
}

func TestDrainEmptiesAGroupTerminatesNothingAndCanBeUndone(t *testing.T) {
	besideANewGroup(t, plain(), newImage, func(w *world, old []awssim.Instance) {
		require.Contains(w.t, w.must("drain", "--group", workers, "--yes", "--wait"), "workers: 3 pods to evict")
		time.Sleep(time.Hour)
		require.Equal(w.t, old, w.cloud.Members(workers))
		for _, instance := range old {
			require.True(w.t, w.node(instance).Spec.Unschedulable)
			require.Contains(w.t, w.node(instance).Annotations, noScaleDown)
			require.Equal(w.t, "1 pod evicted", w.awaitStage(instance.ID, store.Emptied).Reason, "no pod has moved twice")
		}
		require.Empty(w.t, w.cloud.Notifications(stack+"-alerts"))
		w.must("drain", "--group", workers, "--undo")
		w.requireAsItWas(old)
	})
}

func TestDrainStopsWhenEvictedPodsDoNotComeBack(t *testing.T) {
	s := plain()
	s.auto = true
	besideANewGroup(t, s, awssim.CrashingImage, func(w *world, old []awssim.Instance) {
		said := w.drainctl("drain", "--group", workers, "--yes", "--wait")
		require.False(w.t, said.succeeded)
		require.Contains(w.t, said.text, "did not come back")
		time.Sleep(time.Hour)
		require.Equal(w.t, 2, w.serving())
		require.Contains(w.t, w.alerts(), "drainctl drain --undo")
		w.must("drain", "--undo")
		for _, instance := range old {
			require.False(w.t, w.node(instance).Spec.Unschedulable)
		}
	})
}

func TestNextNodeWaitsForTheFailingReplacementOfADrainThatWasUndone(t *testing.T) {
	t.Parallel()
	for name, isQueued := range map[string]bool{"with a turn": false, "queued for one": true} {
		t.Run(name, func(t *testing.T) {
			s := plain()
			s.auto = !isQueued
			besideANewGroup(t, s, awssim.CrashingImage, func(w *world, old []awssim.Instance) {
				next := func() store.Record { return documents[store.Record](w, "terminate")[old[1].ID] }
				w.must("drain", old[0].ID, "--yes")
				time.Sleep(time.Minute)
				require.Equal(w.t, 2, w.serving())
				require.NoError(w.t, sandbox.Terminate(w.t.Context(), w.cloud, old[1].ID, true))
				time.Sleep(20 * time.Second)
				w.must("drain", old[0].ID, "--undo")
				time.Sleep(3 * time.Minute)
				require.Zero(w.t, next().Drain.Evicted, next().Waiting)
				time.Sleep(s.recoveryTimeout())
				require.Equal(w.t, store.Drained, next().Outcome, "the wait is bounded")
			})
		})
	}
}

func TestDrainThatIsBlockedForcesNothingHoweverLongItLasts(t *testing.T) {
	s := plain()
	s.block(s.apps[0])
	besideANewGroup(t, s, newImage, func(w *world, old []awssim.Instance) {
		require.Contains(w.t, w.drainctl("drain", old[0].ID, "--yes").text, "--ignore-blockers")
		w.must("drain", old[0].ID, "--yes", "--ignore-blockers")
		time.Sleep(10 * time.Minute)
		require.Contains(w.t, w.alerts(), "is held until you act")
		require.Contains(w.t, w.drainctl("release", old[0].ID, "--yes").text, "nothing to release")
		w.must("extend", old[0].ID, "100h")
		require.Regexp(w.t, old[0].ID+` .* none +evict`, w.must("status"))
		w.must("uninstall")
		w.must("uninstall", "--undo")
		w.requireAsItWas(old)
	})
}

func TestScaleInTakesOverADrainThatIsUnderWay(t *testing.T) {
	s := plain()
	s.apps[0].Annotations = map[string]string{"sandbox/ready-after": "30s"}
	besideANewGroup(t, s, newImage, func(w *world, old []awssim.Instance) {
		w.must("drain", "--group", workers, "--yes")
		time.Sleep(45 * time.Second)
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 0))
		for _, instance := range old {
			w.awaitStage(instance.ID, store.CalledOff)
			require.Equal(w.t, "1 pod evicted", documents[store.Record](w, "terminate")[instance.ID].Detail)
		}
		require.Empty(w.t, w.cloud.Notifications(stack+"-alerts"))
	})
}

func TestReplayDrainsNothingOnceTheOrderHasBeenUndone(t *testing.T) {
	besideANewGroup(t, plain(), newImage, func(w *world, old []awssim.Instance) {
		w.must("drain", old[0].ID, "--yes", "--wait")
		w.must("drain", old[0].ID, "--undo")
		w.cloud.Send(drainQueue, hookMessage(old[0].ID, ""))
		w.requireAsItWas(old)
	})
}

func TestDrainThatIsReleasedBeforeItsHookIsSeenEndsAsReleased(t *testing.T) {
	s := plain()
	s.autoRoll = false
	s.block(s.apps[0])
	var isDown atomic.Bool
	outage := refuse("RecordLifecycleActionHeartbeat", func(string) bool { return isDown.Load() })
	direct(t, s, outage, func(t *testing.T, w *world) {
		id := w.cloud.Members(workers)[0].ID
		w.must("drain", id, "--yes", "--ignore-blockers")
		time.Sleep(time.Minute)
		isDown.Store(true)
		require.NoError(t, sandbox.Terminate(t.Context(), w.cloud, id, false))
		time.Sleep(5 * time.Second)
		w.must("release", id, "--yes")
		time.Sleep(time.Minute)
		isDown.Store(false)
		time.Sleep(10 * time.Minute)
		require.Equal(t, store.Released, documents[store.Record](w, "terminate")[id].Outcome)
	})
}
