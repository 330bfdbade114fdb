package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/store"
)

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
		// Resume the timers so that the deadline can move. If the freeze is still on, the node pauses them again
		// when it wakes.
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
	said := fmt.Sprintf("The deadline of %s is now %s.", hook.InstanceID, moment(deadline))
	return errors.Join(a.send(ctx, hook), s.say(said))
}

// extended counts from now if the deadline has passed.
func extended(record store.Record, by time.Duration, now time.Time) (time.Time, error) {
	if step := record.Drain.FailedStep; step != "" && record.Drain.DeadlineAt.IsZero() {
		return time.Time{}, fmt.Errorf("its failed step %s holds it with no deadline; drainctl retry starts a new one", step)
	}
	if record.Drain.DeadlineAt.IsZero() {
		return time.Time{}, errors.New("it has no deadline yet: the deadline starts when the node gets its turn to evict")
	}
	// The durations are added one at a time, since their sum can overflow.
	deadline := now.Add(max(0, record.Drain.DeadlineAt.Sub(now))).Add(by)
	if deadline.After(record.Limit) {
		limit := moment(record.Limit)
		return time.Time{}, fmt.Errorf("the hook expires at %s, and the instance is terminated then; extend it by less", limit)
	}
	return deadline, nil
}
