package replace

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// callAgain is how long to wait for the drainer to pick up an order before sending it again.
const callAgain = 5 * time.Second

// awaitDrain follows a drain that runs without a lifecycle hook. The drain's record closes only once the evicted
// pods are healthy elsewhere.
func (s *step) awaitDrain(ctx context.Context) error {
	item := &s.item
	if item.HoldsZones {
		s.freeZones()
		return nil
	}
	if !s.isPresent() {
		return s.noteDeparture(ctx)
	}
	// Read the record before the halt: a failing drain halts its batch first and closes its record recordResult.
	record, err := s.record(ctx, event.Terminating, item.InstanceID)
	if err != nil {
		return err
	}
	halt, err := s.halt(ctx)
	isOnlyDrained, isSpot := item.Cause == store.ForDrain, !record.ReclaimAt.IsZero()
	needsDrainer := !isSpot && !record.OrderedAt.Equal(item.DrainAt)
	wasJustCalled := !item.CalledAt.Before(item.DrainAt) && s.now.Sub(item.CalledAt) < callAgain
	switch {
	case err != nil:
		return err
	case halt.Reason != "" && isOnlyDrained:
		s.stop(halt)
	case halt.Reason != "" && item.IsOfRoll():
		// Do not undo yet. The judge must first see the failing pods on the new nodes.
		s.wait("waiting for its roll to fail")
	case halt.Reason != "":
		s.giveUp(halt.Reason)
	case needsDrainer && wasJustCalled:
	case needsDrainer:
		if isOnlyDrained {
			// Cordon every node of the batch before any drain starts, so that no pod moves from one of them to
			// another.
			s.do(cordonNode, item.InstanceID)
		}
		s.do(callDrainer, item.InstanceID)
		s.wait("waiting for the drainer")
	case record.IsOpen():
		s.wait(waitingForDrain(record))
		if item.IsOfRoll() {
			item.IsPassedOver = item.IsPassedOver || (record.Drain.Yielded && !record.Drain.Frozen)
		} else if s.isSweep && item.NewID != "" {
			// Check the new node's pods directly. Pods that were scheduled there and fail can exhaust a disruption
			// budget, and then the drain evicts nothing and never notices the failure.
			var why string
			if why, err = s.whyPodsFail(ctx); why != "" {
				s.giveUp(why)
			}
			return err
		}
	case record.Outcome == store.Withdrawn && !isSpot:
		// The drainer withdrew because of a stale description. The instance is in service or in Standby, so order
		// the drain again.
		item.DrainAt, s.goesOn = s.now, true
	case isOnlyDrained && record.Outcome.IsUnclean():
		s.enter(store.Halted, "its drain ended as "+string(record.Outcome)+": "+record.Detail)
	case isOnlyDrained:
		s.enter(store.Emptied, record.Detail)
	case item.IsOfRoll() && !isSpot:
		item.Node = cmp.Or(record.Node.Name, item.Node)
		s.enter(store.Kept, "")
	default:
		s.enter(store.Terminating, "")
	}
	return nil
}

func waitingForDrain(record store.Record) string {
	if record.Waiting == "" {
		return "waiting for the drainer to finish"
	}
	return "waiting for its drain: " + strings.ReplaceAll(record.Waiting, "\n", "; ")
}

// stop halts the drain and leaves the Node cordoned. An operator decides whether to continue or undo.
func (s *step) stop(halt store.Halt) {
	if halt.InstanceID != s.item.InstanceID {
		s.enter(store.Halted, "because of "+halt.InstanceID)
		return
	}
	s.enter(store.Halted, halt.Reason)
	s.alert(alert.DrainStopped, halt.Reason, "has stopped draining, as have the other nodes of the same command: "+halt.Reason+
		"\nThe nodes stay cordoned. Next: fix the cause and run drainctl drain again, or uncordon them with drainctl drain --undo")
}

// rest keeps Cluster Autoscaler from removing a drained node. It restores the annotation if the end of a roll has
// removed it.
func (s *step) rest(ctx context.Context) error {
	if !s.isPresent() && !s.old().IsInStandby() {
		return s.noteDeparture(ctx)
	}
	if !s.isSweep {
		return nil
	}
	isKept, err := s.isKept(ctx, s.item.InstanceID)
	if !isKept && err == nil {
		s.do(keepNode, s.item.InstanceID)
	}
	return err
}
