package bluegreen

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/roll/decide"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// planner makes one decision about a roll that is replacing its nodes.
type planner struct {
	*decide.Step
	work
}

func (p planner) bakeTime() time.Duration { return p.Settings.Roll.Keep(p.Roll.IsForAge) }

func (p planner) plan(ctx context.Context) error {
	roll, candidates := &p.Roll, p.candidates()
	roll.Reason = p.describe()
	isBusy := len(p.booting)+len(p.draining) > 0
	isWindowClosed := p.IsOutsideWindow() && len(candidates) > 0
	blocker := p.whyNoLaunch(len(candidates) > 0)
	failure := p.launchFailure()
	if failure != "" {
		p.say(failure.RollBlocker())
	}
	if failure.IsLasting() {
		// A lasting failure is about to fail the roll, which sends its own alert.
		failure = ""
	}
	p.NoteBlocker(cmp.Or(blocker, failure.RollBlocker()))
	switch {
	case blocker != "":
		p.say("waiting, because " + blocker)
		if len(p.draining) > 0 || p.kept == nil {
			return nil
		}
		return p.bake(ctx, false)
	case isBusy && (len(candidates) == 0 || isWindowClosed):
		return nil
	case len(candidates) == 0 || isWindowClosed:
		if hasFound, err := p.TakeUpMissed(ctx); hasFound || err != nil {
			return err
		}
		return p.bake(ctx, isWindowClosed)
	case roll.Canary.IsOut():
		if hasPassed, err := p.passCanary(ctx); !hasPassed {
			return err
		}
	}
	room := p.room()
	if p.goesOneByOne() {
		if isWhole, err := p.isWhole(ctx); !isWhole {
			return err
		}
		room = 1
	}
	if room <= 0 {
		return nil
	}
	switch course, err := p.checkCourse(ctx); {
	case course == onCourse:
		return p.choose(ctx, candidates, room)
	case course == offCourse && !isBusy && roll.State == store.Refreshing:
		return p.bake(ctx, false)
	default:
		return err
	}
}

// candidates are the old instances that the roll could still choose, now or once they are in service.
func (p planner) candidates() (members []asg.Member) {
	for _, id := range p.Roll.Remaining {
		m := p.Group().Member(id)
		isExempt := drift.Exemption(m, p.Settings.Roll) != "" && !p.Roll.Protects && !p.Settings.Attachments.Spares
		other, isTaken := p.open[id]
		isCandidate := m.Counts() && !isExempt
		if isCandidate && (!isTaken || other.YieldsToRoll()) {
			members = append(members, m)
		}
	}
	return members
}

func (p planner) describe() string {
	var parts []string
	if len(p.booting) > 0 {
		parts = append(parts, "waiting for "+clip.Count(len(p.booting), "new node"))
	}
	if len(p.draining) > 0 {
		parts = append(parts, "draining "+clip.Count(len(p.draining), "old node"))
	}
	if len(p.blocked) > 0 {
		parts = append(parts, "skipped for now, since their drains are blocked: "+clip.Names(p.blocked, 0)+" (drainctl status says why)")
	}
	return strings.Join(parts, "; ")
}

func (p planner) say(what string) { p.Roll.Reason = strings.TrimSuffix(what+"; "+p.describe(), "; ") }

func (p planner) passCanary(ctx context.Context) (bool, error) {
	switch {
	case p.AwaitsPromotion():
		p.AwaitPromotion(ctx)
		return false, nil
	case p.Now.Before(p.Roll.Canary.Until):
		p.say(decide.AfterCanary)
		return false, nil
	}
	isHealthy, err := p.IsHealthy(ctx)
	p.Roll.Canary.Passed = isHealthy
	return isHealthy, err
}

// room is how many more nodes may be set aside now. One batch boots while the one before it drains.
func (p planner) room() int {
	group, canary := p.Group(), p.Roll.Canary
	surge := max(1, config.Share(group.Desired, p.Settings.Roll.Surge))
	underWay := len(p.booting) + len(p.draining)
	room := min(surge-len(p.booting), 2*surge-underWay)
	if p.bakeTime() == 0 {
		room = min(room, 2*surge-underWay-len(p.kept)-len(p.Roll.Leaving))
	}
	if canary.Size > 0 && !canary.Passed {
		room = min(room, canary.Size-underWay-len(p.blocked)-len(p.drained))
	}
	switch {
	case !group.HasBalancers():
		return room
	case p.isEnlarged:
		// Wait, so that the next batch can read the group's size without any of our extra instances.
		return 0
	case group.WhyNoExtra() != "":
		return 0
	}
	return min(room, group.Maximum-group.Desired)
}

// whyNoLaunch returns why a group with load balancers cannot add an instance, or "". Such a group needs the new
// instance in its load balancers before an old one leaves.
func (p planner) whyNoLaunch(hasCandidates bool) string {
	group, isNeeded := p.Group(), hasCandidates
	for _, item := range p.own {
		// The group may be full only because of that replacement, or still be described as it was then.
		if item.HoldsExtra || p.Now.Sub(item.AsideAt) < asg.StaleReads {
			return ""
		}
		isNeeded = isNeeded || item.Stage == store.InLine
	}
	hasNoObstacle := !group.HasBalancers() || group.WhyNoExtra() == ""
	if !isNeeded || p.goesOneByOne() || hasNoObstacle {
		return ""
	}
	return group.WhyNoExtra() + ", and a new node must join its load balancers first"
}

// course is whether the group still launches the roll's target.
type course int

const (
	unknownCourse course = iota
	onCourse
	offCourse
)

// checkCourse also cancels the roll if the group has been pointed back at the previous version.
func (p planner) checkCourse(ctx context.Context) (course, error) {
	roll := &p.Roll
	plan, err := p.Compare(ctx, *roll, nil, false)
	switch {
	case err != nil:
		return unknownCourse, err
	case plan.Target == roll.Target:
		return onCourse, nil
	case plan.ReadAt.Sub(roll.QueuedAt) <= asg.StaleReads:
		p.say("waiting for the group to show what it launches")
		return unknownCourse, nil
	case plan.Template == roll.Previous && roll.To != roll.Previous:
		p.Move(decide.Cancellation, "the group has been pointed back at "+plan.Target+", so the old nodes take their pods back")
	}
	return offCourse, nil
}

// choose picks each next node from the zone with the fewest replacements so far. A roll for age picks the oldest
// node.
func (p planner) choose(ctx context.Context, candidates []asg.Member, room int) error {
	given := map[string]int{}
	for _, item := range p.own {
		if item.IsOpen() || item.Stage == store.Replaced {
			given[item.Zone]++
		}
	}
	candidates = slices.DeleteFunc(candidates, func(m asg.Member) bool { return m.State != "InService" })
	var chosen order
	for ; room > 0 && len(candidates) > 0; room-- {
		next := slices.MinFunc(candidates, func(a, b asg.Member) int { return cmp.Compare(given[a.Zone], given[b.Zone]) })
		if p.Roll.IsForAge {
			next = candidates[0]
		}
		chosen, candidates = append(chosen, next), slices.DeleteFunc(candidates, func(m asg.Member) bool { return m == next })
		given[next.Zone]++
	}
	if mayGo, err := p.MayGo(ctx, p.needsQuorumFor(chosen)); !mayGo || chosen == nil {
		return err
	}
	for _, m := range chosen {
		p.booting = append(p.booting, m.InstanceID)
	}
	p.Roll.BakesUntil, p.Roll.Reason, p.Chooses = time.Time{}, p.describe(), true
	p.Then(chosen)
	return nil
}

// order is the old instances that are to be replaced next.
type order []asg.Member

func (o order) Do(ctx context.Context, with decide.Clients, s *decide.Step) error {
	roll, group := s.Roll, s.Settings.Name
	for _, m := range o {
		_, err := with.Table.Enqueue(ctx, store.Replacement{
			InstanceID: m.InstanceID, Group: group, Zone: m.Zone, Cause: store.ForRoll, By: roll.By,
			Roll: roll.QueuedAt, Batch: roll.ReplacementBatch(group), Accepted: roll.Accepted,
		})
		if err != nil {
			return fmt.Errorf("ordering the replacement of %s: %w", m.InstanceID, err)
		}
	}
	return nil
}

// bake runs the bake time once no node can be chosen and no drain is running. isWindowClosed is true if old nodes remain
// but roll.window has closed.
func (p planner) bake(ctx context.Context, isWindowClosed bool) error {
	roll := &p.Roll
	switch isOpen := slices.ContainsFunc(p.own, store.Replacement.IsOpen); {
	case isWindowClosed && p.kept == nil:
		p.AwaitWindow(ctx)
		return nil
	case !isOpen:
		roll.BakesUntil = time.Time{}
		p.Move(decide.NothingToDo, "")
		return nil
	case !p.lastKept.After(roll.ReleasedAt) || p.bakeTime() == 0:
		roll.BakesUntil = time.Time{}
		return nil
	}
	until := p.lastKept.Add(p.bakeTime())
	if isWindowClosed {
		until = slices.MaxFunc([]time.Time{until, cmp.Or(roll.BakesUntil, p.Now.Add(p.bakeTime()))}, time.Time.Compare)
	}
	if _, err := p.checkCourse(ctx); err != nil || roll.State != store.Refreshing {
		return err
	}
	roll.BakesUntil = until
	p.say(decide.Baking)
	if p.Now.Before(until) {
		return nil
	}
	isHealthy, err := p.IsHealthy(ctx)
	if isHealthy {
		roll.ReleasedAt, roll.BakesUntil, roll.Reason = p.Now, time.Time{}, p.describe()
	}
	return err
}
