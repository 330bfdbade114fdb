package runner

import (
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// proof is what AWS and the table confirm about a hint.
type proof struct {
	// live is true if a heartbeat has succeeded since the record was read.
	live bool
	// reclaimed is true if Spot has taken the machine.
	reclaimed bool
	// order is our stored request for a drain. Its Evicts is true only if Auto Scaling shows the instance in service or in Standby.
	order store.Order
}

// meaning is what a hint is about.
type meaning int

const (
	noAction meaning = iota
	newAction
	sameAction
	// hookAfterWarning is the lifecycle hook of an instance whose record was created by a Spot warning.
	hookAfterWarning
	// newOrder is a drain with no hook, requested by a replacement.
	newOrder
	// hookAfterOrder is the lifecycle hook of an instance that has already had such a drain.
	hookAfterOrder
	// leftoverSteps is an action that has ended or never had a hook, and whose record has steps to run.
	leftoverSteps
)

func meaningOf(hint event.Hook, record store.Record, aws proof, now time.Time) meaning {
	warned := !hint.ReclaimAt.IsZero()
	sameToken := hint.Token == "" || hint.Token == record.Token
	isHeldByHook := record.IsHeld() && !record.Hookless
	warningHolds := aws.reclaimed || now.Before(record.ReclaimAt.Add(warningLife))
	tokenFits := sameToken || record.Token == ""
	isOrdered := aws.order.At.Equal(record.OrderedAt)
	isOverVoluntarily := record.IsVoluntary() && !record.IsHeld()
	beganWithOrder := record.IsVoluntary() && (record.IsHeld() || isOrdered)
	beganWithWarning := record.Hookless && !record.IsVoluntary()
	// A real termination keeps its record until it is over, and until no description can show the instance as it was before.
	canTakeOrder := record.IsVoluntary() || (!record.IsOpen() && now.Sub(record.EndedAt) > asg.StaleReads)
	switch {
	case aws.live && beganWithOrder:
		return hookAfterOrder
	case aws.live && beganWithWarning && warningHolds:
		return hookAfterWarning
	case aws.live && isHeldByHook && tokenFits, warned && record.IsOpen() && !isOverVoluntarily:
		return sameAction
	case aws.live, warned && record.ReclaimAt.IsZero():
		return newAction
	case aws.order.Evicts && !isOrdered && canTakeOrder:
		return newOrder
	case record.IsOpen() && record.Group == hint.Group && sameToken:
		return leftoverSteps
	}
	return noAction
}

// delivery is one arrival of a message.
type delivery struct {
	id, holder string
	isRepeat   bool
	bringsNews bool
}

// carries reports whether this delivery should handle the action. If not, it returns what to do with the message.
func (d delivery) carries(record store.Record, lease time.Duration, now time.Time) (carries bool, instead fate) {
	leased := record.Lease.Holder != d.holder && now.Before(record.Lease.Until)
	hasAnotherOwner := record.Owner != "" && record.Owner != d.id
	switch {
	case d.bringsNews && leased && record.Step == store.CompleteStep:
		return false, redeliver(time.Second)
	case d.bringsNews:
	case leased && record.Owner == d.id:
		// A second delivery of the owning message. Acknowledging it would delete the original.
		return false, redeliver(record.Lease.Until.Sub(now))
	case leased:
		return false, acknowledge
	case d.isRepeat && hasAnotherOwner && !isOverdue(record, lease, now):
		// Another message took over while this one was parked. Taking the action back would keep both messages alive.
		return false, acknowledge
	}
	return true, fate{}
}
