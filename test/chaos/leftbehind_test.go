package chaos

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// In these tests something else has an old node when a roll would choose it.

func TestRollForAgeReplacesANodeWhoseDrainIsUndoneAsItSettles(t *testing.T) {
	s := aging("")
	// This keeps the roll settling for a while.
	s.stepSettings = "steps: {interval: 30s}"
	unattended(t, s, func(w *world) {
		kept := w.cloud.Members(workers)[0].ID
		w.must("drain", kept, "--yes", "--wait")
		w.insist(10*time.Second, func() error { return w.unless(w.roll(workers).HasBegun()) })
		w.insist(2*time.Second, func() error { return w.unless(w.roll(workers).State == store.Settling) })
		w.must("drain", "--undo", kept)
		w.insist(3*time.Second, func() error { return w.unless(!w.roll(workers).State.IsUnderWay()) })
		require.Equal(w.t, store.Succeeded, w.roll(workers).State, w.roll(workers).Reason)
		require.NotContains(w.t, idsOf(w.cloud.Members(workers)), kept)
	})
}

func TestBlueGreenRollRenewsAnOldNodeThatIsScaledIntoTheWarmPool(t *testing.T) {
	s := blueGreen(", surge: 1%")
	s.warmPool = true
	acted(t, s, func(w *world) {
		w.beginRoll(newImage)
		w.insist(time.Second, func() error { return w.unless(len(w.cloud.Calls("EnterStandby")) == 3) })
		time.Sleep(2 * time.Second)
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 3))
		w.insist(3*time.Second, func() error { return w.unless(!w.roll(workers).State.IsUnderWay()) })
		require.Equal(w.t, store.Succeeded, w.roll(workers).State, w.roll(workers).Reason)
		for _, m := range w.cloud.Members(workers) {
			require.NotEqual(w.t, awssim.GoodImage, m.Image, m.Lifecycle)
		}
	})
}

func TestBlueGreenRollTakesOverAReplacementThatWasQueuedAsItBegan(t *testing.T) {
	acted(t, blueGreen(", surge: 1%"), func(w *world) {
		last := w.beginRoll(newImage)[3]
		w.until(func() bool { return w.roll(workers).IsChoosing() })
		// This is what drainctl replace stores if its check ran just before the roll began.
		order := store.Replacement{InstanceID: last.ID, Group: workers, Zone: last.Zone, Cause: store.ForOperator, Batch: "by hand"}
		isNew, err := w.table().Enqueue(w.t.Context(), order)
		require.NoError(w.t, err)
		require.True(w.t, isNew)
		w.requireRolled(4)
	})
}

func TestBlueGreenRollSaysWhyItLeavesANodeThatAnOperatorHasDrained(t *testing.T) {
	acted(t, blueGreen(""), func(w *world) {
		kept := w.cloud.Members(workers)[0].ID
		w.must("drain", kept, "--yes", "--wait")
		w.release(workers, newImage)
		require.Regexp(w.t, kept+" runs .*; drainctl drain holds it", w.refused("roll", "start", workers, "--wait"))
		w.must("drain", "--undo", kept)
		w.must("roll", "start", workers, "--wait")
		w.requireRolled(4)
	})
}

func TestBlueGreenRollReplacesANodeWhoseDrainIsUndoneAsItSettles(t *testing.T) {
	acted(t, blueGreen(""), func(w *world) {
		kept := w.cloud.Members(workers)[0].ID
		w.must("drain", kept, "--yes", "--wait")
		w.beginRoll(newImage)
		w.insist(2*time.Second, func() error { return w.unless(w.roll(workers).State == store.Settling) })
		w.must("drain", "--undo", kept)
		w.requireRolled(4)
	})
}
