// Package alarm reads CloudWatch alarms. A refresh can watch alarms itself, but it stalls on missing data
// and watches none while it is paused.
package alarm

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"

	"github.com/asg-drainer/asg-drainer/internal/clip"
)

// Reader reads alarms of every type.
type Reader struct{ Client *cloudwatch.Client }

// Firing describes the first of the alarms that fires, or is "". One that does not exist is an error.
func (r Reader) Firing(ctx context.Context, names []string) (string, error) {
	if len(names) == 0 {
		return "", nil
	}
	states, reasons := map[string]types.StateValue{}, map[string]string{}
	note := func(name *string, state types.StateValue, reason *string) {
		states[aws.ToString(name)], reasons[aws.ToString(name)] = state, aws.ToString(reason)
	}
	input := &cloudwatch.DescribeAlarmsInput{AlarmNames: names, AlarmTypes: types.AlarmType("").Values()}
	for pages := cloudwatch.NewDescribeAlarmsPaginator(r.Client, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", fmt.Errorf("the alarms in roll.alarms cannot be read: %w", err)
		}
		for _, a := range page.MetricAlarms {
			note(a.AlarmName, a.StateValue, a.StateReason)
		}
		for _, a := range page.CompositeAlarms {
			note(a.AlarmName, a.StateValue, a.StateReason)
		}
		for _, a := range page.LogAlarms {
			note(a.AlarmName, a.StateValue, a.StateReason)
		}
	}
	var missing error
	for _, name := range names {
		switch states[name] {
		case types.StateValueAlarm:
			return fmt.Sprintf("the alarm %s is firing: %s", name, clip.Text(clip.Line(reasons[name]), 300)), nil
		case "":
			missing = fmt.Errorf("the alarm %s, in roll.alarms, does not exist in this account and Region", name)
		}
	}
	return "", missing
}
