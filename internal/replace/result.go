package replace

import (
	"errors"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

var zeroTime time.Time

// recordResult records an action's result in the item. It returns the error if the action should be retried later.
func (s *step) recordResult(a action, launched string, err error) error {
	item := &s.item
	switch {
	case a.verb == launch:
		return s.afterLaunch(launched, err)
	case asg.RefusalOf(err) == "AccessDenied" && a.instance == item.InstanceID && item.Stage != store.Undoing:
		if a.verb == enterStandby {
			item.AsideAt = zeroTime
		}
		s.giveUp(asg.Legible(err.Error()))
		return nil
	case a.verb == holdZones && asg.RefusalOf(err) != "":
		// Continue without the suspension. At worst, rebalancing drains one more node.
		item.HoldsZones = false
		return nil
	case a.verb == terminate && (asg.IsThrottle(err) || asg.IsInTransit(err)):
		// The call had no effect, so it can be retried without waiting for a fresh description.
		item.TerminatedAt = zeroTime
		return err
	case err != nil:
		return err
	}
	switch a.verb {
	case callDrainer:
		item.CalledAt = s.now
	case undrainNew:
		item.HasSentBack, s.goesOn = false, true
	case drainNew:
		if item.IsOfRoll() && !item.HasSentBack {
			item.HasSentBack, s.goesOn = true, true
		}
	case freeZones:
		item.HoldsZones, s.goesOn = false, true
	case freeNode:
		item.IsMarked, item.MarkedNew, s.goesOn = false, nil, true
	case uncordonNode:
		item.DrainAt, s.goesOn = zeroTime, true
	case enterStandby:
		item.HoldsExtra, s.goesOn = false, true
		if item.Stage == store.Launching {
			s.enter(store.Booting, "")
		}
		s.goesOn = !skipsDescribe(*item, a)
	case exitStandby:
		item.AsideAt, s.goesOn = zeroTime, true
	case terminate, markUnhealthy:
		item.HoldsExtra, s.goesOn = false, true
		if item.Stage == store.Terminating && !s.isFollowedUp() {
			s.end(store.Replaced, "it is terminating")
		}
	}
	if s.then != nil && a == s.actions[len(s.actions)-1] {
		s.then()
	}
	return nil
}

func (s *step) afterLaunch(launched string, err error) error {
	item := &s.item
	refusal := refusalOfLaunch(err, s.isLate())
	switch {
	case err == nil:
		item.NewID = launched
		s.enter(store.Booting, "")
	case refusal == "":
		return err
	case item.Cause == store.ForNotice && !s.isLate() && !s.group.HasBalancers():
		// AWS will take the instance anyway, so fall back to Standby. The group then launches with its own
		// permissions.
		item.Way, item.HoldsExtra = store.ByStandby, false
		s.enter(store.Launching, "")
	default:
		item.HoldsExtra = false
		s.giveUp(refusal)
	}
	return nil
}

// refusalOfLaunch returns why the launch has failed for good, or "" if it should be retried. The text warns if an
// instance may have been launched.
func refusalOfLaunch(err error, isLate bool) string {
	switch code := asg.RefusalOf(err); {
	case code == "AccessDenied" || code == "UnauthorizedOperation":
		return asg.Legible(err.Error()) + "; " + asg.DeniedRemedy
	case code != "" || errors.Is(err, asg.ErrNotLaunched):
		return err.Error()
	case err != nil && isLate:
		return err.Error() + ". The group's desired capacity may still be one higher than it was"
	}
	return ""
}
