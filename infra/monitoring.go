package infra

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awscloudwatch"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssns"
	"github.com/aws/constructs-go/constructs/v10"

	"github.com/asg-drainer/asg-drainer/internal/blueprint"
)

// The alarms and the dashboard have fixed names, so an upgrade would fail if their logical ids changed.
func (in *Installation) addMonitoring(b blueprint.Blueprint) {
	for _, alarm := range b.Alarms() {
		awscloudwatch.NewCfnAlarm(constructs.NewConstruct(in.Construct, new(alarm.Name+"Alarm")), new("Resource"), in.alarmProps(alarm))
	}
	if in.cfg.Alerts.Dashboard {
		dashboardScope := constructs.NewConstruct(in.Construct, new("Dashboard"))
		// Dashboards are global, so the name has the Region in it.
		awscloudwatch.NewCfnDashboard(dashboardScope, new("Resource"), &awscloudwatch.CfnDashboardProps{
			DashboardName: new(in.cfg.Resource(*awscdk.Stack_Of(in.Construct).Region())), DashboardBody: new(b.Dashboard()),
		})
	}
	if in.cfg.Alerts.WebhookSecret != "" {
		in.Replacer.AddPermission(new("Alerts"), &awslambda.Permission{
			Principal: awsiam.NewServicePrincipal(new("sns.amazonaws.com"), nil),
			SourceArn: in.AlertTopic.TopicArn(),
		})
		awssns.NewCfnSubscription(in.Construct, new("Webhook"), &awssns.CfnSubscriptionProps{
			TopicArn: in.AlertTopic.TopicArn(), Protocol: new("lambda"), Endpoint: in.Replacer.FunctionArn(),
		})
	}
}

func (in *Installation) alarmProps(alarm blueprint.Alarm) *awscloudwatch.CfnAlarmProps {
	topic, period := &[]any{in.AlertTopic.TopicArn()}, new(float64(alarm.Seconds))
	props := &awscloudwatch.CfnAlarmProps{
		AlarmName: new(in.cfg.Resource(alarm.Name)), AlarmDescription: &alarm.Description, AlarmActions: topic, OkActions: topic,
		ComparisonOperator: new("GreaterThanOrEqualToThreshold"), Threshold: &alarm.Threshold,
		EvaluationPeriods: new(float64(alarm.Periods)), TreatMissingData: new("notBreaching"),
	}
	if alarm.NeedsData {
		props.TreatMissingData, props.InsufficientDataActions = new("missing"), topic
	}
	dimensions := func(m blueprint.Metric) *[]any {
		return &[]any{&awscloudwatch.CfnAlarm_DimensionProperty{Name: &m.Dimension, Value: &m.Value}}
	}
	if m := alarm.Metrics[0]; alarm.Expression == "" {
		props.Namespace, props.MetricName, props.Statistic = &m.Namespace, &m.Name, &m.Statistic
		props.Dimensions, props.Period = dimensions(m), period
		return props
	}
	queries := []any{&awscloudwatch.CfnAlarm_MetricDataQueryProperty{
		Id: new("result"), Expression: &alarm.Expression, ReturnData: new(true),
	}}
	for _, m := range alarm.Metrics {
		queries = append(queries, &awscloudwatch.CfnAlarm_MetricDataQueryProperty{
			Id: &m.ID, ReturnData: new(false), MetricStat: &awscloudwatch.CfnAlarm_MetricStatProperty{
				Metric: &awscloudwatch.CfnAlarm_MetricProperty{Namespace: &m.Namespace, MetricName: &m.Name, Dimensions: dimensions(m)},
				Period: period, Stat: &m.Statistic,
			},
		})
	}
	props.Metrics = &queries
	return props
}
