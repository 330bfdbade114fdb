package awssim

import (
	"fmt"
	"slices"
	"time"
)

// allIn returns the named instances, unless one of them is not in that state.
func (g *group) allIn(r *request, state string) ([]*instance, *apiError) {
	named, asked := g.named(r), len(r.members("InstanceIds.member"))
	if asked > 20 || len(named) < asked {
		return nil, invalid("Up to 20 instances may be named, and each must be part of Auto Scaling group " + g.Name)
	}
	if i := slices.IndexFunc(named, func(i *instance) bool { return i.Lifecycle != state }); i >= 0 {
		return nil, invalid(fmt.Sprintf("The instance %s is not in %s.", named[i].ID, state))
	}
	return named, nil
}

// enterStandby fires no hook. The instances have entered once they have left the group's own load balancer.
func (c *Cloud) enterStandby(r *request, g *group) ([]byte, *apiError) {
	named, err := g.allIn(r, "InService")
	if err != nil {
		return nil, err
	}
	if r.form.Get("ShouldDecrementDesiredCapacity") == "true" {
		if g.Size-len(named) < g.minimum {
			return nil, invalid(fmt.Sprintf("AutoScalingGroup %s has min-size=%d, max-size=%d, and desired-size=%d. To place into "+
				"standby %d instance, please update the AutoScalingGroup sizes appropriately.", g.Name, g.minimum, g.maximum, g.Size, len(named)))
		}
		g.Size -= len(named)
	}
	for _, i := range named {
		i.Lifecycle = "EnteringStandby"
		c.after(bootTime+g.Deregistration, func() {
			if i.Lifecycle == "EnteringStandby" {
				i.Lifecycle = "Standby"
			}
		})
	}
	c.reconcile(g)
	return join(wrap("Activities")), nil
}

// exitStandby fires no hook, and always raises the desired capacity.
func (c *Cloud) exitStandby(r *request, g *group) ([]byte, *apiError) {
	named, err := g.allIn(r, "Standby")
	switch {
	case err != nil:
		return nil, err
	case g.suspends("Launch"):
		return nil, invalid("Cannot move instances out of Standby for AutoScalingGroup " + g.Name + " while the Launch process is suspended")
	case g.Size+len(named) > g.maximum:
		return nil, invalid(fmt.Sprintf("AutoScalingGroup %s has min-size=%d, max-size=%d, and desired-size=%d. To place in "+
			"service %d instance, please update the AutoScalingGroup sizes appropriately.", g.Name, g.minimum, g.maximum, g.Size, len(named)))
	}
	for _, i := range named {
		const cause = "At %s instance %s was moved out of standby in response to a user request, increasing the capacity from %d to %d."
		g.activities = slices.Insert(g.activities, 0, activity{
			id: uuid(), description: "Moving EC2 instance out of Standby: " + i.ID, started: time.Now(),
			cause: fmt.Sprintf(cause, time.Now().UTC().Format(time.RFC3339), i.ID, g.Size, g.Size+1),
		})
		g.Size++
		i.Lifecycle = "Pending"
		c.after(bootTime, func() {
			if i.Lifecycle != "Pending" {
				return
			}
			i.Lifecycle, i.inServiceAt = "InService", time.Now()
			if i.Power != "running" {
				c.takeOut(i, failedEC2Check)
			}
			c.reconcile(g)
		})
	}
	return join(wrap("Activities")), nil
}
