package turn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestNodeRemembersEndedTurnsOnlyForTheRecoveryTimeoutAfterYielding(t *testing.T) {
	began := time.Now().Add(-time.Hour)
	for sinceOwnTurn, want := range map[time.Duration]time.Time{9 * time.Minute: began, 11 * time.Minute: {}} {
		state := store.TurnState{Yielded: true, PacedSince: began, Turns: []store.Turn{{From: began, Until: time.Now().Add(-sinceOwnTurn)}}}
		(&Turn{State: &state, RecoveryTimeout: 10 * time.Minute}).noteEarliestTurn()
		require.Equal(t, want, state.PacedSince, sinceOwnTurn)
	}
}
