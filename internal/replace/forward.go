package replace

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// launchNew gets the new instance launched, with LaunchInstances or by moving the old one to Standby. Both calls
// are safe to repeat.
func (s *step) launchNew(ctx context.Context) error {
	item := &s.item
	switch {
	case item.Way == store.ByLaunch:
		// After the timeout, skip the Node annotation, so that an unreachable cluster cannot block the replacement
		// forever.
		if !s.isLate() {
			s.keepOld()
			s.holdZones()
		}
		item.RaisedAt = cmp.Or(item.RaisedAt, s.now)
		s.do(launch, "")
	case !s.isPresent():
		return s.noteDeparture(ctx)
	case s.old().IsInStandby():
		s.enter(store.Booting, "")
	case !item.AsideAt.IsZero() && s.isLate():
		s.giveUp("it could not be put into Standby: " + item.Reason)
	default:
		// An earlier try may have failed, and much may have changed since.
		if passesChecks, err := s.passesChecks(ctx); !passesChecks {
			return err
		}
		item.AsideAt = s.now
		s.keepOld()
		s.do(enterStandby, item.InstanceID)
	}
	return nil
}

// keepOld disables scale-down for the old Node. It runs before Standby, which Cluster Autoscaler does not
// understand.
func (s *step) keepOld() {
	if s.item.IsMarked {
		s.do(keepNode, s.item.InstanceID)
	}
}

func (s *step) awaitNew(ctx context.Context) (err error) {
	item := &s.item
	if item.IsOfRoll() && item.NewID != "" && s.hasNewGone() {
		// A Spot interruption or a scale-in may have taken the new instance. The judge decides whether that fails
		// the roll.
		item.NewID, item.StageAt = "", s.now
	}
	if item.NewID == "" {
		item.NewID, err = s.newcomer(ctx)
		if err != nil {
			return err
		}
	}
	// An autoscaler may have scaled in meanwhile, so that the old instance's place needs no filling.
	isFull := item.Way == store.ByStandby && s.old().State != "InService" && s.group.Counted() >= s.group.Desired
	hasGone := s.hasNewGone()
	switch {
	case hasGone && isFull:
		other, err := s.newcomer(ctx)
		if err == nil && other == "" {
			item.NewID = ""
			s.enter(store.SettingAside, "")
		} else if err == nil {
			s.giveUp("the new instance " + item.NewID + " went away")
		}
		return err
	case item.NewID == "":
		return s.awaitLaunch(ctx)
	case hasGone:
		s.giveUp("the new instance " + item.NewID + " went away")
	default:
		return s.judgeNew(ctx)
	}
	return nil
}

func (s *step) hasNewGone() bool {
	return !s.fresh().Counts() && (s.fresh().State != "" || !s.mayBeStale(s.item.StageAt))
}

// awaitLaunch waits for the group to launch an instance. Even a lasting failure gets a minute, since the group may
// have another subnet or instance type to try.
func (s *step) awaitLaunch(ctx context.Context) error {
	failure, err := s.launchFailure(ctx)
	if err == nil {
		s.item.LaunchFailure = string(failure)
	}
	switch why := cmp.Or(string(failure), "the group's activities say why"); {
	case s.isLate(), failure.IsLasting() && s.age() > time.Minute:
		s.giveUp(fmt.Sprintf("Auto Scaling has launched no instance in %s: %s", clip.Span(s.age()), why))
		return nil
	case failure != "":
		s.wait("waiting for Auto Scaling to launch an instance. Its last try failed: " + why)
	default:
		s.wait("waiting for Auto Scaling to launch an instance")
	}
	return err
}

func (s *step) judgeNew(ctx context.Context) error {
	item, name := &s.item, "the new instance "+s.item.NewID
	record, err := s.record(ctx, event.Launching, item.NewID)
	switch {
	case err != nil:
		return err
	case record.Outcome == store.NotReady || record.Outcome == store.Abandoned:
		s.giveUpOnNew(name + " " + record.Detail)
		return nil
	case s.fresh().State != "InService":
		// Wait even if it is late: a launching instance cannot be terminated with a decrement, and the gate has
		// the same timeout.
		s.wait(name + ": " + cmp.Or(record.Waiting, "it is not in service yet"))
		return nil
	}
	if isKept, err := s.isKept(ctx, item.NewID); item.IsMarked && !isKept && err == nil {
		s.do(keepNode, item.NewID)
	}
	why, err := s.whyUnfit(ctx, item.NewID)
	if why == "" && err == nil {
		why, err = s.whyNotServing(ctx, item.InstanceID, item.NewID)
	}
	if err != nil {
		why = err.Error()
	}
	// The time in service excludes any wait for capacity, and the gate.
	inService := min(s.age(), s.now.Sub(record.EndedAt))
	isLate := inService > s.settings.Launch.ReadyTimeout
	// We do not read a classic load balancer's health, so wait for the group's warmup instead.
	isWarmingUp := s.group.HasClassicBalancer && inService < s.group.Warmup
	switch {
	case err != nil && isLate:
		s.giveUp(fmt.Sprintf("%s could not be checked for %s: %s", name, clip.Span(inService), why))
	case why != "" && isLate:
		s.giveUpOnNew(fmt.Sprintf("%s was not healthy after %s: %s", name, clip.Span(inService), why))
	case why != "":
		s.wait(name + ": " + why)
	case isWarmingUp:
		s.wait(name + ": it is warming up for the group's classic load balancer")
	case drainsFirst(s.settings):
		s.enter(store.SettingAside, "")
	default:
		s.enter(store.Terminating, "")
	}
	return nil
}

// passesRecheck repeats every check. It runs before the drain and again before the termination.
func (s *step) passesRecheck(ctx context.Context) (bool, error) {
	// A roll's judge has already checked all the new nodes, and the drained pods may be on any of them.
	isJudged := s.item.IsOfRoll() && s.item.Stage == store.Terminating
	if passesChecks, err := s.passesChecks(ctx); !passesChecks || s.item.NewID == "" || isJudged {
		return passesChecks, err
	}
	why, err := s.whyUnfit(ctx, s.item.NewID)
	if why != "" || err != nil || s.fresh().State != "InService" {
		s.enter(store.Booting, "")
		// Stop here, since another step in this pass would see the same state.
		s.goesOn = false
		return false, err
	}
	return true, nil
}

// setAside brings ByLaunch and ByStandby replacements to the same state before the drain: the old instance is in
// Standby, and the desired capacity includes no extra instance of ours.
func (s *step) setAside(ctx context.Context) error {
	item := &s.item
	if !s.isPresent() {
		return s.noteDeparture(ctx)
	}
	if s.old().IsInStandby() {
		item.HoldsExtra = false
	}
	if isHeld, err := s.isHeldByJudge(ctx); isHeld {
		return err
	} else if passesRecheck, err := s.passesRecheck(ctx); !passesRecheck {
		return err
	}
	switch {
	case s.old().State == "Standby":
		// An undo that got stuck may have tainted the new Node.
		s.do(untaintNode, item.NewID)
		if item.HasSentBack {
			s.do(undrainNew, item.NewID)
		}
		s.then = func() {
			item.DrainAt, item.IsMarked = cmp.Or(item.DrainAt, s.now), true
			s.enter(store.Draining, "")
		}
	case s.old().IsInStandby():
		s.wait("waiting for it to enter Standby")
	case !item.HoldsExtra && s.mayBeStale(item.AsideAt):
		s.wait("waiting for the group to show it in Standby")
	case !item.HoldsExtra:
		item.AsideAt, item.HoldsExtra = zeroTime, false
		s.end(store.NotReplaced, "someone has put it back in service. The new instance stays")
	default:
		if isKnown, err := s.verifyExtra(ctx); !isKnown {
			return err
		}
		item.AsideAt, item.IsMarked = s.now, true
		s.keepOld()
		s.actions = append(s.actions, action{enterStandby, item.InstanceID, hasOurExtra(*item, s.group)})
	}
	return nil
}

// noteDeparture handles an old instance that left service for a reason other than this replacement.
func (s *step) noteDeparture(ctx context.Context) error {
	if isKnown, err := s.verifyExtra(ctx); !isKnown {
		return err
	}
	switch {
	case s.item.Cause == store.ForDrain && s.old().IsLeaving():
		s.wait("waiting for it to terminate")
	case s.item.Cause == store.ForDrain:
		s.end(store.CalledOff, "it has left service")
	case hasOurExtra(s.item, s.group):
		s.startUndo("it left service by itself, so the new instance is not needed")
	default:
		s.item.HoldsExtra = false
		s.enter(store.Terminating, "")
	}
	return nil
}
