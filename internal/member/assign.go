package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/cloud/volume"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/health"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const assignPoll = 500 * time.Millisecond

// PoweredOff handles an instance that is stopping. If it is a member's instance, it waits until a spare has taken over.
func (m Mover) PoweredOff(ctx context.Context, instanceID string) error {
	for _, settings := range m.Groups {
		if !settings.Attachments.Spares {
			continue
		}
		assignments, err := m.Table.Assignments(ctx, settings.Name)
		if err != nil {
			return err
		} else if assignments.Has(instanceID) {
			return m.Assign(ctx, settings, 2*time.Minute)
		}
	}
	return nil
}

// Assign gives each member that has no instance to a spare, and protects the members from scale-in. While a move is in
// progress it keeps checking, for at most patience. Any number of invocations may run it at once.
func (m Mover) Assign(ctx context.Context, settings config.Group, patience time.Duration) error {
	if deadline, bounded := ctx.Deadline(); bounded {
		patience = min(patience, time.Until(deadline)/2)
	}
	for until := time.Now().Add(patience); ; {
		s := &assigner{Mover: m, settings: settings}
		if err := s.fill(ctx); err != nil || !s.isMoving || time.Now().After(until) {
			return err
		} else if err := runner.Sleep(ctx, assignPoll); err != nil {
			return err
		}
	}
}

// assigner is one pass over a group with spares.
type assigner struct {
	Mover
	health.Roster
	settings config.Group
	group    asg.Group
	machines map[string]asg.Machine
	// isMoving is true if another pass will soon have more to do.
	isMoving bool
}

func (s *assigner) fill(ctx context.Context) (err error) {
	group, err := s.Lifecycle.Group(ctx, s.settings.Name)
	if group.Name == "" {
		return err
	}
	s.group = group
	// Read the machines last, so that an instance that has released its volume is not still seen as running.
	s.Roster, err = s.Checker.Roster(ctx, s.settings)
	if err != nil {
		return err
	}
	if s.machines, err = s.Lifecycle.Machines(ctx, s.group.Name); err != nil {
		return err
	}
	var errs []error
	for _, slot := range slices.Sorted(maps.Keys(s.Slots)) {
		errs = append(errs, s.fillSlot(ctx, slot))
	}
	return errors.Join(append(errs, s.protect(ctx))...)
}

// machine describes the instance, even if it has left the group.
func (s *assigner) machine(ctx context.Context, id string) (asg.Machine, error) {
	if machine, isListed := s.machines[id]; isListed || id == "" {
		machine.Unknown = !isListed
		return machine, nil
	}
	return s.Lifecycle.Machine(ctx, id)
}

// change updates the member's assignment, but only if its instance is still the one that this pass read.
func (s *assigner) change(ctx context.Context, slot string, change func(store.Assignments, store.Assignment)) (err error) {
	was := s.Assignments[slot].Instance
	s.Assignments, err = s.Table.UpdateAssignments(ctx, s.group.Name, func(assignments store.Assignments) {
		if assignments[slot].Instance == was {
			change(assignments, assignments[slot])
		}
	})
	return err
}

func (s *assigner) fillSlot(ctx context.Context, slot string) error {
	assignment, name := s.Assignments[slot], config.MemberName(s.group.Name, slot)
	machine, err := s.machine(ctx, assignment.Instance)
	if err != nil {
		return err
	}
	sets, refusals := volume.Sets(s.Needs, s.group.Zones[0], s.settings.Attachments.SlotTag)
	var set volume.Set
	if i := slices.IndexFunc(sets, func(set volume.Set) bool { return set[0].Slot == slot }); i >= 0 {
		set = sets[i]
	}
	waiting := cmp.Or(strings.Join(refusals, "; "), "attachments that have its tags")
	switch {
	case isOff(machine):
		var why string
		why, err = s.assignToSpare(ctx, slot, set)
		waiting = cmp.Or(why, waiting)
	case assignment.VacantAt.IsZero() || machine.IsDying():
		// If a running member has lost an attachment, a person detached it, so leave it alone.
		s.isMoving = s.isMoving || machine.IsDying()
		return nil
	case set.IsAttachedTo(assignment.Instance):
		return s.settle(ctx, slot, set)
	case set != nil:
		waiting = s.attach(ctx, set, assignment.Instance)
	}
	assignment = s.Assignments[slot]
	isLate := !assignment.VacantAt.IsZero() && time.Since(assignment.VacantAt) > s.settings.Attach.Timeout
	isNews := isLate && s.group.Desired >= len(s.Slots) && assignment.Told.Set(true)
	if err != nil || !isNews {
		return err
	}
	text := fmt.Sprintf("%s has had no instance for %s, and waits for %s", name, s.settings.Attach.Timeout, waiting)
	if err := s.alertAndFailRoll(ctx, s.settings, alert.Alert{Kind: alert.MemberDown, About: name, Cause: waiting, Text: text}); err != nil {
		return err
	}
	return s.change(ctx, slot, func(assignments store.Assignments, assignment store.Assignment) {
		assignment.Told = true
		assignments[slot] = assignment
	})
}

// assignToSpare assigns a spare to a member whose instance is off or missing. The set is nil if the member's
// attachments are incomplete.
func (s *assigner) assignToSpare(ctx context.Context, slot string, set volume.Set) (waiting string, err error) {
	assignTo := func(id string, since time.Time) error {
		return s.change(ctx, slot, func(assignments store.Assignments, was store.Assignment) {
			if !assignments.Has(id) {
				assignments[slot] = store.Assignment{Instance: id, Since: since, VacantAt: was.VacantAt, Told: was.Told}
			}
		})
	}
	for _, item := range s.Slots[slot] {
		if holder, err := s.machine(ctx, item.Holder); err != nil {
			return "", err
		} else if !isOff(holder) {
			return item.ID + " to be released by " + item.Holder, assignTo(item.Holder, time.Time{})
		}
	}
	off := s.Assignments[slot].Instance
	err = s.change(ctx, slot, func(assignments store.Assignments, assignment store.Assignment) {
		assignment.VacantAt = cmp.Or(assignment.VacantAt, time.Now())
		assignments[slot] = assignment
		if len(s.Slots[slot]) == 0 && slot != "" && s.group.Desired < len(s.Slots) {
			// A member that has only lost its volume still counts in its quorum.
			delete(assignments, slot)
		}
	})
	if err != nil || set == nil || s.Assignments[slot].Instance != off {
		return "", err
	}
	isRecent := time.Since(s.Assignments[slot].VacantAt) < time.Minute
	if !set.IsFree() {
		s.isMoving = s.isMoving || isRecent
		return strings.Join(set.IDs(), ", ") + " to be detached", nil
	}
	if waiting, err := s.Prepare(ctx, s.settings, set, ""); waiting != "" || err != nil {
		s.isMoving = s.isMoving || isRecent
		return waiting, err
	}
	spare, err := s.chooseSpare(ctx, set[0].Zone)
	if spare == "" {
		return "a spare to be in service", err
	}
	s.isMoving = true
	err = assignTo(spare, time.Now())
	if err != nil || s.Assignments[slot].Instance != spare {
		return "a spare", err
	}
	return s.attach(ctx, set, spare), nil
}

// chooseSpare returns the oldest spare in the zone that is not being terminated or reclaimed.
func (s *assigner) chooseSpare(ctx context.Context, zone string) (string, error) {
	instances := slices.SortedStableFunc(slices.Values(s.group.Members), func(a, b asg.Member) int {
		return s.machines[a.InstanceID].LaunchedAt.Compare(s.machines[b.InstanceID].LaunchedAt)
	})
	for _, instance := range instances {
		id := instance.InstanceID
		isMember, _ := s.IsMember(id)
		canAttach := instance.State == "InService" && instance.Zone == zone && s.machines[id].State == "running"
		if isMember || !canAttach {
			continue
		}
		if record, err := s.Table.Record(ctx, event.Terminating, id); err != nil {
			return "", err
		} else if !record.IsHeld() {
			return id, nil
		}
	}
	return "", nil
}

// attach requests the attachments, and returns what it is waiting for. That includes EC2's errors, which the alert at
// attach.timeout reports.
func (s *assigner) attach(ctx context.Context, set volume.Set, id string) (waiting string) {
	s.isMoving = s.isMoving || time.Since(s.Assignments[set[0].Slot].Since) < 15*time.Second
	for _, item := range set {
		if !item.Attached {
			waiting = cmp.Or(waiting, item.ID+" to be attached to "+id+item.KMSHint())
		}
		if item.Free {
			if err := s.Attach(ctx, s.settings, item, id, s.machines[id].FreeDeviceIndex); err != nil {
				waiting = err.Error()
			}
		}
	}
	return waiting
}

func (s *assigner) settle(ctx context.Context, slot string, set volume.Set) error {
	if err := s.Finish(ctx, s.settings, set); err != nil {
		return err
	}
	name := config.MemberName(s.group.Name, slot)
	log := s.Log.With("group", s.group.Name, "member", name, "instance", set[0].Holder)
	log.Info("a spare has taken over", "detail", strings.Join(set.IDs(), ", "))
	if told := s.Assignments[slot].Told; told.Set(false) {
		over := alert.Alert{Kind: alert.MemberDown, About: name, Cleared: true, Text: name + " is on " + set[0].Holder + "."}
		if err := s.Alerts.Deliver(ctx, log, over); err != nil {
			return err
		}
	}
	return s.change(ctx, slot, func(assignments store.Assignments, assignment store.Assignment) {
		assignment.VacantAt, assignment.Told = time.Time{}, false
		assignments[slot] = assignment
	})
}
