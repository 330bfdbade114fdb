package discover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/runner"
)

// RemoveAll takes our hooks off every discovered group. It waits for live actions until the
// given time, and then goes ahead, which releases their instances.
func (d Discoverer) RemoveAll(ctx context.Context, patience time.Time) error {
	// It ends on a pass that finds nothing, in case a sweep was adopting a group during the last.
	for {
		wanted, held, err := d.tagged(ctx)
		registry, registryErr := d.Table.Registry(ctx)
		names := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(held), maps.Keys(registry.Groups)))))
		if err := errors.Join(err, registryErr); err != nil || len(names) == 0 {
			return err
		}
		if err := d.release(ctx, names, wanted, held, time.Now().After(patience)); err != nil {
			return err
		}
		if err := runner.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// Open lets a new installation, or one whose discovery has been switched, start work.
func (d Discoverer) Open(ctx context.Context) error {
	// A role's new policy takes some seconds to hold everywhere.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for err := d.Table.SetClosed(ctx, false); err != nil; err = d.Table.SetClosed(ctx, false) {
		if runner.Sleep(ctx, time.Second) != nil {
			return fmt.Errorf("the function cannot use its table. In a VPC, each of network.subnetIds needs a route to a NAT gateway, "+
				"or the endpoints of docs/guides/private-clusters.md: %w", err)
		}
	}
	return nil
}

// Close removes the hooks that the installer does not know of, when it deletes the installation or switches discovery off.
func (d Discoverer) Close(ctx context.Context, patience time.Time) error {
	if err := d.Table.SetClosed(ctx, d.Config.Discover); err != nil {
		return err
	}
	return d.RemoveAll(ctx, patience)
}
