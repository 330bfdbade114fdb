package replace

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// step is one decision about one replacement. It changes only its own copy of the item, and lists what is to be done.
type step struct {
	observation
	settings config.Group
	group    asg.Group
	now      time.Time
	// isSweep is true once a minute, when nodes that are at rest are looked at too.
	isSweep bool

	item    store.Replacement
	actions []action
	alerts  []alert.Alert
	// chooses is true if the step chose an instance to terminate. The item must then be stored through the safety
	// check's ticket.
	chooses bool
	// then runs once the last action has succeeded. It delays a change of stage that would otherwise prevent a
	// retry of that action.
	then func()
	// goesOn is true if another step should follow at once.
	goesOn bool
	// leavesLarger is true if the replacement ends with its extra instance still in the desired capacity.
	leavesLarger bool
}

func (s *step) decide(ctx context.Context) error {
	item := &s.item
	isUnmanaged := s.settings.IsFormer && item.Cause != store.ForDrain && s.group.Maximum > 0
	switch isAside := s.old().State == "Standby" && !item.AsideAt.IsZero(); {
	case s.group.Name == "" || s.settings.Name == "":
		item.IsMarked, item.HoldsZones = false, false
		if isAside {
			// Do not clear the alert: the instance is still in Standby.
			item.Paged = false
			s.end(store.NotReplaced, "its group is no longer managed, and it is still in Standby; "+
				"run aws autoscaling exit-standby, or terminate it")
			return nil
		}
		s.drop("its group has been deleted, or is no longer managed")
		return nil
	case s.group.Maximum == 0 && isAside && item.Stage != store.Terminating:
		// Auto Scaling scales in no instance that is in Standby, and the group cannot be deleted while it has one.
		item.NewID, item.HoldsExtra, item.Failure, item.CancelledBy, item.TerminatedAt = "", false, "", "", time.Time{}
		leaveRoll(item)
		s.enter(store.Terminating, "its group's maximum size is 0")
		return nil
	case item.CancelledBy != "" && s.canBeUndone():
		s.startUndo("")
		return nil
	case isUnmanaged && s.canBeUndone():
		s.giveUp("its group has been removed from the settings")
		return nil
	}
	if s.predatesOldInstance() {
		s.wait("waiting to see whether it is still in service")
		return nil
	}
	if item.IsOfRoll() && s.canBeUndone() {
		if goesOn, err := s.followRoll(ctx); !goesOn {
			return err
		}
	}
	return map[store.Stage]func(context.Context) error{
		store.InLine: s.begin, store.Launching: s.launchNew, store.Booting: s.awaitNew, store.SettingAside: s.setAside,
		store.Draining: s.awaitDrain, store.Emptied: s.rest, store.Halted: s.rest, store.Terminating: s.terminateOld,
		store.Kept: s.keep, store.Undoing: s.undo, store.InStandby: s.awaitWayOut,
	}[item.Stage](ctx)
}

// canBeUndone reports whether an undo can start now. It cannot during a LaunchInstances call, until we know the
// new instance's id.
func (s *step) canBeUndone() bool {
	switch s.item.Stage {
	case store.Undoing, store.InStandby:
		return false
	case store.Launching:
		return s.item.Way != store.ByLaunch
	}
	return s.item.TerminatedAt.IsZero()
}

func (s *step) old() asg.Member { return s.group.Member(s.item.InstanceID) }

func (s *step) fresh() asg.Member { return s.group.Member(s.item.NewID) }

// isPresent reports whether the old instance is in service, or in Standby because we put it there.
func (s *step) isPresent() bool {
	// A restore cannot wait for a launch, which may itself be waiting for a volume.
	isInService := s.old().State == "InService" || (s.old().IsLaunching() && s.item.Cause == store.ForRestore)
	return isInService || (s.old().IsInStandby() && !s.item.AsideAt.IsZero())
}

// predatesOldInstance reports whether the group's description may be from before the old instance entered service. The
// replacement saw it in service when it began, so that is no sign that it has left.
func (s *step) predatesOldInstance() bool {
	old := s.old()
	isNotThereYet := old.IsLaunching() || old.IsInStandby() || old.State == "" || strings.HasPrefix(old.State, "Warmed:")
	return isNotThereYet && !s.isPresent() && s.mayBeStale(s.item.BeganAt) && (s.canBeUndone() || s.item.Stage == store.Undoing)
}

func (s *step) age() time.Duration { return s.now.Sub(s.item.StageAt) }

func (s *step) isLate() bool { return s.age() > s.settings.Launch.ReadyTimeout }

// slowCall is how long the calls of one step may take, with their retries.
const slowCall = 30 * time.Second

// mayBeStale reports whether the group's description may be too stale to show a call that was begun at calledAt.
func (s *step) mayBeStale(calledAt time.Time) bool {
	return s.now.Sub(calledAt) < asg.StaleReads+slowCall
}

// hasOurExtra reports whether the desired capacity still includes the instance that we added. Terraform or Cluster
// Autoscaler may have overwritten the capacity. We only ever add or remove one instance, so capacity that they
// added is kept.
func hasOurExtra(item store.Replacement, group asg.Group) bool {
	return item.HoldsExtra && group.Desired > max(item.SizeBefore, group.Minimum)
}

func (s *step) ask(ctx context.Context) (choice.Objection, error) {
	item := s.item
	return s.objection(ctx, choice.Question{
		Cause: item.Cause, Settings: s.settings, Instances: []string{item.InstanceID},
		HasBegun: item.Stage != store.InLine || item.Cause == store.ForRoll,
		Accepted: item.Accepted, IsOrdered: item.IsOfRoll(),
	})
}

func (s *step) do(v verb, instance string) {
	item := &s.item
	marksNew := (v == keepNode || v == taintNode) && instance != item.InstanceID
	if marksNew && !slices.Contains(item.MarkedNew, instance) {
		item.IsMarked, item.MarkedNew = true, append([]string{instance}, item.MarkedNew...)
	}
	s.actions = append(s.actions, action{verb: v, instance: instance})
}

func (s *step) wait(why string) {
	if s.item.Stage == store.Undoing {
		why = s.whyUndone() + "; " + why
	}
	s.item.Reason = clip.Text(clip.Line(why), 2000)
}

func (s *step) enter(stage store.Stage, reason string) {
	s.item.Stage, s.item.Reason, s.item.StageAt, s.goesOn = stage, reason, s.now, stage.IsAtWork()
}

// holdZones suspends AZRebalance before the group's size changes. Otherwise Auto Scaling could move an unrelated
// instance to another zone.
func (s *step) holdZones() {
	if s.item.HoldsZones || (len(s.group.Zones) > 1 && !slices.Contains(s.group.Suspended, asg.ZoneRebalance)) {
		s.item.HoldsZones = true
		s.do(holdZones, "")
	}
}

func (s *step) freeZones() {
	if s.item.HoldsZones {
		s.do(freeZones, "")
	}
}

// end finishes the replacement. If our marks are still on the group or the Nodes, it only schedules their removal,
// and a later step calls end again.
func (s *step) end(stage store.Stage, reason string) {
	item := &s.item
	if item.IsMarked {
		s.do(freeNode, "")
	}
	if item.HasSentBack && item.TerminatedAt.IsZero() {
		s.do(undrainNew, item.NewID)
		return
	}
	s.freeZones()
	if item.IsMarked || item.HoldsZones {
		return
	}
	finish := func() {
		s.clearPage("The replacement has ended: " + reason)
		s.enter(stage, reason)
	}
	if item.IsOfRoll() && stage == store.NotReplaced {
		item.Failure = cmp.Or(item.Failure, reason)
	}
	// A roll sends its own failure alert, but that does not mention a desired capacity left too high.
	if stage != store.NotReplaced || (item.IsOfRoll() && !s.leavesLarger) {
		finish()
		return
	}
	item.Reason = reason
	s.do(haltBatch, item.InstanceID)
	s.then = func() {
		finish()
		s.alert(alert.ReplaceFailed, reason, "could not be replaced: "+reason+"\nNext: drainctl groups")
	}
}

// drop ends a replacement that is no longer needed. It counts as a failure, with an alert, only if an operator
// requested it.
func (s *step) drop(why string) {
	if s.item.Cause == store.ForOperator {
		s.end(store.NotReplaced, why)
	} else {
		s.end(store.CalledOff, why)
	}
}

// giveUp undoes the replacement and halts the rest of its batch, which would fail in the same way.
func (s *step) giveUp(why string) {
	s.startUndo(why)
	if !s.item.IsOfRoll() {
		s.do(haltBatch, s.item.InstanceID)
	}
}

// giveUpOnNew gives up and blames the new instance.
func (s *step) giveUpOnNew(why string) {
	s.item.Blame = store.BlamesNodes
	s.giveUp(why)
}

func (s *step) startUndo(failure string) {
	s.item.Failure, s.item.TerminatedAt = failure, time.Time{}
	s.enter(store.Undoing, s.whyUndone())
}

func (s *step) whyUndone() string { return cmp.Or(s.item.Failure, "cancelled by "+s.item.CancelledBy) }

func (s *step) alert(kind alert.Kind, cause, text string) {
	item := s.item
	text = fmt.Sprintf("%s (%s) %s", item.InstanceID, item.Group, text)
	s.alerts = append(s.alerts, alert.Alert{Kind: kind, About: item.InstanceID, Node: item.Node, Cause: cause, Text: text})
}

// clearPage resolves the alert about a delayed notice or an instance stuck in Standby, if one was sent.
func (s *step) clearPage(text string) {
	if !s.item.Paged.Set(false) {
		return
	}
	kind := alert.ReplaceStuck
	if s.item.BeganAt.IsZero() {
		kind = alert.NotReplaced
	}
	s.alerts = append(s.alerts, alert.Alert{Kind: kind, About: s.item.InstanceID, Node: s.item.Node, Cleared: true, Text: text})
}
