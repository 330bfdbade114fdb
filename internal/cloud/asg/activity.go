package asg

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// Cause is Auto Scaling's explanation of why it took an instance out of service. The wording is not a contract, so
// each method returns false for text that it does not recognise.
type Cause string

// IsFailedHealthCheck reports whether the cause is a failed EC2, load balancer, EBS or custom health check.
func (c Cause) IsFailedHealthCheck() bool {
	return strings.Contains(string(c), "health check") || strings.Contains(string(c), "health-check") ||
		strings.Contains(string(c), "status checks failure")
}

// IsUserRequest reports whether someone terminated this specific instance through the API.
func (c Cause) IsUserRequest() bool {
	return strings.Contains(string(c), "in response to a user request")
}

// IsScaleIn reports whether the cause is a scale-in, a termination with a decrement, or zone rebalancing.
func (c Cause) IsScaleIn() bool { return strings.Contains(string(c), "shrinking the capacity") }

// Terminations returns the cause of each instance's termination since that time, from the group's newest thousand activities.
func (c *Client) Terminations(ctx context.Context, group string, since time.Time) (map[string]Cause, error) {
	return c.causes(ctx, group, since, "Terminating EC2 instance: ")
}

// SizeBeforeExit returns the desired capacity that the instance's exit from Standby raised, if it left since that time.
// Unlike a description of the group, this cannot be out of date.
func (c *Client) SizeBeforeExit(ctx context.Context, group, instanceID string, since time.Time) (size int, isKnown bool, err error) {
	causes, err := c.causes(ctx, group, since, "Moving EC2 instance out of Standby: ")
	_, sizes, _ := strings.Cut(string(causes[instanceID]), "increasing the capacity from ")
	_, scanErr := fmt.Sscan(sizes, &size)
	return size, scanErr == nil, err
}

// causes reads the activities whose description is that prefix and an instance's id.
func (c *Client) causes(ctx context.Context, group string, since time.Time, prefix string) (map[string]Cause, error) {
	causes := map[string]Cause{}
	input := &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group}
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(c.scaling, input)
	for read, more := 0, true; more && read < 10 && pages.HasMorePages(); read++ {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("describing the activities of %s: %w", group, err)
		}
		more = false
		for _, activity := range page.Activities {
			if aws.ToTime(activity.StartTime).Before(since.Truncate(time.Second)) {
				continue
			}
			more = true
			if id, matches := strings.CutPrefix(aws.ToString(activity.Description), prefix); matches {
				id, _, _ = strings.Cut(id, " ")
				causes[id] = Cause(aws.ToString(activity.Cause))
			}
		}
	}
	return causes, nil
}

// LaunchFailure is Auto Scaling's explanation of why it could not launch an instance. Like a Cause, it is free
// text.
type LaunchFailure string

// IsLasting reports whether the failure needs a person to fix it: a quota, or a subnet with no free addresses. A
// lack of EC2 capacity is not lasting, since it often clears within minutes.
func (f LaunchFailure) IsLasting() bool {
	return slices.ContainsFunc([]string{"vcpu limit", "quota", "limitexceeded", "count exceeded", "free addresses"}, func(words string) bool {
		return strings.Contains(strings.ToLower(string(f)), words)
	})
}

// RollBlocker words the failure as a reason why a roll cannot continue. It returns "" if there is no failure.
func (f LaunchFailure) RollBlocker() string {
	if f == "" {
		return ""
	}
	return "Auto Scaling cannot launch an instance: " + string(f)
}

// LaunchFailure returns why the group's latest launch failed. It returns "" if that launch did not fail or began
// before since.
func (c *Client) LaunchFailure(ctx context.Context, group string, since time.Time) (LaunchFailure, error) {
	out, err := c.scaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group})
	if err != nil {
		return "", fmt.Errorf("describing the activities of %s: %w", group, err)
	}
	var latest types.Activity
	for _, a := range out.Activities {
		isLaunch := strings.HasPrefix(aws.ToString(a.Description), "Launching a new EC2 instance")
		if isLaunch && aws.ToTime(a.StartTime).After(aws.ToTime(latest.StartTime)) {
			latest = a
		}
	}
	if latest.StatusCode != types.ScalingActivityStatusCodeFailed || aws.ToTime(latest.StartTime).Before(since.Truncate(time.Second)) {
		return "", nil
	}
	return LaunchFailure(strings.TrimRight(aws.ToString(latest.StatusMessage), ". ")), nil
}
