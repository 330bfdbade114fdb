package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

var brisk = pace{ready: 3 * time.Second}

// contestResult is a whole fleet moved in one way. Its time runs until every machine is let go and every workload is whole.
type contestResult struct {
	Fleet           string  `json:"fleet"`
	Way             string  `json:"way"`
	Seconds         float64 `json:"seconds"`
	FloorSeconds    float64 `json:"floorSeconds"`
	ForecastSeconds float64 `json:"forecastSeconds,omitempty"`
	// Lowest is each workload's lowest count of Ready pods, and Fewest the lowest of those by the number of replicas.
	Lowest map[string]int `json:"lowest"`
	Fewest map[int]int    `json:"fewest"`
	// Under counts the workloads that went under their allowances. Moves is the evictions for each pod.
	Under int     `json:"under"`
	Moves float64 `json:"moves"`
}

func (b *bench) contestRows() []measurement {
	return []measurement{
		{"fleet: twenty nodes at once", b.measureTwenty},
		{"fleet: twenty nodes rolled", b.measureTwentyRolled},
		{"fleet: a hundred nodes rolled", b.measureHundredRolled},
	}
}

// spread gives each workload's pods a node each, going round the nodes in steps of a stride.
func spread(instances []awssim.Instance, stride int, shapes ...[]placement) (placements []placement) {
	next := 0
	for _, p := range slices.Concat(shapes...) {
		p.nodes = slices.Clone(p.nodes)
		for i := range p.nodes {
			p.nodes[i], next = instances[next%len(instances)].PrivateDNS, next+stride
		}
		placements = append(placements, p)
	}
	return placements
}

func shape(workloads, replicas int, p placement) []placement {
	p.nodes = make([]string, replicas)
	return slices.Repeat([]placement{p}, workloads)
}

func (a *arena) placeTwenty(ctx context.Context) error {
	budgeted, bare := shape(20, 3, placement{pace: brisk, budget: oneAtATime}), shape(6, 8, placement{pace: brisk})
	return a.place(ctx, spread(a.Cloud.Members(doomed), 7, budgeted, bare))
}

// contend times move, which returns when it let the last machine go.
func (a *arena) contend(
	ctx context.Context, p pace, startOf func(node string) time.Duration, move func() (time.Time, error),
) (r contestResult, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	time.Sleep(settling)
	c, err := a.takeCensus(ctx)
	if err != nil {
		return r, err
	}
	began := time.Now()
	ended, err := move()
	if err == nil {
		err = await(ctx, "the workloads are whole", 100*time.Millisecond, func() (bool, error) { return !c.wholeSince().IsZero(), nil })
	}
	r = contestResult{Seconds: latest(ended, c.wholeSince()).Sub(began).Seconds(), Lowest: map[string]int{}, Fewest: map[int]int{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	pods, moves := 0, 0
	for name, app := range c.apps {
		r.Lowest[name], pods, moves = app.lowest, pods+app.replicas, moves+len(app.seen)-app.replicas
		if fewest, known := r.Fewest[app.replicas]; !known || app.lowest < fewest {
			r.Fewest[app.replicas] = app.lowest
		}
		if app.lowest < app.replicas-app.allowance {
			r.Under++
		}
	}
	r.FloorSeconds, r.Moves = c.floor(p, startOf).Seconds(), float64(moves)/float64(pods)
	if c.isLost {
		err = errors.Join(err, errors.New("the watch of the pods lost its place"))
	}
	return r, err
}

func atOnce(string) time.Duration { return 0 }

func (a *arena) scaleIn(ctx context.Context) (ended time.Time, err error) {
	instances := a.Cloud.Members(doomed)
	if err := sandbox.Resize(ctx, a.Cloud, doomed, 0); err != nil {
		return ended, err
	}
	records, err := a.awaitDrained(ctx, instances...)
	for _, record := range records {
		ended = latest(ended, record.EndedAt)
	}
	return ended, err
}

// tenWorkers is a tuned AWS Node Termination Handler.
func (a *arena) tenWorkers(ctx context.Context) (time.Time, error) {
	config, err := a.peerConfig()
	if err != nil {
		return time.Time{}, err
	}
	var workers errgroup.Group
	workers.SetLimit(10)
	for _, instance := range a.Cloud.Members(doomed) {
		workers.Go(func() error { return kubectlLibrary(ctx, config, instance.PrivateDNS) })
	}
	err = workers.Wait()
	return time.Now(), err
}

func (b *bench) measureTwenty(ctx context.Context) error {
	const fleet = "20 nodes at once"
	results := map[string][]contestResult{}
	ways := []string{"auto", "1", "100%", library}
	for _, way := range slices.Concat(slices.Repeat(ways[:1], b.runs-1), ways) {
		l, move := layout{doomed: 20, spare: 4, settings: "drain: {maxConcurrent: " + way + "}"}, (*arena).scaleIn
		if way == library {
			l.settings, move = "", (*arena).tenWorkers
		}
		err := b.inArena(ctx, l, func(a *arena) error {
			if err := errors.Join(a.Plane.Apply(ctx, peerBinding), a.placeTwenty(ctx)); err != nil {
				return err
			}
			r, err := a.contend(ctx, brisk, atOnce, func() (time.Time, error) { return move(a, ctx) })
			r.Fleet, r.Way = fleet, way
			results[way] = append(results[way], r)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", way, err)
		}
	}
	runs := results["auto"]
	slices.SortFunc(runs, func(a, b contestResult) int { return cmp.Compare(a.Seconds, b.Seconds) })
	for _, way := range ways {
		b.report.Contests = append(b.report.Contests, results[way][len(results[way])/2])
	}
	b.holdContest(1.25, runs...)
	b.report.hold(fleet+": times the library", runs[len(runs)/2].Seconds/results[library][0].Seconds, 1)
	return nil
}

// holdContest takes the time of the middle run, and the harm of the worst.
func (b *bench) holdContest(timesFloor float64, runs ...contestResult) {
	middle, under, moves := runs[len(runs)/2], 0, 0.0
	for _, r := range runs {
		under, moves = max(under, r.Under), max(moves, r.Moves)
	}
	b.report.hold(middle.Fleet+": times the floor", middle.Seconds/middle.FloorSeconds, timesFloor)
	b.report.hold(middle.Fleet+": workloads under their allowance", float64(under), 0)
	b.report.hold(middle.Fleet+": moves for each pod", moves, 1)
}

func printContests(table io.Writer, results []contestResult) {
	if len(results) > 0 {
		fmt.Fprintln(table, "\nFleet\tWay\tSeconds\tFloor\tForecast\tFewest Ready\tUnder their allowance\tMoves for each pod")
	}
	for _, r := range results {
		var fewest []string
		for _, replicas := range slices.Sorted(maps.Keys(r.Fewest)) {
			fewest = append(fewest, fmt.Sprint(r.Fewest[replicas], " of ", replicas))
		}
		forecast := "-"
		if r.ForecastSeconds > 0 {
			forecast = fmt.Sprint(r.ForecastSeconds)
		}
		fmt.Fprintf(table, "%s\t%s\t%.1f\t%.0f\t%s\t%s\t%d\t%.3f\n",
			r.Fleet, r.Way, r.Seconds, r.FloorSeconds, forecast, strings.Join(fewest, ", "), r.Under, r.Moves)
	}
}
