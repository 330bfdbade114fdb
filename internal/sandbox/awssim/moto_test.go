package awssim_test

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/process"
)

// account has a queue that hides a message for a minute and gives it up after two receives, its
// dead-letter queue, and a table like the product's.
type account struct {
	t           *testing.T
	sqs         *sqs.Client
	dynamo      *dynamodb.Client
	queue, dead string
	table       string
}

func newAccount(t *testing.T, cfg aws.Config, table string) account {
	return account{t: t, sqs: sqs.NewFromConfig(cfg), dynamo: dynamodb.NewFromConfig(cfg), table: table}
}

func simulated(t *testing.T, name string) account {
	cloud := awssim.New(awssim.Options{})
	t.Cleanup(cloud.Close)
	cloud.CreateQueue(awssim.QueueSpec{Name: name + "-dead", Visibility: time.Minute, Retention: time.Hour})
	cloud.CreateQueue(awssim.QueueSpec{Name: name, Visibility: time.Minute, Retention: time.Hour, DeadLetters: name + "-dead", MaxReceives: 2})
	cloud.CreateTable(awssim.TableSpec{Name: name, Partition: "kind", Sort: "id", Indexes: map[string]string{"open": "open"}})
	a := newAccount(t, sandbox.AWSConfig(cloud, awssim.Operator), name)
	a.queue, a.dead = cloud.QueueURL(name), cloud.QueueURL(name+"-dead")
	return a
}

func startMoto(t *testing.T) (open func(t *testing.T, name string) account) {
	server, address, err := process.StartMoto(awssim.Account, filepath.Join(t.TempDir(), "moto.log"))
	require.NoError(t, err)
	t.Cleanup(server.Kill)
	cfg := sandbox.AWSConfig(nil, awssim.Operator)
	cfg.BaseEndpoint, cfg.HTTPClient = &address, http.DefaultClient

	return func(t *testing.T, name string) account {
		a := newAccount(t, cfg, name)
		create := func(name string, attributes map[string]string) string {
			attributes["VisibilityTimeout"] = "60"
			out, err := a.sqs.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
			require.NoError(t, err)
			return *out.QueueUrl
		}
		a.dead = create(name+"-dead", map[string]string{})
		redrive := `{"maxReceiveCount":2,"deadLetterTargetArn":"arn:aws:sqs:us-east-1:111122223333:` + name + `-dead"}`
		a.queue = create(name, map[string]string{"RedrivePolicy": redrive})
		key := func(name string, kind dynamotypes.KeyType) dynamotypes.KeySchemaElement {
			return dynamotypes.KeySchemaElement{AttributeName: &name, KeyType: kind}
		}
		in := &dynamodb.CreateTableInput{
			TableName: &name, BillingMode: dynamotypes.BillingModePayPerRequest,
			KeySchema: []dynamotypes.KeySchemaElement{key("kind", "HASH"), key("id", "RANGE")},
			GlobalSecondaryIndexes: []dynamotypes.GlobalSecondaryIndex{
				{
					IndexName: new("open"), KeySchema: []dynamotypes.KeySchemaElement{key("open", "HASH")},
					Projection: &dynamotypes.Projection{ProjectionType: "ALL"},
				},
			},
		}
		for _, attribute := range []string{"kind", "id", "open"} {
			in.AttributeDefinitions = append(in.AttributeDefinitions, dynamotypes.AttributeDefinition{AttributeName: &attribute, AttributeType: "S"})
		}
		_, err := a.dynamo.CreateTable(t.Context(), in)
		require.NoError(t, err)
		return a
	}
}

// code is "" for a call that succeeded.
func code[Output any](_ Output, err error) string {
	if failure, isAPI := errors.AsType[smithy.APIError](err); isAPI {
		return failure.ErrorCode()
	} else if err != nil {
		return err.Error()
	}
	return ""
}

// Moto is an emulator that others wrote from the same documentation.
func TestSimulatorAndMotoPassTheSameCases(t *testing.T) {
	moto := startMoto(t)
	count := 0
	for _, cases := range []map[string]func(account){queueCases, tableCases} {
		for name, check := range cases {
			count++
			resource := fmt.Sprint("case-", count)
			t.Run("simulator/"+name, func(t *testing.T) { check(simulated(t, resource)) })
			t.Run("moto/"+name, func(t *testing.T) { check(moto(t, resource)) })
		}
	}
}
