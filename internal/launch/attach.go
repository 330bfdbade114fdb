package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/cloud/volume"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const maxAttachPoll = 5 * time.Second

// attach attaches the member's volumes and network interface. It never calls the Kubernetes API, which may be down
// until this disk is attached.
func (l *launch) attach(ctx context.Context) (runner.Wait, error) {
	state := &l.record.Launch
	if l.settings.Attachments.IsEmpty() || l.settings.Attachments.Spares || state.Attached != nil {
		return runner.Done, nil
	}
	waiting, err := l.attachOnce(ctx)
	refusal, refused := errors.AsType[volume.Refusal](err)
	switch {
	case refused:
		return l.refuse(ctx, string(refusal))
	case err == nil && waiting == "":
		_, err = l.Table.UpdateHistory(ctx, l.record.Group, func(history *store.History) error {
			history.Abandoned = nil
			return nil
		})
		return runner.Done, errors.Join(err, l.job.Save(ctx))
	case err != nil:
		return runner.Done, err
	case l.isAttachLate():
		return l.refuse(ctx, fmt.Sprintf("it was not attached within %s of becoming free: %s", l.settings.Attach.Timeout, waiting))
	}
	return runner.Park(min(max(time.Second, time.Since(l.record.StartedAt)/20), maxAttachPoll), waiting), nil
}

func (l *launch) isAttachLate() bool {
	freeAt := l.record.Launch.FreeAt
	return !freeAt.IsZero() && time.Since(freeAt) > l.settings.Attach.Timeout
}

// attachOnce returns what it is waiting for, or "" once EC2 reports everything attached.
func (l *launch) attachOnce(ctx context.Context) (waiting string, err error) {
	id, state := l.record.InstanceID, &l.record.Launch
	l.machine, err = l.Lifecycle.Machine(ctx, id)
	if err != nil || l.machine.Zone == "" {
		return "EC2 to show the instance", err
	}
	needs, err := l.Volumes.Find(ctx, l.settings.Attachments)
	if err != nil {
		return "", err
	}
	sets, refusals := volume.Sets(needs, l.machine.Zone, l.settings.Attachments.SlotTag)
	set, err := l.reserve(ctx, sets)
	if err != nil {
		return "", err
	}
	if set == nil {
		elsewhere := volume.FreeElsewhere(needs, l.machine.Zone)
		if elsewhere != "" && l.settings.Attachments.SlotTag != "" && sets != nil {
			refusals = append(refusals, "every set in "+l.machine.Zone+" is taken, and "+elsewhere)
		}
		return l.awaitSet(ctx, sets, refusals)
	}
	for _, item := range set {
		if item.Holder != "" && item.Holder != id {
			return l.awaitSet(ctx, []volume.Set{set}, nil)
		}
	}
	if !set.HasHolder(id) {
		if waiting, err := l.Mover.Prepare(ctx, l.settings, set, id); waiting != "" || err != nil {
			state.FreeAt = time.Time{}
			return waiting, err
		}
	}
	if state.FreeAt.IsZero() {
		state.FreeAt = time.Now()
	}
	for _, item := range set {
		if item.Attached {
			continue
		}
		waiting = item.ID + " to be attached"
		if item.Holder == id {
			l.noteAsked(item)
		}
		if !item.Free {
			continue
		}
		if slices.Contains(state.Asked, item.ID) {
			waiting = item.ID + " is free again, although its attachment was accepted" + item.KMSHint()
		}
		err := l.Mover.Attach(ctx, l.settings, item, id, l.machine.FreeDeviceIndex)
		switch _, refused := errors.AsType[volume.Refusal](err); {
		case refused:
			return "", err
		case err != nil && l.isAttachLate() && !slices.Contains(state.Asked, item.ID):
			// The call may have worked although it failed, so it is no reason to abandon the instance.
			return "", fmt.Errorf("%w%s", err, item.KMSHint())
		case err != nil:
			// A pending instance or a throttled call is a reason to wait.
			return err.Error() + item.KMSHint(), nil
		}
		l.noteAsked(item)
	}
	if waiting == "" {
		if err := l.Mover.Finish(ctx, l.settings, set); err != nil {
			return "", err
		}
		state.Attached = set.IDs()
		l.job.Log().Info("attached", "detail", strings.Join(state.Attached, ", "))
	}
	return waiting, nil
}

// noteAsked records that the attachment was requested. It restarts the timeout once per item, because an outage of
// asg-drainer may have used the time up.
func (l *launch) noteAsked(item volume.Item) {
	if state := &l.record.Launch; !slices.Contains(state.Asked, item.ID) {
		state.Asked, state.FreeAt = append(state.Asked, item.ID), time.Now()
	}
}

// refuse abandons the launch, since the next one may land in the right zone. After attach.maxAbandons launches it
// holds the instance and keeps retrying instead, so that the group does not launch instances forever.
func (l *launch) refuse(ctx context.Context, why string) (runner.Wait, error) {
	id := l.record.InstanceID
	history, err := l.Table.UpdateHistory(ctx, l.record.Group, func(history *store.History) error {
		if !slices.Contains(history.Abandoned, id) && len(history.Abandoned) < l.settings.Attach.MaxAbandons {
			history.Abandoned = append(history.Abandoned, id)
		}
		return nil
	})
	if err != nil {
		return runner.Done, err
	}
	if !l.record.Launch.Refused {
		if err := l.failRoll(ctx, "", "was refused its attachments: "+why); err != nil {
			return runner.Done, err
		}
		l.record.Launch.Refused = true
		if _, err := l.Roller.Reconcile(ctx, l.record.Group); err != nil {
			l.job.Log().Warn("the sweep will stop the roll, if there is one", "error", err)
		}
	}
	if slices.Contains(history.Abandoned, id) {
		l.job.Alert(ctx, alert.AttachRefused, "is abandoned: "+why)
		l.job.Abandon(store.Abandoned, why)
		return runner.Done, nil
	}
	held := fmt.Sprintf("is held, since %d launches have been abandoned already", len(history.Abandoned))
	l.job.Alert(ctx, alert.AttachRefused, held+": "+why)
	return runner.Park(min(max(time.Second, time.Since(l.record.StartedAt)/10), time.Minute), "refused: "+why), nil
}
