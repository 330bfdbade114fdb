package member

import (
	"context"
	"errors"

	"github.com/asg-drainer/asg-drainer/internal/store"
)

// protect has a scale-in or a refresh take a spare, and no member.
func (s *seating) protect(ctx context.Context) error {
	if registry, err := s.Table.Registry(ctx); err != nil {
		return err
	} else if registry.Closed {
		return s.unprotect(ctx, s.group.Name, s.Seating)
	}
	for slot, seat := range s.Seating {
		instance := s.group.Member(seat.Instance)
		if instance.State != "InService" || instance.Protected || s.machines[seat.Instance].IsDying() {
			continue
		}
		noteProtected := func(seating store.Seating, seat store.Seat) {
			seat.Protected = true
			seating[slot] = seat
		}
		// Stored first, so that a crash cannot leave a protection that nobody knows of.
		if err := s.change(ctx, slot, noteProtected); err != nil {
			return err
		} else if err := s.Lifecycle.Protect(ctx, s.group.Name, []string{seat.Instance}, true); err != nil {
			return err
		}
	}
	return nil
}

func (m Mover) unprotect(ctx context.Context, group string, seating store.Seating) error {
	var errs []error
	for _, seat := range seating {
		if !seat.Protected {
			continue
		}
		instance, err := m.Lifecycle.Member(ctx, seat.Instance)
		if instance.State == "InService" && instance.Protected {
			err = m.Lifecycle.Protect(ctx, group, []string{seat.Instance}, false)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// dissolve is for a group that has spares no longer.
func (m Mover) dissolve(ctx context.Context, group string, seating store.Seating) error {
	if err := m.unprotect(ctx, group, seating); err != nil {
		return err
	}
	_, err := m.Table.UpdateSeating(ctx, group, func(seating store.Seating) { clear(seating) })
	return err
}

// Release lifts our protection from every member, for an uninstall.
func (m Mover) Release(ctx context.Context) error {
	seatings, err := m.Table.Seatings(ctx)
	errs := []error{err}
	for _, settings := range m.Groups {
		errs = append(errs, m.unprotect(ctx, settings.Name, seatings[settings.Name]))
	}
	return errors.Join(errs...)
}
