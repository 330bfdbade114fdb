package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const noScaleDown = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// acted plays one script against the scenario, with no faults and no automatic roll.
func acted(t *testing.T, s *scenario, script func(*world)) {
	t.Parallel()
	s.autoRoll, s.incidents = false, []incident{{happen: func(w *world) {
		w.observer.Steered.Store(true)
		script(w)
	}}}
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}

func (w *world) scaling() *autoscaling.Client {
	return autoscaling.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator))
}

func (w *world) enterStandby(id string, decrement bool) {
	_, err := w.scaling().EnterStandby(w.t.Context(), &autoscaling.EnterStandbyInput{
		AutoScalingGroupName: new(workers), InstanceIds: []string{id}, ShouldDecrementDesiredCapacity: &decrement,
	})
	require.NoError(w.t, err)
}

func (w *world) exitStandby(id string) {
	_, err := w.scaling().ExitStandby(w.t.Context(), &autoscaling.ExitStandbyInput{
		AutoScalingGroupName: new(workers), InstanceIds: []string{id},
	})
	require.NoError(w.t, err)
}

func (w *world) desired(group string) int {
	in := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{group}}
	out, err := w.scaling().DescribeAutoScalingGroups(w.t.Context(), in)
	require.NoError(w.t, err)
	return int(*out.AutoScalingGroups[0].DesiredCapacity)
}

func (w *world) bound(least, most int32) { w.boundOf(workers, least, most) }

func (w *world) boundOf(group string, least, most int32) {
	in := &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &group, MinSize: &least, MaxSize: &most}
	_, err := w.scaling().UpdateAutoScalingGroup(w.t.Context(), in)
	require.NoError(w.t, err)
}

func (w *world) release(group, image string) {
	require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, group, image))
}

func (w *world) replacement(id string) store.Replacement {
	return documents[store.Replacement](w, "replacement")[id]
}

func (w *world) awaitStage(id string, stage store.Stage) store.Replacement {
	w.insist(2*time.Second, func() error {
		if r := w.replacement(id); r.Stage != stage && r.IsOpen() {
			return errors.New(w.stored("replacement", id))
		}
		return nil
	})
	require.Equal(w.t, stage, w.replacement(id).Stage, w.replacement(id).Reason)
	return w.replacement(id)
}

func (w *world) node(instance awssim.Instance) *corev1.Node {
	node, err := w.kube.CoreV1().Nodes().Get(w.t.Context(), instance.PrivateDNS, metav1.GetOptions{})
	require.NoError(w.t, err)
	return node
}

// serving counts the pods that are Ready.
func (w *world) serving() int {
	pods, err := w.kube.CoreV1().Pods("").List(w.t.Context(), metav1.ListOptions{})
	require.NoError(w.t, err)
	return len(slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !kubelet.IsServing(&pod) }))
}

func idsOf(instances []awssim.Instance) (ids []string) {
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	return ids
}

// requireAsItWas waits for the new instances to have gone, and their pods to be back.
func (w *world) requireAsItWas(before []awssim.Instance) {
	time.Sleep(3 * time.Minute)
	require.Equal(w.t, before, w.cloud.Members(workers))
	require.Equal(w.t, len(before), w.desired(workers))
	require.Equal(w.t, 3, w.serving())
	for _, instance := range before {
		require.False(w.t, w.node(instance).Spec.Unschedulable)
		require.NotContains(w.t, w.node(instance).Annotations, noScaleDown)
	}
}

func (w *world) alerts() string { return fmt.Sprint(w.cloud.Notifications(stack + "-alerts")) }

func TestReplaceAtTheMaximumDrainsInStandbyAndTerminatesLast(t *testing.T) {
	s := plain()
	s.apps[0].Annotations = map[string]string{"sandbox/ready-after": "90s"}
	acted(t, s, func(w *world) {
		w.bound(3, 3)
		old := w.cloud.Members(workers)[0]
		w.must("replace", old.ID, "--yes")
		fresh := w.cloud.Instance(w.awaitStage(old.ID, store.Draining).NewID)
		time.Sleep(30 * time.Second)
		require.Equal(w.t, "Standby", w.cloud.Instance(old.ID).Lifecycle)
		require.Equal(w.t, 2, w.serving(), "its pod has been evicted, and the replacement is starting")
		require.Contains(w.t, w.node(old).Annotations, noScaleDown)
		require.Contains(w.t, w.node(fresh).Annotations, noScaleDown)
		require.Empty(w.t, w.cloud.Calls("TerminateInstanceInAutoScalingGroup"))

		w.awaitStage(old.ID, store.Replaced)
		require.NotContains(w.t, w.node(fresh).Annotations, noScaleDown)
		require.Equal(w.t, "1 pod evicted", documents[store.Record](w, "terminate")[old.ID].Detail)
		require.Empty(w.t, w.cloud.Calls("LaunchInstances"))
		require.Empty(w.t, w.cloud.Notifications(stack+"-alerts"))
	})
}

func TestReplaceOntoAnImageOnWhichPodsCrashGivesTheFirstNodeBackAndStartsNoOther(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		s    *scenario
		most int32
	}{"with room to grow": {plain(), 10}, "at the maximum": {plain(), 3}, "in two zones": {inTwoZones(), 10}} {
		t.Run(name, func(t *testing.T) {
			acted(t, c.s, func(w *world) {
				w.bound(0, c.most)
				before := w.cloud.Members(workers)
				w.release(workers, awssim.CrashingImage)
				said := w.drainctl(append([]string{"replace", "--yes", "--wait"}, idsOf(before)...)...)
				require.False(w.t, said.succeeded)
				require.Contains(w.t, w.awaitStage(before[0].ID, store.NotReplaced).Reason, "fails on the new node")
				for _, other := range before[1:] {
					require.Contains(w.t, w.awaitStage(other.ID, store.CalledOff).Reason, "not started, because of "+before[0].ID)
				}
				require.Len(w.t, w.cloud.Calls("EnterStandby"), 1)
				w.requireAsItWas(before)
			})
		})
	}
}

func TestNodeThatCannotLeaveStandbyCarriesItsPodsUntilThereIsAWayOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		act    func(*world)
		ending store.Stage
	}{
		"a good version":   {func(w *world) { w.release(workers, newImage) }, store.Replaced},
		"a higher maximum": {func(w *world) { w.bound(3, 4) }, store.NotReplaced},
	} {
		t.Run(name, func(t *testing.T) {
			acted(t, plain(), func(w *world) {
				w.bound(3, 3)
				old := w.cloud.Members(workers)[0]
				w.release(workers, awssim.CrashingImage)
				require.False(w.t, w.drainctl("replace", old.ID, "--yes", "--wait").succeeded)
				w.awaitStage(old.ID, store.InStandby)
				time.Sleep(3 * time.Minute)
				require.Equal(w.t, 3, w.serving())
				require.Contains(w.t, w.alerts(), "Raise the group's maximum size by one")

				c.act(w)
				w.awaitStage(old.ID, c.ending)
				time.Sleep(3 * time.Minute)
				require.Equal(w.t, []int{3, 3, 3}, []int{w.desired(workers), len(w.cloud.Members(workers)), w.serving()})
				require.Contains(w.t, w.alerts(), "is no longer stuck in Standby")
			})
		})
	}
}

func TestCancelUndoesAReplacementInAnyStageBeforeTheTermination(t *testing.T) {
	t.Parallel()
	for _, stage := range []store.Stage{store.Booting, store.Draining} {
		for name, s := range map[string]*scenario{"by Standby": plain(), "by a launch": inTwoZones()} {
			t.Run(string(stage)+" "+name, func(t *testing.T) {
				s.block(s.apps[0])
				acted(t, s, func(w *world) {
					before := w.cloud.Members(workers)
					w.must("replace", before[0].ID, before[1].ID, "--yes", "--ignore-blockers")
					w.awaitStage(before[0].ID, stage)
					if stage == store.Draining {
						time.Sleep(time.Minute)
						require.True(w.t, w.node(before[0]).Spec.Unschedulable)
					}
					w.must("replace", "--cancel", "--wait")
					w.requireAsItWas(before)
					require.Contains(w.t, w.must("replace", "--cancel"), "nothing to undo")
				})
			})
		}
	}
}

func TestRollThatStartsWhileANewNodeBootsLeavesTheGroupItsSize(t *testing.T) {
	s := inTwoZones()
	s.boot = func(m *kubelet.Machine) { m.JoinAfter = 40 * time.Second }
	acted(t, s, func(w *world) {
		old := w.cloud.Members(workers)[0].ID
		w.must("replace", old, "--yes")
		w.release(workers, newImage)
		require.Contains(w.t, w.must("roll", "start", workers), "waiting for the replacement of "+old)
		w.awaitRoll(workers, store.Succeeded)
		require.Equal(w.t, 3, w.desired(workers))
	})
}

func TestInstanceThatReplaceAddsSetsOffNoRebalance(t *testing.T) {
	s := inTwoZones()
	s.boot = func(m *kubelet.Machine) { m.JoinAfter = 40 * time.Second }
	acted(t, s, func(w *world) {
		// The added instance leaves its zone with three, and the other with one.
		before := w.cloud.Members(workers)
		old := before[2].ID
		w.must("replace", old, "--yes")
		w.awaitStage(old, store.Replaced)
		time.Sleep(5 * time.Minute)
		require.Equal(w.t, before[:2], w.cloud.Members(workers)[:2])
		require.Equal(w.t, before[2].Zone, w.cloud.Members(workers)[2].Zone)
		require.NotEmpty(w.t, w.cloud.Calls("ResumeProcesses"))
		require.Equal(w.t, []int{3, 3}, []int{w.desired(workers), len(w.cloud.Members(workers))})
	})
}

func TestGroupWhoseMaximumBecomesZeroLosesItsInstanceInStandbyToo(t *testing.T) {
	s := plain()
	s.batchNodes, s.groupSettings = 3, "  - name: "+batch+"\n"
	acted(t, s, func(w *world) {
		w.release(workers, awssim.BadImage)
		w.must("replace", w.cloud.Members(workers)[0].ID, "--yes")
		time.Sleep(10 * time.Second)
		w.bound(0, 0)
		time.Sleep(15 * time.Minute)
		require.Empty(w.t, w.cloud.Members(workers))
		require.Equal(w.t, 3, w.serving())
	})
}

func TestGroupWithItsOwnLoadBalancerIsRefusedWhereItCannotLaunchFirst(t *testing.T) {
	acted(t, withIngress(time.Minute, 0, nil), func(w *world) {
		in := &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: new(batch), MaxSize: new(int32(1))}
		_, err := w.scaling().UpdateAutoScalingGroup(w.t.Context(), in)
		require.NoError(w.t, err)
		require.Contains(w.t, w.drainctl("replace", w.cloud.Members(batch)[0].ID, "--yes").text, "before the new instance serves")
		require.Empty(w.t, w.cloud.Calls("EnterStandby"))
	})
}

func TestNoticeWaitsOutAFreezeAndIsNotDropped(t *testing.T) {
	s := plain()
	s.heedsNotices = true
	acted(t, s, func(w *world) {
		members := w.cloud.Members(workers)
		w.must("freeze", "--for", "5m", "--reason", "a drill")
		w.announceMaintenance(members[0].ID)
		w.announceMaintenance(members[1].ID)
		time.Sleep(4 * time.Minute)
		require.Equal(w.t, members, w.cloud.Members(workers))
		require.Contains(w.t, w.alerts(), "was not replaced: everything is frozen")
		first, second := w.awaitStage(members[0].ID, store.Replaced), w.awaitStage(members[1].ID, store.Replaced)
		require.True(w.t, second.BeganAt.Before(first.DrainAt), "they overlap")
		require.NotEqual(w.t, first.NewID, second.NewID)
		require.Contains(w.t, w.alerts(), "no longer waits to be replaced")
	})
}

func TestTwoNoticesInOneQuorumGoOneAfterTheOther(t *testing.T) {
	s := plain()
	s.peers, s.heedsNotices = 4, true
	acted(t, s, func(w *world) {
		a, b := w.cloud.Members("member-a")[0].ID, w.cloud.Members("member-b")[0].ID
		w.operating.Go(func() { w.announceMaintenance(a) })
		w.announceMaintenance(b)
		both := []store.Replacement{w.awaitStage(a, store.Replaced), w.awaitStage(b, store.Replaced)}
		slices.SortFunc(both, func(x, y store.Replacement) int { return x.BeganAt.Compare(y.BeganAt) })
		require.False(w.t, both[1].BeganAt.Before(both[0].StageAt))
	})
}

func TestFreezeLetsANodeWithNoPodsGo(t *testing.T) {
	s := plain()
	acted(t, s, func(w *world) {
		empty := s.addWorker(w)
		w.must("freeze", "--for", "5m", "--reason", "a drill")
		s.replace(w, empty)
		time.Sleep(time.Minute)
		require.Equal(w.t, "terminated", w.cloud.Instance(empty[0].ID).Power)
	})
}

func TestCancelWhileTheNewNodeBootsKeepsAScaleOutWhole(t *testing.T) {
	acted(t, sized(3, ""), func(w *world) {
		old := w.cloud.Members(workers)[0]
		w.must("replace", old.ID, "--yes")
		w.awaitStage(old.ID, store.Booting)
		w.drainctl("replace", "--cancel", old.ID)
		time.Sleep(2 * time.Second)
		require.NoError(w.t, sandbox.Resize(w.t.Context(), w.cloud, workers, 5))
		w.awaitStage(old.ID, store.CalledOff)
		require.Equal(w.t, 5, w.desired(workers))
	})
}

func TestRollWhoseLastOldNodeIsBeingReplacedByHandWaitsForThat(t *testing.T) {
	s := sized(2, ", canary: 50%, canaryTime: 1h")
	s.apps[0].Annotations = map[string]string{"sandbox/ready-after": "90s"}
	acted(t, s, func(w *world) {
		w.beginRoll(newImage)
		w.awaitCanary(newImage)
		w.must("roll", "pause")
		time.Sleep(5 * time.Minute)
		last := w.running(awssim.GoodImage)[0]
		w.must("replace", last, "--yes")
		w.awaitStage(last, store.Draining)
		w.must("roll", "resume")
		w.until(func() bool { return w.roll(workers).State != store.Paused })
		w.awaitStage(last, store.Replaced)
		w.awaitRoll(workers, store.Succeeded)
	})
}

func TestSlowInvocationLeavesNoMarksOfAReplacementThatAnotherCouldEnd(t *testing.T) {
	s := inTwoZones()
	s.autoRoll = false
	var wasSlow atomic.Bool
	slow := sabotage{kubernetes: func(in *http.Request, _ wire.Kubernetes) *http.Response {
		if in.Method == http.MethodPatch && !wasSlow.Swap(true) {
			time.Sleep(25 * time.Second)
		}
		return nil
	}}
	direct(t, s, slow, func(t *testing.T, w *world) {
		old := w.cloud.Members(workers)[2]
		w.cloud.SetQuirks(awssim.Quirks{LaunchError: "You have requested more vCPU capacity than your current vCPU limit allows."})
		// The sweep comes while the command's own invocation is held up.
		time.Sleep(45 * time.Second)
		w.drainctl("replace", old.ID, "--yes")
		w.awaitStage(old.ID, store.NotReplaced)
		time.Sleep(2 * time.Minute)
		require.True(t, wasSlow.Load())
		require.Empty(t, w.cloud.Setup(workers).Suspended)
		require.NotContains(t, w.node(old).Annotations, noScaleDown)
	})
}
