package store

import (
	"context"
	"time"
)

// Newcomer is a Node that has lately registered, or changed its readiness.
type Newcomer struct {
	Instance string   `json:"instance"`
	Node     string   `json:"node"`
	Ready    bool     `json:"ready,omitempty"`
	Taints   []string `json:"taints,omitempty"`
}

// Newcomers is the list of Nodes that all waiting launches share.
type Newcomers struct {
	// Nodes are newest first.
	Nodes   []Newcomer `json:"nodes,omitempty"`
	Omitted int        `json:"omitted,omitempty"`
	// DueAt is when the next launch to come by lists the Nodes again.
	DueAt time.Time `json:"dueAt,omitzero"`
}

// UpdateNewcomers changes the list atomically, and returns it as it then is.
func (t *Table) UpdateNewcomers(ctx context.Context, change func(*Newcomers)) (Newcomers, error) {
	return update(ctx, t, key{"newcomers", "all"}, func(newcomers *Newcomers) error {
		change(newcomers)
		boundSet(&newcomers.Nodes, &newcomers.Omitted, 24*kb)
		return nil
	})
}
