package chaos

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (w *world) table() *store.Table {
	return store.New(dynamodb.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator)), stack)
}

// protect sets scale-in protection on workers.
func (w *world) protect(ids ...string) {
	_, err := w.scaling().SetInstanceProtection(w.t.Context(), &autoscaling.SetInstanceProtectionInput{
		AutoScalingGroupName: new(workers), InstanceIds: ids, ProtectedFromScaleIn: new(true),
	})
	require.NoError(w.t, err)
}

func TestMembersLoseOurProtectionWhenTheirGroupHasNoAttachmentsAnyMore(t *testing.T) {
	t.Parallel()
	s := plain()
	s.incidents = []incident{{happen: func(w *world) {
		ours, users := w.cloud.Members(workers)[0].ID, w.cloud.Members(workers)[1].ID
		w.protect(ours, users)
		_, err := w.table().UpdateAssignments(w.t.Context(), workers, func(seating store.Assignments) {
			seating["a"], seating["b"] = store.Assignment{Instance: ours, Protected: true}, store.Assignment{Instance: users}
		})
		require.NoError(w.t, err)
		time.Sleep(2 * w.unit)
		require.False(w.t, w.cloud.Instance(ours).Protected)
		require.True(w.t, w.cloud.Instance(users).Protected)
	}}}
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}

// bringProtected returns a new instance that the roll has protected, as a forced roll does when it continues after a pause.
func (w *world) bringProtected() (brought string) {
	w.must("roll", "start", workers, "--force")
	w.insist(time.Second, func() error {
		for _, m := range w.cloud.Members(workers) {
			if m.Image == newImage && m.Lifecycle == "InService" {
				brought = m.ID
				return nil
			}
		}
		return fmt.Errorf("no new instance: %s", w.stored("group-roll", workers))
	})
	w.must("roll", "pause")
	w.must("roll", "resume")
	w.awaitRoll(workers, store.Refreshing)
	require.True(w.t, w.cloud.Instance(brought).Protected)
	return brought
}

func TestRollLiftsItsProtectionFromAnInstanceThatIsOutOfService(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"Standby", "Pending"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			s := steered(func(w *world) {
				brought := w.bringProtected()
				w.enterStandby(brought, true)
				time.Sleep(5 * time.Second)
				w.must("roll", "cancel")
				time.Sleep(5 * time.Minute)
				w.exitStandby(brought)
				time.Sleep(3 * time.Minute)
				require.False(w.t, w.cloud.Instance(brought).Protected)
			})
			// An instance that leaves Standby is Pending only briefly, so the descriptions show that state for longer.
			shown := misreport(t, describeGroups, ">Standby<", ">"+state+"<", func() bool { return true })
			require.Empty(t, playBriefly(t, s, shown).violations)
		})
	}
}

func TestMemberKeepsItsAssignmentUntilOurProtectionCanBeLifted(t *testing.T) {
	var isReturning atomic.Bool
	shown := misreport(t, "DescribeAutoScalingInstances", ">InService<", ">Pending<", isReturning.Load)
	direct(t, plain(), shown, func(t *testing.T, w *world) {
		ours := w.cloud.Members(workers)[0].ID
		isReturning.Store(true)
		w.protect(ours)
		_, err := w.table().UpdateAssignments(t.Context(), workers, func(assignments store.Assignments) {
			assignments["a"] = store.Assignment{Instance: ours, Protected: true}
		})
		require.NoError(t, err)
		time.Sleep(2 * time.Minute)
		isReturning.Store(false)
		time.Sleep(2 * time.Minute)
		require.False(t, w.cloud.Instance(ours).Protected)
	})
}
