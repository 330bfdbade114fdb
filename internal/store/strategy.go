package store

import (
	"fmt"
	"time"
)

// RefreshPart is the part of a roll that belongs to the strategies that use an instance refresh.
type RefreshPart struct {
	// RequestedAt is stored before a refresh is started. Starting one cannot be made idempotent,
	// so after a crash a refresh newer than this is taken to be ours.
	RequestedAt time.Time `json:"requestedAt,omitzero"`
	RefreshID   string    `json:"refreshId,omitempty"`
	PastRefreshes
}

// PastRefreshes is carried over from one roll to the next.
type PastRefreshes struct {
	// CancelledAt is when the refresh CancelledID stopped launching. Auto Scaling gives it no end
	// until its last instance has gone, which may be days later.
	CancelledID string    `json:"cancelledId,omitempty"`
	CancelledAt time.Time `json:"cancelledAt,omitzero"`
	// FinishedID is the latest refresh that is known to have ended.
	FinishedID string `json:"finishedId,omitempty"`
	// Protects is true while instances may have our protection from scale-in.
	Protects bool `json:"protects,omitempty"`
}

// SparesPart is the part of a roll that belongs to the strategy for members with spares.
type SparesPart struct {
	// Moving is the member that it last retired, at MovedAt.
	Moving  string    `json:"moving,omitempty"`
	MovedAt time.Time `json:"movedAt,omitzero"`
}

// BlueGreenPart is the part of a roll that belongs to the blue-green strategy.
type BlueGreenPart struct {
	// IsReplacing is true once the roll replaces nodes itself, after any initial refresh of instances that are not
	// in service.
	IsReplacing bool `json:"replacing,omitempty"`
	// HasRenewedPool is true once it has gone back to renew old nodes that were scaled into the warm pool meanwhile.
	HasRenewedPool bool `json:"renewedPool,omitempty"`
	// BakesUntil is zero unless the roll is in its bake time.
	BakesUntil time.Time `json:"bakesUntil,omitzero"`
	// ReleasedAt allows the termination of the old nodes that were drained before that time.
	ReleasedAt time.Time `json:"releasedAt,omitzero"`
}

// KeepsOldNodes reports whether the roll sets each old node aside, and terminates it last.
func (r Roll) KeepsOldNodes() bool { return r.IsBlueGreen && !r.Rollback }

// ReplacementBatch names the batch of the replacements that the roll has ordered since it began or was last
// resumed.
func (r Roll) ReplacementBatch(group string) string {
	return fmt.Sprint("roll ", group, " ", r.Since.UnixNano())
}

// Owns reports whether the roll has ordered the replacement.
func (r Roll) Owns(item Replacement) bool { return item.IsOfRoll() && item.Roll.Equal(r.QueuedAt) }

// Successor is the roll that takes this one's place, before it is queued.
func (r Roll) Successor(request Request) Roll {
	return Roll{
		Request: request, Progress: Progress{State: r.State}, Memory: r.Memory, RefreshPart: RefreshPart{PastRefreshes: r.PastRefreshes},
	}
}

// IsChoosing reports whether the roll has begun to choose instances, and has not ended or paused since.
func (r Roll) IsChoosing() bool {
	return r.State.IsActive() && (r.State != Starting || !r.RequestedAt.IsZero())
}

// IsMovingMembers reports whether a roll of a group with spares has finished the refresh of its spares, and is
// moving the members.
func (r Roll) IsMovingMembers() bool {
	return r.State == Refreshing && r.RefreshID == r.FinishedID && r.FinishedID != ""
}
