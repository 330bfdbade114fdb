package member

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/cloud/volume"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	// visibleWithin is how long a snapshot may take to be listed if the response to its request was lost. The extra time
	// covers the delay between storing the time and making the call, and the duration of the listing.
	visibleWithin = asg.StaleReads + 15*time.Second
	// snapshotPatience is how long into a handover an error is still retried.
	snapshotPatience = 30 * time.Second
)

// Prepare takes the snapshots of a set that no instance holds. Call it before attaching any of the set to the
// instance, which is "" if it has yet to be chosen. It returns what it is waiting for, or "".
func (m Mover) Prepare(ctx context.Context, settings config.Group, set volume.Set, instance string) (waiting string, err error) {
	name := config.MemberName(settings.Name, set[0].Slot)
	restore, err := m.Table.Restore(ctx, name)
	if err != nil {
		return "", err
	}
	if restore.Instance != "" {
		// The old instance has none of the new volumes, but may still be serving from the old ones.
		if machine, err := m.Lifecycle.Machine(ctx, restore.Instance); err != nil || !isOff(machine) {
			return restore.Instance + ", whose volumes have been superseded, to be off", err
		}
	}
	if settings.Attachments.KeepSnapshots == 0 {
		return "", nil
	}
	handover, err := m.begin(ctx, name, instance)
	if handover.Token == "" {
		return handover.Last.Instance + ", which has just been given the volumes, to be off", err
	}
	for _, item := range set {
		item = withLatestData(item, restore, handover)
		needsSnapshot := item.ID != "" && item.Device != "" && item.Free && !handover.Snapshots[item.ID].IsOver
		if err == nil && needsSnapshot {
			var pending string
			pending, err = snapshotter{m, settings, name, item, handover}.take(ctx)
			waiting = cmp.Or(waiting, pending)
		}
	}
	return waiting, err
}

// withLatestData returns the volume to snapshot. After a restore that is the superseded volume, until the new one has
// been attached. Its ID is "" if there was none.
func withLatestData(item volume.Item, restore store.Restore, handover store.Handover) volume.Item {
	for _, v := range restore.Volumes {
		if v.New == item.ID && handover.Last.At.Before(restore.AskedAt) {
			item.ID = v.Old
		}
	}
	return item
}

// begin starts a handover by giving it a token. It sets no token if the volumes may only appear free, because EC2's
// reading may predate the last handover.
func (m Mover) begin(ctx context.Context, member, instance string) (store.Handover, error) {
	knownOff := ""
	open := func(h *store.Handover) {
		if h.To != "" && h.To != instance {
			// Another instance was given a volume, and may have written to it since the snapshot.
			*h = store.Handover{Last: store.Arrival{Instance: h.To, At: time.Now()}}
		}
		if h.Token == "" && (h.Last.Instance == knownOff || time.Since(h.Last.At) > 2*asg.StaleReads) {
			h.Token, h.Since = rand.Text(), time.Now()
		}
	}
	handover, err := m.Table.UpdateHandover(ctx, member, open)
	if handover.Token != "" || err != nil {
		return handover, err
	}
	if machine, err := m.Lifecycle.Machine(ctx, handover.Last.Instance); err != nil || !machine.IsOff() {
		return handover, err
	}
	knownOff = handover.Last.Instance
	return m.Table.UpdateHandover(ctx, member, open)
}

// Attach asks EC2 to attach the item, and notes the instance in the handover, in case it never gets as far as Finish.
func (m Mover) Attach(ctx context.Context, settings config.Group, item volume.Item, instance string, deviceIndex int32) error {
	err := m.Volumes.Attach(ctx, item, instance, deviceIndex)
	if err != nil || item.Device == "" || settings.Attachments.KeepSnapshots == 0 {
		return err
	}
	_, err = m.Table.UpdateHandover(ctx, config.MemberName(settings.Name, item.Slot), func(h *store.Handover) {
		if h.Token != "" {
			h.To = instance
		}
	})
	if err != nil {
		m.Log.Warn("could not record an attachment in the member's handover", "instance", instance, "error", err)
	}
	return nil
}

// Finish ends the handover, once the whole set is attached to its new instance.
func (m Mover) Finish(ctx context.Context, settings config.Group, set volume.Set) (err error) {
	if settings.Attachments.KeepSnapshots > 0 {
		_, err = m.Table.UpdateHandover(ctx, config.MemberName(settings.Name, set[0].Slot), func(h *store.Handover) {
			if h.From != set[0].Holder {
				*h = store.Handover{}
			}
			h.Last = store.Arrival{Instance: set[0].Holder, At: time.Now()}
		})
	}
	return err
}

func isOff(machine asg.Machine) bool { return machine.IsOff() || machine.Unknown }

// snapshotter is the one snapshot of a volume in a handover.
type snapshotter struct {
	Mover
	settings config.Group
	member   string
	item     volume.Item
	handover store.Handover
}

// swap stores the attempt, unless another invocation has changed it. It reports whether it did.
func (s *snapshotter) swap(ctx context.Context, attempt store.SnapshotAttempt) (swapped bool, err error) {
	was := s.handover.Snapshots[s.item.ID]
	s.handover, err = s.Table.UpdateHandover(ctx, s.member, func(h *store.Handover) {
		now := h.Snapshots[s.item.ID]
		swapped = h.Token == s.handover.Token && !now.IsOver && (attempt.IsOver || now.AskedAt.Equal(was.AskedAt))
		if swapped {
			if h.Snapshots == nil {
				h.Snapshots = map[string]store.SnapshotAttempt{}
			}
			h.Snapshots[s.item.ID] = attempt
		}
	})
	return swapped && err == nil, err
}

func (s snapshotter) take(ctx context.Context) (waiting string, err error) {
	waiting = "the snapshot of " + s.item.ID + " to be taken"
	if askedAt := s.handover.Snapshots[s.item.ID].AskedAt; !askedAt.IsZero() {
		taken, err := s.Volumes.Snapshots(ctx, s.Installation, volume.HandoverTag, s.handover.Token)
		switch {
		case err != nil:
			return s.fail(ctx, err)
		case slices.ContainsFunc(taken, func(one volume.Snapshot) bool { return one.Volume == s.item.ID }):
			return s.end(ctx)
		case time.Since(askedAt) < visibleWithin:
			return waiting, nil
		}
	}
	if isOurs, err := s.swap(ctx, store.SnapshotAttempt{AskedAt: time.Now()}); !isOurs {
		return waiting, err
	}
	id, err := s.Volumes.Take(ctx, s.Installation, s.settings.Name, s.item, s.handover.Token, s.handover.Well)
	if err == nil {
		s.Log.Info("snapshot taken", "group", s.settings.Name, "member", s.member, "detail", id+" of "+s.item.ID)
		return s.end(ctx)
	}
	if volume.IsGone(err) {
		// Somebody has deleted a volume that a restore had superseded.
		return s.end(ctx)
	} else if isThrottle(err) {
		// A throttled call created no snapshot, so clear the attempt.
		if _, err := s.swap(ctx, store.SnapshotAttempt{}); err != nil {
			return "", err
		}
	}
	return s.fail(ctx, err)
}

func (s snapshotter) end(ctx context.Context) (waiting string, err error) {
	_, err = s.swap(ctx, store.SnapshotAttempt{IsOver: true})
	return "", err
}

func isThrottle(err error) bool {
	refusal, isAPI := errors.AsType[smithy.APIError](err)
	return isAPI && (refusal.ErrorCode() == "RequestLimitExceeded" || strings.HasSuffix(refusal.ErrorCode(), "RateExceeded"))
}

// fail retries a temporary error for a while. Then it alerts, and lets the member move without the snapshot.
func (s snapshotter) fail(ctx context.Context, cause error) (waiting string, err error) {
	mayPass := isThrottle(cause) || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(cause).Bool()
	if ctx.Err() != nil || (mayPass && time.Since(s.handover.Since) < snapshotPatience) {
		return "the snapshot of " + s.item.ID + ": " + cause.Error(), ctx.Err()
	}
	why := asg.Legible(cause.Error())
	text := fmt.Sprintf("%s is moving without a snapshot of %s: %s", s.member, s.item.ID, why)
	failed := alert.Alert{Kind: alert.SnapshotFailed, About: s.member, Cause: why, Text: text}
	if err := s.alertAndFailRoll(ctx, s.settings, failed); err != nil {
		return "", err
	}
	return s.end(ctx)
}
