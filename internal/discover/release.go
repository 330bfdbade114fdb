package discover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// release removes our hooks and tag from those of the groups that are at rest, or from all of them.
func (d Discoverer) release(ctx context.Context, names, wanted, held []string, regardless bool) error {
	if len(names) == 0 {
		return nil
	}
	groups, groupsErr := d.Lifecycle.Groups(ctx, names...)
	rolls, rollsErr := d.Table.Rolls(ctx)
	if err := errors.Join(groupsErr, rollsErr); err != nil {
		return err
	}
	exists, busy := map[string]bool{}, map[string]bool{}
	for _, group := range groups {
		exists[group.Name] = true
		if regardless || len(group.Members) == 0 {
			continue
		}
		// A refresh that is between two instances, and one that is Terminating, are on their way to the hook.
		refreshes, err := d.Lifecycle.Refreshes(ctx, group.Name)
		if err != nil {
			d.Log.Warn("keeping the hooks for now", "group", group.Name, "step", "discover", "error", err)
		}
		isRolling := slices.ContainsFunc(refreshes, asg.Refresh.IsInFlight) || rolls.Of(group.Name).State.IsUnderWay()
		busy[group.Name] = err != nil || isRolling ||
			slices.ContainsFunc(group.Members, func(m asg.Member) bool { return m.IsWaiting() || m.State == "Terminating" })
	}
	return d.each(ctx, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return busy[name] }), func(name string) error {
		if !exists[name] {
			return nil
		}
		return d.unhook(ctx, name, slices.Contains(wanted, name), slices.Contains(held, name))
	}, func(registry *store.Registry, name string) { delete(registry.Groups, name) })
}

func (d Discoverer) unhook(ctx context.Context, name string, wanted, held bool) error {
	hooks, err := d.Lifecycle.Hooks(ctx, name)
	if err != nil {
		return err
	}
	// Deleting a launch hook abandons what waits on it, so it goes while the termination hook can still drain that.
	slices.SortFunc(hooks, func(a, b asg.Hook) int { return strings.Compare(a.Transition, b.Transition) })
	for _, hook := range hooks {
		ours := hook.Metadata == ourMetadata && (hook.Name == d.Config.TerminateHook() || hook.Name == d.Config.LaunchHook())
		// Once a group is listed, the hooks of these names are the stack's.
		if !ours || (d.isListed(name) && d.Config.Hooks) {
			continue
		}
		if !held && !wanted {
			text := fmt.Sprintf("%s has lost our tag %s as well as yours, so we may no longer delete its hook %s. "+
				"Run aws autoscaling delete-lifecycle-hook.", name, config.AdoptedTag, hook.Name)
			if err := d.Alerts.Deliver(ctx, d.Log.With("group", name), alert.Alert{Kind: "hook-orphaned", About: name, Text: text}); err != nil {
				return err
			}
			continue
		}
		if !held {
			// The user's tooling has stripped our tag, and their own lets us put it back.
			if err := d.Lifecycle.SetTag(ctx, name, config.AdoptedTag, d.Config.Name, true); err != nil {
				return err
			}
			held = true
		}
		if err := d.Lifecycle.DeleteHook(ctx, name, hook.Name); err != nil {
			return err
		}
	}
	if !held {
		return nil
	}
	d.Log.Info("let go of the group", "group", name, "step", "discover")
	// Our right to remove the tag goes with the tag, which a listing may still show.
	if err := d.Lifecycle.SetTag(ctx, name, config.AdoptedTag, d.Config.Name, false); asg.RefusalOf(err) != "AccessDenied" {
		return err
	}
	return nil
}
