package app

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/discover"
	"github.com/asg-drainer/asg-drainer/internal/runner"
)

// maxReason keeps the answer within the 4,096 bytes that CloudFormation takes.
const maxReason = 500

// installer serves the resource that stands for the discovered groups' hooks, in a stack or in Terraform.
type installer struct{ discover.Discoverer }

// terraformRequest is what aws_lambda_invocation sends. Action is create, update or delete.
type terraformRequest struct {
	Terraform struct{ Action string } `json:"tf"`
}

func (in installer) serveTerraform(ctx context.Context, request terraformRequest) (nothing, error) {
	return nothing{}, in.work(ctx, request.Terraform.Action == "delete")
}

// work leaves time to answer, however long it would like to take.
func (in installer) work(ctx context.Context, isDelete bool) error {
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-in.Config.ReplacerTiming().Reserve))
	defer cancel()
	if isDelete {
		return in.Close(ctx, time.Now().Add(time.Until(deadline)/3))
	}
	return in.Open(ctx)
}

// serveStack always answers, since CloudFormation calls asynchronously and sees nothing else.
func (in installer) serveStack(ctx context.Context, request cfn.Event) (nothing, error) {
	answer, id := cfn.NewResponse(&request), in.Config.StackName()
	isDelete := request.RequestType == cfn.RequestDelete
	err := in.work(ctx, isDelete)
	answer.Status, answer.PhysicalResourceID = cfn.StatusSuccess, id
	switch {
	case isDelete && request.PhysicalResourceID != id:
		// It was never made. What failed then would fail now, and so would the stack's rollback.
		answer.PhysicalResourceID = request.PhysicalResourceID
	case err != nil:
		answer.Status, answer.Reason = cfn.StatusFailed, clip.Text(err.Error(), maxReason)
		if request.RequestType == cfn.RequestCreate {
			answer.PhysicalResourceID = id + "-not-made"
		}
	}
	if err != nil {
		in.Log.Error("the stack's request failed", "step", "discover", "error", err)
	}
	for {
		if err = send(ctx, request.ResponseURL, answer); err == nil {
			return nothing{}, nil
		}
		in.Log.Warn("answering CloudFormation, which needs a route to S3", "step", "discover", "error", err)
		if runner.Sleep(ctx, time.Second) != nil {
			return nothing{}, err
		}
	}
}

// send has a timeout, which the library's own lacks. Its error leaves out the URL, which is a credential.
func send(ctx context.Context, address string, answer *cfn.Response) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if withURL, failed := errors.AsType[*url.Error](err); failed {
		return withURL.Err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("S3 answered %d", response.StatusCode)
	}
	return nil
}
