package config

import "slices"

// Services are the AWS services that the functions cannot do without, by the names of their VPC endpoints.
func (c Config) Services() []string {
	services := []string{"autoscaling", "dynamodb", "ec2", "sns", "sqs"}
	for service, isNeeded := range map[string]bool{
		"eks":                  c.Cluster.IsEKS(),
		"elasticloadbalancing": c.AnyGroup(func(g Group) bool { return g.Drain.WatchTargets && g.Role != External }),
		"lambda":               len(c.StepFunctions()) > 0,
		"monitoring":           len(c.RollAlarms()) > 0,
		"secretsmanager":       c.Alerts.WebhookSecret != "",
		"ssm":                  c.AnyGroup(Group.HasScript),
	} {
		if isNeeded {
			services = append(services, service)
		}
	}
	slices.Sort(services)
	return services
}

// StepFunctions are the Lambda functions that any group's steps call.
func (c Config) StepFunctions() (names []string) {
	for _, group := range c.Profiles() {
		for _, step := range group.Steps.List {
			if step.Lambda != "" {
				names = append(names, step.Lambda)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
