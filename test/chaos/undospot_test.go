package chaos

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// warn gives the instance a Spot warning, and the drainer time to act on it.
func (w *world) warn(id string) {
	w.observer.Doom(id)
	w.cloud.Interrupt(id, 0)
	time.Sleep(5 * time.Second)
}

func TestUndoOfARollMovesNoPodToANodeWithASpotWarning(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"cancel", "rollback"} {
		t.Run(command, func(t *testing.T) {
			acted(t, blueGreen(""), func(w *world) {
				w.beginRoll(newImage)
				w.awaitBake()
				for _, id := range w.inStandby()[:3] {
					w.warn(id)
				}
				w.must("roll", command)
				time.Sleep(20 * time.Minute)
				require.Empty(w.t, w.casualties())
				require.Equal(w.t, []int{4, 4, 0}, []int{w.desired(workers), len(w.cloud.Members(workers)), len(w.inStandby())})
				if command == "rollback" {
					require.Equal(w.t, store.Succeeded, w.roll(workers).State, w.roll(workers).Reason)
					require.Len(w.t, w.running(awssim.GoodImage), 4)
				}
			})
		})
	}
}

func TestCancelledReplacementKeepsItsNewNodeIfTheOldOneHasASpotWarning(t *testing.T) {
	s := plain()
	s.block(s.apps[0])
	acted(t, s, func(w *world) {
		old := w.cloud.Members(workers)[0].ID
		w.must("replace", old, "--yes", "--ignore-blockers")
		w.awaitStage(old, store.Draining)
		added := w.replacement(old).NewID
		w.warn(old)
		w.must("replace", "--cancel", old)
		time.Sleep(5 * time.Minute)
		require.Equal(w.t, "InService", w.cloud.Instance(added).Lifecycle)
		require.Empty(w.t, w.node(w.cloud.Instance(added)).Spec.Taints)
		require.False(w.t, w.replacement(old).IsOpen(), w.replacement(old).Reason)
	})
}

func TestUndoneDrainLeavesANodeWithASpotWarningCordoned(t *testing.T) {
	acted(t, plain(), func(w *world) {
		drained := w.cloud.Members(workers)[0]
		w.must("drain", drained.ID, "--yes", "--wait")
		w.warn(drained.ID)
		w.must("drain", "--undo", drained.ID)
		time.Sleep(30 * time.Second)
		require.True(w.t, w.node(drained).Spec.Unschedulable)
	})
}
