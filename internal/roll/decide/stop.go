package decide

import (
	"context"
	"fmt"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Stop keeps any further instance from being chosen.
func (s *Step) Stop(ctx context.Context, newNodesAreBad bool) error {
	if s.Stops {
		return nil
	}
	before := len(s.Actions)
	err := s.Strategy.Stop(ctx, s, newNodesAreBad)
	s.Stops = len(s.Actions) > before
	return err
}

// Pause only changes the state, and Stop must follow. A roll that has chosen all its instances is not
// paused, since that would only cut its bake time short.
func (s *Step) Pause(ctx context.Context, until store.Pause, reason string) (moved bool) {
	if s.Roll.State == store.Refreshing && s.Roll.Replaced() >= s.Roll.Total {
		// On an error, pause anyway. That is the safe choice.
		if hasChosenAll, err := s.Strategy.HasChosenAll(ctx, s); hasChosenAll && err == nil {
			return false
		}
	}
	if !s.Move(Paused, reason) {
		return false
	}
	s.Roll.PausedFor = until
	s.NoteBlocker("")
	return true
}

// Restart returns the roll to its starting state, to continue with the remaining instances.
func (s *Step) Restart(reason string) {
	apply(&s.Roll, Paused, "", s.Now)
	s.Move(Unpaused, reason)
}

func (s *Step) obeyFreeze(ctx context.Context) {
	switch roll, freeze := s.Roll, s.Freeze(); {
	case !freeze.IsOn() && roll.PausedFor == store.PausedForFreeze:
		s.Move(Unpaused, "")
	case freeze.IsOn() && (roll.State != store.Paused || roll.PausedFor == store.PausedForFreeze):
		s.Pause(ctx, store.PausedForFreeze, "everything is "+freeze.String())
	}
}

// IsOutsideWindow is true of an automatic roll that may choose no node now.
func (s *Step) IsOutsideWindow() bool { return s.Roll.Auto && !s.Settings.Roll.Window.IsOpen(s.Now) }

// AwaitWindow pauses the roll until roll.window opens. It then takes its turn among the queued rolls, since others
// may have started.
func (s *Step) AwaitWindow(ctx context.Context) {
	if s.Pause(ctx, store.PausedForWindow, "waiting for roll.window to open again, or for drainctl roll resume") {
		s.Roll.RestsAt = s.Now.Add(judgedAfterStop)
	}
}

// restIfDue stops judging a roll that has waited a while for its window. A failure days later is unlikely to be
// the new version's fault, and a rollback for it would replace nodes outside the window. The progress so far is
// added to the history.
func (s *Step) restIfDue() {
	if roll := &s.Roll; !roll.IsResting && !roll.RestsAt.IsZero() && s.Now.After(roll.RestsAt) {
		roll.IsResting, roll.Unhealthy = true, ""
		past := roll.Past(s.Settings.Name)
		past.EndedAt = s.Now
		s.Ended = append(s.Ended, past)
	}
}

// AwaitsPromotion reports whether the canary is done and the roll needs drainctl roll promote. The end of the
// canary's own refresh counts as done, even if the group's description does not show it yet.
func (s *Step) AwaitsPromotion() bool {
	canary := s.Roll.Canary
	isOut := canary.IsOut() || (canary.HasOwnRefresh && canary.IsRefreshDone)
	return s.Settings.Roll.Promote == config.Manual && isOut && s.Roll.Replaced() < s.Roll.Total
}

// AwaitPromotion pauses a roll with promote: manual after its canary, and alerts.
func (s *Step) AwaitPromotion(ctx context.Context) {
	s.Pause(ctx, store.PausedForPromotion, "its canary nodes are in service, and it waits for drainctl roll promote")
	const format = "the roll of %s has replaced %d of %d nodes, and waits. It is still being judged.\n" +
		"Next: drainctl roll status, and then drainctl roll promote or drainctl roll rollback"
	s.alert(alert.RollCanary, "", fmt.Sprintf(format, s.Settings.Name, s.Roll.Replaced(), s.Roll.Total))
}
