package store

import (
	"context"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/clip"
)

// RollFailure is something that has gone wrong in a group, and should stop its roll.
type RollFailure struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

func failureKey(group string) key { return key{"trouble", group} }

// RollFailure returns the group's latest roll failure, if it has had one.
func (t *Table) RollFailure(ctx context.Context, group string) (RollFailure, error) {
	return read[RollFailure](ctx, t, failureKey(group))
}

// NoteRollFailure stores the failure, unless the group has had a later one.
func (t *Table) NoteRollFailure(ctx context.Context, group string, failure RollFailure) error {
	_, err := update(ctx, t, failureKey(group), func(latest *RollFailure) error {
		if !failure.At.Before(latest.At) {
			*latest = RollFailure{At: failure.At, Reason: clip.Text(clip.Line(failure.Reason), maxReason)}
		}
		return nil
	})
	return err
}
