package main

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

// census sees every change to every pod.
type census struct {
	mu   sync.Mutex
	apps map[string]*appCount
	// isLost is true if the watch has lost its place.
	isLost bool
}

// appCount is what has happened to one workload.
type appCount struct {
	replicas, allowance, lowest int
	// nodes are where its pods were at first.
	nodes      []string
	ready      map[types.UID]bool
	seen       map[types.UID]bool
	restoredAt time.Time
}

// takeCensus gives an app with a budget an allowance of one, and any other a Deployment's default.
func (a *arena) takeCensus(ctx context.Context) (*census, error) {
	pods := a.Plane.Client.CoreV1().Pods(metav1.NamespaceDefault)
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	budgets, err := a.Plane.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	c := &census{apps: map[string]*appCount{}}
	for _, pod := range list.Items {
		app := c.apps[pod.Labels["app"]]
		if app == nil {
			app = &appCount{ready: map[types.UID]bool{}, seen: map[types.UID]bool{}}
			c.apps[pod.Labels["app"]] = app
		}
		app.ready[pod.UID], app.seen[pod.UID], app.nodes = true, true, append(app.nodes, pod.Spec.NodeName)
		app.replicas, app.lowest, app.allowance = len(app.nodes), len(app.nodes), max(1, len(app.nodes)/4)
	}
	for _, budget := range budgets.Items {
		c.apps[budget.Name].allowance = budget.Spec.MaxUnavailable.IntValue()
	}
	stream, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: pods.Watch})
	if err != nil {
		return nil, err
	}
	go func() {
		for change := range stream.ResultChan() {
			c.note(change)
		}
	}()
	return c, nil
}

func (c *census) note(change watch.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod, isPod := change.Object.(*corev1.Pod)
	if !isPod {
		c.isLost = true
		return
	}
	app := c.apps[pod.Labels["app"]]
	if app.seen[pod.UID] = true; change.Type == watch.Deleted || !kubelet.IsServing(pod) {
		delete(app.ready, pod.UID)
	} else if !app.ready[pod.UID] {
		app.ready[pod.UID], app.restoredAt = true, time.Now()
	}
	app.lowest = min(app.lowest, len(app.ready))
}

// wholeSince is when the last workload had all of its pods again, or zero.
func (c *census) wholeSince() (since time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, app := range c.apps {
		if len(app.ready) < app.replicas {
			return time.Time{}
		}
		since = latest(since, app.restoredAt)
	}
	return since
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// floor is the least time in which the workloads can move within their allowances, if each node may start at its own time.
func (c *census) floor(p pace, startOf func(node string) time.Duration) (floor time.Duration) {
	for app := range maps.Values(c.apps) {
		var starts []time.Duration
		for _, node := range app.nodes {
			starts = append(starts, startOf(node))
		}
		slices.Sort(starts)
		for i := app.allowance; i < len(starts); i++ {
			starts[i] = max(starts[i], starts[i-app.allowance]+p.ready)
		}
		floor = max(floor, slices.Max(starts)+max(p.ready, p.stop))
	}
	return floor
}
