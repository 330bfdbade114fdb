package chaos

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/events"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
)

// announceMaintenance returns once the notice has been acted on.
func (w *world) announceMaintenance(instance string) {
	sample, err := events.Samples.ReadFile("maintenance.json")
	require.NoError(w.t, err)
	w.cloud.ScheduleEvent(instance, "The instance is running on degraded hardware")
	w.cloud.Send(drainQueue, string(bytes.ReplaceAll(sample, []byte("i-0123456789abcdef0"), []byte(instance))))
	time.Sleep(2 * time.Second)
}

func TestNoticeReplacesAnInstanceThatOnlyOurRollProtects(t *testing.T) {
	t.Parallel()
	s := steered(func(w *world) {
		brought := w.bringProtected()
		w.announceMaintenance(brought)
		require.NotEqual(w.t, "InService", w.cloud.Instance(brought).Lifecycle)
	})
	s.heedsNotices = true
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}

func TestNoticeLeavesAMemberWhoseQuorumIsBeingRolled(t *testing.T) {
	t.Parallel()
	s := plain()
	s.autoRoll, s.peers, s.heedsNotices = false, 4, true
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, "member-a", newImage))
		w.must("roll", "start", "member-a")
		other := w.cloud.Members("member-b")[0].ID
		w.announceMaintenance(other)
		require.Equal(w.t, "InService", w.cloud.Instance(other).Lifecycle)
		require.Contains(w.t, fmt.Sprint(w.cloud.Notifications(stack+"-alerts")), "was not replaced: member-a is being rolled")
	}}}
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}
