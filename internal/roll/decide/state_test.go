package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/asg-drainer/asg-drainer/internal/store"
)

var (
	noon   = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	causes = []Cause{
		Requested, Resumed, Reached, WorkRunning, Paused, Unpaused, NothingToDo, Freed,
		AllReplaced, SomeLeft, Failure, Cancellation, AnotherFailed,
	}
)

func TestRollsTransitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		roll, now := store.Roll{Request: store.Request{Target: "v2"}}, noon
		for _, why := range rapid.SliceOfN(rapid.SampledFrom(causes), 1, 60).Draw(t, "causes") {
			before := roll
			now = now.Add(time.Minute)
			if !apply(&roll, why, string(why), now) {
				require.Equal(t, before, roll)
				continue
			}
			if !before.State.IsUnderWay() {
				byOperator := why == Requested || why == Resumed || (why == Cancellation && before.State == store.Failed)
				require.False(t, why == Resumed && before.State == store.Cancelled, "a cancel is for good")
				require.True(t, byOperator, "%s has changed an ending", why)
			}
			if roll.IsAtWork() && !before.IsAtWork() {
				require.Contains(t, []Cause{Reached, WorkRunning}, why, "it has passed the queue")
			}
			switch roll.State {
			case store.Succeeded:
				require.Equal(t, store.Settling, before.State, "its drains were not waited for")
				require.Empty(t, roll.NoAutoRoll)
			case store.Stopped:
				require.False(t, before.HasBegun())
				require.Contains(t, []store.RollState{store.Queued, store.Paused}, before.State)
			case store.Paused:
				require.NotEqual(t, store.Settling, before.State)
			case store.Starting, store.Refreshing, store.Settling:
				require.NotZero(t, roll.Since, "any failure, however old, would count against it")
			}
			if !roll.State.IsUnderWay() {
				require.Equal(t, now, roll.EndedAt)
				require.Equal(t, roll.State != store.Succeeded, roll.NoAutoRoll == "v2")
			}
			if _, cancellable := next(roll, Cancellation); roll.State.IsUnderWay() {
				require.True(t, cancellable)
			}
		}
	})
}

func TestEndingBarsItsTargetFromAutomaticRolls(t *testing.T) {
	for want, c := range map[string]struct {
		state   store.RollState
		request store.Request
		before  string
	}{
		"v2":  {store.Failed, store.Request{Target: "v2"}, ""},
		"own": {store.Cancelled, store.Request{Target: "outside", Own: "own"}, ""},
		"":    {store.Succeeded, store.Request{Target: "v2"}, "v2"},
		"bad": {store.Failed, store.Request{Target: "v1", Rollback: true}, "bad"},
		"old": {store.Succeeded, store.Request{Target: "v3"}, "old"},
	} {
		ended := store.Roll{Request: c.request, Progress: store.Progress{State: c.state}, Memory: store.Memory{NoAutoRoll: c.before}}
		require.Equal(t, want, noAutoRollAfter(ended))
	}
}
