package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/admin/errcode"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (s *session) drainCommand() *cobra.Command {
	var flags replaceFlags
	var group string
	const short = "Cordon nodes and safely evict their pods, without terminating them"
	cmd := s.command("drain NODE... | --group NAME", short, "drain --group workers-old --wait", cobra.ArbitraryArgs,
		func(ctx context.Context, a account, names []string) error {
			hasTarget := len(names) > 0 || group != ""
			hasBoth := len(names) > 0 && group != ""
			if hasBoth || (!hasTarget && !flags.undo) {
				return usageError("name the nodes to drain, or give --group")
			}
			request, err := a.replaceRequest(ctx, names, flags)
			request.OnlyDrain, request.Group = true, group
			var response admin.ReplaceResponse
			if err == nil && flags.undo {
				response, err = s.undo(ctx, a, request, true)
			} else if err == nil {
				response, err = s.drain(ctx, a, request, flags)
			}
			return s.sayReplacements(response, err)
		})
	cmd.Flags().StringVar(&group, "group", "", "drain every node in service in the group `NAME`")
	cmd.Flags().BoolVar(&flags.undo, "undo", false, "stop draining and uncordon the nodes (all drained nodes, if none is named)")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask for confirmation")
	s.addWaitFlags(cmd, &flags.wait, "drained")
	cmd.Flags().BoolVar(&flags.ignoreBlockers, "ignore-blockers", false, ignoreBlockersHelp)
	return cmd
}

func (s *session) drain(
	ctx context.Context, a account, request admin.ReplaceRequest, flags replaceFlags,
) (response admin.ReplaceResponse, err error) {
	if response, err = a.replace(ctx, request, "plan"); err != nil {
		return response, err
	}
	// Send the planned instances by id, so that any that the group has launched since are not drained.
	request.Group, request.Instances = "", nil
	for _, plan := range response.Plans {
		request.Instances = append(request.Instances, admin.Instance{ID: plan.Instance, Node: plan.Node})
	}
	if isBlocked := s.printDrains(response); isBlocked && !flags.ignoreBlockers {
		return response, errcode.Blocked.Wrap(errors.New("nothing was drained (--ignore-blockers does it anyway): the drain would block"))
	}
	if !flags.yes && !s.confirm(ctx, "Drain "+clip.Count(len(request.Instances), "node")+"?") {
		return response, errors.New("nothing was drained; --yes skips the question")
	}
	response.Replacements, err = s.follow(ctx, a, request, "start", flags.wait)
	return response, errors.Join(err, failuresOf(response.Replacements, store.Emptied, "was not drained"))
}

func (s *session) printDrains(response admin.ReplaceResponse) (isBlocked bool) {
	for _, plan := range response.Drains {
		fmt.Fprintf(s.progress, "%s: %s to evict; deadline %s, onDeadline: %s\n",
			plan.Group, clip.Count(plan.Pods, "pod"), plan.Deadline, plan.OnDeadline)
		for _, node := range response.Plans {
			if node.Group == plan.Group {
				printSection(s.progress, "drain", node.Instance+" "+cmp.Or(node.Node, "has no Node"))
			}
		}
		printFindings(s.progress, plan.Findings)
		blocks, _ := obstaclesOf(plan)
		// A pod whose volume cannot leave its node has nowhere to go.
		isPinned := slices.ContainsFunc(plan.Workloads, func(o drain.Outlook) bool { return o.Effect == drain.LosesData })
		isBlocked = isBlocked || blocks != nil || isPinned
	}
	return isBlocked
}
