// Package discover gives groups their hooks by tag, and takes them away again.
package discover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	// ourMetadata tells the hooks that we made from those of the user's tooling, which have the same names.
	ourMetadata = "asg-drainer:discovered"
	// workers and rechecks keep our share of the account's Auto Scaling rate limit small.
	workers  = 3
	rechecks = 10
	attempts = 4
)

// Discoverer keeps the hooks of the tagged groups.
type Discoverer struct {
	Config    config.Config
	Resources config.Resources
	Lifecycle *asg.Client
	Table     *store.Table
	Alerts    alert.Sender
	Log       *slog.Logger
}

func (d Discoverer) isListed(name string) bool {
	group := config.Find(d.Config.Groups, name)
	return group.Name != "" && !group.Discovered
}

// tagged lists the groups that have the user's tag and are not in the configuration, and those that have ours.
func (d Discoverer) tagged(ctx context.Context) (wanted, held []string, err error) {
	wanted, wantedErr := d.Lifecycle.Tagged(ctx, config.OptInTag, d.Config.Name)
	held, heldErr := d.Lifecycle.Tagged(ctx, config.AdoptedTag, d.Config.Name)
	return slices.DeleteFunc(wanted, d.isListed), held, errors.Join(wantedErr, heldErr)
}

// Sweep adopts the groups that have opted in, and lets go of those that have opted out.
func (d Discoverer) Sweep(ctx context.Context) error {
	if !d.Config.Discover {
		return nil
	}
	wanted, held, err := d.tagged(ctx)
	if err != nil {
		return err
	}
	// A group is registered before it has a hook, so that its first message is recognised.
	registry, err := d.Table.UpdateRegistry(ctx, func(registry *store.Registry) error {
		if registry.Closed {
			registry.Register(held)
		} else {
			registry.Register(slices.Compact(slices.Sorted(slices.Values(slices.Concat(held, wanted)))))
		}
		return nil
	})
	if err != nil {
		return err
	}
	var due, leaving []string
	old := 0
	oldestFirst := func(a, b string) int { return registry.Groups[a].Compare(registry.Groups[b]) }
	for _, name := range slices.SortedFunc(maps.Keys(registry.Groups), oldestFirst) {
		hasHooksToLose := !d.Config.Hooks && slices.Contains(held, name)
		switch {
		case registry.Closed || !slices.Contains(wanted, name) || hasHooksToLose:
			leaving = append(leaving, name)
		case registry.Groups[name].IsZero() || !slices.Contains(held, name):
			// A group that has lost our tag may have been made again under the same name.
			due = append(due, name)
		case old < rechecks:
			due, old = append(due, name), old+1
		}
	}
	releaseErr := d.release(ctx, leaving, wanted, held, false)
	var fullErr error
	if registry.Omitted > 0 {
		const format = "%d tagged groups are not adopted, because the registry is full; give them to a second installation"
		fullErr = fmt.Errorf(format, registry.Omitted)
	}
	adoptOne := func(name string) error { return d.adopt(ctx, name, slices.Contains(held, name)) }
	return errors.Join(releaseErr, fullErr, d.each(ctx, due, adoptOne,
		func(registry *store.Registry, name string) {
			if _, known := registry.Groups[name]; known {
				registry.Groups[name] = time.Now()
			}
		}))
}

// each works on the groups a few at a time, backs off on failure, and records those that are done.
func (d Discoverer) each(ctx context.Context, names []string, work func(name string) error, record func(*store.Registry, string)) error {
	var errs []error
	for batch := range slices.Chunk(names, 50) {
		var working errgroup.Group
		var mu sync.Mutex
		var done []string
		working.SetLimit(workers)
		for _, name := range batch {
			working.Go(func() error {
				err := work(name)
				for attempt := 1; err != nil && attempt < attempts; attempt++ {
					if runner.Sleep(ctx, time.Duration(attempt)*time.Second) != nil {
						break
					}
					err = work(name)
				}
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					done = append(done, name)
				}
				return err
			})
		}
		workErr := working.Wait()
		_, err := d.Table.UpdateRegistry(ctx, func(registry *store.Registry) error {
			for _, name := range done {
				record(registry, name)
			}
			return nil
		})
		errs = append(errs, workErr, err)
	}
	return errors.Join(errs...)
}

// adopt puts our own tag on first. Our permissions follow either tag, so from then on the user can
// remove theirs without leaving a hook that we may not complete or delete.
func (d Discoverer) adopt(ctx context.Context, name string, held bool) error {
	if !d.Config.Hooks {
		return nil
	}
	if !held {
		if err := d.Lifecycle.SetTag(ctx, name, config.AdoptedTag, d.Config.Name, true); err != nil {
			return err
		}
	}
	hooks, err := d.Lifecycle.Hooks(ctx, name)
	if err != nil {
		return err
	}
	for _, wanted := range Hooks(d.Config, d.Resources, d.Config.DiscoveredGroup(name)) {
		wanted.Metadata = ourMetadata
		if has := asg.FindHook(hooks, wanted.Name); has == wanted || (has.Name != "" && has.Metadata != ourMetadata) {
			continue
		}
		// The stack's deletion may have begun since this sweep did.
		if registry, err := d.Table.Registry(ctx); err != nil || registry.Closed {
			return err
		}
		if err := d.Lifecycle.PutHook(ctx, name, wanted); err != nil {
			return err
		}
		d.Log.Info("hook added", "group", name, "step", "discover", "hookName", wanted.Name)
	}
	return nil
}

// Hooks are the hooks that a group should have, as Auto Scaling describes them.
func Hooks(cfg config.Config, r config.Resources, group config.Group) (hooks []asg.Hook) {
	for _, hook := range event.Hooks(cfg, group) {
		hooks = append(hooks, asg.Hook{
			Name: hook.Name, Transition: string(hook.Transition), DefaultResult: hook.DefaultResult, Timeout: hook.Timeout,
			TargetARN: r.QueueARN(hook.Queue), RoleARN: r.HookRole,
		})
	}
	return hooks
}
