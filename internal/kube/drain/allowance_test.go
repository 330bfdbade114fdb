package drain

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/asg-drainer/asg-drainer/internal/drainstate"
)

func TestAllowanceIsThatOfTheWorkloadsOwnRollout(t *testing.T) {
	for maxUnavailable, want := range map[string]int{"25%": 2, "0": 1, "5%": 1, "3": 3, "100%": 11} {
		w := &workload{ownerSpec: ownerSpec{replicas: 11, deployment: &appsv1.Deployment{}}}
		require.Equal(t, 1, w.allowance(), "Recreate")
		w.deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.Parse(maxUnavailable))}
		require.Equal(t, want, w.allowance(), maxUnavailable)
	}
}

// Each node decides on a view that may lack what later nodes have just done, and what earlier ones have.
func TestNodesThatDecideOnStaleViewsKeepTheAllowanceAndAllFinish(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		allowance := rapid.IntRange(1, 4).Draw(t, "allowance")
		held := rapid.SliceOfN(rapid.IntRange(1, 3), 1, 6).Draw(t, "held")
		type state struct {
			left    []int
			missing int
		}
		states := []state{{left: slices.Clone(held)}}
		// A node's view is never older than its own last eviction.
		seen := make([]int, len(held))
		for steps := 0; slices.Max(states[len(states)-1].left) > 0; steps++ {
			require.Less(t, steps, 5000, "they do not finish")
			now := states[len(states)-1]
			now.left = slices.Clone(now.left)
			node := (steps + rapid.IntRange(0, len(held)).Draw(t, "node")) % (len(held) + 1)
			if node == len(held) {
				now.missing = max(0, now.missing-1)
				states = append(states, now)
				continue
			}
			seen[node] = max(seen[node], len(states)-1-rapid.IntRange(0, 3).Draw(t, "lag"))
			view, ahead := states[seen[node]], 0
			for _, pods := range view.left[:node] {
				ahead += pods
			}
			s := share{allowance: allowance, down: view.missing + ahead, isEarliest: ahead == 0}
			s.isRecovering = true
			if now.left[node] > 0 && s.allowsAnother() {
				now.left[node]--
				now.missing++
				states, seen[node] = append(states, now), len(states)
				require.LessOrEqual(t, now.missing, allowance)
			}
		}
	})
}

func podAged(age time.Duration, waiting string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(time.Now().Add(-age).Truncate(time.Second))}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{
		Waiting: &corev1.ContainerStateWaiting{Reason: waiting},
	}}}
	return pod
}

func TestWhichMissingPodsAreOnTheirWay(t *testing.T) {
	pace := &Pace{EarliestTurn: time.Now().Add(-time.Minute), Patience: 10 * time.Minute}
	require.True(t, pace.isWorthAwaiting(podAged(5*time.Minute, "ContainerCreating")))
	require.False(t, pace.isWorthAwaiting(podAged(time.Hour, "ContainerCreating")))
	for _, reason := range []string{"CrashLoopBackOff", "ImagePullBackOff", "ErrImagePull", "CreateContainerConfigError"} {
		require.False(t, pace.isWorthAwaiting(podAged(5*time.Minute, reason)), reason)
		require.True(t, pace.isWorthAwaiting(podAged(time.Second, reason)), "a node at work awaits it")
	}
}

func TestNodeTellsItsOwnReplacementsFromThoseOfLaterNodes(t *testing.T) {
	old, earliers, own, laters := podAged(time.Hour, ""), podAged(10*time.Second, ""), podAged(9*time.Second, ""), podAged(0, "")
	var taken drainstate.Taken
	at := earliers.CreationTimestamp.Add(900 * time.Millisecond)
	noteTaken(&taken, old, []*corev1.Pod{old, earliers}, 0, time.Time{}, at)
	noteTaken(&taken, old, []*corev1.Pod{old, earliers}, 0, at, at.Add(time.Millisecond))
	require.Equal(t, []int{1, 2}, []int{taken.Pods, taken.Owed}, "asking twice takes one pod")

	_, areAll := replacementsOf(taken, []*corev1.Pod{old, earliers}, 3)
	require.False(t, areAll)
	_, areAll = replacementsOf(taken, []*corev1.Pod{old, earliers}, 2)
	require.True(t, areAll, "it has been scaled down")
	pods, areAll := replacementsOf(taken, []*corev1.Pod{laters, own, earliers}, 4)
	require.True(t, areAll)
	require.Equal(t, []*corev1.Pod{earliers, own}, pods)

	// A StatefulSet creates the earlier node's replacement only once that pod has gone.
	taken = drainstate.Taken{}
	noteTaken(&taken, old, []*corev1.Pod{old}, 1, time.Time{}, at)
	_, areAll = replacementsOf(taken, []*corev1.Pod{earliers}, 3)
	require.False(t, areAll)
}
