package awssim

import (
	"slices"
	"time"
)

// launch starts one instance, from the warm pool if it has one ready.
func (c *Cloud) launch(g *group, zone string) (i *instance) {
	origin := "EC2"
	if warm := g.where(func(i *instance) bool { return i.Lifecycle == "Warmed:Stopped" }); len(warm) > 0 {
		i, origin = warm[0], "WarmPool"
		i.LaunchedAt = time.Now()
	} else {
		i = c.newInstance(g, zone)
	}
	i.Lifecycle = "Pending"
	c.setPower(i, "pending")
	c.after(bootTime, func() {
		if i.Power == "pending" {
			c.setPower(i, "running")
		}
	})
	// The launch message can arrive while EC2 still says pending.
	c.runHooks(i, passage{transition: Launching, state: "Pending", origin: origin, destination: "AutoScalingGroup"}, func(abandoned bool) {
		if abandoned {
			c.retire(i)
			c.after(bootTime, func() { c.reconcile(g) })
			return
		}
		c.after(bootTime, func() {
			if i.Lifecycle == "Pending:Proceed" {
				i.Lifecycle, i.inServiceAt = "InService", time.Now()
				c.reconcile(g)
			}
		})
	})
	return i
}

// Warm launches an instance into the group's warm pool.
func (c *Cloud) Warm(groupName string) (id string) {
	defer c.lock()()
	return c.warm(c.groups[groupName])
}

func (c *Cloud) warm(g *group) (id string) {
	i := c.newInstance(g, g.emptiestZone())
	c.setPower(i, "running")
	c.runHooks(i, passage{transition: Launching, state: "Warmed:Pending", origin: "EC2", destination: "WarmPool"}, func(bool) { c.park(i) })
	return i.ID
}

// retire takes an instance out of its group, by way of the termination hooks.
func (c *Cloud) retire(i *instance) {
	way := passage{transition: Terminating, state: "Terminating", origin: "AutoScalingGroup", destination: "EC2"}
	if i.isWarm() {
		way.state, way.origin = "Warmed:Terminating", "WarmPool"
	}
	next := func(abandoned bool) {
		if abandoned && i.group.Retain {
			c.after(shutdownTime, func() { i.Lifecycle = way.state + ":Retained" })
			return
		}
		c.destroy(i)
	}
	if i.group.Deregistration == 0 || !i.isInService() {
		c.runHooks(i, way, next)
		return
	}
	i.Lifecycle = way.state
	c.after(i.group.Deregistration, func() { c.runHooks(i, way, next) })
}

func (c *Cloud) returnToPool(i *instance) {
	way := passage{transition: Terminating, state: "Warmed:Pending", origin: "AutoScalingGroup", destination: "WarmPool"}
	c.runHooks(i, way, func(abandoned bool) {
		if abandoned && i.group.Retain {
			c.after(shutdownTime, func() { i.Lifecycle = way.state + ":Retained" })
			return
		}
		c.park(i)
	})
}

func (c *Cloud) park(i *instance) {
	c.setPower(i, "stopping")
	c.after(shutdownTime, func() {
		if i.Power == "terminated" {
			// It would fail the pool's health check.
			c.destroy(i)
			return
		}
		c.setPower(i, "stopped")
		i.Lifecycle = "Warmed:Stopped"
	})
}

func (c *Cloud) destroy(i *instance) {
	c.setPower(i, "shutting-down")
	c.after(shutdownTime, func() {
		c.setPower(i, "terminated")
		i.Lifecycle = ""
		i.group.members = slices.DeleteFunc(i.group.members, func(member *instance) bool { return member == i })
		c.reconcile(i.group)
	})
}

const failedEC2Check = "an EC2 health check indicating it has been terminated or stopped"

// kill is a termination that Auto Scaling learns of afterwards, when its health check fails.
func (c *Cloud) kill(i *instance) {
	c.setPower(i, "shutting-down")
	c.after(shutdownTime, func() {
		c.setPower(i, "terminated")
		c.after(time.Second, func() {
			if i.counts() {
				c.takeOut(i, failedEC2Check)
				c.reconcile(i.group)
			}
		})
	})
}

// Crash turns an instance off, and Auto Scaling does not notice.
func (c *Cloud) Crash(id string) {
	defer c.lock()()
	c.setPower(c.instances[id], "terminated")
}

// ReplaceRootVolume takes an instance through both hooks and a reboot, under the same id.
func (c *Cloud) ReplaceRootVolume(id string) {
	defer c.lock()()
	i := c.instances[id]
	way := passage{
		transition: Terminating, state: "ReplacingRootVolume",
		origin: "AutoScalingGroup", destination: "AutoScalingGroup", action: "ReplaceRootVolume",
	}
	c.runHooks(i, way, func(bool) {
		// EC2 shows an instance as running throughout a reboot.
		rebooting := i.Instance
		rebooting.Power = "stopped"
		c.tellMachine(rebooting)
		c.after(shutdownTime, func() {
			way.transition, way.state, i.hasNewRoot = Launching, "Pending", true
			c.tellMachine(i.Instance)
			c.runHooks(i, way, func(bool) { i.Lifecycle = "InService" })
		})
	})
}
