package decide

import (
	"slices"
	"strings"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// mayStartAgain reports whether a settling roll chooses its own nodes, and its group still launches its target.
func (s *Step) mayStartAgain(plan drift.Plan, pointedAt string) bool {
	return s.Roll.IsReplacing && plan.Target == s.Roll.Target && pointedAt == s.Roll.Target
}

// canChooseAgain reports whether an old node has become free since the roll chose its last one, as when its drain or
// its own replacement was undone.
func (s *Step) canChooseAgain(plan drift.Plan, pointedAt string, replacements []store.Replacement) bool {
	old := admin.IDs(plan.Outdated())
	if s.Roll.IsForAge {
		old = s.Roll.Remaining
	}
	return s.mayStartAgain(plan, pointedAt) && slices.ContainsFunc(old, func(id string) bool {
		m := s.Group().Member(id)
		isTaken := func(r store.Replacement) bool { return r.InstanceID == id && (r.IsOpen() || s.Roll.Owns(r)) }
		return m.Counts() && drift.Exemption(m, s.Settings.Roll) == "" && !slices.ContainsFunc(replacements, isTaken)
	})
}

// canRenewPool reports whether an old node was scaled into the warm pool before the roll could choose it. Only a
// refresh can replace it there, and the roll tries that once.
func (s *Step) canRenewPool(plan drift.Plan, pointedAt string) bool {
	isWarm := func(id string) bool { return strings.HasPrefix(s.Group().Member(id).State, "Warmed:") }
	mayRefresh := s.mayStartAgain(plan, pointedAt) && !s.Roll.IsForAge && !s.Roll.HasRenewedPool
	return mayRefresh && slices.ContainsFunc(admin.IDs(plan.Outdated()), isWarm)
}
