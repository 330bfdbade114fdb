package chaos

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
)

func TestWebhookThatKeepsRefusingPagesThoughEachRetryQueues(t *testing.T) {
	s := withBarePod()
	s.isAsleep, s.autoRoll, s.nodes = true, false, 14
	s.apps = []manifest.App{{Name: "app", Replicas: 14, Spread: true, Annotations: map[string]string{"sandbox/ready-after": "90s"}}}
	webhook := sabotage{kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
		if r.Verb != "evict" || r.Name != "job" {
			return nil
		}
		return wire.Status(apierrors.NewTooManyRequests(`admission webhook "mover.example.invalid" denied the request: not yet`, 0))
	}}
	direct(t, s, webhook, func(t *testing.T, w *world) {
		time.Sleep(2 * time.Minute)
		members := w.cloud.Members(workers)
		guarded := s.terminateNodeOfBarePod(w)
		others := slices.DeleteFunc(members, func(i awssim.Instance) bool { return i.ID == guarded })
		// The other nodes keep the only turn taken for eighteen minutes.
		for i := range 12 {
			s.replace(w, others[i:i+1])
			time.Sleep(90 * time.Second)
			if i == 5 {
				require.NotContains(t, w.alerts(), "mover.example.invalid")
			}
		}
		require.Contains(t, w.alerts(), "mover.example.invalid")
	})
}
