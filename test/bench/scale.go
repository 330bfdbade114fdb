package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// scaleResult is a whole group terminating at once, in memory. All but Seconds and Lost are for one node.
type scaleResult struct {
	Nodes         int     `json:"nodes"`
	Concurrency   int     `json:"concurrency"`
	Seconds       float64 `json:"seconds"`
	Lost          float64 `json:"lost"`
	AWSCalls      float64 `json:"awsCalls"`
	Throttled     float64 `json:"throttledCalls"`
	TableUnits    float64 `json:"tableUnits"`
	LambdaSeconds float64 `json:"lambdaSeconds"`
}

func (b *bench) scaleRows() []measurement {
	row := func(concurrency int) measurement {
		name := fmt.Sprint("fleet: 1000 nodes in memory, with a concurrency of ", concurrency)
		return measurement{name, func(ctx context.Context) error { return b.measureScale(ctx, concurrency) }}
	}
	return []measurement{row(1000), row(10)}
}

func (b *bench) measureScale(ctx context.Context, concurrency int) error {
	small, large := scaleResult{Nodes: 100, Concurrency: concurrency}, scaleResult{Nodes: 1000, Concurrency: concurrency}
	for _, r := range []*scaleResult{&small, &large} {
		if err := r.play(ctx); err != nil {
			return err
		}
		b.report.Scales = append(b.report.Scales, *r)
	}
	name := fmt.Sprintf("100 to 1000 nodes, concurrency %d: ", concurrency)
	b.report.hold(name+"expired or dead-lettered", small.Lost+large.Lost, 0)
	b.report.hold(name+"growth in AWS calls", large.AWSCalls/small.AWSCalls, 1.5)
	b.report.hold(name+"growth in table units", large.TableUnits/small.TableUnits, 1.5)
	b.report.hold(name+"growth in Lambda seconds", large.LambdaSeconds/small.LambdaSeconds, 1.5)
	return nil
}

// play runs a test, since only a test can have a fake clock.
func (r *scaleResult) play(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "asg-drainer-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "figures.json")
	cmd := exec.CommandContext(ctx, "go", "test", "./test/chaos", "-count=1", "-timeout=30m", "-run=TestWholeFleetGoesAtOnce",
		fmt.Sprint("-nodes=", r.Nodes), fmt.Sprint("-concurrency=", r.Concurrency), "-figures="+path)
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	figures, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(figures, r)
}

func printScales(table io.Writer, results []scaleResult) {
	if len(results) > 0 {
		fmt.Fprintln(table, "\nNodes\tConcurrency\tAll done\tEach node: AWS calls\tof them throttled\ttable units\tLambda")
	}
	for _, r := range results {
		fmt.Fprintf(table, "%d\t%d\t%.0f s\t%.0f\t%.1f\t%.0f\t%.1f s\n",
			r.Nodes, r.Concurrency, r.Seconds, r.AWSCalls, r.Throttled, r.TableUnits, r.LambdaSeconds)
	}
}
