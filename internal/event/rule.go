package event

import (
	"slices"
	"strings"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/config"
)

// Rule is an EventBridge rule. As JSON it is the rule's pattern.
type Rule struct {
	Name       string              `json:"-"`
	Detail     map[string][]string `json:"detail,omitempty"`
	DetailType []string            `json:"detail-type"`
	Source     []string            `json:"source"`
}

// DrainRules are the events that the drainer needs. None can be narrowed to our groups, which
// they do not name.
func DrainRules(cfg config.Config) []Rule {
	rules := []Rule{{Name: "Spot", Source: []string{"aws.ec2"}, DetailType: []string{SpotWarning}}}
	if cfg.AnyGroup(func(g config.Group) bool { return g.Replace.OnRebalance }) {
		rules = append(rules, Rule{Name: "Rebalance", Source: []string{"aws.ec2"}, DetailType: []string{Rebalance}})
	}
	if cfg.AnyGroup(func(g config.Group) bool { return g.Replace.OnMaintenance }) {
		rules = append(rules, Rule{
			Name: "Maintenance", Source: []string{"aws.health"}, DetailType: []string{Health},
			Detail: map[string][]string{"service": {"EC2"}, "eventTypeCategory": {"scheduledChange"}},
		})
	}
	return rules
}

// LaunchRules are the events that the replacer needs. All are best effort, and those from
// CloudTrail need a trail, so its sweep backs them up.
func LaunchRules(cfg config.Config) []Rule {
	refreshes := Rule{Name: "Refresh", Source: []string{"aws.autoscaling"}}
	for _, change := range []string{"Started", "Checkpoint Reached", "Succeeded", "Failed", "Cancelled"} {
		refreshes.DetailType = append(refreshes.DetailType, refreshPrefix+change)
	}
	rules := []Rule{refreshes}
	// A pattern may have 4,096 characters. Beyond that the sweep and the gate still read the alarms.
	if names, _ := clip.First(cfg.RollAlarms(), 3500); len(names) > 0 {
		rules = append(rules, Rule{
			Name: "AlarmChange", Source: []string{"aws.cloudwatch"}, DetailType: []string{alarmChange},
			Detail: map[string][]string{"alarmName": names},
		})
	}
	if !cfg.AnyGroup(func(g config.Group) bool { return g.Roll.Auto }) {
		return rules
	}
	rules = append(rules, Rule{
		Name: "LaunchChange", Source: []string{"aws.autoscaling", "aws.ec2"}, DetailType: []string{apiCall},
		Detail: map[string][]string{"eventName": {"UpdateAutoScalingGroup", "CreateLaunchTemplateVersion", "ModifyLaunchTemplate"}},
	})
	// With no name the rule would match every parameter in the Region.
	if names := imageParameters(cfg); len(names) > 0 {
		rules = append(rules, Rule{
			Name: "ImageChange", Source: []string{"aws.ssm"}, DetailType: []string{parameterChange}, Detail: map[string][]string{"name": names},
		})
	}
	return rules
}

// imageParameters has each name with and without its leading slash, since an event has it as it was put.
func imageParameters(cfg config.Config) (names []string) {
	for _, group := range cfg.Profiles() {
		for _, name := range group.Roll.ImageParameters {
			name = strings.TrimPrefix(name, "/")
			names = append(names, name, "/"+name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
