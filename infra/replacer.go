package infra

import (
	"slices"
	"strings"

	"github.com/aws/jsii-runtime-go"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
)

func (in *Installation) addReplacer() (err error) {
	if in.Replacer, err = in.newFunction("Replacer", "replacer", in.LaunchQueue, in.cfg.ReplacerTiming()); err != nil {
		return err
	}
	allow(in.Replacer, []string{
		"autoscaling:DescribeInstanceRefreshes", "ec2:DescribeLaunchTemplateVersions", "ec2:DescribeInstanceTypes",
		"autoscaling:DescribeScalingActivities",
	}, everything)
	if len(in.cfg.RollAlarms()) > 0 {
		// With any narrower resource, composite alarms are left out of the answer.
		allow(in.Replacer, []string{"cloudwatch:DescribeAlarms"}, everything)
	}
	// LaunchInstances makes a fleet as its caller, which RunInstances and PassRole below then limit.
	allow(in.Replacer, []string{"ec2:CreateFleet"}, everything)

	// Starting a refresh is a dry run of the launch, made as the caller.
	runInstances := statement([]string{"ec2:RunInstances"}, everything)
	in.Replacer.AddToRolePolicy(when(runInstances, "ArnLike", "ec2:LaunchTemplate", in.arn("ec2", "launch-template/*")))
	createTags := statement([]string{"ec2:CreateTags"}, everything)
	in.Replacer.AddToRolePolicy(when(createTags, "StringEquals", "ec2:CreateAction", new("RunInstances"), new("CreateFleet")))
	var roles []string
	parameters := []*string{in.publicARN("ssm", "parameter/aws/service/*")}
	for _, group := range in.cfg.Profiles() {
		roles = append(roles, group.Roll.NodeRoles...)
		for _, name := range group.Roll.ImageParameters {
			parameters = append(parameters, in.arn("ssm", "parameter/"+strings.TrimPrefix(name, "/")))
		}
	}
	if slices.Sort(roles); len(roles) > 0 {
		pass := statement([]string{"iam:PassRole"}, *jsii.Strings(slices.Compact(roles)...)...)
		in.Replacer.AddToRolePolicy(when(pass, "StringLike", "iam:PassedToService", new("ec2.amazonaws.com*")))
	}
	allow(in.Replacer, []string{"ssm:GetParameters"}, parameters...)
	suppressWildcards(in.Replacer.Role(), `parameter\/aws\/service\/\*$`, "These are the public parameters in which AWS publishes its images.")

	in.addRules(in.LaunchQueue, event.LaunchRules(in.cfg))
	in.allowKeys()
	onGroups := []string{
		"autoscaling:RecordLifecycleActionHeartbeat", "autoscaling:CompleteLifecycleAction",
		"autoscaling:StartInstanceRefresh", "autoscaling:CancelInstanceRefresh", "autoscaling:SetInstanceProtection",
		"autoscaling:LaunchInstances", "autoscaling:TerminateInstanceInAutoScalingGroup",
	}
	if in.cfg.AnyGroup(func(g config.Group) bool { return g.Health.Heal }) {
		onGroups = append(onGroups, "autoscaling:SetInstanceHealth")
	}
	if in.cfg.Discover {
		in.allowHookKeeping(in.addDiscoveryPolicy(in.Replacer, onGroups))
	}
	return in.allowOnGroups(in.Replacer, onGroups, attachGrants)
}

// attachGrants covers both sides of an attachment, each of which is authorised by itself.
func attachGrants(group config.Group) []grant {
	var grants []grant
	add := func(action, resourceType string, tags map[string]string) {
		conditions := map[string]string{}
		for key, value := range tags {
			conditions["aws:ResourceTag/"+key] = value
		}
		grants = append(grants, grant{action, resourceType, conditions})
	}
	for _, volume := range group.Attachments.Volumes {
		add("ec2:AttachVolume", "volume", volume.Tags)
	}
	if len(grants) > 0 {
		grants = append(grants, onMembers("ec2:AttachVolume", "aws:ResourceTag", group))
	}
	if tags := group.Attachments.Interface.Tags; tags != nil {
		add("ec2:AttachNetworkInterface", "network-interface", tags)
		grants = append(grants, onMembers("ec2:AttachNetworkInterface", "aws:ResourceTag", group))
	}
	return grants
}

// allowKeys lets EC2 use the listed keys on the replacer's behalf, and for nothing else.
func (in *Installation) allowKeys() {
	var keys []string
	for _, group := range in.cfg.Profiles() {
		keys = append(keys, group.Attach.KMSKeys...)
	}
	if slices.Sort(keys); len(keys) == 0 {
		return
	}
	arns := *jsii.Strings(slices.Compact(keys)...)
	in.Replacer.AddToRolePolicy(when(statement([]string{"kms:CreateGrant"}, arns...), "Bool", "kms:GrantIsForAWSResource", new("true")))
	use := statement([]string{
		"kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncryptFrom", "kms:ReEncryptTo",
	}, arns...)
	in.Replacer.AddToRolePolicy(when(use, "StringLike", "kms:ViaService", new("ec2.*.amazonaws.com*")))
}
