package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/admin/errcode"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/runner"
)

// concludeStart waits for the rolls that have started, and meanwhile looks again at the groups that had nothing to
// replace. A pipeline starts its roll seconds after it has changed a group, when AWS may still describe the old version.
func (s *session) concludeStart(ctx context.Context, a account, request admin.RollRequest, response *admin.RollResponse) error {
	var current []string
	for _, plan := range response.Plans {
		if !slices.Contains(response.Acted, plan.Group) {
			current = append(current, plan.Group)
		}
	}
	if current == nil {
		return s.conclude(ctx, a, request, response, true)
	}
	began, pause := time.Now(), min(asg.StaleReads, cmp.Or(s.timeout, asg.StaleReads))
	fmt.Fprintf(s.progress, "Checking %s again in %s, in case AWS does not show a recent change yet.\n", clip.Names(current, 0), pause)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var outdated []string
	checked := make(chan error, 1)
	go func() {
		var err error
		outdated, err = a.outdatedAfter(ctx, pause, current)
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

// outdatedAfter returns the groups that have outdated instances once the pause is over, even ones that a roll would skip.
func (a account) outdatedAfter(ctx context.Context, pause time.Duration, groups []string) (outdated []string, err error) {
	if runner.Sleep(ctx, pause) != nil {
		return nil, errcode.Interrupted.Wrap(errors.New("stopped before the second check"))
	}
	response, err := a.roll(ctx, admin.RollRequest{Verb: "plan", Groups: groups})
	if err != nil {
		return nil, fmt.Errorf("checking %s again: %w", clip.Names(groups, 0), err)
	}
	for _, plan := range response.Plans {
		if len(plan.Replace)+len(plan.Skip) > 0 {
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
