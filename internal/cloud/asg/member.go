package asg

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
)

// Member is an instance as its group sees it.
type Member struct {
	InstanceID string
	Group      string
	State      string
	Protected  bool
	// The instance's launch settings. Only Groups fills these in, and it sets Image only if that overrides the
	// template's.
	TemplateID, TemplateVersion, Configuration, Type, Image, Zone string
}

// IsWaiting reports whether some hook, ours or not, holds the instance.
func (m Member) IsWaiting() bool { return strings.HasSuffix(m.State, ":Wait") }

// IsLaunching reports whether the instance is on its way into service.
func (m Member) IsLaunching() bool { return strings.HasPrefix(m.State, "Pending") }

// Counts reports whether the instance is part of its group's desired capacity.
func (m Member) Counts() bool { return m.State == "InService" || m.IsLaunching() }

// IsInStandby is also true of an instance that is on its way there.
func (m Member) IsInStandby() bool { return strings.HasSuffix(m.State, "Standby") }

// IsProtectable reports whether Auto Scaling lets the instance's scale-in protection be set or removed.
func (m Member) IsProtectable() bool { return m.State == "InService" || m.IsInStandby() }

// IsLeaving reports whether the instance is on its way to being terminated.
func (m Member) IsLeaving() bool {
	return strings.HasPrefix(m.State, "Terminating") && !m.IsRetained()
}

// IsRetained reports whether a retention policy kept the instance instead of terminating it or moving it to the
// warm pool. A refresh does not replace a retained instance.
func (m Member) IsRetained() bool { return strings.HasSuffix(m.State, ":Retained") }

// Member returns the instance's place in its group, or the zero Member if it is in none.
func (c *Client) Member(ctx context.Context, instanceID string) (Member, error) {
	members, err := c.Members(ctx, instanceID)
	if len(members) == 0 {
		return Member{}, err
	}
	return members[0], nil
}

// Members describes those of the instances that are in some group.
func (c *Client) Members(ctx context.Context, instanceIDs ...string) ([]Member, error) {
	var members []Member
	for chunk := range slices.Chunk(instanceIDs, namesPerCall) {
		some, err := c.members(ctx, chunk)
		if err != nil {
			return nil, err
		}
		members = append(members, some...)
	}
	return members, nil
}

func (c *Client) members(ctx context.Context, instanceIDs []string) ([]Member, error) {
	var members []Member
	input := &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: instanceIDs}
	for pages := autoscaling.NewDescribeAutoScalingInstancesPaginator(c.scaling, input); pages.HasMorePages(); {
		out, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("looking up instances' groups: %w", err)
		}
		for _, found := range out.AutoScalingInstances {
			members = append(members, Member{
				InstanceID: aws.ToString(found.InstanceId), Group: aws.ToString(found.AutoScalingGroupName),
				State: aws.ToString(found.LifecycleState), Protected: aws.ToBool(found.ProtectedFromScaleIn),
			})
		}
	}
	return members, nil
}

// Waiting lists the account's instances that some hook holds.
func (c *Client) Waiting(ctx context.Context) ([]Member, error) {
	members, err := c.members(ctx, nil)
	return slices.DeleteFunc(members, func(m Member) bool { return !m.IsWaiting() }), err
}
