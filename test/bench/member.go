package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

// memberBoot is how long a new instance takes before it could run the member's service.
const memberBoot = time.Minute

// memberResult is one replacement of a singleton.
type memberResult struct {
	Spare bool `json:"spare"`
	// DownSeconds runs from the old instance's shutdown until a booted one has the volume and the interface.
	DownSeconds float64 `json:"downSeconds"`
	// AttachSeconds runs from the old instance being off until both are attached.
	AttachSeconds float64 `json:"attachSeconds"`
}

func (b *bench) measureMember(ctx context.Context) error {
	for _, hasSpare := range []bool{false, true} {
		const keys = "role: external, snapshots: {keep: 3}, spares: %t, " +
			"volumes: [{tags: {member: db}, device: /dev/sdf}], interface: {tags: {member: db}}"
		l := layout{doomed: 1, bootTime: memberBoot, groupKeys: fmt.Sprintf(keys, hasSpare)}
		if hasSpare {
			l.doomed++
		}
		err := b.inArena(ctx, l, func(a *arena) error {
			var downs, attaches []float64
			for range b.runs {
				down, attach, err := a.moveMember(ctx)
				if err != nil {
					return err
				}
				downs, attaches = append(downs, down.Seconds()), append(attaches, attach.Seconds())
			}
			b.report.Members = append(b.report.Members, memberResult{hasSpare, median(downs), median(attaches)})
			if hasSpare {
				b.report.hold("seconds from a member's instance being off to its spare's attach, at worst", slices.Max(attaches), 5)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *arena) moveMember(ctx context.Context) (down, attach time.Duration, err error) {
	tags := map[string]string{"member": "db"}
	if a.attachments == nil {
		holder := a.Cloud.Members(doomed)[0].ID
		a.attachments = []string{
			a.Cloud.Create(awssim.Attachable{Tags: tags, Holder: holder, Device: "/dev/sdf"}),
			a.Cloud.Create(awssim.Attachable{Tags: tags, Holder: holder, Address: "127.3.0.1"}),
		}
	}
	if _, err := a.Functions["replacer"].Invoke(ctx, awssim.ScheduledEvent(), ""); err != nil {
		return 0, 0, err
	}
	old := a.Cloud.Attachable(a.attachments[0]).Holder
	when := func(what string, holds func() bool) time.Time {
		if err == nil {
			err = await(ctx, what, 10*time.Millisecond, func() (bool, error) { return holds(), nil })
		}
		return time.Now()
	}
	when("every instance has booted", func() bool {
		return !slices.ContainsFunc(a.Cloud.Members(doomed), func(i awssim.Instance) bool { return time.Since(i.LaunchedAt) < memberBoot })
	})
	err = errors.Join(err, sandbox.Terminate(ctx, a.Cloud, old, false))
	stopped := when("it shuts down", func() bool { return a.Cloud.Instance(old).Power != "running" })
	off := when("it is off", func() bool { return a.Cloud.Instance(old).Power == "terminated" })
	attached := when("another has its attachments", func() bool {
		return !slices.ContainsFunc(a.attachments, func(id string) bool { return !a.Cloud.Attachable(id).Attached })
	})
	if err != nil {
		return 0, 0, err
	}
	booted := a.Cloud.Instance(a.Cloud.Attachable(a.attachments[0]).Holder).LaunchedAt.Add(memberBoot)
	return latest(attached, booted).Sub(stopped), attached.Sub(off), nil
}
