package roll

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestControlPlaneGoesBeforeWorkers(t *testing.T) {
	groups := []config.Group{{Name: "workers", Role: config.Worker}, {Name: "masters", Role: config.ControlPlane}}
	for name, c := range map[string]struct {
		masters    store.RollState
		isRollback bool
		want       int
	}{
		"both are queued": {store.Queued, false, 1}, "the control plane rolls": {store.Refreshing, false, -1},
		"it has rolled": {store.Succeeded, false, 0}, "a rollback does not wait": {store.Refreshing, true, 0},
	} {
		rolls := store.Rolls{}
		rolls.Of("masters").State = c.masters
		rolls.Of("workers").State, rolls.Of("workers").Rollback = store.Queued, c.isRollback
		require.Equal(t, c.want, nextToRoll(groups, rolls, 2, time.Now()), name)
	}
}

func TestRollsThatWaitAreCancelledBeforeTheOneThatWouldFailThem(t *testing.T) {
	running, waiting := config.Group{Name: "running"}, config.Group{Name: "waiting"}
	for name, progress := range map[string]store.Progress{
		"not begun":               {State: store.Queued},
		"resumed after a failure": {State: store.Queued, Since: time.Now()},
		"resumed after a pause":   {State: store.Paused, PausedFor: store.PausedForQueue, Since: time.Now()},
	} {
		c := command{pass: &pass{rolls: store.Rolls{}}, chosen: []config.Group{running, waiting}}
		c.rolls.Of(running.Name).Progress = store.Progress{State: store.Refreshing, Since: time.Now()}
		c.rolls.Of(waiting.Name).Progress = progress
		require.Equal(t, waiting.Name, c.inCancelOrder()[0].Name, name)
	}
}
