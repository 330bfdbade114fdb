// Package followup tracks problems that continue after their lifecycle actions end, and sends their all-clears.
package followup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"k8s.io/apimachinery/pkg/types"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/kube/drain"
	"github.com/asg-drainer/asg-drainer/internal/store"
	"github.com/asg-drainer/asg-drainer/internal/targets"
	"github.com/asg-drainer/asg-drainer/internal/termination/balancer"
)

// Follower looks at each page that is still open.
type Follower struct {
	Installation string
	Settings     func(group string) config.Group
	WhyUnfit     func(ctx context.Context, settings config.Group, instanceID string) (string, error)
	Lifecycle    *asg.Client
	Cluster      cluster.Opener
	Targets      targets.Client
	Table        *store.Table
	Alerts       alert.Sender
	Log          *slog.Logger
}

// Sweep sends the all-clears that are due.
func (f Follower) Sweep(ctx context.Context) error {
	pages, err := f.Table.OpenPages(ctx)
	var kube cluster.Lazy
	defer kube.Close()
	errs := []error{err}
	for _, page := range pages {
		news, err := f.allClearText(ctx, &kube, page)
		errs = append(errs, err)
		if news == "" || err != nil {
			continue
		}
		text := fmt.Sprintf("%s (%s) %s", page.InstanceID, page.Group, news)
		over := alert.Alert{Kind: alert.Kind(page.Kind), About: page.InstanceID, Node: page.Node, Cleared: true, Text: text}
		if err = f.Alerts.Deliver(ctx, f.Log.With("instance", page.InstanceID, "group", page.Group), over); err == nil {
			page.Cleared = true
			err = f.Table.PutPage(ctx, page)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// allClearText returns the text of the all-clear, or "" while the problem lasts.
func (f Follower) allClearText(ctx context.Context, kube *cluster.Lazy, page store.Page) (string, error) {
	if alert.Kind(page.Kind) == alert.NotRecovered {
		if err := kube.Open(ctx, f.Cluster); err != nil {
			return "", err
		}
		var options drain.Options
		balancer.Pods{Targets: f.Targets, Cluster: kube.Client, Log: f.Log}.Inform(&options, f.Settings(page.Group).Drain)
		if back, err := drain.AreBack(ctx, kube.Client, options, page.Workloads); !back {
			return "", err
		}
		return "evicted pods earlier, and their workloads have now recovered.", nil
	}
	if member, err := f.Lifecycle.Member(ctx, page.InstanceID); !member.Counts() {
		return "has left service.", err
	}
	if why, err := f.WhyUnfit(ctx, f.Settings(page.Group), page.InstanceID); why != "" || err != nil {
		return "", err
	}
	return "is now Ready.", f.Restore(ctx, kube, page.InstanceID)
}

// Restore uncordons the Node of an instance that has returned, if its launch ended before it could do so.
func (f Follower) Restore(ctx context.Context, kube *cluster.Lazy, instanceID string) error {
	left, err := f.Table.Record(ctx, event.Terminating, instanceID)
	hasNodeToRestore := !left.IsHeld() && left.Returns() && left.Node.Name != ""
	if err != nil || !hasNodeToRestore {
		return err
	}
	// If the instance has been terminated again since that launch, its Node must stay cordoned.
	if back, err := f.Table.Record(ctx, event.Launching, instanceID); err != nil || back.EndedAt.Before(left.EndedAt) {
		return err
	}
	if err := kube.Open(ctx, f.Cluster); err != nil {
		return err
	}
	node, err := cluster.GetNode(ctx, kube.Client, left.Node.Name, types.UID(left.Node.UID))
	if node == nil {
		return err
	}
	marks := cluster.Marks{Installation: f.Installation, InOurGroups: true}
	back := balancer.Return{Table: f.Table, Marks: marks, Instance: instanceID}
	return back.Lift(ctx, node, func() error {
		_, err := cluster.Mark(marks.Restore).Apply(ctx, kube.Client, node)
		return err
	})
}
