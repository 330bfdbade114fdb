package turn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestPaceRemembersAnEarlierNodeWhoseTurnHasEnded(t *testing.T) {
	queue := store.Queue{Holders: []store.Waiter{waiter(0), waiter(1)}}
	second := Turn{Instance: waiter(1).Instance, State: &store.TurnState{}, queue: queue, readAt: time.Now().Add(time.Hour)}
	for range 2 {
		pace, err := second.Pace(t.Context())
		require.NoError(t, err)
		require.Equal(t, waiter(0).Since, pace.Since, "the first node's replacements may still be failing")
		second.queue.Leave(waiter(0).Instance)
	}
}
