package store

import (
	"context"
	"time"
)

const seatingKind = "seating"

// Seating says which instance of a group with spares is which member, by slot. The attachments alone cannot: an instance
// that has lost its volume looks like a spare, and may still be serving.
type Seating map[string]Seat

// Seat is one member's place.
type Seat struct {
	Instance string `json:"instance,omitempty"`
	// Since is when a spare was given it.
	Since time.Time `json:"since,omitzero"`
	// VacantAt is set from when its instance is off until the next has everything attached.
	VacantAt time.Time `json:"vacantAt,omitzero"`
	// Protected is true if the instance's protection from scale-in is ours.
	Protected bool `json:"protected,omitempty"`
	// Told is true while an alert stands that it is vacant.
	Told bool `json:"told,omitempty"`
}

// Has reports whether the instance has a seat.
func (s Seating) Has(instanceID string) bool {
	for _, seat := range s {
		if seat.Instance == instanceID {
			return true
		}
	}
	return false
}

// Seating returns the group's.
func (t *Table) Seating(ctx context.Context, group string) (Seating, error) {
	return read[Seating](ctx, t, key{seatingKind, group})
}

// Seatings returns those of every group that has, or has had, spares.
func (t *Table) Seatings(ctx context.Context) (map[string]Seating, error) {
	items, err := t.list(ctx, seatingKind, false)
	seatings := map[string]Seating{}
	for _, it := range items {
		if seatings[it.id], err = decode[Seating](it); err != nil {
			return nil, err
		}
	}
	return seatings, err
}

// UpdateSeating changes the group's atomically, and returns it as it then is.
func (t *Table) UpdateSeating(ctx context.Context, group string, change func(Seating)) (Seating, error) {
	return update(ctx, t, key{seatingKind, group}, func(seating *Seating) error {
		if *seating == nil {
			*seating = Seating{}
		}
		change(*seating)
		return nil
	})
}
