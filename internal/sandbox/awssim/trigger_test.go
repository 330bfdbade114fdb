package awssim

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func send(c *Cloud, as Principal, queue, trace string) int {
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"QueueUrl":"`+queue+`","MessageBody":"again"}`))
	request.Header.Set("Authorization", "Credential="+as.AccessKey+"/20260101/us-east-1/sqs/aws4_request")
	request.Header.Set("X-Amz-Target", "AmazonSQS.SendMessage")
	request.Header.Set("X-Amzn-Trace-Id", trace)
	response := httptest.NewRecorder()
	c.ServeHTTP(response, request)
	return response.Code
}

func TestFunctionThatFeedsItsOwnQueueIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Options{})
		c.CreateQueue(QueueSpec{Name: "dead", Retention: time.Hour})
		c.CreateQueue(QueueSpec{Name: "work", Visibility: time.Second, Retention: time.Hour, DeadLetters: "dead", MaxReceives: 3})
		invocations := make(chan int, 100)
		c.Subscribe("work", func(_ context.Context, _ []byte, trace string) ([]byte, error) {
			invocations <- send(c, Operator, "work", trace)
			return []byte("{}"), nil
		})
		c.Send("work", "first")
		time.Sleep(time.Minute)
		c.Close()
		require.Len(t, invocations, 16)
		require.Len(t, c.Calls("RecursiveInvocationsDropped"), 3)
		require.Len(t, c.Messages("dead"), 1)
	})
}

func TestPolicyIsEnforcedOnResourcesAndConditions(t *testing.T) {
	c := New(Options{})
	c.CreateQueue(QueueSpec{Name: "ours"})
	c.CreateQueue(QueueSpec{Name: "theirs"})
	role := c.CreateRole("role", []Statement{{Effect: "Allow", Action: []string{"sqs:Send*"}, Resource: []string{ARN("sqs", "ours")}}})
	require.Equal(t, http.StatusOK, send(c, role, "ours", ""))
	require.Equal(t, http.StatusForbidden, send(c, role, "theirs", ""))

	tagged := []Statement{{
		Effect: "Allow", Action: []string{"a:B"}, Resource: []string{"name/${*}"},
		Condition: map[string]map[string][]string{"StringEquals": {"tag": {"yes"}}},
	}}
	require.True(t, Allows(tagged, "a:B", "name/*", map[string]string{"tag": "yes"}))
	require.False(t, Allows(tagged, "a:B", "name/other", map[string]string{"tag": "yes"}))
	require.False(t, Allows(tagged, "a:B", "name/*", map[string]string{"tag": "no"}))
	require.False(t, Allows(tagged, "a:B", "name/*", nil))
}

func TestThrottledMessageComesBackAfterItsVisibilityTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Options{})
		c.LimitConcurrency(1)
		c.CreateQueue(QueueSpec{Name: "work", Visibility: time.Minute, Retention: time.Hour})
		began, starts := time.Now(), make(chan time.Duration, 2)
		c.Subscribe("work", func(context.Context, []byte, string) ([]byte, error) {
			starts <- time.Since(began)
			time.Sleep(5 * time.Second)
			return []byte("{}"), nil
		})
		c.Send("work", "first")
		c.Send("work", "second")
		time.Sleep(time.Hour)
		c.Close()
		require.Equal(t, []time.Duration{0, time.Minute}, []time.Duration{<-starts, <-starts})
		require.Len(t, c.Calls("Throttles"), 1)
		require.Equal(t, 10*time.Second, c.Billed())
	})
}

func TestOneItemServesOnlyItsUnits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Options{})
		c.CreateTable(TableSpec{Name: "t", Partition: "kind", Sort: "id"})
		served := func(call func(*table, *request, dynamoInput) ([]byte, *apiError), id string) (count int) {
			it := Item{"kind": {"S": "k"}, "id": {"S": id}, "body": {"S": strings.Repeat("x", 99<<10)}}
			for ; ; count++ {
				if _, refusal := call(c.tables["t"], &request{}, dynamoInput{Key: it, Item: it}); refusal != nil {
					return count
				}
			}
		}
		require.Equal(t, 10, served((*table).put, "hot"))
		require.Equal(t, 120, served((*table).get, "hot"))
		require.Equal(t, 10, served((*table).put, "other"))
		time.Sleep(time.Second / 2)
		require.Equal(t, 5, served((*table).put, "hot"))
	})
}
