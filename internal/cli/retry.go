package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func (s *session) retryCommand() *cobra.Command {
	const short = "Run an instance's failed step again, and nothing else"
	return s.command("retry INSTANCE", short, "retry i-0123456789abcdef0", cobra.ExactArgs(1), s.retry)
}

// retry needs no live action: a postTerminate step runs when there is none.
func (s *session) retry(ctx context.Context, a account, arguments []string) error {
	id, err := a.resolve(ctx, arguments[0])
	if err != nil {
		return err
	}
	by, err := a.caller(ctx)
	if err != nil {
		return err
	}
	for {
		record, err := a.table().Record(ctx, event.Terminating, id)
		step := record.Drain.FailedStep
		if err != nil {
			return err
		} else if !record.IsOpen() || step == "" {
			return fmt.Errorf("no failed step holds %s. Nothing was changed", id)
		}
		record.Drain.RetryStep()
		record.Interrupt()
		record.WakeAt = time.Time{}
		record.Interventions = append(record.Interventions, store.Intervention{At: time.Now(), By: by, What: "retried " + step})
		if err := a.table().PutRecord(ctx, &record); errors.Is(err, store.ErrConflict) {
			continue
		} else if err != nil {
			return err
		}
		hook := event.Hook{Group: record.Group, Name: a.hookName(event.Terminating), Transition: event.Terminating, InstanceID: id}
		said := fmt.Sprintf("The step %s of %s will run again. No roll was resumed.", step, id)
		if freeze, err := a.table().Freeze(ctx); err == nil && freeze.IsOn() {
			said += " It may have to wait for the end of the freeze."
		}
		return errors.Join(a.send(ctx, hook), s.say(said))
	}
}
