package asg

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go"
)

// ErrNoTemplate means that a launch template, or the version of it, has been deleted.
var ErrNoTemplate = errors.New("the launch template or its version has been deleted")

// Template is the version of a launch template that a specification names now.
type Template struct {
	ID           string
	Version      string
	InstanceType string
	// AliasImage is the image that an SSM alias resolves to, if the version has one.
	AliasImage string
}

// Template resolves $Latest, $Default and an SSM alias.
func (c *Client) Template(ctx context.Context, spec scalingtypes.LaunchTemplateSpecification) (Template, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: spec.LaunchTemplateId, Versions: []string{"$Default"}}
	if in.LaunchTemplateId == nil {
		in.LaunchTemplateName = spec.LaunchTemplateName
	}
	if spec.Version != nil {
		in.Versions[0] = *spec.Version
	}
	template, image, err := c.describeTemplate(ctx, in)
	if err == nil && strings.HasPrefix(image, "resolve:ssm:") {
		in.Versions[0], in.ResolveAlias = template.Version, aws.Bool(true)
		if _, template.AliasImage, err = c.describeTemplate(ctx, in); err != nil {
			err = fmt.Errorf("resolving %s (a parameter of your own must be in roll.imageParameters): %w", image, err)
		}
	}
	return template, err
}

func (c *Client) describeTemplate(
	ctx context.Context, in *ec2.DescribeLaunchTemplateVersionsInput,
) (template Template, image string, err error) {
	name := aws.ToString(in.LaunchTemplateId) + aws.ToString(in.LaunchTemplateName) + " version " + in.Versions[0]
	out, err := c.ec2.DescribeLaunchTemplateVersions(ctx, in)
	failure, isAPI := errors.AsType[smithy.APIError](err)
	switch {
	case isAPI && strings.HasPrefix(failure.ErrorCode(), "InvalidLaunchTemplate") && strings.Contains(failure.ErrorCode(), "NotFound"),
		err == nil && len(out.LaunchTemplateVersions) == 0:
		return Template{}, "", fmt.Errorf("%w: %s", ErrNoTemplate, name)
	case err != nil:
		return Template{}, "", fmt.Errorf("describing %s: %w", name, err)
	}
	found := out.LaunchTemplateVersions[0]
	template = Template{ID: aws.ToString(found.LaunchTemplateId), Version: strconv.FormatInt(aws.ToInt64(found.VersionNumber), 10)}
	if data := found.LaunchTemplateData; data != nil {
		image, template.InstanceType = aws.ToString(data.ImageId), string(data.InstanceType)
	}
	return template, image, nil
}
