package chaos

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestNodeWhoseStepIsRetriedLateGetsAWholeDeadline(t *testing.T) {
	for _, policy := range []string{"hold", "delete", "terminate"} {
		t.Run(policy, func(t *testing.T) {
			s := plain()
			s.onDeadline, s.stepSettings = policy, "steps: {preDrain: [{name: check, lambda: step, timeout: 50s}]}"
			direct(t, s, sabotage{}, func(t *testing.T, w *world) {
				var calls atomic.Int32
				w.cloud.CreateFunction("step", func(context.Context, []byte, string) ([]byte, error) {
					if calls.Add(1) == 1 {
						return nil, errors.New("the check has failed")
					}
					return []byte("{}"), nil
				})
				leaving := w.cloud.Members(workers)[:1]
				s.replace(w, leaving)
				time.Sleep(s.deadline() + 10*time.Minute)
				require.Contains(t, w.refused("extend", leaving[0].ID, "1h"), "its failed step preDrain/check")
				w.must("retry", leaving[0].ID)
				time.Sleep(2 * time.Minute)
				require.EqualValues(t, 2, calls.Load())
				require.Contains(t, w.stored("terminate", leaving[0].ID), `"outcome":"drained"`)
				require.NotContains(t, w.stored("terminate", leaving[0].ID), ":deadline")
			})
		})
	}
}
