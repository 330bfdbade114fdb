package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// aging has four nodes that are an hour old, and may become two hours old.
func aging(rollSettings string) *scenario {
	s := asleep("")
	s.workersRoll = "maxAge: 2h" + rollSettings
	return s
}

func TestOldNodesAreReplacedOldestFirstAndNewNodeFirst(t *testing.T) {
	s := aging(`, surge: 1%, window: {cron: "0 4 * * *", duration: 1h}`)
	s.zones = []string{"us-east-1a", "us-east-1b"}
	unattended(t, s, func(w *world) {
		for size := 5; size <= 6; size++ {
			require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, size))
			time.Sleep(10 * time.Minute)
		}
		before := w.cloud.Members(workers)
		time.Sleep(3 * time.Hour)
		require.Regexp(w.t, `6 of 6(?s:.*)at most 2 extra(?s:.*)roll.maxAge is 2h`, w.must("roll", "plan", workers))
		require.Empty(w.t, w.roll(workers).State, "the window is shut")
		w.insist(5*time.Second, func() error {
			require.GreaterOrEqual(w.t, len(w.cloud.Members(workers)), 6)
			return w.unless(w.roll(workers).State == store.Succeeded)
		})
		setAside := w.cloud.Calls("EnterStandby")
		require.Len(w.t, setAside, 6)
		require.True(w.t, setAside[4].Mentions(before[4].ID) && setAside[5].Mentions(before[5].ID), "the youngest go last")
		require.Empty(w.t, w.cloud.Calls("StartInstanceRefresh"))
	})
}

func TestFailedRollForAgeGivesTheOldNodesBackAndBlamesNoVersion(t *testing.T) {
	s := aging(", strategy: blue-green")
	unattended(t, s, func(w *world) {
		before := w.cloud.Members(workers)
		w.insist(10*time.Second, func() error { return w.unless(!w.roll(workers).BakesUntil.IsZero()) })
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		time.Sleep(time.Minute + time.Second)
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		time.Sleep(time.Hour)
		require.Equal(w.t, idsOf(before), idsOf(w.cloud.Members(workers)))
		require.Equal(w.t, []int{3, 4, 0}, []int{w.serving(), w.desired(workers), len(w.inStandby())})
		require.Equal(w.t, []string{"roll-failed"}, w.told())
		require.Empty(w.t, w.roll(workers).Failed)
		w.must("roll", "start", workers, "--wait")
	})
}

func TestRollToANewVersionTakesThePlaceOfOneForAge(t *testing.T) {
	acted(t, aging(""), func(w *world) {
		time.Sleep(61 * time.Minute)
		w.must("roll", "start", workers)
		time.Sleep(30 * time.Second)
		require.True(w.t, w.roll(workers).IsForAge)
		w.beginRoll(newImage)
		w.requireRolled(4)
	})
}

func TestOldMembersOfAQuorumAreReplacedOneAtATime(t *testing.T) {
	t.Parallel()
	for _, spares := range []bool{false, true} {
		t.Run(fmt.Sprint("spares: ", spares), func(t *testing.T) {
			s := plain()
			s.rollSettings, s.spares, s.workersRoll = ", maxAge: 2h", spares, "maxAge: 0s"
			unattended(t, s, func(w *world) {
				time.Sleep(2 * time.Hour)
				for _, group := range s.members() {
					require.Equal(w.t, store.Succeeded, w.roll(group).State, w.roll(group).Reason)
					for _, m := range w.cloud.Members(group) {
						require.Less(w.t, time.Since(m.LaunchedAt), 2*time.Hour)
					}
				}
				require.Empty(w.t, w.cloud.Calls("StartInstanceRefresh"))
			})
		})
	}
}

func TestFailedRollForAgeStopsNoOtherGroup(t *testing.T) {
	s := steered(nil)
	s.workersRoll = "maxAge: 1h, strategy: blue-green, alarms: [errors]"
	s.prepare(func(w *world) { w.cloud.PutAlarm("errors", "MetricAlarm", "OK") })
	acted(t, s, func(w *world) {
		w.release(batch, newImage)
		w.must("roll", "start", workers, batch)
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		w.awaitRoll(workers, store.Failed)
		time.Sleep(20 * time.Minute)
		require.Equal(w.t, store.Succeeded, w.roll(batch).State)
	})
}

func TestNextRollForAgeTakesUpNodesThatWereStuckInStandby(t *testing.T) {
	acted(t, aging(", strategy: blue-green, surge: 25%"), func(w *world) {
		w.bound(4, 4)
		time.Sleep(61 * time.Minute)
		w.must("roll", "start", workers)
		w.until(func() bool { return w.roll(workers).Kept > 0 })
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		time.Sleep(10 * time.Minute)
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		require.NotEmpty(w.t, w.inStandby())
		w.must("roll", "start", workers, "--wait")
		time.Sleep(3 * time.Minute)
		require.Equal(w.t, []int{4, 3}, []int{len(w.cloud.Members(workers)), w.serving()})
	})
}

func TestProtectedNodeThatIsTooOldIsNotPassedOverInSilence(t *testing.T) {
	s := aging("")
	s.autoRoll = false
	direct(t, s, sabotage{}, func(_ *testing.T, w *world) {
		w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		kept := w.cloud.Members(workers)[0].ID
		w.protect(kept)
		time.Sleep(61 * time.Minute)
		require.Contains(w.t, w.refused("roll", "start", workers, "--wait"), kept+" is older than roll.maxAge; it is protected")
	})
}

func TestRollForAgeSaysThatItStoppedForAnotherVersion(t *testing.T) {
	acted(t, aging(", surge: 25%"), func(w *world) {
		time.Sleep(61 * time.Minute)
		w.must("roll", "start", workers)
		w.release(workers, newImage)
		w.awaitRoll(workers, store.Incomplete)
		require.Regexp(w.t, "is older than roll.maxAge; the group has since been pointed at .* version 2$", w.roll(workers).Reason)
	})
}
