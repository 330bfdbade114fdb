package store

import (
	"context"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/clip"
)

// Protection names the instances of a group that a roll has protected from scale-in. Any other's protection is the user's.
type Protection struct {
	// QueuedAt is the roll's.
	QueuedAt  time.Time `json:"queuedAt"`
	Instances []string  `json:"instances"`
}

func protectionKey(group string) key { return key{"protection", group} }

// Protection returns the group's latest list.
func (t *Table) Protection(ctx context.Context, group string) (Protection, error) {
	return read[Protection](ctx, t, protectionKey(group))
}

// PutProtection stores the list, and returns as much of it as there was room for.
func (t *Table) PutProtection(ctx context.Context, group string, queuedAt time.Time, instances []string) ([]string, error) {
	instances, _ = clip.First(instances, 300*kb)
	return instances, file(ctx, t, protectionKey(group), Protection{queuedAt, instances}, inAYear())
}
