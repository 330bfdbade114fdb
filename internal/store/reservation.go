package store

import (
	"context"
	"fmt"
)

// maxReservations counts those of the launches in flight, since an ended one's are dropped.
const maxReservations = 5000

// Reservations maps a volume or interface to the launching instance that has reserved it. They are all
// in one item, so that a member's whole set is reserved in one write.
type Reservations map[string]string

// UpdateReservations changes the reservations atomically.
func (t *Table) UpdateReservations(ctx context.Context, change func(*Reservations) error) error {
	_, err := update(ctx, t, key{"claims", "all"}, func(reservations *Reservations) error {
		if err := change(reservations); err != nil || len(*reservations) <= maxReservations {
			return err
		}
		return fmt.Errorf("launches have reserved the limit of %d volumes and interfaces; this one waits for them", maxReservations)
	})
	return err
}
