package replace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (w *world) decide(t *testing.T) *step {
	s := &step{observation: w, settings: w.settings, group: w.group, now: w.now, item: w.item}
	require.NoError(t, s.decide(t.Context()))
	return s
}

func TestReplacementWaitsOutADescriptionThatMayBeStale(t *testing.T) {
	launched := func(w *world) {
		w.item.Way, w.item.NewID, w.item.HoldsExtra, w.item.SizeBefore = store.ByLaunch, "new", true, w.group.Desired
	}
	for name, c := range map[string]struct {
		stage store.Stage
		edit  func(*world)
	}{
		"it lacks a launch that was delayed": {store.Undoing, func(w *world) {
			launched(w)
			w.item.BeganAt = w.now.Add(-2 * time.Minute)
		}},
		"it lacks a launch, and a termination had no answer": {store.Undoing, func(w *world) {
			launched(w)
			w.item.TerminatedAt = w.now
		}},
		"it lacks the old instance": {store.Undoing, func(w *world) {
			w.item.AsideAt, w.group.Members = w.now, w.group.Members[1:]
		}},
		"it shows the Standby of an earlier replacement": {store.Launching, func(w *world) { w.group.Members[0].State = "Standby" }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(store.ForOperator)
			w.item.Stage, w.item.Way, w.item.BeganAt = c.stage, store.ByStandby, w.now
			c.edit(w)
			w.now = w.now.Add(20 * time.Second)
			s := w.decide(t)
			require.Equal(t, c.stage, s.item.Stage, s.item.Reason)
			require.Equal(t, w.item.HoldsExtra, s.item.HoldsExtra)
		})
	}
}

func TestUndoKeepsItsNewInstanceThoughADescriptionFromBeforeTheLaunchShowsAnother(t *testing.T) {
	w := newWorld(store.ForOperator)
	w.item.Stage, w.item.StageAt, w.item.CancelledBy = store.Undoing, w.now, "me"
	w.item.Way, w.item.NewID, w.item.HoldsExtra, w.item.SizeBefore = store.ByLaunch, "launched", true, w.group.Desired
	w.group.Desired, w.group.Members = w.group.Desired+1, append(w.group.Members, asg.Member{InstanceID: "new0", State: "InService"})
	require.Equal(t, "launched", w.decide(t).item.NewID)
	w.now = w.now.Add(2 * asg.StaleReads)
	require.Equal(t, "new0", w.decide(t).item.NewID, "by now, the other instance is its substitute")
}

func TestInstanceThatAnotherUndoHasTerminatedIsNoSubstitute(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		other store.Replacement
		want  string
	}{
		"its undo has just ended":      {store.Replacement{Stage: store.CalledOff, NewID: "new", TerminatedAt: now}, ""},
		"it has been ordered again":    {store.Replacement{Stage: store.Booting, EarlierNew: "new"}, ""},
		"its undo left the instance":   {store.Replacement{Stage: store.CalledOff, NewID: "new"}, "new"},
		"the instance has outlived it": {store.Replacement{Stage: store.CalledOff, NewID: "new", TerminatedAt: now.Add(-time.Hour)}, "new"},
	} {
		c.other.InstanceID = "other"
		r := run{pass: &pass{cache: newCache(), ended: []store.Replacement{c.other}}, item: &store.Replacement{Stage: store.Undoing}}
		r.machines[""], r.group.Members = map[string]asg.Machine{}, []asg.Member{{InstanceID: "new", State: "InService"}}
		got, err := r.newcomer(t.Context())
		require.NoError(t, err)
		require.Equal(t, c.want, got, name)

		r.item.Warm = []string{"new"}
		got, err = r.newcomer(t.Context())
		require.NoError(t, err)
		require.Equal(t, "new", got, "it had gone to the warm pool, and is back")
	}
}

func TestReplacementGivesTheSizeBackThoughItMissedAScaleInJustBefore(t *testing.T) {
	for want, edit := range map[string]func(*world){
		"succeeded: launch, enter Standby old and shrink, call the drainer old, terminate old; size 2": func(w *world) {
			w.group.TargetGroups = []string{"web"}
		},
		"succeeded: launch, terminate old and shrink; size 2": func(w *world) { w.settings.Quorum = "etcd" },
	} {
		w := newWorld(store.ForOperator)
		edit(w)
		require.Equal(t, want, w.play(t, store.Launching, func(w *world) { w.item.SizeBefore++ }))
	}
}

func TestUndoRemovesItsExtraInstanceThoughTheOldOneHasLeft(t *testing.T) {
	w := newWorld(store.ForOperator)
	w.item.Stage, w.item.CancelledBy, w.item.AsideAt = store.Undoing, "me", w.now
	w.item.NewID, w.item.HoldsExtra, w.item.SizeBefore = "new", true, 2
	w.group.Desired, w.group.Members[0].InstanceID = 3, "substitute"
	w.group.Members = append(w.group.Members, asg.Member{InstanceID: "new", State: "InService"})
	require.Equal(t, "cancelled: terminate new and shrink; size 2", w.play(t, "", nil))
}

func TestTaintIsRemovedThoughItIsSetAfterTheOtherMarksHaveGone(t *testing.T) {
	w := newWorld(store.ForOperator)
	w.item.Stage, w.item.CancelledBy, w.item.DrainAt, w.item.NewID = store.Undoing, "me", w.now, "other"
	w.play(t, "", nil)
	require.Equal(t, []verb{taintNode, uncordonNode, freeNode}, w.performed)
}

func TestCancelledRollDoesNotKeepAGroupFromBeingDeleted(t *testing.T) {
	w := newWorld(store.ForRoll)
	w.itsRoll.QueuedAt, w.itsRoll.State = w.now, store.Cancelled
	w.item.Roll, w.item.Stage, w.item.AsideAt = w.now, store.Kept, w.now
	w.group.Maximum, w.group.Desired, w.group.Members = 0, 0, []asg.Member{{InstanceID: "old", State: "Standby"}}
	require.Equal(t, "succeeded: terminate old; size 0", w.play(t, "", nil))
}
