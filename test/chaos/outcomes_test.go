package chaos

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
)

// storeAs has the functions store one state in place of another.
func storeAs(state, stored string) sabotage {
	return rewriteAWS(`\"state\":\"`+state+`\"`, `\"state\":\"`+stored+`\"`)
}

func TestObserverCatchesEachOutcomeBeingMissed(t *testing.T) {
	always := func(string) bool { return true }
	onFirstWorker := func(command string) func(*scenario) {
		return func(s *scenario) {
			s.incidents = []incident{{happen: func(w *world) { w.await(command, w.cloud.Members(workers)[0].ID, "--yes") }}}
		}
	}
	rollAsleep := func(s *scenario) {
		s.isAsleep, s.goesBack, s.others, s.otherPods = true, true, manifest.App{Name: "agent"}.DaemonSet(), s.nodes
		s.incidents = []incident{{happen: func(w *world) {
			w.release(workers, awssim.CrashingImage)
			w.must("roll", "start", workers)
		}}}
	}
	for name, broken := range map[string]struct {
		says  string
		stage func(*scenario)
		sabotage
	}{
		"shrinks a group": {
			"workers is left with the size 2, and others asked for 3", onFirstWorker("replace"),
			rewriteAWS("DecrementDesiredCapacity=false", "DecrementDesiredCapacity=true"),
		},
		"leaves an instance in Standby": {"is left in Standby", onFirstWorker("replace"), refuse("TerminateInstanceInAutoScalingGroup", always)},
		"leaves rebalancing suspended": {"is left with [AZRebalance] suspended", func(s *scenario) {
			s.zones = inTwoZones().zones
			s.registration = time.Second
			onFirstWorker("replace")(s)
		}, refuse("ResumeProcesses", always)},
		"never goes back from a bad image": {"workers still launches the bad image", rollAsleep, refuse("StartInstanceRefresh",
			func(body string) bool { return strings.Contains(body, "DesiredConfiguration") },
		)},
		"leaves pods to crash on a bad image": {"outcome: app is left with", func(s *scenario) {
			s.incidents = []incident{{happen: func(w *world) {
				w.release(workers, awssim.CrashingImage)
				s.replace(w, w.cloud.Members(workers))
				time.Sleep(5 * time.Minute)
				w.observer.JudgeRest(w.t.Context())
			}}}
		}, sabotage{}},
		"evicts a Job that has no retry": {"outcome: report-0 was stopped, although it could have finished", func(s *scenario) {
			s.others, s.otherPods = manifest.App{Name: "report", Annotations: map[string]string{"sandbox/exit-after": "3m"}}.Job(0), 1
			s.jobs = []string{"report"}
			s.incidents = []incident{{happen: func(w *world) { s.replace(w, w.cloud.Members(workers)) }}}
		}, sabotage{kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
			if r.Resource != "jobs" {
				return nil
			}
			return wire.JSON(http.StatusOK, batchv1.Job{
				TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, Spec: batchv1.JobSpec{BackoffLimit: new(int32(6))},
			})
		}}},
		"overlooks a local volume": {"was lost, and nobody had accepted that", func(s *scenario) {
			s.addLocalVolume()
			s.neglect = 5 * time.Minute
		}, sabotage{kubernetes: func(_ *http.Request, r wire.Kubernetes) *http.Response {
			if r.Resource != "persistentvolumeclaims" {
				return nil
			}
			return wire.Status(apierrors.NewNotFound(corev1.Resource(r.Resource), r.Name))
		}}},
		"calls a replacement done that has just begun": {"succeeded, but i-", onFirstWorker("replace"), storeAs("booting", "succeeded")},
		"calls a node drained that has its pods":       {"still runs there", onFirstWorker("drain"), storeAs("draining", "drained")},
		"calls a roll done that has just begun": {"and its group launches " + newImage, func(s *scenario) {
			s.incidents = []incident{{happen: func(w *world) {
				w.release(workers, newImage)
				w.await("roll", "start", workers)
			}}}
		}, storeAs("refreshing", "succeeded")},
		"calls an instance released that is still held": {"still waits on its hook", func(s *scenario) {
			s.block(s.apps[0])
			s.incidents = []incident{{happen: func(w *world) {
				held := w.cloud.Members(workers)[:1]
				s.replace(w, held)
				time.Sleep(time.Second)
				w.observer.Command(w.t.Context(), []string{"release", held[0].ID})()
			}}}
		}, sabotage{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sized(3, "")
			s.autoRoll, s.judgesRest = false, true
			broken.stage(s)
			require.Contains(t, fmt.Sprint(playBriefly(t, s, broken.sabotage).violations), broken.says)
		})
	}
}
