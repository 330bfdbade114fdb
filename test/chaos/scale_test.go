package chaos

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
)

var (
	fleetNodes       = flag.Int("nodes", 30, "how many nodes go at once in TestWholeFleetGoesAtOnce")
	fleetConcurrency = flag.Int("concurrency", 10, "the account's Lambda concurrency in that test")
	fleetFigures     = flag.String("figures", "", "a file for that test's figures, which the benchmark reads")
)

// Each node has two pods, of workloads of ten that stop in 5 s and are Ready in 10 s. Half of them have a budget.
func TestWholeFleetGoesAtOnce(t *testing.T) {
	s := plain()
	s.auto, s.autoRoll, s.functionTimeout, s.nodes, s.apps = true, false, 15*time.Minute, *fleetNodes, nil
	for i := range s.nodes / 5 {
		times := map[string]string{"sandbox/stop-after": "5s", "sandbox/ready-after": "10s"}
		if s.apps = append(s.apps, manifest.App{Name: fmt.Sprintf("app-%03d", i), Replicas: 10, Annotations: times}); i%2 == 0 {
			s.budgets += s.apps[i].MaxUnavailable(2)
		}
	}
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		w.cloud.LimitConcurrency(*fleetConcurrency)
		w.cloud.CreateGroup(awssim.GroupSpec{Name: "spare", Size: s.nodes/40 + 2})
		time.Sleep(time.Minute)
		began, billed := time.Now(), w.cloud.Billed()
		require.NoError(t, sandbox.Resize(t.Context(), w.cloud, workers, 0))
		w.insist(10*time.Second, func() error {
			isOpen := func(item awssim.Item) bool { return item["open"] != nil }
			if left := len(w.cloud.Members(workers)); left > 0 || slices.ContainsFunc(w.cloud.Items(stack), isOpen) {
				return fmt.Errorf("%d instances are left, or a record is open", left)
			}
			return nil
		})
		figures := map[string]float64{
			"seconds": time.Since(began).Seconds(), "lambdaSeconds": (w.cloud.Billed() - billed).Seconds() / float64(s.nodes),
			"lost": float64(len(w.cloud.Calls("LifecycleActionTimedOut")) + len(w.cloud.Messages(stack+"-dead-letter"))),
		}
		for _, call := range slices.DeleteFunc(w.cloud.Calls(""), func(call awssim.Call) bool { return call.Time.Before(began) }) {
			each := 1 / float64(s.nodes)
			if figures[call.Action] += each; call.Caller != "lambda" && call.Caller != awssim.Operator.Name {
				figures["awsCalls"] += each
				figures["tableUnits"] += each * float64(call.Units)
			}
			if strings.HasPrefix(call.Error, "Throttling") {
				figures["throttledCalls"] += each
			}
		}
		if *fleetFigures != "" {
			text, err := json.Marshal(figures)
			require.NoError(t, errors.Join(err, os.WriteFile(*fleetFigures, text, 0o644)))
		}
		require.Zero(t, figures["lost"])
		require.Empty(t, w.casualties())
		require.Equal(t, s.nodes, w.observer.Endings()["ending of terminate: drained"])
		require.Empty(t, w.cloud.Notifications(stack+"-alerts"))
	})
}
