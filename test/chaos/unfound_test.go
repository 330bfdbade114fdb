package chaos

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
)

func TestActionThatEndsBeforeItsNodeIsFoundIsCleanedUpAfter(t *testing.T) {
	t.Parallel()
	for name, hasWarmPool := range map[string]bool{"terminated": false, "stopped in a warm pool": true} {
		t.Run(name, func(t *testing.T) {
			s := withDiskAndWarmPool()
			s.warmPool = hasWarmPool
			var isDown atomic.Bool
			outage := sabotage{kubernetes: func(*http.Request, wire.Kubernetes) *http.Response {
				if isDown.Load() {
					return wire.Status(apierrors.NewServiceUnavailable("injected"))
				}
				return nil
			}}
			direct(t, s, outage, func(t *testing.T, w *world) {
				time.Sleep(3 * time.Minute)
				leaving := w.protectAllButDB()
				isDown.Store(true)
				w.resize(workers, -1)
				time.Sleep(10 * time.Second)
				w.observer.Doom(leaving.ID)
				w.completeAsSomeoneElse("terminate", leaving.ID)
				w.insist(time.Second, func() error { return w.unless(strings.Contains(w.stored("terminate", leaving.ID), `"released"`)) })
				require.NotContains(t, w.stored("terminate", leaving.ID), leaving.PrivateDNS)
				isDown.Store(false)
				time.Sleep(2 * time.Minute)
				require.Contains(t, w.stored("terminate", leaving.ID), leaving.PrivateDNS)
				require.NotEqual(t, leaving.PrivateDNS, w.nodeOfDB(), "the pod of the dead machine has been replaced")
				require.Contains(t, w.alerts(), "before its node was drained")
			})
		})
	}
}
