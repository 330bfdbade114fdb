package app

import (
	"context"
	"errors"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/alert/webhook"
	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/cloud/alarm"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/followup"
	"github.com/asg-drainer/asg-drainer/internal/heal"
	"github.com/asg-drainer/asg-drainer/internal/hooks"
	"github.com/asg-drainer/asg-drainer/internal/launch"
	"github.com/asg-drainer/asg-drainer/internal/member"
	"github.com/asg-drainer/asg-drainer/internal/replace"
	"github.com/asg-drainer/asg-drainer/internal/roll"
	"github.com/asg-drainer/asg-drainer/internal/roll/failure"
	"github.com/asg-drainer/asg-drainer/internal/roll/judge"
	"github.com/asg-drainer/asg-drainer/internal/runner"
)

// Replacer returns the handler of the function that serves the launch hook and runs the rolls.
func Replacer(env Environment) lambda.Handler {
	cfg := env.Config
	r := env.runner(event.Launching, cfg.ReplacerTiming(), env.Resources.LaunchQueue)
	checker := env.checker(r)
	verdicts := judge.Judge{
		Installation: cfg.Name, Lifecycle: r.Lifecycle, Alarms: alarm.Reader{Client: cloudwatch.NewFromConfig(env.AWS)},
		Cluster: env.Cluster, Table: r.Table,
	}
	mover := member.Mover{Checker: checker, Installation: cfg.Name, Groups: cfg.Groups, Alerts: r.Alerts, Log: r.Log}
	hint := failure.Reporter{SQS: r.Queue.Client, LaunchQueue: r.Queue.URL}.Hint
	roller := &roll.Roller{
		Installation: cfg.Name, Groups: cfg.Groups, MaxGroups: cfg.RollMaxGroups, MaxConcurrent: cfg.MaxConcurrent,
		Hook: cfg.TerminateHook(), Hooks: func(g config.Group) []event.HookSpec { return event.Hooks(cfg, g) },
		Timing: r.Timing, Judge: verdicts, SendHint: hint,
		Lifecycle: r.Lifecycle, Health: checker, Cluster: env.Cluster, Table: r.Table, Alerts: r.Alerts, Log: r.Log, Mover: mover,
	}
	flow := &launch.Flow{
		Installation: cfg.Name, Settings: cfg.Group, Cluster: env.Cluster, Lifecycle: r.Lifecycle, Volumes: checker.Volumes,
		Table: r.Table, Observed: r.Table.Observed(cfg.Cluster.Name), Roller: roller, Judge: verdicts, Health: checker, Groups: cfg.Groups,
		Mover: mover, Hint: hint,
	}
	roller.Choice = choice.Checker{
		Checker: checker, Groups: cfg.Groups, Hook: cfg.TerminateHook(), Cluster: env.Cluster, FailedTarget: roller.FailedTarget,
	}
	drainQueue := runner.Queue{Client: r.Queue.Client, URL: env.Resources.DrainQueue}
	replacer := replace.Replacer{
		Installation: cfg.Name, Groups: cfg.WithFormer(), Choice: roller.Choice, Lifecycle: r.Lifecycle, Cluster: env.Cluster, Table: r.Table,
		Judge: verdicts, IsOutdated: roller.IsOutdated, Alerts: r.Alerts, Log: r.Log, Hint: hint,
		SendEcho: r.SendEcho, Targets: env.targets(r.Table),
		CallDrainer: func(ctx context.Context, group, instanceID string) error {
			replay := event.Hook{Group: group, Name: cfg.TerminateHook(), Transition: event.Terminating, InstanceID: instanceID}
			return drainQueue.Enqueue(ctx, replay, 0)
		},
	}
	follower := followup.Follower{
		Installation: cfg.Name, Settings: cfg.Group, WhyUnfit: replacer.WhyUnfit, Lifecycle: r.Lifecycle, Cluster: env.Cluster,
		Targets: env.targets(r.Table), Table: r.Table, Alerts: r.Alerts, Log: r.Log,
	}
	flow.Restore = follower.Restore
	healer := heal.Healer{
		Groups: cfg.Groups, Checker: roller.Choice, Cluster: env.Cluster, Table: r.Table, Alerts: r.Alerts, Log: r.Log,
	}
	manager := hooks.Manager{
		Config: env.deployed, Resources: env.Resources, Lifecycle: r.Lifecycle, Table: r.Table, Alerts: r.Alerts, Log: r.Log,
	}
	poster := webhook.Poster{Secrets: secretsmanager.NewFromConfig(env.AWS), Secret: cfg.Alerts.WebhookSecret}
	r.Plan, r.Peek, r.PoweredOff = flow.Plan, flow.Peek, mover.PoweredOff
	r.Reconcile = func(ctx context.Context, group string) (bool, error) {
		rolling, rollErr := roller.Hint(ctx, group)
		replacing, replaceErr := replacer.Advance(ctx)
		return rolling || replacing, errors.Join(rollErr, replaceErr)
	}
	r.Chores = []runner.Chore{
		{Name: "hooks", Do: manager.Sweep}, {Name: "members", Do: mover.Sweep},
		{Name: "healing", Do: healer.Sweep}, {Name: "rolls", Do: roller.Sweep},
		{Name: "replacements", Do: replacer.Sweep},
		{Name: "all-clears", Do: follower.Sweep},
	}

	serves := env.shared(r, nil, nil)
	serves[rollCommand] = handler(func(ctx context.Context, command admin.Command) (admin.RollResponse, error) {
		return roller.Serve(ctx, *command.Roll), nil
	})
	serves[replaceCommand] = handler(func(ctx context.Context, command admin.Command) (admin.ReplaceResponse, error) {
		return replacer.Serve(ctx, *command.Replace), nil
	})
	serves[rehearseCommand] = handler(func(ctx context.Context, command admin.Command) (admin.Rehearsal, error) {
		return replacer.Rehearse(ctx, *command.Rehearse), nil
	})
	serves[membersCommand] = handler(func(ctx context.Context, command admin.Command) (admin.Members, error) {
		if command.Snapshot != "" {
			return mover.SnapshotNow(ctx, command.Snapshot), nil
		}
		return mover.List(ctx), nil
	})
	serves[unhookCommand] = handler(func(ctx context.Context, _ nothing) (nothing, error) {
		if err := mover.Release(ctx); err != nil {
			return nothing{}, err
		}
		return nothing{}, manager.Uninstall(ctx)
	})
	serves[fromStack], serves[fromTerraform] = handler(installer{manager}.serveStack), handler(installer{manager}.serveTerraform)
	serves[fromTopic] = handler(func(ctx context.Context, batch events.SNSEvent) (nothing, error) {
		return nothing{}, poster.Post(ctx, batch.Records[0].SNS.Subject, batch.Records[0].SNS.Message)
	})
	return serves
}
