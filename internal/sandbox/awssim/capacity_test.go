package awssim_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

func withGroup(t *testing.T, spec awssim.GroupSpec, test func(*testing.T, *awssim.Cloud, *autoscaling.Client)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := awssim.New(awssim.Options{})
		defer cloud.Close()
		cloud.CreateGroup(spec)
		test(t, cloud, autoscaling.NewFromConfig(sandbox.AWSConfig(cloud, awssim.Operator)))
	})
}

func TestStandbyKeepsToTheGroupsBounds(t *testing.T) {
	spec := awssim.GroupSpec{Name: "g", Size: 2, Deregistration: time.Minute}
	withGroup(t, spec, func(t *testing.T, cloud *awssim.Cloud, scaling *autoscaling.Client) {
		ctx, ids := t.Context(), []string{cloud.Members("g")[0].ID}
		bound := func(most int32) {
			in := &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &spec.Name, MinSize: new(int32(2)), MaxSize: &most}
			_, err := scaling.UpdateAutoScalingGroup(ctx, in)
			require.NoError(t, err)
		}
		enter := func(decrement bool) error {
			_, err := scaling.EnterStandby(ctx, &autoscaling.EnterStandbyInput{
				AutoScalingGroupName: &spec.Name, InstanceIds: ids, ShouldDecrementDesiredCapacity: &decrement,
			})
			return err
		}
		exit := func() error {
			_, err := scaling.ExitStandby(ctx, &autoscaling.ExitStandbyInput{AutoScalingGroupName: &spec.Name, InstanceIds: ids})
			return err
		}
		bound(2)
		require.ErrorContains(t, enter(true), "min-size=2")
		require.NoError(t, enter(false))
		require.ErrorContains(t, enter(false), "is not in InService")
		require.ErrorContains(t, sandbox.Terminate(ctx, cloud, ids[0], false), "ScalingActivityInProgress")
		time.Sleep(2 * time.Minute)
		require.Equal(t, "Standby", cloud.Instance(ids[0]).Lifecycle)
		require.ErrorContains(t, exit(), "max-size=2")

		bound(3)
		require.NoError(t, exit())
		time.Sleep(time.Minute)
		require.Len(t, slices.DeleteFunc(cloud.Members("g"), func(i awssim.Instance) bool { return i.Lifecycle != "InService" }), 3)
	})
}

func TestGroupLaunchesIntoItsEmptiestZoneAndRebalancesNewInstanceFirst(t *testing.T) {
	spec := awssim.GroupSpec{Name: "g", Size: 4, Zones: []string{"a", "b"}}
	withGroup(t, spec, func(t *testing.T, cloud *awssim.Cloud, scaling *autoscaling.Client) {
		zones := func() (all string) {
			for _, m := range cloud.Members("g") {
				all += m.Zone
			}
			return all
		}
		require.Equal(t, "abab", zones())
		members := cloud.Members("g")
		require.NoError(t, sandbox.Terminate(t.Context(), cloud, members[1].ID, true))
		require.NoError(t, sandbox.Terminate(t.Context(), cloud, members[3].ID, true))
		require.Equal(t, "InService", cloud.Instance(members[0].ID).Lifecycle)
		time.Sleep(time.Minute)
		require.Equal(t, "ab", zones())
		out, err := scaling.DescribeScalingActivities(t.Context(), &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &spec.Name})
		require.NoError(t, err)
		require.Contains(t, *out.Activities[0].Description, members[0].ID)
		require.Contains(t, *out.Activities[0].Cause, "difference between desired and actual capacity, shrinking")
	})
}

func TestProtectionChangesOnlyInServiceOrInStandby(t *testing.T) {
	spec := awssim.GroupSpec{Name: "g", Size: 2}
	withGroup(t, spec, func(t *testing.T, cloud *awssim.Cloud, scaling *autoscaling.Client) {
		ctx, first := t.Context(), cloud.Members("g")[0].ID
		protect := func(id string) error {
			_, err := scaling.SetInstanceProtection(ctx, &autoscaling.SetInstanceProtectionInput{
				AutoScalingGroupName: &spec.Name, InstanceIds: []string{id}, ProtectedFromScaleIn: new(true),
			})
			return err
		}
		_, err := scaling.PutLifecycleHook(ctx, &autoscaling.PutLifecycleHookInput{
			AutoScalingGroupName: &spec.Name, LifecycleHookName: new("hold"), LifecycleTransition: new(awssim.Launching),
		})
		require.NoError(t, err)
		_, err = scaling.EnterStandby(ctx, &autoscaling.EnterStandbyInput{
			AutoScalingGroupName: &spec.Name, InstanceIds: []string{first}, ShouldDecrementDesiredCapacity: new(false),
		})
		require.NoError(t, err)
		time.Sleep(time.Minute)
		members := cloud.Members("g")
		for i, state := range []string{"Standby", "InService", "Pending:Wait"} {
			require.Equal(t, state, members[i].Lifecycle)
		}
		require.NoError(t, protect(members[0].ID))
		require.NoError(t, protect(members[1].ID))
		require.ErrorContains(t, protect(members[2].ID), "InService")
	})
}
