package infra

import (
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awscloudwatch"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssns"

	"github.com/asg-drainer/asg-drainer/internal/runner"
)

func (in *Installation) metric(name, statistic string, period time.Duration) awscloudwatch.Metric {
	return awscloudwatch.NewMetric(&awscloudwatch.MetricProps{
		Namespace: new(runner.MetricNamespace), MetricName: &name, DimensionsMap: &map[string]*string{runner.MetricDimension: &in.cfg.Name},
		Statistic: &statistic, Period: duration(period),
	})
}

func (in *Installation) addMonitoring() {
	// The policy that enforces TLS replaces the topic's default one, which would have let alarms in.
	publish := statement([]string{"sns:Publish"}, in.AlertTopic.TopicArn())
	publish.AddServicePrincipal(new("cloudwatch.amazonaws.com"), nil)
	in.AlertTopic.AddToResourcePolicy(when(publish, "StringEquals", "aws:SourceAccount", awscdk.Stack_Of(in.Construct).Account()))

	var widgets []awscloudwatch.IWidget
	alarm := func(id, description string, metric awscloudwatch.Metric, change func(*awscloudwatch.AlarmProps)) {
		props := &awscloudwatch.AlarmProps{
			AlarmName: new(in.cfg.Resource(id)), AlarmDescription: &description, Metric: metric, Threshold: new(1.0), EvaluationPeriods: new(1.0),
			TreatMissingData: awscloudwatch.TreatMissingData_NOT_BREACHING,
		}
		change(props)
		a := awscloudwatch.NewAlarm(in.Construct, new(id+"Alarm"), props)
		resource, topic := a.Node().DefaultChild().(awscloudwatch.CfnAlarm), &[]*string{in.AlertTopic.TopicArn()}
		resource.SetAlarmActions(topic)
		resource.SetOkActions(topic)
		widgets = append(widgets, awscloudwatch.NewAlarmWidget(&awscloudwatch.AlarmWidgetProps{Title: &id, Alarm: a}))
	}
	asIs := func(*awscloudwatch.AlarmProps) {}
	alarm("stuck", "An instance is stuck on a hook. Next: drainctl status", in.metric(runner.MetricStuck, "Maximum", 5*time.Minute), asIs)
	alarm("dead-letters", "A message was dead-lettered. Next: drainctl replay --dead-letters",
		in.DeadLetterQueue.MetricApproximateNumberOfMessagesVisible(nil), asIs)
	alarm("sweep-stopped", "A function has stopped completing its sweeps. Next: drainctl doctor",
		in.metric(runner.MetricStuck, "SampleCount", 10*time.Minute),
		func(props *awscloudwatch.AlarmProps) {
			// Two functions send 20 samples in ten minutes, and one alone 10. The first period after a deploy is short.
			props.Threshold, props.EvaluationPeriods = new(15.0), new(2.0)
			props.ComparisonOperator = awscloudwatch.ComparisonOperator_LESS_THAN_THRESHOLD
			props.TreatMissingData = awscloudwatch.TreatMissingData_BREACHING
		})
	alarm("chores-failing", "Discovery, the rolls or healing keep failing. Next: drainctl doctor",
		in.metric(runner.MetricFailedChores, "Sum", 10*time.Minute),
		// A function sweeps ten times in that period.
		func(props *awscloudwatch.AlarmProps) { props.Threshold = new(5.0) })
	for i, function := range []awslambda.Function{in.Drainer, in.Replacer} {
		program, sum := []string{"drainer", "replacer"}[i], &awscloudwatch.MetricOptions{Statistic: new("Sum")}
		alarm(program+"-recursion", "Lambda has dropped invocations as recursive. Next: drainctl replay --stuck",
			function.Metric(new("RecursiveInvocationsDropped"), sum), asIs)
		alarm(program+"-throttled", "The account's Lambda concurrency is used up, so messages come late. Next: drainctl doctor",
			function.MetricThrottles(sum), asIs)
	}
	if in.cfg.Alerts.Dashboard {
		widgets = append(widgets, awscloudwatch.NewGraphWidget(&awscloudwatch.GraphWidgetProps{
			Title: new("seconds from hook to completion"),
			Left: &[]awscloudwatch.IMetric{
				in.metric(runner.MetricSeconds, "Average", time.Hour), in.metric(runner.MetricSeconds, "Maximum", time.Hour),
			},
		}))
		// Dashboards are global, so the name has the Region in it.
		name := in.cfg.Resource(*awscdk.Stack_Of(in.Construct).Region())
		awscloudwatch.NewDashboard(in.Construct, new("Dashboard"), &awscloudwatch.DashboardProps{DashboardName: &name}).AddWidgets(widgets...)
	}
	if secret := in.cfg.Alerts.WebhookSecret; secret != "" {
		allow(in.Replacer, []string{"secretsmanager:GetSecretValue"}, &secret)
		in.Replacer.AddPermission(new("Alerts"), &awslambda.Permission{
			Principal: awsiam.NewServicePrincipal(new("sns.amazonaws.com"), nil),
			SourceArn: in.AlertTopic.TopicArn(),
		})
		awssns.NewCfnSubscription(in.Construct, new("Webhook"), &awssns.CfnSubscriptionProps{
			TopicArn: in.AlertTopic.TopicArn(), Protocol: new("lambda"), Endpoint: in.Replacer.FunctionArn(),
		})
	}
}
