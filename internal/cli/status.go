package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/termination/turn"
)

// Action is one line of status. It is the JSON that scripts rely on, whatever the records hold.
type Action struct {
	Instance  string    `json:"instance"`
	Node      string    `json:"node,omitempty"`
	Group     string    `json:"group"`
	Hook      string    `json:"hook"`
	Step      string    `json:"step"`
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Held is false for an action that has ended and still has steps to run.
	Held bool `json:"held"`
	// Place counts from 1, and is 0 for a node that is not in the queue for a turn.
	Place    int             `json:"place,omitempty"`
	HasTurn  bool            `json:"hasTurn,omitempty"`
	Waiting  string          `json:"waiting,omitempty"`
	Blockers []drain.Blocker `json:"blockers,omitempty"`
	// BlockersOmitted counts the blockers that the record has no room for.
	BlockersOmitted int `json:"blockersOmitted,omitempty"`
	// LocalPVCs are those known so far whose data goes with the machine.
	LocalPVCs []string  `json:"localPVCs,omitempty"`
	Until     time.Time `json:"until,omitzero"`
	Then      string    `json:"then,omitempty"`
	// PausedSeconds is what is left of a deadline that stands still. Until is then the hook's end.
	PausedSeconds float64 `json:"pausedSeconds,omitempty"`
}

func (a account) actions(ctx context.Context) ([]Action, error) {
	records, err := a.openRecords(ctx)
	if err != nil {
		return nil, err
	}
	queue, err := a.table().Queue(ctx, store.TurnsQueue)
	if err != nil {
		return nil, err
	}
	actions := []Action{}
	for _, r := range records {
		action := Action{
			Instance: r.InstanceID, Node: r.Node.Name, Group: r.Group, Hook: r.Transition.Short(),
			Step: r.Step, StartedAt: r.StartedAt, Held: r.IsHeld(),
			Place: queue.Place(r.InstanceID) + 1, HasTurn: queue.Holds(r.InstanceID), Waiting: r.Waiting, LocalPVCs: r.Drain.LocalPVCs,
		}
		if r.IsHeld() {
			action.Blockers, action.BlockersOmitted = r.Drain.Blockers, r.Omitted.Blockers
			action.Until, action.Then = r.Next()
		}
		if d := r.Drain; r.IsHeld() && !d.PausedAt.IsZero() && r.ReclaimAt.IsZero() {
			action.PausedSeconds = max(0, d.DeadlineAt.Sub(d.PausedAt).Round(time.Second).Seconds())
		}
		if action.Place > 0 && r.FailingSince.IsZero() {
			// The record of a parked node says how the queue stood then.
			action.Waiting = turn.Standing{Evicting: len(queue.Holders), Ahead: action.Place - 1}.String()
		}
		actions = append(actions, action)
	}
	order := func(action Action) int {
		all := slices.Concat(queue.Holders, queue.Waiters, []store.Waiter{{Instance: action.Instance}})
		return slices.IndexFunc(all, func(w store.Waiter) bool { return w.Instance == action.Instance })
	}
	slices.SortStableFunc(actions, func(x, y Action) int { return order(x) - order(y) })
	// What has no record yet has lost its message, or has no working function.
	unknown, err := a.unattended(ctx, func(id string) bool {
		return slices.ContainsFunc(records, func(r store.Record) bool { return r.InstanceID == id && r.IsHeld() })
	})
	for _, hook := range unknown {
		actions = append(actions, Action{
			Instance: hook.InstanceID, Group: hook.Group, Hook: hook.Transition.Short(), Step: "no record", Held: true,
			Waiting: "no function has picked it up; run drainctl replay " + hook.InstanceID + ", then drainctl doctor",
		})
	}
	return actions, err
}

func (s *session) statusCommand() *cobra.Command {
	var watch bool
	cmd := s.command("status [INSTANCE]", "Show every action in flight, and why it waits", "status --watch", cobra.MaximumNArgs(1),
		func(ctx context.Context, a account, arguments []string) (err error) {
			var only, shown string
			if len(arguments) > 0 {
				if only, err = a.resolve(ctx, arguments[0]); err != nil {
					return err
				}
			}
			for {
				actions, err := a.actions(ctx)
				if err != nil && ctx.Err() == nil {
					return err
				}
				actions = slices.DeleteFunc(actions, func(action Action) bool { return only != "" && action.Instance != only })
				if now := fmt.Sprint(actions); now != shown && err == nil {
					if shown = now; s.json {
						err = printJSON(s.out, map[string][]Action{"actions": actions})
					} else {
						s.printActions(actions)
					}
				}
				if !watch || runner.Sleep(ctx, waitPoll) != nil {
					return err
				}
			}
		})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "print again whenever something changes")
	return cmd
}

func span(d time.Duration) string { return d.Round(time.Second).String() }

func (s *session) printActions(actions []Action) {
	if len(actions) == 0 {
		fmt.Fprintln(s.out, "No action is in flight.")
		return
	}
	rows := [][]string{{"INSTANCE", "NODE", "GROUP", "HOOK", "STEP", "TURN", "AGE", "LEFT", "THEN"}}
	var reasons strings.Builder
	for _, a := range actions {
		place, age, left := "-", "-", "-"
		if a.HasTurn {
			place = "now"
		} else if a.Place > 0 {
			place = "#" + strconv.Itoa(a.Place)
		}
		if !a.StartedAt.IsZero() {
			age = span(time.Since(a.StartedAt))
		}
		if !a.Until.IsZero() {
			left = span(max(0, time.Until(a.Until)))
		}
		if a.PausedSeconds > 0 {
			left, a.Then = span(time.Duration(a.PausedSeconds)*time.Second), "its deadline, which stands still"
		}
		rows = append(rows, []string{a.Instance, cmp.Or(a.Node, "-"), a.Group, a.Hook, a.Step, place, age, left, cmp.Or(a.Then, "-")})
		if len(a.LocalPVCs) > 0 {
			fmt.Fprintf(&reasons, "\n%s loses data, since these PVCs cannot leave it: %s\n", a.Instance, clip.Names(a.LocalPVCs, 0))
		}
		// The record's text has only the first few blockers. With one action there is room for all.
		if len(actions) == 1 && len(a.Blockers) > 0 && strings.HasPrefix(a.Waiting, drain.Describe(a.Blockers[:1])) {
			a.Waiting = drain.DescribeAll(a.Blockers, a.BlockersOmitted)
		}
		if a.Waiting != "" {
			fmt.Fprintf(&reasons, "\n%s is waiting:\n  %s\n", a.Instance, strings.ReplaceAll(a.Waiting, "\n", "\n  "))
		}
	}
	printTable(s.out, rows)
	fmt.Fprint(s.out, reasons.String())
}
