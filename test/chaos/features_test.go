package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubesim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
)

// features is the part of a scenario that a seed draws item by item, so that every two of them meet.
type features struct {
	warmPool, workerMembers, heals, spares, upgrades, stepsFail, rollsMembers bool
	snapshots, batchNodes                                                     int
	groupSettings, rollSettings, stepSettings                                 string
	heedsNotices, surges                                                      bool
	// age is that of the first workers. registration gives their group a target group of its own.
	age, registration, warmup time.Duration
	// zones are those of the workers, if they have several.
	zones    []string
	services []service
	// others are the workloads that are no apps. They have at least otherPods pods.
	others    string
	otherPods int
	// jobs are those of them that must be left to finish.
	jobs []string
	// preparations come before the functions are deployed.
	preparations []func(*world)
	// neglect is how long after the storm the operator comes to mend.
	neglect time.Duration
}

func (s *scenario) addFeatures(on stage) {
	share := pick(s.random, 0, 0.15, 0.3, 0.45)
	maybe := func(add func()) {
		if s.random.Float64() < share {
			add()
		}
	}
	for _, add := range []func(){
		s.addDisk, s.addBalancer, s.addWarmPool, s.addSteps, s.addOddWorkloads, s.addWebhook, s.addWorkerQuorum,
		s.addCanary, s.addParallelGroup, s.addSnapshots, s.addSpares, s.addThrottling, s.addNotice, s.addOwnBalancer,
		s.addAutoscaler, s.addZone, s.addLaunchFailures, s.addGroupReplacement,
	} {
		maybe(add)
	}
	// A member is healed only while the rest of its quorum is well. That is rare in a storm, so it is drawn twice as often.
	if s.random.Float64() < 2*share {
		s.addHealing()
	}
	if !s.isAsleep {
		for _, add := range append(s.operatorActs(), s.addRepointing, s.addAlarm, s.addMaxAge, s.addLocalVolume) {
			maybe(add)
		}
	}
	if on.isReal {
		// The model of Kubernetes has no rollouts and no custom resources. Only twenty seeds run here, so half get these.
		if s.random.IntN(2) == 0 {
			s.addSurge()
			s.addPodTargets()
		}
	} else {
		// Stored records and roll windows have the times of the fake clock.
		maybe(s.addUpgrade)
		maybe(s.addWindow)
		s.neglect = pick(s.random, 0, 0, 0, 0, 0, 0, 0, 20*s.unit)
	}
	// It fills the nodes that all the others have brought.
	maybe(s.addFullNodes)
	s.rollsMembers = share > 0 && s.random.IntN(2) == 0
}

func (s *scenario) prepare(work func(*world)) { s.preparations = append(s.preparations, work) }

func (s *scenario) alsoRolled() (groups []string) {
	if s.batchNodes > 0 {
		groups = append(groups, batch)
	}
	if s.rollsMembers {
		groups = append(groups, s.members()...)
	}
	return groups
}

func (s *scenario) addDisk() {
	volume, mount := manifest.Disk("db")
	s.others += volume + manifest.App{Name: "db", Replicas: 1, Annotations: s.podTimes(), Edit: mount}.StatefulSet()
	s.otherPods++
	s.add("terminate", s.terminate)
}

func (s *scenario) addBalancer() { s.addTargetGroup(s.upTo(s.unit)) }

func (s *scenario) addTargetGroup(delay time.Duration) {
	s.prepare(func(w *world) {
		tags := map[string]string{sandbox.ControllerTag: "chaos"}
		w.cloud.CreateTargetGroup(awssim.TargetGroupSpec{Name: targetGroup, Type: "instance", Tags: tags, Delay: delay})
		// The real control plane has a controller of its own.
		if plane, isModel := w.plane.(*kubesim.Cluster); isModel {
			w.background.Go(func() {
				for ; !w.closed.Load(); time.Sleep(2 * time.Second) {
					sandbox.RegisterTargets(w.cloud, "chaos", plane.Nodes())
				}
			})
		}
	})
}

func (s *scenario) addWarmPool() {
	s.warmPool = true
	s.add("scale in", func(w *world) {
		s.nodes--
		w.resize(workers, -1)
	})
	s.mends = append(s.mends, s.scaleOut)
}

func (s *scenario) addSteps() {
	if s.stepSettings != "" {
		return
	}
	s.stepsFail = s.stepsFail || s.random.IntN(3) == 0
	phases := []string{"preDrain", "postDrain", "postDrainWait", "postTerminate"}
	s.stepSettings = fmt.Sprintf("steps:\n  interval: %s\n", pick(s.random, 0, s.unit/4))
	for _, i := range s.random.Perm(len(phases))[:2] {
		s.stepSettings += fmt.Sprintf("  %s: [{name: check, lambda: step, timeout: %s}]\n", phases[i], s.unit/2)
	}
	takes := s.upTo(s.unit / 4)
	s.prepare(func(w *world) {
		w.cloud.CreateFunction("step", func(_ context.Context, payload []byte, _ string) ([]byte, error) {
			var call struct{ InstanceID string }
			if err := json.Unmarshal(payload, &call); err != nil {
				return nil, err
			}
			w.observer.Step(call.InstanceID)
			w.saw("user steps")
			w.background.Add(1)
			defer w.background.Done()
			if time.Sleep(takes); s.stepsFail && !w.mended.Load() && rand.IntN(3) == 0 {
				return nil, errors.New("the check has failed")
			}
			return []byte("{}"), nil
		})
	})
}

func (s *scenario) addHealing() {
	s.heals, s.peers = true, max(2, s.peers)
	s.add("a member falls ill", s.sicken)
}

func (s *scenario) addOddWorkloads() {
	waits := map[string]string{"asg-drainer/wait-for-completion": "true", "sandbox/exit-after": (4*s.unit + s.upTo(8*s.unit)).String()}
	s.others += manifest.App{Name: "job", Annotations: waits}.Pod() + manifest.App{Name: "agent"}.DaemonSet()
	s.others += manifest.App{Name: "report", Annotations: map[string]string{"sandbox/exit-after": waits["sandbox/exit-after"]}}.Job(0)
	s.otherPods, s.jobs = s.otherPods+2+s.nodes, []string{"job", "report"}
	s.apps[0].Annotations["asg-drainer/order"] = "1"
}

// addWebhook has an operator refuse each eviction of its pods until it has moved their work, which the first one sets off.
func (s *scenario) addWebhook() {
	s.apps = append(s.apps, manifest.App{Name: "guarded", Replicas: 3, Annotations: s.podTimes()})
	moveTime := s.upTo(2 * s.unit)
	s.prepare(func(w *world) {
		var mu sync.Mutex
		askedAt, reach := map[string]time.Time{}, w.reach
		admit := func(in *http.Request) *http.Response {
			r := wire.ReadKubernetes(in)
			if r.Verb != "evict" || !strings.HasPrefix(r.Name, "guarded-") {
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			if askedAt[r.Name].IsZero() && r.Options.DryRun == nil {
				askedAt[r.Name] = time.Now()
				w.saw("webhooks")
			}
			if !askedAt[r.Name].IsZero() && time.Since(askedAt[r.Name]) > moveTime {
				return nil
			}
			return wire.Status(apierrors.NewTooManyRequests(`admission webhook "mover.example.invalid" denied the request: it is being moved`, 0))
		}
		w.reach = func(own http.RoundTripper) http.RoundTripper { return intercept(reach(own), admit) }
	})
}

func (s *scenario) addWorkerQuorum() {
	s.workerMembers, s.peers = true, max(2, s.peers)
	s.add("replace the members", s.replaceMembers)
}

func (s *scenario) addCanary() {
	s.rollSettings += fmt.Sprintf(", canary: 25%%, canaryTime: %s, promote: %s", s.unit, pick(s.random, "auto", "manual"))
	s.addRoll()
}

func (s *scenario) addBatchGroup() { s.batchNodes, s.groupSettings = 2, "  - name: "+batch+"\n" }

func (s *scenario) addParallelGroup() {
	s.addBatchGroup()
	s.rollSettings += ", maxGroups: 3"
	s.addRoll()
}

func (s *scenario) addSnapshots() {
	s.snapshots = 1 + s.random.IntN(2)
	s.add("replace the members", s.replaceMembers)
}

func (s *scenario) addSpares() {
	s.spares = true
	s.incidents = append(s.incidents, incident{name: "add spares", happen: func(w *world) {
		for _, name := range s.members() {
			w.resize(name, 1)
		}
	}})
	s.add("replace the members", s.replaceMembers)
}

// addThrottling has a new account's quota, most of which other functions take for a while.
func (s *scenario) addThrottling() {
	const quota = 10
	takes, neighbours := s.upTo(2*s.unit), quota-s.random.IntN(4)
	s.prepare(func(w *world) {
		w.cloud.LimitConcurrency(quota)
		w.cloud.CreateFunction("neighbour", func(context.Context, []byte, string) ([]byte, error) {
			time.Sleep(takes)
			return nil, nil
		})
	})
	s.add("other functions get busy", func(w *world) {
		client := lambda.NewFromConfig(sandbox.AWSConfig(w.cloud, w.cloud.CreateRole("neighbour", nil)))
		for range neighbours {
			w.operating.Go(func() { _, _ = client.Invoke(w.t.Context(), &lambda.InvokeInput{FunctionName: new("neighbour")}) })
		}
	})
}

func (s *scenario) addUpgrade() {
	s.upgrades, s.ambiguous, s.perishable, s.marked, s.isAsleep = true, false, false, false, false
	s.registration, s.warmup = 0, 0
	if s.workerMembers {
		s.peers = 4
	}
	if strings.Contains(s.others, `"agent"`) {
		s.otherPods += 4 - s.nodes
	}
	s.likeFormat1()
	s.prepare(func(w *world) { w.undeployed.Store(true) })
}

// addFullNodes puts a pod on every node that leaves no room for another of its kind.
func (s *scenario) addFullNodes() {
	nodes := s.nodes + s.batchNodes
	for i := range s.members() {
		if s.isWorker(i) {
			nodes++
		}
	}
	s.apps = append(s.apps, manifest.App{Name: "large", Replicas: nodes, Annotations: s.podTimes(), Edit: func(spec *corev1.PodSpec) {
		spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("9")}
	}})
	s.mends = append(s.mends, s.scaleOut)
}

func (s *scenario) addNotice() {
	s.heedsNotices = true
	s.add("AWS schedules maintenance", func(w *world) {
		for _, instance := range s.inService(w, workers, 1) {
			w.announceMaintenance(instance.ID)
		}
	})
}

// addOwnBalancer sets a warmup, since a roll's default of five minutes does not shrink with the unit.
func (s *scenario) addOwnBalancer() { s.registration, s.warmup = s.unit/60+s.upTo(s.unit/2), 5*s.unit }

// addAlarm has an alarm that the rolls watch go off for a while.
func (s *scenario) addAlarm() {
	s.rollSettings += ", alarms: [errors]"
	s.prepare(func(w *world) { w.cloud.PutAlarm("errors", "MetricAlarm", "OK") })
	s.addRoll()
	lasts := s.unit + s.upTo(3*s.unit)
	s.add("an alarm goes off", func(w *world) {
		w.observer.Steered.Store(true)
		w.cloud.PutAlarm("errors", "MetricAlarm", "ALARM")
		w.operating.Go(func() {
			time.Sleep(lasts)
			w.cloud.PutAlarm("errors", "MetricAlarm", "OK")
		})
	})
}

func (s *scenario) addMaxAge() {
	// Unless the seed also has a window, an operator starts the roll to a bad image.
	s.autoRoll, s.age, s.workersRoll = !s.hasBadImage, 48*time.Hour, "maxAge: 24h, "
}

// addWindow has roll.auto roll every group, one node at a time and whatever the image. Its window is open for five
// minutes of every eight. It closes soon after the release, or opens only after a release in the first minutes.
func (s *scenario) addWindow() {
	s.addRoll()
	closes := int(s.releasedAfter.Minutes()) + 2 + s.random.IntN(3)
	s.autoRoll, s.workersRoll = true, s.workersRoll+"surge: 1%, "
	s.rollSettings += fmt.Sprintf(`, window: {cron: "%d/8 * * * *", duration: 5m}`, (closes+3)%8)
}
