package store

import (
	"context"
	"time"
)

// Handover tracks a member's volumes while they move from one instance to the next, which may take several
// launches.
type Handover struct {
	// From is the instance that the volumes are leaving. Well is true if its service was healthy when its
	// termination began.
	From string `json:"from,omitempty"`
	Well bool   `json:"well,omitempty"`
	// To is the instance that has been given one of the volumes.
	To string `json:"to,omitempty"`
	// Token is put in the snapshots' tags to detect repeats, since CreateSnapshot has no idempotency token.
	Token string    `json:"token,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Snapshots are by volume.
	Snapshots map[string]SnapshotAttempt `json:"snapshots,omitempty"`
	// Last is where the handover before this one ended.
	Last Arrival `json:"last,omitzero"`
}

// Arrival is when an instance was seen to have all of a member's volumes.
type Arrival struct {
	Instance string    `json:"instance"`
	At       time.Time `json:"at"`
}

// SnapshotAttempt is stored before each call.
type SnapshotAttempt struct {
	AskedAt time.Time `json:"askedAt,omitzero"`
	// IsOver is true once there is a snapshot, or there will be none.
	IsOver bool `json:"over,omitempty"`
}

// UpdateHandover changes the member's handover atomically, and returns the result.
func (t *Table) UpdateHandover(ctx context.Context, member string, change func(*Handover)) (Handover, error) {
	return update(ctx, t, key{"handover", member}, func(h *Handover) error { change(h); return nil })
}
