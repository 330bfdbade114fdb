package chaos

import (
	"bytes"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// In these tests a Node that has long been Ready loses our label, and leaves again before AWS shows it as a target.

// leaveAndReturn drains a worker that comes back, and returns it as soon as the drain has ended.
func (w *world) leaveAndReturn() awssim.Instance {
	instance := w.cloud.Members(workers)[0]
	w.cloud.ReplaceRootVolume(instance.ID)
	w.insist(100*time.Millisecond, func() error {
		if documents[store.Record](w, "terminate")[instance.ID].EndedAt.IsZero() {
			return errors.New("it is not drained")
		}
		return nil
	})
	return instance
}

func TestNodeThatHasComeBackIsSeenOutOfItsTargetGroupAgain(t *testing.T) {
	// The gate lifts the label, or the sweep does if the gate has given up first.
	for lifter, outage := range map[string]time.Duration{"gate": 3 * time.Minute, "sweep": 8 * time.Minute} {
		t.Run(lifter, func(t *testing.T) {
			t.Parallel()
			s, registration := plain(), new(lagging)
			s.addTargetGroup(10 * time.Second)
			var isDown atomic.Bool
			s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
				instance := w.leaveAndReturn()
				isDown.Store(true)
				time.Sleep(outage)
				isDown.Store(false)
				w.awaitTarget(instance.ID, "healthy")
				registration.begin()
				time.Sleep(5 * time.Second)
				s.replace(w, []awssim.Instance{instance})
			}}}
			result := playBriefly(t, s, sabotage{
				aws: registration.hideTargets,
				kubernetes: func(*http.Request, wire.Kubernetes) *http.Response {
					if isDown.Load() {
						return wire.Status(apierrors.NewServiceUnavailable("injected"))
					}
					return nil
				},
			})
			require.Empty(t, result.violations)
			require.Equal(t, 1, result.counts["ending of terminate: drained"], result.counts)
			require.Equal(t, lifter == "sweep", result.counts["ending of launch: not-ready"] == 1, result.counts)
		})
	}
}

func TestNodeThatWasPutBackWhileItsRecordCouldNotBeStoredIsSeenOutAgain(t *testing.T) {
	s, registration := plain(), new(lagging)
	s.addTargetGroup(10 * time.Second)
	s.block(s.apps[0])
	var isUnstorable atomic.Bool
	s.incidents = []incident{{after: 70 * time.Second, happen: func(w *world) {
		leaving := w.cloud.Members(workers)[:1]
		s.replace(w, leaving)
		w.awaitTarget(leaving[0].ID, "")
		w.must("freeze", "--for", "1h", "--reason", "a frozen node gives up its turn")
		w.awaitTarget(leaving[0].ID, "healthy")
		registration.begin()
		time.Sleep(10 * time.Second)
		require.True(w.t, isUnstorable.Swap(false))
		s.mends[0](w)
		w.must("unfreeze")
	}}}
	t.Parallel()
	result := playBriefly(t, s, sabotage{
		aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
			if action == "PutItem" && isUnstorable.Load() && bytes.Contains(wire.Copy(&in.Body), []byte(`"terminate"`)) {
				return cloud.Refusal(in, http.StatusBadRequest, "NotSent")
			}
			return registration.hideTargets(cloud, in, action)
		},
		kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
			if r.Verb == "patch" && bytes.Contains(r.Body, []byte(`"asg-drainer/excluded-by":null`)) {
				isUnstorable.Store(true)
			}
			return nil
		},
	})
	require.Empty(t, result.violations)
	require.Equal(t, 1, result.counts["ending of terminate: drained"], result.counts)
}
