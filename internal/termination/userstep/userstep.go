// Package userstep runs the user's own steps: a Lambda function, or a script on the instance.
package userstep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/config"
)

// maxOutput is how much of a failed step's output is kept.
const maxOutput = 500

// Payload is what a step is told.
type Payload struct {
	Version    int          `json:"version"`
	Phase      config.Phase `json:"phase"`
	Step       string       `json:"step"`
	Cluster    string       `json:"cluster"`
	Group      string       `json:"group"`
	InstanceID string       `json:"instanceId"`
	NodeName   string       `json:"nodeName"`
	// Key is the same whenever a crash makes us repeat a call.
	Key string `json:"idempotencyKey"`
}

// Failure is a step that ran, or could not be run, and did not succeed. Any other error leaves the
// result unknown.
type Failure string

func (f Failure) Error() string { return string(f) }

func failure(what, output string) Failure {
	output = clip.Line(output)
	return Failure(strings.TrimSuffix(what+": "+strings.ToValidUTF8(output[max(0, len(output)-maxOutput):], ""), ": "))
}

// Client runs steps.
type Client struct {
	lambda *lambda.Client
	ssm    *ssm.Client
}

// New returns a Client.
func New(cfg aws.Config) Client {
	return Client{
		// The call lasts as long as the user's function, so only the context may cut it short.
		lambda: lambda.NewFromConfig(cfg, func(o *lambda.Options) { o.HTTPClient = &http.Client{} }),
		ssm:    ssm.NewFromConfig(cfg),
	}
}

// Invoke calls the step's function and waits for it. It succeeds unless the function returns an error.
func (c Client) Invoke(ctx context.Context, step config.Step, payload Payload) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	call, cancel := context.WithTimeout(ctx, step.Timeout)
	defer cancel()
	out, err := c.lambda.Invoke(call, &lambda.InvokeInput{FunctionName: &step.Lambda, Payload: body})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return Failure(fmt.Sprintf("%s did not answer within %s", step.Lambda, step.Timeout))
	case err != nil:
		return failure("could not call "+step.Lambda, err.Error())
	case out.FunctionError != nil:
		return failure(step.Lambda+" failed", string(out.Payload))
	}
	return nil
}
