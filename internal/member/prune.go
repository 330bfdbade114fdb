package member

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/cloud/volume"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// mostBad bounds the snapshots in error that one group remembers.
const mostBad = 100

// tendSnapshots tells of those that have ended in error, and deletes those that are no longer needed.
func (m Mover) tendSnapshots(ctx context.Context, settings config.Group) error {
	all, err := m.Volumes.Snapshots(ctx, m.Installation, volume.GroupTag, settings.Name)
	if err != nil {
		return err
	}
	errs := []error{m.tellOfErrors(ctx, settings, all)}
	for _, s := range surplus(all, settings.Attachments.KeepSnapshots) {
		m.Log.Info("deleting a snapshot", "group", settings.Name, "detail", s.ID+" of "+s.Volume)
		errs = append(errs, m.Volumes.DeleteSnapshot(ctx, s.ID))
	}
	return errors.Join(errs...)
}

// surplus takes the snapshots newest first. Only a good one that can be restored pushes a good one out, so a member
// whose launches keep failing has up to twice as many.
func surplus(all []volume.Snapshot, keep int) (unneeded []volume.Snapshot) {
	// A member's volumes are restored together, so one that has not completed spoils the others of its handover.
	spoilt := map[string]bool{}
	for _, s := range all {
		spoilt[s.Handover] = spoilt[s.Handover] || !s.IsComplete()
	}
	newer, newerGood := map[[2]string]int{}, map[[2]string]int{}
	for _, s := range all {
		series, isGood := [2]string{s.Slot, s.Device}, s.Good && !spoilt[s.Handover]
		if !s.IsComplete() {
			continue
		} else if newerGood[series] >= keep || (!isGood && newer[series] >= keep) {
			unneeded = append(unneeded, s)
		}
		if newer[series]++; isGood {
			newerGood[series]++
		}
	}
	return unneeded
}

func (m Mover) tellOfErrors(ctx context.Context, settings config.Group, all []volume.Snapshot) error {
	bad := slices.DeleteFunc(slices.Clone(all), func(s volume.Snapshot) bool { return s.State != types.SnapshotStateError })
	if len(bad) == 0 {
		return nil
	}
	history, err := m.Table.UpdateHistory(ctx, settings.Name, func(*store.History) error { return nil })
	var told []string
	for _, s := range bad[:min(len(bad), mostBad)] {
		if told = append(told, s.ID); err == nil && !slices.Contains(history.BadSnapshots, s.ID) {
			name := config.MemberName(settings.Name, s.Slot)
			text := fmt.Sprintf("the snapshot %s of %s (%s) has ended in error: %s", s.ID, s.Volume, name, s.Message)
			err = m.trouble(ctx, settings, alert.Alert{Kind: "snapshot-failed", About: name, Cause: s.Message, Text: text})
		}
	}
	if err == nil {
		_, err = m.Table.UpdateHistory(ctx, settings.Name, func(history *store.History) error { history.BadSnapshots = told; return nil })
	}
	return err
}
