package roll

import (
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// isReady is true of a roll that waits only for other groups.
func isReady(g config.Group, roll *store.Roll, now time.Time) bool {
	return roll.ContinuesByItself() && (!roll.Auto || g.Roll.Window.IsOpen(now))
}

// nextToRoll is the index of the first waiting group that may start beside those being rolled, or -1. The control plane
// goes before the workers, since a kubelet must not be newer than its API server. A rollback does not wait for that.
func nextToRoll(groups []config.Group, rolls store.Rolls, most int, now time.Time) int {
	active, busy, isControlPlaneDue := 0, map[string]bool{}, false
	for _, g := range groups {
		roll := rolls.Of(g.Name)
		if roll.IsAtWork() {
			active, busy[g.Quorum] = active+1, g.Quorum != ""
		}
		isControlPlaneDue = isControlPlaneDue || (g.Role == config.ControlPlane && (roll.IsAtWork() || isReady(g, roll, now)))
	}
	return slices.IndexFunc(groups, func(g config.Group) bool {
		roll := rolls.Of(g.Name)
		awaitsControlPlane := isControlPlaneDue && g.Role == config.Worker && !roll.Rollback
		return active < most && !busy[g.Quorum] && isReady(g, roll, now) && !awaitsControlPlane
	})
}
