package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// previewTimeout keeps a broken function from holding a release up.
const previewTimeout = 20 * time.Second

// errEnded is an action that has ended since the command began.
var errEnded = errors.New("has already ended. Nothing was changed")

// intervene changes the live action's record under the caller's name, unless the change says that it
// has done nothing. It clears the lease, so that an invocation at work finds its next write refused,
// and starts again from the record. seen is the record as the operator last knew it.
func (a account) intervene(ctx context.Context, hook event.Hook, seen store.Record, change func(*store.Record) (string, error)) error {
	by, callerErr := a.caller(ctx)
	for {
		// The record is read first: if the action is live after that, no ending is being overwritten.
		record, readErr := a.table().Record(ctx, hook.Transition, hook.InstanceID)
		live, err := asg.New(a.aws).Heartbeat(ctx, actionOf(hook))
		hasEnded := readErr == nil && seen.IsHeld() && !record.IsHeld()
		if hasEnded || (err == nil && !live) {
			return fmt.Errorf("the action of %s %w", hook.InstanceID, errEnded)
		}
		if err := cmp.Or(callerErr, readErr, err); err != nil {
			return err
		}
		if !record.IsHeld() {
			record = store.Record{
				Revision: record.Revision, InstanceID: hook.InstanceID, Group: hook.Group,
				Transition: hook.Transition, StartedAt: time.Now(),
			}
		}
		what, err := change(&record)
		if err != nil || what == "" {
			return err
		}
		record.Lease = store.Lease{}
		record.Interventions = append(record.Interventions, store.Intervention{At: time.Now(), By: by, What: what})
		if err = a.table().PutRecord(ctx, &record); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func actionOf(hook event.Hook) asg.Action {
	return asg.Action{Group: hook.Group, Hook: hook.Name, InstanceID: hook.InstanceID}
}

func (s *session) extendCommand() *cobra.Command {
	const short = "Move a drain's deadline later"
	return s.command("extend INSTANCE DURATION", short, "extend i-0123456789abcdef0 2h", cobra.ExactArgs(2), s.extend)
}

func (s *session) extend(ctx context.Context, a account, arguments []string) error {
	by, err := time.ParseDuration(arguments[1])
	if err != nil || by <= 0 {
		return usageError(fmt.Sprintf("%q is not a length of time; write one such as 30m or 2h", arguments[1]))
	}
	hook, err := a.held(ctx, arguments[0])
	if err != nil {
		return err
	}
	var deadline time.Time
	err = a.intervene(ctx, hook, store.Record{}, func(record *store.Record) (_ string, err error) {
		// A node that is still frozen stops its timers again when it wakes.
		record.Drain.Thaw()
		record.Drain.Pause(false)
		if deadline, err = extended(*record, by, time.Now()); err != nil {
			return "", err
		}
		record.Drain.DeadlineAt = deadline
		record.Announced = slices.DeleteFunc(record.Announced, func(topic string) bool { return strings.Contains(topic, ":deadline") })
		return "extended by " + by.String(), nil
	})
	if err != nil {
		return err
	}
	said := fmt.Sprintf("The deadline of %s is now %s.", hook.InstanceID, deadline.Local().Format(time.DateTime))
	return errors.Join(a.send(ctx, hook), s.say(said))
}

// extended counts from now if the deadline has passed.
func extended(record store.Record, by time.Duration, now time.Time) (time.Time, error) {
	if record.Drain.DeadlineAt.IsZero() {
		return time.Time{}, errors.New("it has no deadline yet: a drain gets one at its first turn")
	}
	// The durations are added one at a time, since their sum can overflow.
	deadline := now.Add(max(0, record.Drain.DeadlineAt.Sub(now))).Add(by)
	if deadline.After(record.Limit) {
		limit := record.Limit.Local().Format(time.DateTime)
		return time.Time{}, fmt.Errorf("the instance goes at %s whatever we do; extend it by less", limit)
	}
	return deadline, nil
}

func (s *session) releaseCommand() *cobra.Command {
	var yes bool
	const short = "Complete an instance's action now, whatever is still on it"
	cmd := s.command("release INSTANCE", short, "release i-0123456789abcdef0", cobra.ExactArgs(1),
		func(ctx context.Context, a account, arguments []string) error {
			hook, err := a.held(ctx, arguments[0])
			if err != nil {
				return err
			}
			seen := s.preview(ctx, a, hook)
			if !yes && !s.confirm(ctx, "Release "+hook.InstanceID+"?") {
				return errors.New("not released; --yes skips the question")
			}
			return s.release(ctx, a, hook, seen)
		})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (s *session) release(ctx context.Context, a account, hook event.Hook, seen store.Record) error {
	const released = "released"
	var rival error
	err := a.intervene(ctx, hook, seen, func(record *store.Record) (string, error) {
		for _, other := range record.Interventions {
			isNew := !slices.ContainsFunc(seen.Interventions, func(known store.Intervention) bool { return known.At.Equal(other.At) })
			if other.What == released && isNew {
				rival = fmt.Errorf("%s has just released %s, whose action %w", other.By, hook.InstanceID, errEnded)
				return "", nil
			}
		}
		return released, nil
	})
	if errors.Is(err, errEnded) {
		return err
	}
	if err != nil {
		fmt.Fprintln(s.progress, "The release cannot be recorded, and goes ahead:", err)
	}
	// The other release may have been cut off before this call, so it is made in any case.
	if err := asg.New(a.aws).Complete(ctx, actionOf(hook), false); err != nil || rival != nil {
		return cmp.Or(err, rival)
	}
	// This has the record closed, and its turn passed on, ahead of the sweep.
	_ = a.send(ctx, hook)
	return s.say("Released " + hook.InstanceID + ".")
}

// preview lists what will die: from the cluster if a function can say, and else from the record, which it returns.
func (s *session) preview(ctx context.Context, a account, hook event.Hook) store.Record {
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	record, _ := a.table().Record(ctx, hook.Transition, hook.InstanceID)
	if record.IsHeld() && record.Waiting != "" {
		fmt.Fprintf(s.progress, "%s is waiting: %s\n", hook.InstanceID, record.Waiting)
	}
	if hook.Transition == event.Launching {
		fmt.Fprintln(s.progress, "It will enter service as it is, Ready or not, with or without its volumes.")
		return record
	}
	response, err := a.console(ctx, "drainer", admin.Request{Verb: "plan", Instance: hook.InstanceID})
	if err != nil {
		fmt.Fprintf(s.progress, "Its pods cannot be listed (%v).\nAny that are still on it will die. The record knows of these:\n", err)
		for _, blocker := range record.Drain.Blockers {
			response.Plan.Order = append(response.Plan.Order, blocker.Pod)
		}
	}
	printSection(s.progress, "will die", response.Plan.Order...)
	return record
}

func (s *session) confirm(ctx context.Context, question string) bool {
	fmt.Fprint(s.progress, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- answer
	}()
	select {
	case <-ctx.Done():
		return false
	case answer := <-answers:
		return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
	}
}
