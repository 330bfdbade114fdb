package infra

import (
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseventstargets"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"
	"github.com/aws/jsii-runtime-go"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
)

func (in *Installation) addDrainer() (err error) {
	if in.Drainer, err = in.newFunction("Drainer", "drainer", in.DrainQueue, in.cfg.Timing()); err != nil {
		return err
	}
	onGroups := []string{"autoscaling:RecordLifecycleActionHeartbeat", "autoscaling:CompleteLifecycleAction"}
	if in.cfg.AnyGroup(func(g config.Group) bool { return g.Replace != config.Replace{} }) {
		onGroups = append(onGroups, "autoscaling:TerminateInstanceInAutoScalingGroup")
	}
	allow(in.Drainer, []string{"sqs:SendMessage"}, in.LaunchQueue.QueueArn())
	allow(in.Drainer, []string{"lambda:GetAccountSettings"}, everything)
	in.allowUserSteps()
	if in.cfg.AnyGroup(func(g config.Group) bool { return g.Drain.WatchTargets }) {
		allow(in.Drainer, []string{
			"elasticloadbalancing:DescribeTargetGroups", "elasticloadbalancing:DescribeTags", "elasticloadbalancing:DescribeTargetHealth",
		}, everything)
	}
	in.addRules(in.DrainQueue, event.DrainRules(in.cfg))
	if in.cfg.Discover {
		policy := in.addDiscoveryPolicy(in.Drainer, onGroups)
		if hasScript(in.cfg.DiscoveredGroup("")) {
			sendCommand := statement([]string{"ssm:SendCommand"}, in.arn("ec2", "instance/*"))
			policy.AddStatements(when(sendCommand, "StringEquals", "ssm:resourceTag/"+config.OptInTag, &in.cfg.Name))
		}
	}
	return in.allowOnGroups(in.Drainer, onGroups, func(group config.Group) []grant {
		if !hasScript(group) {
			return nil
		}
		return []grant{onMembers("ssm:SendCommand", "ssm:resourceTag", group)}
	})
}

func hasScript(group config.Group) bool {
	return slices.ContainsFunc(group.Steps.List, func(step config.Step) bool { return step.Script != "" })
}

func (in *Installation) allowUserSteps() {
	if in.cfg.AnyGroup(hasScript) {
		allow(in.Drainer, []string{"ssm:SendCommand"}, in.publicARN("ssm", "document/AWS-RunShellScript"))
		allow(in.Drainer, []string{"ssm:ListCommands", "ssm:GetCommandInvocation"}, everything)
	}
	granted := map[string]bool{"": true}
	for _, group := range in.cfg.Profiles() {
		for _, step := range group.Steps.List {
			arn := &step.Lambda
			if !strings.HasPrefix(step.Lambda, "arn:") {
				arn = in.arn("lambda", "function:"+step.Lambda)
			}
			if !granted[step.Lambda] {
				granted[step.Lambda] = true
				allow(in.Drainer, []string{"lambda:InvokeFunction"}, arn)
			}
		}
	}
}

func (in *Installation) addRules(queue awssqs.Queue, rules []event.Rule) {
	for _, rule := range rules {
		pattern := &awsevents.EventPattern{Source: jsii.Strings(rule.Source...), DetailType: jsii.Strings(rule.DetailType...)}
		if rule.Detail != nil {
			pattern.Detail = &map[string]any{}
			for field, values := range rule.Detail {
				(*pattern.Detail)[field] = values
			}
		}
		awsevents.NewRule(in.Construct, new(rule.Name+"Rule"), &awsevents.RuleProps{
			EventPattern: pattern, Targets: &[]awsevents.IRuleTarget{awseventstargets.NewSqsQueue(queue, nil)},
		})
	}
}
