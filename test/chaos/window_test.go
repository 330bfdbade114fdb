package chaos

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// unattended plays the script with roll.auto on.
func unattended(t *testing.T, s *scenario, script func(*world)) {
	t.Parallel()
	s.incidents = []incident{{happen: func(w *world) {
		w.observer.Steered.Store(true)
		script(w)
	}}}
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}

// sleepUntil sleeps until that long after the next full hour.
func sleepUntil(past time.Duration) {
	time.Sleep(time.Until(time.Now().Truncate(time.Hour).Add(time.Hour + past)))
}

// withShortWindow has four workers, which boot too slowly to be rolled in one window.
func withShortWindow(strategy string) *scenario {
	s := steered(nil)
	s.nodes, s.autoRoll, s.goesBack, s.boot = 4, true, true, func(m *kubelet.Machine) {
		if m.ReadySince.IsZero() {
			m.JoinAfter = 100 * time.Second
		}
	}
	s.workersRoll = `surge: 25%, window: {cron: "0 1/3 * * *", duration: 5m}, alarms: [errors], strategy: ` + strategy
	s.prepare(func(w *world) { w.cloud.PutAlarm("errors", "MetricAlarm", "OK") })
	return s
}

func TestAutomaticRollPausesWhenItsWindowClosesAndKeepsNobodyWaiting(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"refresh", "blue-green"} {
		t.Run(strategy, func(t *testing.T) {
			unattended(t, withShortWindow(strategy), func(w *world) {
				time.Sleep(10 * time.Minute)
				original := w.cloud.Members(workers)
				w.release(workers, newImage)
				sleepUntil(20 * time.Minute)
				require.Equal(w.t, store.PausedForWindow, w.roll(workers).PausedFor, w.roll(workers).Reason)
				left := w.running(awssim.GoodImage)
				for _, id := range w.running(newImage) {
					require.NotContains(w.t, w.node(w.cloud.Instance(id)).Annotations, noScaleDown, "an autoscaler may work meanwhile")
				}
				require.Empty(w.t, w.inStandby())
				w.release(batch, newImage)
				time.Sleep(30 * time.Minute)
				require.Equal(w.t, store.Succeeded, w.roll(batch).State)
				require.Equal(w.t, left, w.running(awssim.GoodImage))
				require.NotEmpty(w.t, left)
				time.Sleep(time.Hour)
				w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
				time.Sleep(10 * time.Minute)
				w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
				require.Equal(w.t, store.Paused, w.roll(workers).State, "an alarm long after the window is not the roll's doing")
				sleepUntil(30 * time.Minute)
				w.must("roll", "resume", workers)
				require.Less(w.t, len(w.running(awssim.GoodImage)), len(left), "it has gone on in the next window")
				w.requireRolled(4)
				report := w.must("roll", "report", workers)
				for _, instance := range original {
					name, _, _ := strings.Cut(instance.PrivateDNS, ".")
					require.Regexp(w.t, name+" +drained ", report, "the report has both windows")
				}
			})
		})
	}
}

// behindBatch runs the script while the workers' roll waits for its window, half done, and another group is being rolled.
func behindBatch(t *testing.T, script func(*world)) {
	unattended(t, withShortWindow("refresh"), func(w *world) {
		time.Sleep(10 * time.Minute)
		w.release(workers, newImage)
		sleepUntil(20 * time.Minute)
		require.Equal(w.t, store.PausedForWindow, w.roll(workers).PausedFor)
		w.release(batch, newImage)
		w.awaitRoll(batch, store.Refreshing)
		script(w)
	})
}

func TestRollThatIsResumedOutsideItsWindowWaitsForTheGroupBeingRolled(t *testing.T) {
	t.Parallel()
	for name, verbs := range map[string][]string{"at once": {"resume"}, "after a pause": {"pause", "resume"}} {
		t.Run(name, func(t *testing.T) {
			behindBatch(t, func(w *world) {
				for _, verb := range verbs {
					w.must("roll", verb, workers)
				}
				require.Regexp(w.t, "paused .* waiting for the roll of batch", w.must("roll", "status", workers))
				w.awaitRoll(batch, store.Succeeded)
				w.requireRolled(4)
			})
		})
	}
}

func TestRollIsStillJudgedWhileItWaitsToContinue(t *testing.T) {
	behindBatch(t, func(w *world) {
		w.must("roll", "pause", batch)
		w.must("roll", "resume", workers)
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		time.Sleep(3 * time.Minute)
		require.True(w.t, w.roll(workers).Rollback)
		w.must("roll", "cancel", batch)
		w.awaitRoll(workers, store.Succeeded)
		require.Empty(w.t, w.running(newImage))
	})
}
