package awssim

import (
	"slices"
	"time"
)

const (
	refreshTick = 100 * time.Millisecond
	stallLimit  = time.Hour
)

type refresh struct {
	id               string
	status, reason   string
	started, ended   time.Time
	desired          *source
	minimum, maximum int
	skipMatching     bool
	protected        string
	standby          string
	checkpoints      []int
	delay, bake      time.Duration
	warmup           time.Duration

	// earlier are the instances that the group had at the start.
	earlier []*instance
	// size was its desired capacity then.
	size, replaced int
	// pausedUntil is a checkpoint or the bake time.
	pausedUntil time.Time
	progressed  time.Time
}

// active returns the refresh that keeps another from starting, or nil.
func (g *group) active() *refresh {
	if len(g.refreshes) > 0 && g.refreshes[0].ended.IsZero() {
		return g.refreshes[0]
	}
	return nil
}

// WasRefreshing reports whether the group had a refresh under way at that time.
func (c *Cloud) WasRefreshing(groupName string, at time.Time) bool {
	defer c.lock()()
	return c.groups[groupName] != nil && slices.ContainsFunc(c.groups[groupName].refreshes, func(r *refresh) bool {
		return at.After(r.started) && (r.ended.IsZero() || at.Before(r.ended))
	})
}

// launchesFrom is the group's source, or the one that its refresh brings.
func (g *group) launchesFrom() source {
	if r := g.active(); r != nil && r.desired != nil {
		return *r.desired
	}
	return g.source
}

// pending are the instances that the refresh has yet to replace.
func (g *group) pending(r *refresh) []*instance {
	return g.where(func(i *instance) bool {
		ignored := (i.Protected && r.protected == "Ignore") || (i.Lifecycle == "Standby" && r.standby == "Ignore")
		outdated := slices.Contains(r.earlier, i)
		if r.skipMatching {
			outdated = !slices.Contains(g.launchesFrom().origins(), i.origin)
		}
		return (i.isInService() || i.Lifecycle == "Standby" || i.Lifecycle == "Warmed:Stopped") && outdated && !ignored
	})
}

func (g *group) percentDone(r *refresh) int {
	if r.ended.IsZero() {
		if total := r.replaced + len(g.pending(r)); total > 0 {
			return 100 * r.replaced / total
		}
	}
	if r.status == "Successful" || r.ended.IsZero() {
		return 100
	}
	return 100 * r.replaced / max(1, len(r.earlier))
}

// toCheckpoint counts the instances that are still to be replaced before the next checkpoint, which is a share of the whole
// group. Those that are current already do not count, which is the harsher reading.
func (r *refresh) toCheckpoint() int { return (r.size*r.checkpoints[0]+99)/100 - r.replaced }

func (c *Cloud) announce(g *group, r *refresh, change string) {
	detail := mustJSON(map[string]string{"InstanceRefreshId": r.id, "AutoScalingGroupName": g.Name})
	c.emit(envelope("aws.autoscaling", "EC2 Auto Scaling Instance Refresh "+change, detail))
}

func (c *Cloud) endRefresh(g *group, r *refresh, status, change string) {
	r.status, r.ended, g.surge = status, time.Now(), 0
	if status == "Successful" && r.desired != nil {
		g.source = *r.desired
	}
	c.announce(g, r, change)
	c.reconcile(g)
}

// advance moves a refresh on. A batch does not wait for the drains of the one before, which is
// the harsher reading of what AWS leaves unsaid.
func (c *Cloud) advance(g *group, r *refresh) {
	if !r.ended.IsZero() || c.groups[g.Name] != g {
		return
	}
	defer c.after(refreshTick, func() { c.advance(g, r) })
	moving := g.where(func(i *instance) bool {
		return i.isLaunching() || i.isLeaving() || (i.isWarm() && i.Lifecycle != "Warmed:Stopped" && !i.isRetained())
	})
	pending := g.pending(r)
	if len(r.checkpoints) == 1 && r.checkpoints[0] < 100 && r.replaced > 0 && r.toCheckpoint() <= 0 {
		// A refresh ends at its last checkpoint, wherever that is.
		pending = nil
	}
	ready := slices.DeleteFunc(slices.Clone(pending), func(i *instance) bool {
		return (i.Protected && r.protected == "Wait") || (i.Lifecycle == "Standby" && r.standby == "Wait")
	})
	switch {
	case r.status == "Cancelling":
		if len(moving) == 0 {
			c.endRefresh(g, r, "Cancelled", "Cancelled")
		}
	case time.Now().Before(r.pausedUntil), g.suspends("Launch", "Terminate", "InstanceRefresh"):
		r.progressed = time.Now()
	case r.status == "Baking":
		c.endRefresh(g, r, "Successful", "Succeeded")
	case time.Since(r.progressed) > stallLimit:
		r.reason = "Timed out after one hour with no progress"
		c.endRefresh(g, r, "Failed", "Failed")
	case len(g.where((*instance).isInService)) < g.Size+g.surge:
		r.status, r.reason = "InProgress", "Waiting for new instances to enter service"
	case slices.ContainsFunc(g.members, func(i *instance) bool { return time.Since(i.inServiceAt) < r.warmup }):
		r.status, r.reason = "InProgress", "Waiting for instances to warm up before continuing"
	case len(ready) > 0:
		r.status, r.reason, r.progressed = "InProgress", "", time.Now()
		c.replaceBatch(g, r, ready)
	case len(pending) > 0:
		r.status, r.reason = "InProgress", "Waiting for instances that are protected from scale-in, or in standby"
	case len(moving) > 0:
		r.reason = "Waiting for terminating instances"
	default:
		r.status, r.reason, r.pausedUntil = "Baking", "", time.Now().Add(r.bake)
	}
}

func (c *Cloud) replaceBatch(g *group, r *refresh, ready []*instance) {
	// The warm pool comes last.
	if serving := slices.DeleteFunc(slices.Clone(ready), (*instance).isWarm); len(serving) > 0 {
		ready = serving
	} else {
		c.retire(ready[0])
		c.warm(g)
		r.replaced++
		return
	}
	// With a maximum given and no room below, it launches first. With none given, it never does.
	below, above := g.Size*(100-r.minimum)/100, (g.Size*(r.maximum-100)+99)/100
	launchFirst := r.minimum == 100 || (r.maximum > 0 && below == 0)
	batch := max(1, below)
	if launchFirst {
		batch = max(1, above)
	}
	if len(r.checkpoints) > 0 {
		batch = min(batch, max(1, r.toCheckpoint()))
	}
	if launchFirst && g.surge == 0 {
		g.surge = min(batch, len(ready))
		c.reconcile(g)
		return
	}
	if launchFirst {
		batch = g.surge
	}
	for _, i := range ready[:min(batch, len(ready))] {
		c.takeOut(i, "an instance refresh")
		r.replaced++
	}
	g.surge = 0
	c.reconcile(g)
	if len(r.checkpoints) > 1 && r.toCheckpoint() <= 0 {
		r.checkpoints, r.pausedUntil, r.reason = r.checkpoints[1:], time.Now().Add(r.delay), "Waiting at a checkpoint"
		c.announce(g, r, "Checkpoint Reached")
	}
}
