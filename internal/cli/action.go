package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/admin/errcode"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

var transitions = []event.Transition{event.Terminating, event.Launching}

func (a account) hookName(transition event.Transition) string {
	return event.HookOf(a.names, config.Group{}, transition).Name
}

func (a account) openRecords(ctx context.Context) ([]store.Record, error) {
	terminating, terminatingErr := a.table().OpenRecords(ctx, event.Terminating)
	launching, launchingErr := a.table().OpenRecords(ctx, event.Launching)
	records := slices.Concat(terminating, launching)
	slices.SortFunc(records, func(x, y store.Record) int { return x.StartedAt.Compare(y.StartedAt) })
	return records, cmp.Or(terminatingErr, launchingErr)
}

// resolve turns a node's or member's name into an instance id. It tries the records first, since they work without
// the functions.
func (a account) resolve(ctx context.Context, name string) (instanceID string, err error) {
	if event.IsInstanceID(name) {
		return name, nil
	}
	records, recordsErr := a.openRecords(ctx)
	// Use only records that are still held. A finished record's node name may have been reused.
	for _, record := range records {
		if clip.NamesNode(name, record.Node.Name) && record.IsHeld() {
			return record.InstanceID, nil
		}
	}
	response, clusterErr := a.console(ctx, "drainer", admin.Request{Verb: "locate", Node: name})
	if clusterErr == nil && event.IsInstanceID(response.Instance) {
		return response.Instance, nil
	}
	id, ec2Err := asg.New(a.aws).InstanceNamed(ctx, name)
	// A machine that has gone may still have steps to run.
	if i := slices.IndexFunc(records, func(r store.Record) bool { return clip.NamesNode(name, r.Node.Name) }); id == "" && i >= 0 {
		return records[i].InstanceID, nil
	}
	if id == "" {
		if member, _, err := a.member(ctx, name); err == nil && member.Instance != "" {
			return member.Instance, nil
		} else if err == nil {
			return "", fmt.Errorf("the member %s has no instance at the moment; see drainctl member list", name)
		}
		unknown := fmt.Errorf("%q is not an instance id, nor the name of a node or an instance or a member", name)
		if recordsErr == nil && ec2Err == nil {
			unknown = errcode.NotFound.Wrap(unknown)
		}
		return "", errors.Join(unknown, recordsErr, clusterErr, ec2Err)
	}
	return id, nil
}

// liveHook returns our hook that holds the instance, or nil. It sends a heartbeat to find out.
func (a account) liveHook(ctx context.Context, member asg.Member) (*event.Hook, error) {
	for _, transition := range transitions {
		if !transition.MayHold(member.State) {
			continue
		}
		action := asg.Action{Group: member.Group, Hook: a.hookName(transition), InstanceID: member.InstanceID}
		if hooked, err := asg.New(a.aws).HasHook(ctx, action.Group, action.Hook); err != nil {
			return nil, err
		} else if !hooked {
			continue
		}
		if live, err := asg.New(a.aws).Heartbeat(ctx, action); err != nil || live {
			return &event.Hook{Group: action.Group, Name: action.Hook, Transition: transition, InstanceID: action.InstanceID}, err
		}
	}
	return nil, nil
}

// held returns the named instance's open lifecycle action, or its drain without a hook. It fails if there is
// neither.
func (a account) held(ctx context.Context, name string) (event.Hook, error) {
	id, err := a.resolve(ctx, name)
	if err != nil {
		return event.Hook{}, err
	}
	member, err := asg.New(a.aws).Member(ctx, id)
	if err != nil {
		return event.Hook{}, err
	}
	hook, err := a.liveHook(ctx, member)
	if err != nil {
		return event.Hook{}, err
	}
	if hook == nil {
		if record, _ := a.table().Record(ctx, event.Terminating, id); record.IsVoluntary() && record.IsHeld() {
			return event.Hook{Group: record.Group, Name: a.hookName(event.Terminating), Transition: event.Terminating, InstanceID: id}, nil
		}
		state := strings.TrimSpace(member.State + " in " + member.Group)
		if member.Group == "" {
			state = "in no Auto Scaling group"
		}
		return event.Hook{}, fmt.Errorf("%s is not waiting on our hook: it is %s. Nothing was changed", id, state)
	}
	return *hook, nil
}

// unattended lists the instances that wait on our hooks, except those that skip selects. ask returns the hook that
// holds an instance.
func (a account) unattended(
	ctx context.Context, ask func(context.Context, asg.Member) (*event.Hook, error), skip func(instanceID string) bool,
) ([]event.Hook, error) {
	waiting, err := asg.New(a.aws).Waiting(ctx)
	if err != nil {
		return nil, err
	}
	var hooks []event.Hook
	for _, member := range waiting {
		if skip(member.InstanceID) {
			continue
		}
		hook, err := ask(ctx, member)
		if err != nil {
			return nil, err
		}
		if hook != nil {
			hooks = append(hooks, *hook)
		}
	}
	return hooks, nil
}

// likelyHook is liveHook for read-only callers, who may not send a heartbeat. An instance waits on all of its
// group's hooks for a transition, so ours holds it unless a record shows that we completed the action.
func (a account) likelyHook(ctx context.Context, member asg.Member) (likely *event.Hook, err error) {
	lifecycle := asg.New(a.aws)
	for _, transition := range transitions {
		if !transition.MayHold(member.State) {
			continue
		}
		if hooked, err := lifecycle.HasHook(ctx, member.Group, a.hookName(transition)); err != nil {
			return nil, err
		} else if !hooked {
			continue
		}
		record, recordErr := a.table().Record(ctx, transition, member.InstanceID)
		machine, machineErr := lifecycle.Machine(ctx, member.InstanceID)
		// EC2's launch time is that of the latest start, so an ending before it belongs to an earlier action.
		wasCompleted := record.EndedAt.After(machine.LaunchedAt) && !record.Hookless && record.Outcome != store.Retained
		if err := errors.Join(recordErr, machineErr); err != nil || wasCompleted {
			return nil, err
		}
		hook := event.Hook{Group: member.Group, Name: a.hookName(transition), Transition: transition, InstanceID: member.InstanceID}
		likely = cmp.Or(likely, &hook)
	}
	return likely, nil
}

func (a account) queueURL(ctx context.Context, name string) (string, error) {
	out, err := sqs.NewFromConfig(a.aws).GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &name})
	if err != nil {
		return "", fmt.Errorf("finding the queue %s: %w", name, err)
	}
	return aws.ToString(out.QueueUrl), nil
}

func (a account) send(ctx context.Context, hook event.Hook) error {
	url, err := a.queueURL(ctx, event.HookOf(a.names, config.Group{}, hook.Transition).Queue)
	if err != nil {
		return err
	}
	return runner.Queue{Client: sqs.NewFromConfig(a.aws), URL: url}.Enqueue(ctx, hook, 0)
}
