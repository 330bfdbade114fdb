package bluegreen

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/decide"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// world has the old instances a1 to a3 and b1 to b3, named after their zones.
type world struct {
	decide.Observation
	group     asg.Group
	items     []store.Replacement
	target    string
	unhealthy string
	template  store.TemplateVersion
	readAt    time.Time
}

func (w *world) Group() asg.Group                                          { return w.group }
func (w *world) Replacements(context.Context) ([]store.Replacement, error) { return w.items, nil }
func (*world) Objection(context.Context, choice.Question) (choice.Objection, error) {
	return choice.Objection{}, nil
}

func (w *world) Compare(context.Context, store.Roll, *asg.Source, bool) (drift.Plan, error) {
	return drift.Plan{RollPlan: admin.RollPlan{Target: w.target}, Template: w.template, ReadAt: w.readAt}, nil
}

func (w *world) FreshVerdict(context.Context, store.Roll) (store.Verdict, error) {
	return store.Verdict{Unhealthy: w.unhealthy}, nil
}

func TestWhatThePlannerDoesNext(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	const allKept = "kept kept kept kept kept kept"
	for name, c := range map[string]struct {
		// stages are those of the replacements of a1, b1, a2 and so on. Each was entered five minutes ago.
		stages string
		edit   func(*decide.Step, *world)
		want   string
	}{
		"the first batch spans the zones":  {"", nil, "a1 b1"},
		"a batch boots":                    {"booting booting", nil, ""},
		"the next boots as one drains":     {"draining draining", nil, "a2 b2"},
		"two batches drain":                {"draining draining draining draining", nil, ""},
		"blocked nodes are passed over":    {"blocked blocked draining draining", nil, "a3 b3"},
		"kept nodes cost nothing":          {"kept kept kept kept", nil, "a3 b3"},
		"with no bake they count":          {"kept kept kept draining", bakes(0), ""},
		"a canary is exact":                {"", func(s *decide.Step, _ *world) { s.Roll.Canary.Size = 1 }, "a1"},
		"a blocked canary counts":          {"blocked", func(s *decide.Step, _ *world) { s.Roll.Canary.Size = 1 }, ""},
		"it bakes":                         {allKept, nil, "bakes for 5m0s"},
		"a blocked node does not delay it": {"kept kept kept kept kept blocked", nil, "bakes for 5m0s"},
		"a drain does":                     {"kept kept kept kept kept draining", nil, ""},
		"the bake is over":                 {allKept, bakes(time.Minute), "releases"},
		"but a node looks unwell": {allKept, func(s *decide.Step, w *world) {
			s.Settings.Roll.BakeTime, w.unhealthy = new(time.Minute), "NotReady"
		}, "bakes for -4m0s"},
		"all have gone": {strings.Repeat("succeeded ", 6), nil, "settling"},
		"the window has closed": {"kept kept", func(s *decide.Step, _ *world) {
			s.Roll.Auto, s.Settings.Roll.Window = true, config.Window{Cron: "0 2 * * *", Duration: time.Hour, TimeZone: "UTC"}
		}, "bakes for 10m0s"},
		"the group points elsewhere": {"kept kept", func(_ *decide.Step, w *world) { w.target = "v3" }, "bakes for 5m0s"},
		"it is pointed back":         {"", func(s *decide.Step, w *world) { w.target, w.template = "v1", s.Roll.Previous }, "cancelled"},
		"a slow pass read it too early to tell": {"", func(s *decide.Step, w *world) {
			w.target, w.template, w.readAt = "v1", s.Roll.Previous, s.Roll.QueuedAt.Add(asg.StaleReads)
		}, ""},
		"load balancers, and room for one": {"", func(_ *decide.Step, w *world) {
			w.group.TargetGroups, w.group.Maximum = []string{"web"}, 7
		}, "a1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := &world{group: asg.Group{Name: "workers", Desired: 6, Maximum: 20}, target: "v2", readAt: now}
			s := &decide.Step{Strategy: Strategy{}, Observation: w, Now: now}
			s.Settings.Roll.Surge, s.Roll.QueuedAt, s.Roll.State, s.Roll.IsReplacing = 33, now.Add(-time.Hour), store.Refreshing, true
			s.Roll.Target, s.Roll.Previous = "v2", store.TemplateVersion{ID: "lt-1", Version: "1"}
			stages := strings.Fields(c.stages)
			for i, id := range []string{"a1", "b1", "a2", "b2", "a3", "b3"} {
				w.group.Members = append(w.group.Members, asg.Member{InstanceID: id, Zone: id[:1], State: "InService"})
				s.Roll.Remaining = append(s.Roll.Remaining, id)
				if i < len(stages) {
					w.items = append(w.items, store.Replacement{
						InstanceID: id, Zone: id[:1], Roll: s.Roll.QueuedAt, StageAt: now.Add(-5 * time.Minute),
						Stage: store.Stage(strings.Replace(stages[i], "blocked", "draining", 1)), IsPassedOver: stages[i] == "blocked",
					})
				}
			}
			if c.edit != nil {
				c.edit(s, w)
			}
			work, err := workOf(t.Context(), s)
			require.NoError(t, err)
			work.count(&s.Roll, w.group)
			require.NoError(t, Strategy{}.Advance(t.Context(), s))
			require.Equal(t, c.want, describe(s))
		})
	}
}

func bakes(d time.Duration) func(*decide.Step, *world) {
	return func(s *decide.Step, _ *world) { s.Settings.Roll.BakeTime = &d }
}

func describe(s *decide.Step) string {
	var said []string
	for _, action := range s.Actions {
		chosen, _ := action.(order)
		for _, m := range chosen {
			said = append(said, m.InstanceID)
		}
	}
	switch roll := s.Roll; {
	case roll.State != store.Refreshing:
		said = append(said, string(roll.State))
	case !roll.ReleasedAt.IsZero():
		said = append(said, "releases")
	case !roll.BakesUntil.IsZero():
		said = append(said, fmt.Sprint("bakes for ", roll.BakesUntil.Sub(s.Now)))
	}
	return strings.Join(said, " ")
}
