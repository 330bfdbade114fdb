package chaos

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/observer"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	workers       = "workers"
	batch         = "batch"
	targetGroup   = "ingress"
	newImage      = "ami-0123456789abcdef0"
	terminateHook = "asg-drainer-chaos-terminate"
	launchQueue   = "asg-drainer-chaos-launch"
	stack         = "asg-drainer-chaos"
	drainQueue    = "asg-drainer-chaos-drain"
)

// scenario is what one seed sets up, and what then happens to it besides the faults.
type scenario struct {
	random *rand.Rand
	unit   time.Duration

	// calm leaves the random faults out.
	calm                        bool
	nodes, peers, maxConcurrent int
	// auto stands in for maxConcurrent, and makes the apps Deployments.
	auto            bool
	onDeadline      string
	functionTimeout time.Duration
	// goesBack is roll.autoRollback, without which a roll that has failed stays for the operator.
	autoRoll, goesBack bool
	// marked has one Node carry someone else's marks. ambiguous has two volumes match a member, and
	// perishable has its volume set to go with it.
	marked, ambiguous, perishable bool
	discover                      bool
	// fleet is a number of further groups of one instance, which are found by their tag.
	fleet int
	// editBatch changes how the second group of workers is made.
	editBatch func(*awssim.GroupSpec)
	// boot changes how a machine joins.
	boot    func(*kubelet.Machine)
	apps    []manifest.App
	budgets string
	// mends are what an operator does once the storm is over, without which nothing could end.
	mends     []func(*world)
	incidents []incident
	rolls     bool
	// releasedAfter is when in the storm the workers get their new image.
	releasedAfter time.Duration
	// workersRoll is what only the workers have under roll.
	workersRoll string
	// judgesRest has the observer check the outcome, for which every change of size must go through resize.
	judgesRest bool
	// isAsleep is true if nobody steers the roll or fixes the image.
	isAsleep, hasBadImage bool
	// addedRoomAt is when the operator last added a node for pods that were Pending.
	addedRoomAt time.Time

	// owesGoodImage is true if the operator's fix was refused, because a rollback's refresh was running.
	owesGoodImage bool
	features
}

type incident struct {
	after  time.Duration
	name   string
	happen func(*world)
}

func pick[Item any](random *rand.Rand, items ...Item) Item { return items[random.IntN(len(items))] }

func draw(seed uint64, on stage) *scenario {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &scenario{
		goesBack: seed%4 != 0, random: random, unit: on.unit, nodes: 3 + random.IntN(3), maxConcurrent: pick(random, 1, 1, 2, 3),
		onDeadline: pick(random, "hold", "hold", "delete", "terminate", "retain"), functionTimeout: pick(random, 15*on.unit, 2*on.unit),
		autoRoll: random.IntN(2) == 0, marked: random.IntN(2) == 0, ambiguous: random.IntN(6) == 0,
		perishable: random.IntN(6) == 0, peers: pick(random, 0, 0, 2, 4), discover: random.IntN(4) == 0, judgesRest: true,
	}
	if s.goesBack && random.IntN(5) == 0 {
		s.isAsleep = true
		s.addRoll()
	}
	for i := range 2 + random.IntN(3) {
		s.addApp(fmt.Sprint("app-", i))
	}
	s.add("terminate", s.terminate)
	for range 1 + random.IntN(4) {
		pick(random,
			func() { s.add("terminate", s.terminate) },
			func() { s.add("scale out", s.scaleOut) },
			func() { s.add("replace the members", s.replaceMembers) },
			func() { s.add("replay an instance in service", s.replay) },
			func() {
				pick(random, func() { s.add("Spot warning", s.interrupt) }, func() { s.add("crash", s.crash) })()
			},
			s.addRoll,
		)()
	}
	if random.IntN(2) == 0 {
		s.pace()
	}
	s.addFeatures(on)
	if seed%3 == 0 {
		s.workersRoll += fmt.Sprint("strategy: blue-green, bakeTime: ", time.Duration(seed%2)*2*s.unit)
	}
	slices.SortStableFunc(s.incidents, func(a, b incident) int { return cmp.Compare(a.after, b.after) })
	return s
}

// pace has more nodes go at once, under an app whose allowance is two.
func (s *scenario) pace() {
	s.auto, s.nodes = true, s.nodes+2
	s.apps = append(s.apps, manifest.App{Name: "wide", Replicas: 8, Annotations: s.podTimes()})
	s.add("terminate many", func(w *world) { s.replace(w, s.inService(w, workers, 4)) })
}

func (s *scenario) podTimes() map[string]string {
	return map[string]string{"sandbox/ready-after": s.upTo(s.unit / 2).String(), "sandbox/stop-after": s.upTo(s.unit / 3).String()}
}

func (s *scenario) allowances() map[string]observer.Allowance {
	allowances := map[string]observer.Allowance{}
	for _, app := range s.apps {
		if !strings.Contains(s.budgets, `"`+app.Name+`"`) {
			allowance := observer.Allowance{Replicas: app.Replicas, Down: 1}
			if s.auto {
				allowance.Down = max(1, app.Replicas/4)
			}
			allowances[app.Name] = allowance
		}
	}
	return allowances
}

// replicas leaves out the app that fills the nodes, which a scale-in leaves Pending.
func (s *scenario) replicas() map[string]int {
	replicas := map[string]int{}
	for _, app := range s.apps {
		replicas[app.Name] = app.Replicas
	}
	delete(replicas, "large")
	if s.surges {
		replicas["solo"] = 1
	}
	return replicas
}

// plain has no faults, no incidents yet, and one app with a pod on each of three nodes.
func plain() *scenario {
	return &scenario{
		random: rand.New(rand.NewPCG(1, 0)), unit: inMemory.unit, calm: true, nodes: 3, maxConcurrent: 1,
		onDeadline: "hold", functionTimeout: 2 * time.Minute, autoRoll: true, apps: []manifest.App{{Name: "app", Replicas: 3}},
	}
}

func (s *scenario) upTo(most time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(most)))
}

func (s *scenario) add(name string, happen func(*world)) {
	s.incidents = append(s.incidents, incident{after: s.upTo(6 * s.unit), name: name, happen: happen})
}

func (s *scenario) addApp(name string) {
	app := manifest.App{Name: name, Replicas: 2 + s.random.IntN(3), Annotations: s.podTimes()}
	s.apps = append(s.apps, app)
	switch s.random.IntN(8) {
	case 0:
		s.block(app)
	case 1, 2, 3, 4:
		s.budgets += app.MaxUnavailable(1)
	}
}

// block gives the app a budget that lets no pod go until it is mended.
func (s *scenario) block(app manifest.App) {
	s.budgets += app.MinAvailable(app.Name, app.Replicas)
	s.mends = append(s.mends, func(w *world) { require.NoError(w.t, w.plane.Apply(w.t.Context(), app.MinAvailable(app.Name, 1))) })
}

// deadline is the default one for a user who is asleep, and otherwise short enough for the storm to reach it.
func (s *scenario) deadline() time.Duration {
	if s.isAsleep {
		return 60 * s.unit
	}
	return 4 * s.unit
}

func (s *scenario) recoveryTimeout() time.Duration { return 10 * s.unit }

// departure bounds the waits for volumes and for load balancers.
func (s *scenario) departure() time.Duration { return 5 * s.unit }

func (s *scenario) configuration() string {
	limit := fmt.Sprint(s.maxConcurrent)
	if s.auto {
		limit = "auto"
	}
	return fmt.Sprintf(`name: chaos
cluster: {name: chaos}
functionTimeout: %s
discover: %t
groups:
  - {name: workers, roll: {%[16]s}}
%[3]sdrain:
  {maxConcurrent: %s, deadline: %s, onDeadline: %s, stallTimeout: %s, recoveryTimeout: %s, volumeTimeout: %s, loadBalancerTimeout: %[9]s}
launch: {readyTimeout: %[10]s}
roll: {auto: %t, autoRollback: %t, surge: 50%%, tolerance: %s%s}
replace: {onMaintenance: %[17]t}
%[15]s`, s.functionTimeout, s.discover, s.memberSettings()+s.groupSettings,
		limit, s.deadline(), s.onDeadline, s.unit/2, s.recoveryTimeout(), s.departure(), 5*s.unit,
		s.autoRoll, s.goesBack, s.unit, s.rollSettings, s.stepSettings, s.workersRoll, s.heedsNotices)
}

func (s *scenario) groups() []awssim.GroupSpec {
	groups := []awssim.GroupSpec{{
		Name: workers, Size: s.nodes, Age: cmp.Or(s.age, time.Hour), Retain: s.onDeadline == "retain", WarmPool: s.warmPool,
		Tags: inCluster, Zones: s.zones, Registration: s.registration, Warmup: s.warmup,
	}}
	for i, name := range s.members() {
		groups = append(groups, awssim.GroupSpec{Name: name, Size: 1, Age: time.Hour, External: !s.isWorker(i), Tags: inCluster})
	}
	if s.batchNodes > 0 {
		groups = append(groups, awssim.GroupSpec{Name: batch, Size: s.batchNodes, Age: time.Hour, Tags: inCluster})
		if s.editBatch != nil {
			s.editBatch(&groups[len(groups)-1])
		}
	}
	for _, name := range []string{"tagged-a", "tagged-b"} {
		groups = append(groups, awssim.GroupSpec{Name: name, Tags: optIn})
	}
	for i := range s.fleet {
		groups = append(groups, awssim.GroupSpec{Name: fleetGroup(i), Size: 1, Age: time.Hour, Tags: optIn})
	}
	return groups
}

var (
	optIn     = map[string]string{"asg-drainer/name": "chaos"}
	inCluster = map[string]string{"kubernetes.io/cluster/chaos": "owned"}
)

func fleetGroup(i int) string { return fmt.Sprintf("fleet-%04d", i) }

// inService returns up to that many of a group's instances that are in service, at random.
func (s *scenario) inService(w *world, group string, most int) []awssim.Instance {
	members := slices.DeleteFunc(w.cloud.Members(group), func(i awssim.Instance) bool {
		return i.Lifecycle != "InService" || i.Power != "running"
	})
	s.random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return members[:min(most, len(members))]
}

func (s *scenario) replace(w *world, instances []awssim.Instance) {
	for _, instance := range instances {
		if err := sandbox.Terminate(w.t.Context(), w.cloud, instance.ID, false); err != nil {
			// Something else has just taken it.
			require.Regexp(w.t, "ScalingActivityInProgress|Instance Id not found", err.Error())
		}
	}
}

func (s *scenario) terminate(w *world) { s.replace(w, s.inService(w, workers, 1+s.random.IntN(3))) }

func (s *scenario) scaleOut(w *world) {
	s.nodes++
	w.resize(workers, 1)
}

func (s *scenario) replay(w *world) {
	for _, instance := range s.inService(w, workers, 1) {
		w.cloud.Send(drainQueue, hookMessage(instance.ID, ""))
	}
}

func hookMessage(instance, token string) string {
	return fmt.Sprintf(`{"AutoScalingGroupName":%q,"LifecycleHookName":%q,"LifecycleTransition":%q,`+
		`"EC2InstanceId":%q,"LifecycleActionToken":%q}`,
		workers, terminateHook, awssim.Terminating, instance, token)
}

func (s *scenario) interrupt(w *world) {
	if s.warmPool {
		// A group with a warm pool cannot have Spot Instances.
		s.crash(w)
		return
	}
	for _, instance := range s.inService(w, workers, 1) {
		w.observer.Doom(instance.ID)
		w.cloud.Interrupt(instance.ID, 2*time.Minute-min(2*time.Minute, 8*s.unit))
	}
}

func (s *scenario) crash(w *world) {
	for _, instance := range s.inService(w, workers, 1) {
		w.kill(instance.ID)
	}
}

func (w *world) kill(instance string) {
	w.observer.Doom(instance)
	input := &ec2.TerminateInstancesInput{InstanceIds: []string{instance}}
	_, err := ec2.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator)).TerminateInstances(w.t.Context(), input)
	require.NoError(w.t, err)
}

func (s *scenario) addRoll() {
	if s.rolls {
		return
	}
	s.rolls = true
	image := pick(s.random, newImage, newImage, newImage, newImage, awssim.BadImage, awssim.CrashingImage)
	if s.isAsleep {
		image = pick(s.random, awssim.BadImage, awssim.CrashingImage)
	}
	if image != newImage {
		s.autoRoll, s.hasBadImage = false, true
	}
	s.add("roll to "+image, func(w *world) {
		if !s.upgrades {
			w.terraform(func() error { return sandbox.Release(w.t.Context(), w.cloud, workers, image) })
		}
		for _, group := range s.alsoRolled() {
			if len(w.cloud.Members(group)) > 0 {
				w.terraform(func() error { return sandbox.Release(w.t.Context(), w.cloud, group, newImage) })
			}
		}
		if !s.autoRoll {
			w.operate(func() bool { return w.drainctl("roll", "start", "--ignore-blockers").succeeded })
		}
	})
	s.releasedAfter = s.incidents[len(s.incidents)-1].after
}

// oversleep leaves a bad image to undo itself, until the rollback has succeeded or the roll has rested for a quarter of an hour.
func (s *scenario) oversleep(w *world, on stage) (isUndone bool) {
	if roll := w.roll(workers); !roll.HasBegun() && !roll.Rollback {
		return false
	}
	limit := time.Now().Add(s.patience(w, on))
	for busyAt := time.Now(); time.Since(busyAt) < 15*s.unit && time.Now().Before(limit) && !isUndone; time.Sleep(s.unit / 3) {
		s.unblock(w)
		roll := w.roll(workers)
		if roll.State.IsUnderWay() {
			busyAt = time.Now()
		}
		isUndone = roll.Rollback && roll.State == store.Succeeded
	}
	w.observer.JudgeUndone(w.t.Context(), workers)
	w.saw(unattendedImage)
	return isUndone
}

func (s *scenario) releaseGoodImage(w *world) {
	if w.roll(workers).State.IsUnderWay() {
		w.observer.Steered.Store(true)
		w.observer.Repointed.Store(true)
	}
	s.applyGoodImage(w)
	// Every Node that is left may be going, and two must remain when the refresh has had its share.
	s.scaleOut(w)
	s.scaleOut(w)
}

func (s *scenario) applyGoodImage(w *world) {
	s.owesGoodImage = !w.terraform(func() error { return sandbox.Release(w.t.Context(), w.cloud, workers, awssim.GoodImage) })
}

func rollCommand(w *world, verb string) error {
	out, err := lambda.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator)).Invoke(w.t.Context(), &lambda.InvokeInput{
		FunctionName: new("asg-drainer-chaos-replacer"),
		Payload:      []byte(`{"roll":{"verb":"` + verb + `","groups":["workers"],"ignoreBlockers":true}}`),
	})
	if err == nil && bytes.Contains(out.Payload, []byte(`"error`)) {
		err = errors.New(string(out.Payload))
	}
	return err
}
