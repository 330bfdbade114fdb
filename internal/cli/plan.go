package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
)

func (s *session) planCommand() *cobra.Command {
	const short = "Show what a drain would do, and change nothing"
	return s.command("plan INSTANCE", short, "plan ip-10-0-1-17.ec2.internal", cobra.ExactArgs(1),
		func(ctx context.Context, a account, arguments []string) error {
			id, err := a.resolve(ctx, arguments[0])
			if err != nil {
				return err
			}
			response, err := a.console(ctx, "drainer", admin.Request{Verb: "plan", Instance: id})
			if err != nil {
				return err
			}
			blocks, loses := harmOf(response.Plan)
			if s.json {
				return errors.Join(blocks, loses, printJSON(s.out, response.Plan))
			}
			printPlan(s.out, response.Plan)
			return errors.Join(blocks, loses)
		})
}

func harmOf(plan admin.Plan) (blocks, loses error) {
	if slices.ContainsFunc(plan.Workloads, func(o drain.Outlook) bool { return o.Effect == drain.Blocked }) || len(plan.Blockers) > 0 {
		blocks = errors.New("the drain would block")
	}
	if len(plan.LocalPVCs) > 0 {
		loses = errors.New("data would be lost")
	}
	return blocks, loses
}

func printPlan(out io.Writer, plan admin.Plan) {
	fmt.Fprintf(out, "%s (%s, node %s): %d pods to evict; after %s: %s\n",
		plan.Instance, plan.Group, cmp.Or(plan.Node, "none"), plan.Pods, plan.Deadline, plan.OnDeadline)
	if plan.MissingHook != "" {
		printSection(out, "NO HOOK", "its group lacks "+plan.MissingHook+", so none of this would happen: it would go undrained")
	}
	printSection(out, "evict", plan.Order...)
	printSection(out, "waits for", plan.Waits...)
	printFindings(out, plan.Findings)
}
