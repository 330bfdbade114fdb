package main

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const podsPerNode = 10

// fleetResult is a whole group terminating at once. From DrainSeconds on, figures are for one node.
type fleetResult struct {
	Pods            string  `json:"pods"`
	Nodes           int     `json:"nodes"`
	CordonedSeconds float64 `json:"cordonedSeconds"`
	TotalSeconds    float64 `json:"totalSeconds"`
	// GapSeconds is the median from the end of a turn to the start of the next.
	GapSeconds float64 `json:"gapSeconds"`
	// Busy is the share of the machine's processors that was in use. Near 1, the sandbox sets the pace.
	Busy float64 `json:"busy"`
	// Lost counts the hooks that expired and the messages that were dead-lettered.
	Lost int `json:"lost"`
	// DrainSeconds is the median time to find and cordon a node, and from the start of its turn to the completed action.
	DrainSeconds  float64            `json:"drainSeconds"`
	AWSCalls      float64            `json:"awsCalls"`
	Evictions     float64            `json:"evictions"`
	Invocations   float64            `json:"invocations"`
	LambdaSeconds float64            `json:"lambdaSeconds"`
	CPUSeconds    float64            `json:"cpuSeconds"`
	Calls         map[string]float64 `json:"calls"`
}

func (b *bench) fleetRows() []measurement {
	row := func(name string, p pace) measurement {
		return measurement{"a tenth at a time: " + name, func(ctx context.Context) error { return b.measureFleets(ctx, name, p) }}
	}
	return []measurement{row("instant", instant), row("realistic", realistic)}
}

func (b *bench) measureFleets(ctx context.Context, name string, p pace) error {
	var small, large fleetResult
	for _, f := range []struct {
		nodes  int
		result *fleetResult
	}{{20, &small}, {200, &large}} {
		shape := layout{doomed: f.nodes, spare: f.nodes/podsPerNode + 1, settings: "drain: {maxConcurrent: 10%}"}
		err := b.inArena(ctx, shape, func(a *arena) (err error) {
			*f.result, err = a.terminateFleet(ctx, p)
			return err
		})
		if err != nil {
			return err
		}
		f.result.Pods = name
		b.report.Fleets = append(b.report.Fleets, *f.result)
	}
	name = "20 to 200 nodes, " + name + " pods: "
	b.report.hold(name+"growth in time", large.DrainSeconds/small.DrainSeconds, 1.5)
	b.report.hold(name+"growth in AWS calls", large.AWSCalls/small.AWSCalls, 1.5)
	b.report.hold(name+"growth in Lambda seconds", large.LambdaSeconds/small.LambdaSeconds, 1.5)
	b.report.hold(name+"seconds between turns", max(small.GapSeconds, large.GapSeconds), 1)
	b.report.hold(name+"expired or dead-lettered", float64(small.Lost+large.Lost), 0)
	return nil
}

// terminateFleet gives each node ten pods of ten Deployments, each of which has ten replicas.
func (a *arena) terminateFleet(ctx context.Context, p pace) (fleetResult, error) {
	instances := a.Cloud.Members(doomed)
	count := len(instances)
	placements := make([]placement, count)
	for app := range placements {
		placements[app].pace = p
		for replica := range podsPerNode {
			placements[app].nodes = append(placements[app].nodes, instances[(app+replica*count/podsPerNode)%count].PrivateDNS)
		}
	}
	if err := errors.Join(a.place(ctx, placements), a.awaitIdle(ctx)); err != nil {
		return fleetResult{}, err
	}
	function := a.Functions[drainer]
	before, usageErr := function.Usage()
	idleBefore, err := idleSeconds()
	if err := errors.Join(usageErr, err); err != nil {
		return fleetResult{}, err
	}
	began, invocations := time.Now(), function.Invocations()
	if err := sandbox.Resize(ctx, a.Cloud, doomed, 0); err != nil {
		return fleetResult{}, err
	}
	records, err := a.awaitDrained(ctx, instances...)
	if err != nil {
		return fleetResult{}, err
	}
	after, usageErr := function.Usage()
	idleAfter, err := idleSeconds()
	each := 1 / float64(count)
	f := timeline(records, began, count/10)
	f.Invocations = float64(function.Invocations()-invocations) * each
	f.LambdaSeconds = (after.Billed - before.Billed).Seconds() * each
	f.CPUSeconds = (after.CPU - before.CPU).Seconds() * each
	f.Busy = 1 - (idleAfter-idleBefore)/time.Since(began).Seconds()/float64(runtime.NumCPU())
	f.Lost = len(a.Cloud.Calls("LifecycleActionTimedOut")) + len(a.Cloud.Messages(a.config.Resource("dead-letter")))
	f.Calls = map[string]float64{}
	for _, call := range a.Cloud.Calls("") {
		if call.Caller == drainer && call.Time.After(began) {
			f.Calls[call.Action] += each
			f.AWSCalls += each
		}
	}
	return f, errors.Join(usageErr, err)
}

func idleSeconds() (float64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := proc.Stat()
	return stat.CPUTotal.Idle + stat.CPUTotal.Iowait, err
}

func timeline(records []store.Record, began time.Time, limit int) fleetResult {
	f := fleetResult{Nodes: len(records)}
	var drains, starts, ends, gaps []float64
	since := func(t time.Time) float64 { return t.Sub(began).Seconds() }
	for _, record := range records {
		f.CordonedSeconds, f.TotalSeconds = max(f.CordonedSeconds, since(record.Began("turn"))), max(f.TotalSeconds, since(record.EndedAt))
		f.Evictions += float64(record.Drain.Evicted) / float64(len(records))
		drains = append(drains, (record.Began("turn").Sub(record.Began("find")) + record.EndedAt.Sub(record.Drain.Turns[0].From)).Seconds())
		for _, turn := range record.Drain.Turns {
			starts, ends = append(starts, since(turn.From)), append(ends, since(turn.Until))
		}
	}
	slices.Sort(starts)
	slices.Sort(ends)
	// The first turns need no other to end. After them, each takes the place of the next to end.
	for i, start := range starts[limit:] {
		gaps = append(gaps, start-ends[i])
	}
	f.DrainSeconds, f.GapSeconds = median(drains), median(gaps)
	return f
}
