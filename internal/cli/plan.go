package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/admin/errcode"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
)

func (s *session) planCommand() *cobra.Command {
	const short = "Show what a drain would do, and change nothing"
	var all bool
	cmd := s.command("plan INSTANCE | --all", short, "plan ip-10-0-1-17.ec2.internal", func(cmd *cobra.Command, arguments []string) error {
		if all {
			return cobra.NoArgs(cmd, arguments)
		}
		return cobra.ExactArgs(1)(cmd, arguments)
	},
		func(ctx context.Context, a account, arguments []string) error {
			if all {
				return s.planAll(ctx, a)
			}
			id, err := a.resolve(ctx, arguments[0])
			if err != nil {
				return err
			}
			response, err := a.console(ctx, "drainer", admin.Request{Verb: "plan", Instance: id})
			if err != nil {
				return err
			}
			blocks, loses := obstaclesOf(response.Plan)
			if s.json {
				return errors.Join(blocks, loses, answer(s, response.Plan))
			}
			printPlan(s.out, response.Plan)
			return errors.Join(blocks, loses)
		})
	cmd.Flags().BoolVar(&all, "all", false, "show the worst that a drain, or the loss of a node or a zone, would do to each workload")
	return cmd
}

func obstaclesOf(plan admin.Plan) (blocks, loses error) {
	if slices.ContainsFunc(plan.Workloads, func(o drain.Outlook) bool { return o.Effect == drain.Blocked }) || len(plan.Blockers) > 0 {
		blocks = errcode.Blocked.Wrap(errors.New("the drain would block"))
	}
	if len(plan.LocalPVCs) > 0 {
		loses = errcode.Blocked.Wrap(errors.New("data would be lost"))
	}
	return blocks, loses
}

func printPlan(out io.Writer, plan admin.Plan) {
	fmt.Fprintf(out, "%s (%s, node %s): %s to evict; deadline %s, onDeadline: %s\n",
		plan.Instance, plan.Group, cmp.Or(plan.Node, "none"), clip.Count(plan.Pods, "pod"), plan.Deadline, plan.OnDeadline)
	if plan.MissingHook != "" {
		printSection(out, "NO HOOK", "its group lacks "+plan.MissingHook+", so none of this would happen: it would go undrained")
	}
	printSection(out, "evict", plan.Order...)
	printSection(out, "waits for", plan.Waits...)
	printFindings(out, plan.Findings)
}

func printFindings(out io.Writer, found drain.Findings) {
	for _, outlook := range found.Workloads {
		printSection(out, "workload", strings.TrimSuffix(outlook.Workload+": "+outlook.Text+". "+outlook.Advice, ". "))
	}
	for _, risk := range found.Shutdown {
		printSection(out, "requests", risk.Workload+" "+risk.Text+". "+risk.Fix)
	}
	for _, pvc := range found.LocalPVCs {
		printSection(out, "LOSES DATA", "PVC "+pvc)
	}
	for _, blocker := range found.Blockers {
		printSection(out, "BLOCKED", blocker.String())
	}
	printSection(out, "bare pod", found.BarePods...)
	printSection(out, "emptyDir", found.EmptyDir...)
	printSection(out, "zonal volume", found.ZonalVolumes...)
	printSection(out, "note", found.Notes...)
}
