package member

import (
	"context"
	"errors"
	"fmt"

	"github.com/asg-drainer/asg-drainer/internal/store"
)

// protect sets scale-in protection on the members, so that a scale-in or a refresh removes a spare instead.
func (s *assigner) protect(ctx context.Context) error {
	if registry, err := s.Table.Registry(ctx); err != nil {
		return err
	} else if registry.Closed {
		return s.unprotect(ctx, s.group.Name, s.Assignments)
	}
	for slot, assignment := range s.Assignments {
		instance := s.group.Member(assignment.Instance)
		if instance.State != "InService" || instance.Protected || s.machines[assignment.Instance].IsDying() {
			continue
		}
		noteProtected := func(assignments store.Assignments, assignment store.Assignment) {
			assignment.Protected = true
			assignments[slot] = assignment
		}
		// Stored first, so that a crash cannot leave a protection that nobody knows of.
		if err := s.change(ctx, slot, noteProtected); err != nil {
			return err
		} else if err := s.Lifecycle.Protect(ctx, s.group.Name, []string{assignment.Instance}, true); err != nil {
			return err
		}
	}
	return nil
}

func (m Mover) unprotect(ctx context.Context, group string, assignments store.Assignments) error {
	var errs []error
	for _, assignment := range assignments {
		if !assignment.Protected {
			continue
		}
		instance, err := m.Lifecycle.Member(ctx, assignment.Instance)
		switch {
		case instance.Protected && instance.IsProtectable():
			err = m.Lifecycle.Protect(ctx, group, []string{assignment.Instance}, false)
		case instance.Protected && instance.IsLaunching():
			err = fmt.Errorf("the scale-in protection of %s cannot be removed until it is back in service", assignment.Instance)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// clearAssignments removes the protection and assignments of a group that no longer has spares.
func (m Mover) clearAssignments(ctx context.Context, group string, assignments store.Assignments) error {
	if err := m.unprotect(ctx, group, assignments); err != nil {
		return err
	}
	_, err := m.Table.UpdateAssignments(ctx, group, func(assignments store.Assignments) { clear(assignments) })
	return err
}

// Release lifts our protection from every member, for an uninstall.
func (m Mover) Release(ctx context.Context) error {
	all, err := m.Table.AllAssignments(ctx)
	errs := []error{err}
	for _, settings := range m.Groups {
		errs = append(errs, m.unprotect(ctx, settings.Name, all[settings.Name]))
	}
	return errors.Join(errs...)
}
