package termination

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/kube/room"
)

const (
	// mostNeighbours is how many groups one call describes.
	mostNeighbours = 50
	// launchWithin is how long a group that is short of instances is expected to be about to launch one.
	launchWithin = time.Minute
	// askTimeout keeps a question that only saves pods some trouble from delaying their drain.
	askTimeout = 3 * time.Second
)

// neighbours are the instance's own group, and as many of the others as one call describes.
type neighbours struct {
	client *asg.Client
	own    config.Group
	all    []config.Group
	began  time.Time

	groups []asg.Group
	readAt time.Time
}

func (n *neighbours) read(ctx context.Context, maxAge time.Duration) (err error) {
	if time.Since(n.readAt) < maxAge {
		return nil
	}
	names := []string{n.own.Name}
	for _, group := range n.all {
		if group.Name != n.own.Name && group.Role != config.External && len(names) < mostNeighbours {
			names = append(names, group.Name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if n.groups, err = n.client.Groups(ctx, names...); err == nil {
		n.readAt = time.Now()
	}
	return err
}

// in returns a function that lists the instances that are in those states.
func (n *neighbours) in(states ...string) func(context.Context) ([]string, error) {
	return func(ctx context.Context) (instances []string, err error) {
		err = n.read(ctx, 0)
		for _, group := range n.groups {
			for _, m := range group.Members {
				if slices.Contains(states, m.State) {
					instances = append(instances, m.InstanceID)
				}
			}
		}
		return instances, err
	}
}

func (n *neighbours) launches(ctx context.Context) (fleet room.Fleet, err error) {
	err = n.read(ctx, time.Second)
	fleet.Leaving = map[string]bool{}
	for _, group := range n.groups {
		for _, m := range group.Members {
			fleet.Leaving[m.InstanceID] = strings.HasPrefix(m.State, "Terminating")
		}
		// A successor that waits for its member's attachments cannot come before that member has gone.
		if config.Find(n.all, group.Name).Attachments.IsEmpty() {
			fleet.Launches = append(fleet.Launches, launchesOf(group, time.Since(n.began) < launchWithin)...)
		}
	}
	return fleet, err
}

func launchesOf(group asg.Group, expectsReplacement bool) (launches []room.Launch) {
	var siblings []string
	counted := 0
	for _, m := range group.Members {
		switch {
		case m.IsLaunching():
			name := m.InstanceID + ", which is booting"
			launches, counted = append(launches, room.Launch{Name: name, Zones: []string{m.Zone}}), counted+1
		case m.State == "InService":
			siblings, counted = append(siblings, m.InstanceID), counted+1
		case strings.HasPrefix(m.State, "Terminating"):
			siblings = append(siblings, m.InstanceID)
		}
	}
	if counted < group.Desired && expectsReplacement && !slices.Contains(group.Suspended, "Launch") {
		launches = append(launches, room.Launch{Name: "the instance that " + group.Name + " is about to launch", Zones: group.Zones})
	}
	for i := range launches {
		launches[i].Siblings = siblings
	}
	return launches
}
