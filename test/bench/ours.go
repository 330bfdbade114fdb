package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const drainer = "drainer"

// result is one drain, or the medians of several.
type result struct {
	Seconds  float64 `json:"seconds"`
	Requests float64 `json:"requests"`
	// The rest are ours alone, and run until the record is closed. PeakMiB is the largest of the runs.
	LambdaSeconds float64 `json:"lambdaSeconds,omitempty"`
	CPUSeconds    float64 `json:"cpuSeconds,omitempty"`
	PeakMiB       float64 `json:"peakMiB,omitempty"`
	// Runs has each run's seconds.
	Runs []float64 `json:"runs,omitempty"`
}

func summarize(results []result) (summary result) {
	var requests, lambda, cpu []float64
	for _, r := range results {
		summary.Runs, summary.PeakMiB = append(summary.Runs, r.Seconds), max(summary.PeakMiB, r.PeakMiB)
		requests, lambda, cpu = append(requests, r.Requests), append(lambda, r.LambdaSeconds), append(cpu, r.CPUSeconds)
	}
	summary.Seconds, summary.Requests = median(summary.Runs), median(requests)
	summary.LambdaSeconds, summary.CPUSeconds = median(lambda), median(cpu)
	return summary
}

// drainCold ends the function's processes first, so that the drain pays for a start.
func (a *arena) drainCold(ctx context.Context, instance awssim.Instance) (result, error) {
	if err := a.awaitIdle(ctx); err != nil {
		return result{}, err
	}
	a.Functions[drainer].Kill()
	return a.drainWarm(ctx, instance)
}

// drainWarm times the product from the hook's message to the completed action.
func (a *arena) drainWarm(ctx context.Context, instance awssim.Instance) (result, error) {
	before, err := a.Functions[drainer].Usage()
	if err != nil {
		return result{}, err
	}
	began := time.Now()
	if err := sandbox.Terminate(ctx, a.Cloud, instance.ID, true); err != nil {
		return result{}, err
	}
	if _, err := a.awaitDrained(ctx, instance); err != nil {
		return result{}, err
	}
	completions := a.Cloud.Calls("CompleteLifecycleAction")
	ended := completions[len(completions)-1].Time
	after, usageErr := a.Functions[drainer].Usage()
	requests, err := a.requests(drainer, began, ended)
	return result{
		Seconds: ended.Sub(began).Seconds(), Requests: requests,
		LambdaSeconds: (after.Billed - before.Billed).Seconds(), CPUSeconds: (after.CPU - before.CPU).Seconds(),
		PeakMiB: float64(after.PeakBytes) / (1 << 20),
	}, errors.Join(usageErr, err)
}

func (a *arena) table() *store.Table {
	return store.New(dynamodb.NewFromConfig(sandbox.AWSConfig(a.Cloud, awssim.Operator)), a.config.StackName())
}

func (a *arena) awaitIdle(ctx context.Context) error {
	return await(ctx, "the drainer is idle", 100*time.Millisecond, func() (bool, error) {
		return len(a.Cloud.Messages(a.config.Resource("drain"))) == 0 && a.Functions[drainer].Running() == 0, nil
	})
}

// awaitDrained returns the instances' records once all are closed. Any ending but a clean one is an error.
func (a *arena) awaitDrained(ctx context.Context, instances ...awssim.Instance) (records []store.Record, err error) {
	if err := a.awaitIdle(ctx); err != nil {
		return nil, err
	}
	for _, instance := range instances {
		record, err := a.table().Record(ctx, event.Terminating, instance.ID)
		if err != nil {
			return nil, err
		}
		if record.Outcome != store.Drained || record.IsOpen() {
			return nil, fmt.Errorf("%s did not drain: %s %s %s", instance.ID, record.Outcome, record.Detail, record.Waiting)
		}
		records = append(records, record)
	}
	if casualties := a.Fleet.Casualties(); len(casualties) > 0 {
		return nil, fmt.Errorf("pods died with their instances: %v", casualties)
	}
	return records, nil
}
