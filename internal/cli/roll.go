package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	waitPoll = 2 * time.Second
	// waitPatience is how long --wait bears with a function that does not answer.
	waitPatience = 2 * time.Minute
)

func (s *session) rollCommand() *cobra.Command {
	group := parent("roll", "Replace the instances that are out of date")
	for _, verb := range [][3]string{
		{"plan", "Show what a roll would do and how long it would take, and change nothing", "plan workers-a"},
		{"start", "Roll the groups, roll.maxGroups at a time", "start --wait"},
		{"status", "Show each group's latest roll", "status --json"},
		{"cancel", "Stop a roll; instances already terminating still go", "cancel workers-a"},
		{"resume", "Retry what failed, and go on from there", "resume --wait"},
		{"rollback", "Return to the version that the instances ran", "rollback workers-a --wait"},
	} {
		request, wait := admin.RollRequest{Verb: verb[0]}, false
		cmd := &cobra.Command{
			Use: verb[0] + " [GROUP...]", Short: verb[1], Example: "  drainctl roll " + verb[2], Args: cobra.ArbitraryArgs,
			RunE: func(cmd *cobra.Command, groups []string) error {
				request.Groups = groups
				return s.roll(cmd.Context(), request, wait)
			},
		}
		if verb[0] == "plan" || verb[0] == "start" {
			cmd.Flags().BoolVar(&request.Force, "force", false, "replace current instances too")
			cmd.Flags().BoolVar(&request.IgnoreBlockers, "ignore-blockers", false, "go ahead although a budget cannot clear, or data would be lost")
		}
		if verb[0] == "plan" || verb[0] == "start" || verb[0] == "rollback" {
			cmd.Flags().BoolVar(&request.AcceptDataLoss, "accept-data-loss", false, "go ahead although local volumes would be lost")
		}
		if verb[0] == "resume" {
			cmd.Flags().BoolVar(&request.Force, "force", false, "resume a forced roll, although that replaces its new instances too")
		}
		if verb[0] != "plan" && verb[0] != "cancel" {
			cmd.Flags().BoolVar(&wait, "wait", false, "show progress until the end, and fail unless every node was replaced")
		}
		group.AddCommand(cmd)
	}
	return group
}

func (a account) roll(ctx context.Context, request admin.RollRequest) (admin.RollResponse, error) {
	response, err := invoke[admin.RollResponse](ctx, a, "replacer", admin.Command{Roll: &request})
	if err == nil && response.Error != "" {
		err = errors.New(response.Error)
	}
	return response, err
}

func (s *session) roll(ctx context.Context, request admin.RollRequest, wait bool) error {
	a, err := s.connect(ctx)
	if err != nil {
		return err
	}
	if request.By, err = a.caller(ctx); err != nil {
		return err
	}
	response, err := a.roll(ctx, request)
	for _, message := range response.Messages {
		fmt.Fprintln(s.progress, message)
	}
	if err == nil && wait {
		response.Rolls, err = s.awaitRolls(ctx, a, response.Rolls)
	}
	if err == nil {
		err = verdict(request, response, wait)
	}
	switch {
	case s.json:
		if err != nil {
			response.Error = err.Error()
		}
		return errors.Join(err, printJSON(s.out, response))
	case request.Verb == "plan":
		printPlans(s.out, response.Plans)
		printForecast(s.out, response.Forecast)
	case len(response.Rolls) > 0 && response.Error == "":
		printRolls(s.out, response.Rolls)
	}
	return err
}

// verdict makes the exit code true: a plan that would be refused and a roll that fell short both fail.
func verdict(request admin.RollRequest, response admin.RollResponse, waited bool) error {
	var short []string
	for _, plan := range response.Plans {
		if request.Verb == "plan" && plan.Obstacle(request.IgnoreBlockers) != "" {
			short = append(short, "a roll of "+plan.Group+" would be refused")
		}
	}
	for _, status := range response.Rolls {
		concerned := slices.Contains(response.Acted, status.Group) || (request.Verb == "status" && status.State != "")
		if concerned && (waited || request.Verb == "start") && !status.State.IsUnderWay() && status.State != store.Succeeded {
			short = append(short, fmt.Sprintf("the roll of %s ended as %s: %s", status.Group, status.State, status.Reason))
		}
	}
	if short != nil {
		return errors.New(strings.Join(short, "\n"))
	}
	return nil
}

func (s *session) awaitRolls(ctx context.Context, a account, rolls []admin.RollStatus) ([]admin.RollStatus, error) {
	var groups []string
	for _, status := range rolls {
		groups = append(groups, status.Group)
	}
	shown, answered := map[string]string{}, time.Now()
	for {
		for _, status := range rolls {
			line := strings.TrimSuffix(fmt.Sprintf("%s, %s replaced: %s", status.State, replaced(status), status.Reason), ": ")
			if (status.State.IsUnderWay() || shown[status.Group] != "") && shown[status.Group] != line {
				shown[status.Group] = line
				fmt.Fprintf(s.progress, "%s  %s: %s\n", time.Now().Format(time.TimeOnly), status.Group, line)
			}
		}
		if !slices.ContainsFunc(rolls, func(status admin.RollStatus) bool { return status.State.IsUnderWay() }) {
			return rolls, nil
		}
		if runner.Sleep(ctx, waitPoll) != nil {
			return rolls, errors.New("stopped waiting; the roll goes on")
		}
		if response, err := a.roll(ctx, admin.RollRequest{Verb: "status", Groups: groups}); err == nil {
			rolls, answered = response.Rolls, time.Now()
		} else if time.Since(answered) > waitPatience {
			return rolls, fmt.Errorf("stopped waiting; the roll may go on: %w", err)
		}
	}
}
