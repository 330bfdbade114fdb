// Package chaos plays seeded scenarios against both functions while faults strike, and has an
// observer judge them. A seed fixes the scenario, the instances' ids and the fault that each call
// meets, but not how goroutines interleave.
package chaos

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/faults"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/observer"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 40, "how many seeds to run in memory")
	tries     = flag.Int("tries", 1, "how often to run each seed")
	realSeeds = flag.Uint64("real", 0, "how many seeds to run against the real control plane")
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	debug.SetGCPercent(400)
	go acceptProbes()
	m.Run()
}

// outcome is what a run found, and what it tried.
type outcome struct {
	violations []observer.Violation
	// counts has the faults by kind, and the endings by name.
	counts map[string]int
	// exercised names the features that came into play.
	exercised []string
	log       string
}

// open builds the world, and returns it with the terms that the observer is to hold the functions to.
func (s *scenario) open(t *testing.T, seed uint64, on stage) (*world, config.Config, observer.Terms) {
	s.startServices(t)
	path := filepath.Join(t.TempDir(), "drainer.yaml")
	require.NoError(t, os.WriteFile(path, []byte(s.configuration()), 0o644))
	cfg, err := config.Load(path)
	require.NoError(t, err)
	joinAfter := s.upTo(on.unit / 2)
	w := on.build(t, seed, s.groups(), func(m *kubelet.Machine) {
		m.JoinAfter, m.NeverJoins = joinAfter, m.NeverJoins || m.Warming
		if s.boot != nil {
			s.boot(m)
		}
	})
	w.left = make(chan struct{})
	w.close = sync.OnceFunc(w.close)
	t.Cleanup(w.close)
	w.log, err = os.CreateTemp("", fmt.Sprintf("asg-drainer-chaos-%d-*.log", seed))
	require.NoError(t, err)
	t.Cleanup(func() { w.log.Close() })
	if s.auto {
		s.maxConcurrent = 50
	}
	// The functions' interval between heartbeats does not shrink with the unit, and a queued node may skip five of them.
	heartbeat := max(on.unit, 15*time.Second, min(s.functionTimeout, time.Minute))
	return w, cfg, observer.Terms{
		Allowances: s.allowances(), Patience: s.recoveryTimeout(),
		Stack: cfg.StackName(), Groups: cfg.GroupNames(), Deadline: s.deadline(), OnDeadline: s.onDeadline,
		MaxConcurrent: s.maxConcurrent, Silence: 8 * heartbeat, Sweep: on.unit,
		Spares: s.spares, Snapshots: s.snapshots, Lone: []string{"db", "job", "report", "agent", "solo"},
		Replicas: s.replicas(), Jobs: s.jobs, HasSteps: s.stepSettings != "",
		TargetGroup: targetGroup, Departure: s.departure(), AutoRoll: s.autoRoll, HasWindow: strings.Contains(s.configuration(), "window:"),
	}
}

func play(t *testing.T, seed uint64, s *scenario, on stage, broken sabotage) outcome {
	w, cfg, terms := s.open(t, seed, on)
	s.equipMembers(w, &terms)
	w.observer = observer.New(terms, w.cloud, w.kube)
	w.observer.Ambiguous.Store(s.ambiguous)
	s.startApps(w)
	if s.marked {
		require.NoError(t, w.observer.Mark(t.Context(), w.cloud.Members(workers)[0].PrivateDNS))
	}

	if w.storm = faults.Calm(w.cloud, seed, on.unit); !s.calm {
		w.storm.Gather(!on.isReal)
	}
	for _, prepare := range s.preparations {
		prepare(w)
	}
	w.deploy(cfg, on.unit, broken)
	if s.upgrades {
		s.upgrade(w)
	}
	began, blown := time.Now(), make(chan error, 1)
	go func() { blown <- w.storm.Blow(t.Context(), w.plane) }()
	for _, i := range s.incidents {
		time.Sleep(time.Until(began.Add(i.after)))
		fmt.Fprintln(w.log, time.Now().Format(time.StampMilli), "INCIDENT", i.name)
		i.happen(w)
	}
	require.NoError(t, <-blown)
	w.operating.Wait()
	for until := time.Now().Add(s.neglect); time.Now().Before(until); time.Sleep(on.unit) {
		w.observer.JudgeWaits()
	}
	fmt.Fprintln(w.log, time.Now().Format(time.StampMilli), "MENDING")
	w.mended.Store(true)
	for _, mend := range s.mends {
		mend(w)
	}
	// The operator sleeps on only if the bad image has undone itself.
	s.isAsleep = s.isAsleep && s.oversleep(w, on)
	if s.hasBadImage && !s.isAsleep {
		s.releaseGoodImage(w)
	}
	unfinished := s.awaitQuiet(w, on)
	if s.judgesRest {
		w.observer.JudgeRest(t.Context())
	}
	w.closed.Store(true)
	close(w.left)
	w.background.Wait()
	w.close()
	w.storm.Wait()

	result := outcome{violations: w.observer.Verdict(unfinished, w.casualties()), counts: w.observer.Endings(), log: w.log.Name()}
	result.exercised = s.exercised(w)
	if result.violations != nil {
		w.describe(cfg)
		fmt.Fprintln(w.log, "VIOLATIONS", result.violations)
	}
	for kind, count := range w.storm.Struck() {
		result.counts[string(kind)] = count
	}
	return result
}

func (s *scenario) startApps(w *world) {
	manifests, total := s.others, s.otherPods
	for _, app := range s.apps {
		if total += app.Replicas; s.auto {
			manifests += app.Deployment()
		} else {
			manifests += app.ReplicaSet()
		}
	}
	require.NoError(w.t, w.plane.Apply(w.t.Context(), manifests+s.budgets))
	w.insist(s.unit/10, func() error {
		pods, err := w.kube.CoreV1().Pods("").List(w.t.Context(), metav1.ListOptions{})
		if err == nil && len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !kubelet.IsServing(&pod) })) < total {
			err = errors.New("the apps are not Ready")
		}
		return err
	})
}

// patience is the stage's, plus the warmups of a refresh that replaces the workers one at a time.
func (s *scenario) patience(w *world, on stage) time.Duration {
	return on.patience + s.warmup*time.Duration(len(w.cloud.Members(workers)))
}

// awaitQuiet returns nothing once nothing has been unfinished for the time of three sweeps.
func (s *scenario) awaitQuiet(w *world, on stage) (unfinished []string) {
	limit, busyAt := time.Now().Add(s.patience(w, on)), time.Now()
	for ; ; time.Sleep(on.unit / 3) {
		w.observer.JudgeWaits()
		switch unfinished = w.observer.Unfinished(w.t.Context()); {
		case unfinished == nil && time.Since(busyAt) >= 3*on.unit, unfinished != nil && time.Now().After(limit):
			return unfinished
		case unfinished != nil:
			busyAt = time.Now()
			s.tend(w)
		}
		s.removeCrashingNodes(w)
	}
}

// playSeeds prints what the seeds came to between them, and returns it.
func playSeeds(t *testing.T, count uint64, playOne func(t *testing.T, seed uint64) outcome) (map[string]int, coverage) {
	var mu sync.Mutex
	totals, covered := map[string]int{}, coverage{}
	t.Run("seed", func(t *testing.T) {
		for run := range count * uint64(*tries) {
			seed := *firstSeed + run%count
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				result := playOne(t, seed)
				if assert.Empty(t, result.violations, "the functions' log is %s", result.log) {
					require.NoError(t, os.Remove(result.log))
				}
				mu.Lock()
				defer mu.Unlock()
				totals["seeds"]++
				covered.add(result.exercised)
				for name, count := range result.counts {
					totals[name] += count
				}
			})
		}
	})
	fmt.Println(t.Name())
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		fmt.Printf("%10d  %s\n", totals[name], name)
	}
	covered.print()
	return totals, covered
}

func TestRulesHoldInMemory(t *testing.T) {
	totals, covered := playSeeds(t, *seeds, func(t *testing.T, seed uint64) (result outcome) {
		synctest.Test(t, func(t *testing.T) { result = play(t, seed, draw(seed, inMemory), inMemory, sabotage{}) })
		return result
	})
	if *seeds >= 40 && totals["seeds"] >= 40 {
		for _, kind := range faults.Kinds() {
			assert.Positive(t, totals[string(kind)], "never struck: %s", kind)
		}
	}
	if *seeds >= 2000 && totals["seeds"] >= 2000 {
		assert.Empty(t, covered.holes(), "features that never met")
	}
}

func TestRulesHoldOnTheRealControlPlane(t *testing.T) {
	if *realSeeds == 0 {
		t.Skip("make race and make chaos run these")
	}
	playSeeds(t, *realSeeds, func(t *testing.T, seed uint64) outcome {
		return play(t, seed, draw(seed, realPlane), realPlane, sabotage{})
	})
}
