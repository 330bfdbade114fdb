package replace

import (
	"context"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// setExtraAside uses a decrement, so that the group launches nothing in its place.
func (r *rehearsal) setExtraAside(ctx context.Context) (waiting string, err error) {
	item := r.item
	switch member := r.group.Member(item.NewID); {
	case member.State == "Standby" && !item.AsideAt.IsZero():
		r.judge(entersStandby, true, "it was in Standby after "+time.Since(item.AsideAt).Round(time.Second).String())
		item.HoldsExtra, item.SizeBefore, item.AsideAt = false, r.group.Desired, zeroTime
		return "", r.enter(ctx, store.Undoing, "")
	case member.State == "EnteringStandby", member.Counts() && time.Since(item.AsideAt) < asg.StaleReads:
		return "waiting for it to enter Standby", nil
	case member.State != "InService" || !hasOurExtra(*item, r.group):
		r.note(entersStandby, store.Skip, "someone has changed the group meanwhile")
		return "", r.enter(ctx, store.Terminating, "")
	}
	return r.tryStandby(ctx, entersStandby, action{enterStandby, item.NewID, true})
}

func (r *rehearsal) bringExtraBack(ctx context.Context) (waiting string, err error) {
	item := r.item
	member := r.group.Member(item.NewID)
	isStale := member.Counts() && item.AsideAt.IsZero() && time.Since(item.StageAt) < asg.StaleReads
	switch {
	case member.State == "Standby" && time.Since(item.AsideAt) >= asg.StaleReads:
		return r.tryStandby(ctx, exitsStandby, action{verb: exitStandby, instance: item.NewID})
	case member.IsInStandby() || member.IsLaunching() || isStale:
		return "waiting for it to leave Standby", nil
	case member.Counts():
		item.HoldsExtra = true
		r.judgeSize(exitsStandby, r.group.Desired > item.SizeBefore)
	}
	return "", r.enter(ctx, store.Terminating, "")
}

// tryStandby enters or exits Standby. If AWS refuses the call, the rehearsal skips to the termination.
func (r *rehearsal) tryStandby(ctx context.Context, check string, a action) (waiting string, err error) {
	r.item.AsideAt = time.Now()
	if err := r.save(ctx); err != nil {
		return "", err
	}
	if _, err = r.perform(ctx, a); asg.RefusalOf(err) == "" {
		return "testing Standby: waiting for the group to move the instance", err
	}
	r.judge(check, false, asg.Legible(err.Error()))
	return "", r.enter(ctx, store.Terminating, "")
}
