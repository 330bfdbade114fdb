package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/admin/errcode"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// concludeStart waits for the rolls that have started, and meanwhile looks again at the groups for which it started
// none. A pipeline starts its roll seconds after it has changed a group, when AWS may still describe the old version.
func (s *session) concludeStart(ctx context.Context, a account, request admin.RollRequest, response *admin.RollResponse) error {
	covered := unstarted(*response)
	if len(covered) == 0 {
		return s.conclude(ctx, a, request, response, true)
	}
	began, pause := time.Now(), min(asg.StaleReads, cmp.Or(s.timeout, asg.StaleReads))
	names := clip.Names(slices.Sorted(maps.Keys(covered)), 0)
	fmt.Fprintf(s.progress, "Checking %s again in %s, in case AWS does not show a recent change yet.\n", names, pause)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var outdated []string
	checked := make(chan error, 1)
	go func() {
		var err error
		outdated, err = a.outdatedAfter(ctx, pause, covered)
		checked <- err
	}()
	if err := s.conclude(ctx, a, request, response, true); err != nil {
		return err
	}
	if err := <-checked; err != nil || outdated == nil {
		return err
	}
	if s.timeout > 0 {
		s.timeout = max(time.Second, (s.timeout - time.Since(began)).Round(time.Second))
	}
	request.Groups = outdated
	late, err := s.sendRoll(ctx, a, request)
	if err == nil {
		err = s.conclude(ctx, a, request, &late, true)
	}
	response.Acted, response.Failure = append(response.Acted, late.Acted...), late.Failure
	replaceByGroup(response.Plans, late.Plans, func(plan admin.RollPlan) string { return plan.Group })
	replaceByGroup(response.Rolls, late.Rolls, func(status admin.RollStatus) string { return status.Group })
	return err
}

// unstarted maps each group that got no new roll to the target of the roll that the command joined, or to "".
func unstarted(response admin.RollResponse) map[string]string {
	covered := map[string]string{}
	for _, status := range response.Rolls {
		if slices.Contains(response.Acted, status.Group) && status.By != store.FromOutside {
			covered[status.Group] = status.Target
		}
	}
	for _, plan := range response.Plans {
		if covered[plan.Group] = ""; slices.Contains(response.Acted, plan.Group) {
			delete(covered, plan.Group)
		}
	}
	return covered
}

// outdatedAfter returns the groups that have outdated instances once the pause is over, even ones that a roll would
// skip. It leaves out a group whose joined roll already goes to the right target.
func (a account) outdatedAfter(ctx context.Context, pause time.Duration, covered map[string]string) (outdated []string, err error) {
	groups := slices.Sorted(maps.Keys(covered))
	if runner.Sleep(ctx, pause) != nil {
		return nil, errcode.Interrupted.Wrap(errors.New("stopped before the second check"))
	}
	response, err := a.roll(ctx, admin.RollRequest{Verb: "plan", Groups: groups})
	if err != nil {
		return nil, fmt.Errorf("checking %s again: %w", clip.Names(groups, 0), err)
	}
	for _, plan := range response.Plans {
		if len(plan.Replace)+len(plan.Skip) > 0 && plan.Target != covered[plan.Group] {
			outdated = append(outdated, plan.Group)
		}
	}
	return outdated, nil
}

func replaceByGroup[Item admin.RollPlan | admin.RollStatus](items, newer []Item, groupOf func(Item) string) {
	for i, item := range items {
		if at := slices.IndexFunc(newer, func(other Item) bool { return groupOf(other) == groupOf(item) }); at >= 0 {
			items[i] = newer[at]
		}
	}
}
