package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/spf13/cobra"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// Replay is what became of one instance or dead letter.
type Replay struct {
	Instance  string `json:"instance,omitempty"`
	Sent      bool   `json:"sent"`
	MessageID string `json:"messageId,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Body      string `json:"body,omitempty"`
	Dropped   bool   `json:"dropped,omitempty"`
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
	return runner.Queue{Client: sqs.NewFromConfig(a.aws), URL: url}.Enqueue(ctx, hook)
}

func (s *session) replayCommand() *cobra.Command {
	var stuck, deadLetters, drop bool
	const short = "Send fresh messages for instances that wait on our hooks; safe to repeat"
	cmd := s.command("replay INSTANCE | --stuck | --dead-letters", short, "replay --stuck", cobra.MaximumNArgs(1),
		func(ctx context.Context, a account, arguments []string) error {
			var hooks []event.Hook
			var err error
			replays := []Replay{}
			switch {
			case len(arguments) == 1 && !stuck && !deadLetters && !drop:
				hooks = make([]event.Hook, 1)
				if hooks[0], err = a.held(ctx, arguments[0]); err != nil {
					return err
				}
			case len(arguments) == 0 && stuck && !deadLetters && !drop:
				hooks, err = a.stuck(ctx)
			case len(arguments) == 0 && deadLetters && !stuck:
				replays, err = a.replayDeadLetters(ctx, drop)
			default:
				return usageError("give one of an instance, --stuck and --dead-letters; --drop goes only with the last")
			}
			for _, hook := range hooks {
				sendErr := a.send(ctx, hook)
				replays, err = append(replays, Replay{Instance: hook.InstanceID, Sent: sendErr == nil}), errors.Join(err, sendErr)
			}
			if s.json {
				return errors.Join(err, printJSON(s.out, map[string][]Replay{"replays": replays}))
			}
			s.printReplays(replays, err)
			return err
		})
	cmd.Flags().BoolVar(&stuck, "stuck", false, "every instance that waits with no invocation at work on it")
	cmd.Flags().BoolVar(&deadLetters, "dead-letters", false, "list the dead letters, and replay those whose instances still wait")
	cmd.Flags().BoolVar(&drop, "drop", false, "then delete the dead letters")
	return cmd
}

func (s *session) printReplays(replays []Replay, err error) {
	if len(replays) == 0 && err == nil {
		fmt.Fprintln(s.out, "There is nothing to replay.")
	}
	for _, r := range replays {
		if r.MessageID != "" {
			fate := map[bool]string{true: "dropped", false: "kept"}[r.Dropped]
			fmt.Fprintf(s.out, "Dead letter %s (%s): %s\n  %.200q\n", r.MessageID, fate, r.Reason, r.Body)
		}
		if r.Sent {
			fmt.Fprintln(s.out, "Replayed", r.Instance)
		} else if r.Instance != "" && err == nil {
			fmt.Fprintln(s.out, r.Instance, "is not waiting on our hook")
		}
	}
}

func (a account) stuck(ctx context.Context) ([]event.Hook, error) {
	records, err := a.openRecords(ctx)
	if err != nil {
		return nil, err
	}
	return a.unattended(ctx, func(id string) bool {
		return slices.ContainsFunc(records, func(r store.Record) bool {
			return r.InstanceID == id && r.IsHeld() && time.Now().Before(r.Lease.Until)
		})
	})
}

func (a account) replayDeadLetters(ctx context.Context, drop bool) (replays []Replay, err error) {
	client, replays := sqs.NewFromConfig(a.aws), []Replay{}
	url, err := a.queueURL(ctx, a.names.Resource("dead-letter"))
	if err != nil {
		return replays, err
	}
	// The letters stay hidden while the queue is read to its end, and then show again.
	receipts := map[string]*string{}
	defer func() {
		for _, receipt := range receipts {
			input := &sqs.ChangeMessageVisibilityInput{QueueUrl: &url, ReceiptHandle: receipt}
			_, showErr := client.ChangeMessageVisibility(context.WithoutCancel(ctx), input)
			err = errors.Join(err, showErr)
		}
	}()
	for {
		out, err := client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl: &url, MaxNumberOfMessages: 10, WaitTimeSeconds: 2, VisibilityTimeout: 600, MessageAttributeNames: []string{"All"},
		})
		if err != nil || len(out.Messages) == 0 {
			return replays, err
		}
		for _, letter := range out.Messages {
			receipts[aws.ToString(letter.MessageId)] = letter.ReceiptHandle
		}
		for _, letter := range out.Messages {
			replay := Replay{
				MessageID: aws.ToString(letter.MessageId),
				Body:      aws.ToString(letter.Body),
				Reason:    aws.ToString(letter.MessageAttributes["reason"].StringValue),
			}
			err := a.replayLetter(ctx, &replay)
			if err == nil && drop {
				input := &sqs.DeleteMessageInput{QueueUrl: &url, ReceiptHandle: letter.ReceiptHandle}
				if _, err = client.DeleteMessage(ctx, input); err == nil {
					replay.Dropped = true
					delete(receipts, replay.MessageID)
				}
			}
			if replays = append(replays, replay); err != nil {
				return replays, err
			}
		}
	}
}

func (a account) replayLetter(ctx context.Context, replay *Replay) error {
	parsed, parseErr := event.Parse([]byte(replay.Body))
	if parseErr != nil {
		replay.Reason = cmp.Or(replay.Reason, parseErr.Error())
	}
	replay.Reason = cmp.Or(replay.Reason, "it was received too often without being served")
	if parsed.Hook == nil {
		return nil
	}
	replay.Instance = parsed.Hook.InstanceID
	member, err := asg.New(a.aws).Member(ctx, replay.Instance)
	if err != nil {
		return err
	}
	hook, err := a.liveHook(ctx, member)
	if err == nil && hook != nil {
		err = a.send(ctx, *hook)
		replay.Sent = err == nil
	}
	return err
}
