package infra

import (
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsdynamodb"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssqs"

	"github.com/asg-drainer/asg-drainer/internal/blueprint"
	"github.com/asg-drainer/asg-drainer/internal/config"
)

// The construct ids in this file become logical ids. Changing one would replace the resource in
// an upgrade, and lose the drains in flight.
func (in *Installation) addStorage() {
	in.DeadLetterQueue = in.newQueue("DeadLetterQueue", blueprint.DeadLetterQueue,
		awssqs.QueueProps{RetentionPeriod: duration(blueprint.DeadLetterRetention)})
	in.DrainQueue = in.newWorkQueue("DrainQueue", blueprint.DrainQueue, in.cfg.Timing())
	in.LaunchQueue = in.newWorkQueue("LaunchQueue", blueprint.LaunchQueue, in.cfg.ReplacerTiming())

	text := func(name string) *awsdynamodb.Attribute {
		return &awsdynamodb.Attribute{Name: &name, Type: awsdynamodb.AttributeType_STRING}
	}
	in.Table = awsdynamodb.NewTable(in.Construct, new("Table"), &awsdynamodb.TableProps{
		TableName:           new(in.cfg.StackName()),
		PartitionKey:        text("kind"),
		SortKey:             text("id"),
		BillingMode:         awsdynamodb.BillingMode_PAY_PER_REQUEST,
		TimeToLiveAttribute: new("expires"),
		RemovalPolicy:       awscdk.RemovalPolicy_DESTROY,
	})
	// Only unfinished records have this attribute, so a sweep does not pay to read the history.
	in.Table.AddGlobalSecondaryIndex(&awsdynamodb.GlobalSecondaryIndexProps{IndexName: new("open"), PartitionKey: text("open")})
	suppress(in.Table, "AwsSolutions-DDB3",
		"The table holds work in flight. Restoring an earlier state would bring back leases and turns that have ended.")
}

func (in *Installation) newWorkQueue(id, name string, timing config.Timing) awssqs.Queue {
	return in.newQueue(id, name, awssqs.QueueProps{
		VisibilityTimeout: duration(timing.Visibility),
		RetentionPeriod:   duration(blueprint.WorkRetention),
		DeadLetterQueue:   &awssqs.DeadLetterQueue{Queue: in.DeadLetterQueue, MaxReceiveCount: new(float64(config.MaxReceives))},
	})
}

func (in *Installation) newQueue(id, name string, props awssqs.QueueProps) awssqs.Queue {
	// AWS services can write to a queue under a KMS key only if the key is customer-managed.
	props.Encryption = awssqs.QueueEncryption_SQS_MANAGED
	props.QueueName = new(in.cfg.Resource(name))
	return awssqs.NewQueue(in.Construct, &id, &props)
}

func duration(d time.Duration) awscdk.Duration { return awscdk.Duration_Seconds(new(d.Seconds())) }
