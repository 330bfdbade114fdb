package refresh

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/roll/decide"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestRefreshThatHasEndedNeverRunsAgain(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	var roll store.Roll
	roll.PastRefreshes = store.PastRefreshes{CancelledID: "cancelled", CancelledAt: noon, FinishedID: "finished"}
	var described []asg.Refresh
	for _, id := range []string{"new", "cancelled", "finished"} {
		described = append(described, asg.Refresh{ID: id, Status: "InProgress"})
	}
	require.Equal(t, []asg.Refresh{
		{ID: "new", Status: "InProgress"}, {ID: "cancelled", Status: "Cancelling", EndedAt: noon}, {ID: "finished", Status: "Successful"},
	}, Corrected(roll, described))
}

func TestRollThatWaitedIsNotCancelledByAStaleDescription(t *testing.T) {
	s := &decide.Step{Now: time.Now()}
	s.Roll.State, s.Roll.Continues, s.Roll.Target, s.Roll.QueuedAt = store.Starting, true, "v2", s.Now
	require.False(t, hasWork(t.Context(), s, drift.Plan{RollPlan: admin.RollPlan{Target: "v1"}, ReadAt: s.Now}))
	require.Equal(t, store.Starting, s.Roll.State)
}
