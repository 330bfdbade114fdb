package asg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
)

// DeniedRemedy is what to do about a launch that is denied.
const DeniedRemedy = "list the nodes' role in roll.nodeRoles, where a name may end with *, and deploy"

// WhyLaunchDenied makes the dry run that Auto Scaling makes as whoever starts a refresh. It is "" unless IAM denies it:
// EC2 has other objections to a request that Auto Scaling would have made whole.
func (c *Client) WhyLaunchDenied(ctx context.Context, group Group) (string, error) {
	templates, err := c.Templates(ctx, group.Source)
	for _, t := range templates {
		in := &ec2.RunInstancesInput{
			DryRun: aws.Bool(true), MinCount: aws.Int32(1), MaxCount: aws.Int32(1), InstanceType: types.InstanceType(t.InstanceType),
			LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateId: &t.ID, Version: &t.Version},
		}
		if group.Subnet != "" && t.hasInterfaces {
			in.NetworkInterfaces = []types.InstanceNetworkInterfaceSpecification{{DeviceIndex: aws.Int32(0), SubnetId: &group.Subnet}}
		} else if group.Subnet != "" {
			in.SubnetId = &group.Subnet
		}
		_, err := c.ec2.RunInstances(ctx, in)
		if answer, isAPI := errors.AsType[smithy.APIError](err); !isAPI {
			return "", fmt.Errorf("trying a launch from %s: %w", t.ID, err)
		} else if answer.ErrorCode() == "UnauthorizedOperation" {
			const format = "the replacer may not launch from %s (instance profile: %s), so it cannot start a refresh: %s"
			return fmt.Sprintf(format, t.ID, cmp.Or(t.Profile, "none"), Legible(answer.ErrorMessage())), nil
		}
	}
	return "", err
}

// Legible drops the kilobyte of ciphertext that ends EC2's denials.
func Legible(message string) string {
	message, _, _ = strings.Cut(message, ". Encoded authorization failure message")
	return message
}
