package decide

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// replaced is a group with one instance, which has a replacement.
type replaced struct {
	Observation
	state string
	item  store.Replacement
}

func (r replaced) Group() asg.Group {
	return asg.Group{Members: []asg.Member{{InstanceID: "old", State: r.state}}}
}

func (r replaced) Replacements(context.Context) ([]store.Replacement, error) {
	return []store.Replacement{r.item}, nil
}

func TestRollWaitsForAnOldInstanceThatAnotherReplacementIsTaking(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		state string
		cause store.Cause
		stage store.Stage
		ago   time.Duration
		waits bool
	}{
		"it is in Standby":                  {"Standby", store.ForNotice, store.Draining, time.Hour, true},
		"its new instance boots":            {"InService", store.ForNotice, store.Booting, time.Hour, true},
		"it only seems to be in Standby":    {"Standby", store.ForNotice, store.Replaced, time.Second, true},
		"a member only seems to be there":   {"InService", store.ForRoll, store.Replaced, time.Second, true},
		"it is back from a warm pool":       {"InService", store.ForNotice, store.Replaced, time.Hour, false},
		"its replacement may never begin":   {"InService", store.ForNotice, store.InLine, time.Hour, false},
		"a drain alone will not replace it": {"InService", store.ForDrain, store.Draining, time.Hour, false},
	} {
		item := store.Replacement{InstanceID: "old", Cause: c.cause, Stage: c.stage, StageAt: now.Add(-c.ago)}
		s := &Step{Observation: replaced{state: c.state, item: item}, Now: now}
		s.Roll.Remaining = []string{"old"}
		why, err := s.whyInOtherHands(t.Context())
		require.NoError(t, err)
		require.Equal(t, c.waits, why != "", name)
	}
}
