package termination

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/asg-drainer/asg-drainer/internal/alert"
	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// reportLostData alerts on lost local volumes. If the drain has not listed the PVCs that no pod had mounted, it lists them first.
func (a aftermath) reportLostData(ctx context.Context) (err error) {
	if a.record.Node.Name == "" || a.record.Outcome == store.Retained || a.kind().isVoluntary {
		return nil
	}
	if !slices.Contains(a.record.Announced, listedVolumes) {
		err = a.listIdlePVCs(ctx)
	}
	if pvcs := a.state.LocalPVCs; len(pvcs) > 0 {
		a.job.Alert(ctx, alert.DataLoss, "loses data, since the volumes of these PVCs cannot leave the machine: "+
			clip.Names(pvcs, a.record.Omitted.LocalPVCs)+"\nTheir pods stay Pending until the PVCs are deleted.")
	}
	return err
}

func (a aftermath) listIdlePVCs(ctx context.Context) error {
	if err := a.node.connect(ctx); err != nil {
		return err
	}
	idle, err := a.node.localPVCs(ctx)
	if err == nil {
		a.node.noteLocalPVCs(idle)
	}
	return err
}

// awaitDataReport repeats a listing that has failed. It comes last, so that it delays no other work. A control plane's
// API server may have gone for good.
func (a aftermath) awaitDataReport(ctx context.Context) (runner.Wait, error) {
	if a.isTooLate() || a.group.Role == config.ControlPlane {
		return runner.Done, nil
	}
	if err := a.reportLostData(ctx); err != nil && !apierrors.IsForbidden(err) && !errors.Is(err, cluster.ErrNotFound) {
		return pollSince(a.record.EndedAt, "the list of its local volumes: "+err.Error()), nil
	}
	return runner.Done, nil
}
