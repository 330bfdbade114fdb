package launch

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
)

func TestAScaleOutKeepsAsManyLaunchesAsItNeeds(t *testing.T) {
	group := asg.Group{Members: []asg.Member{
		{InstanceID: "old", State: "InService"}, {InstanceID: "going", State: "Terminating:Wait"},
		{InstanceID: "b", State: "Pending:Wait"}, {InstanceID: "a", State: "Pending:Wait"},
	}}
	for desired, want := range map[int][]string{1: {"a", "b"}, 2: {"a"}, 3: {}, 9: {}} {
		group.Desired = desired
		abandoned := slices.DeleteFunc([]string{"a", "b", "old"}, func(id string) bool { return !isSurplus(group, id) })
		require.Equal(t, want, abandoned, "with a desired capacity of %d", desired)
	}
}
