package decide

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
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
		"it is stuck in Standby":            {"Standby", store.ForNotice, store.InStandby, time.Hour, true},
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

// departed is a group whose description still shows an outdated instance, which someone else has terminated.
type departed struct {
	replaced
	endedAt time.Time
}

func (departed) Reread(context.Context) error { return nil }

func (departed) OpenRecords(context.Context, event.Transition) ([]store.Record, error) {
	return nil, nil
}

func (d departed) Termination(context.Context, string) (store.Record, error) {
	return store.Record{EndedAt: d.endedAt}, nil
}

func (departed) Compare(context.Context, store.Roll, *asg.Source, bool) (drift.Plan, error) {
	return planFor("v2", "old"), nil
}

func (departed) FreshVerdict(context.Context, store.Roll) (store.Verdict, error) {
	return store.Verdict{}, nil
}

// idle is a strategy that has replaced nothing.
type idle struct{ Strategy }

func (idle) Course(context.Context, *Step) (Course, error) { return Course{}, nil }

func TestRollDoesNotCountAnInstanceThatHasJustTerminatedAsLeftBehind(t *testing.T) {
	now := time.Now()
	for ago, want := range map[time.Duration]store.RollState{10 * time.Second: store.Settling, time.Hour: store.Incomplete} {
		s := &Step{Observation: departed{replaced{state: "InService"}, now.Add(-ago)}, Strategy: idle{}, Now: now}
		s.Roll.State, s.Roll.Target = store.Settling, "v2"
		require.NoError(t, s.settle(t.Context()))
		require.Equal(t, want, s.Roll.State)
	}
}

func TestIncompleteRollCountsOnlyWhatItReplacedAndNamesTheGroupsNewVersion(t *testing.T) {
	s := &Step{Observation: replaced{state: "InService"}}
	s.Roll.State, s.Roll.Target, s.Roll.Total, s.Roll.Remaining = store.Settling, "v2", 3, []string{"old", "gone"}
	s.end(planFor("v3", "old"), "v3", nil)
	require.Equal(t, store.Incomplete, s.Roll.State)
	assert.Equal(t, 2, s.Roll.Gone())
	assert.Regexp(t, "^not replaced: old .*; the group has since been pointed at v3$", s.Roll.Reason)
}

func TestBlueGreenRollChoosesAgainOnlyAnOutdatedNodeThatNothingHolds(t *testing.T) {
	queuedAt, earlier := time.Now(), time.Now().Add(-time.Hour)
	for name, c := range map[string]struct {
		item      store.Replacement
		pointedAt string
		chooses   bool
	}{
		"its own replacement was undone": {store.Replacement{Cause: store.ForOperator, Stage: store.NotReplaced}, "v2", true},
		"an earlier roll gave it back":   {store.Replacement{Cause: store.ForRoll, Roll: earlier, Stage: store.CalledOff}, "v2", true},
		"this roll has tried it":         {store.Replacement{Cause: store.ForRoll, Roll: queuedAt, Stage: store.CalledOff}, "v2", false},
		"a drain holds it":               {store.Replacement{Cause: store.ForDrain, Stage: store.Emptied}, "v2", false},
		"the group launches another":     {store.Replacement{Cause: store.ForDrain, Stage: store.CalledOff}, "v3", false},
	} {
		c.item.InstanceID = "old"
		s := &Step{Observation: replaced{state: "InService"}}
		s.Roll.QueuedAt, s.Roll.Target, s.Roll.IsReplacing = queuedAt, "v2", true
		require.Equal(t, c.chooses, s.canChooseAgain(planFor("v2", "old"), c.pointedAt, []store.Replacement{c.item}), name)
	}
}
