package awssim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (c *Cloud) startRefresh(r *request, g *group) ([]byte, *apiError) {
	desired, err := c.readSource(r, "DesiredConfiguration.")
	if err != nil {
		return nil, err
	}
	const p = "Preferences."
	started := &refresh{
		id: uuid(), status: "Pending", started: time.Now(), progressed: time.Now(), desired: desired, earlier: slices.Clone(g.members),
		size:    g.Size,
		minimum: r.number(p+"MinHealthyPercentage", cmp.Or(g.MinHealthy, 90)), maximum: r.number(p+"MaxHealthyPercentage", g.MaxHealthy),
		skipMatching: r.form.Get(p+"SkipMatching") == "true",
		protected:    cmp.Or(r.form.Get(p+"ScaleInProtectedInstances"), "Wait"), standby: cmp.Or(r.form.Get(p+"StandbyInstances"), "Wait"),
		delay: seconds(r.number(p+"CheckpointDelay", 3600)), bake: seconds(r.number(p+"BakeTime", 0)),
		warmup: seconds(r.number(p+"InstanceWarmup", cmp.Or(int(g.Warmup.Seconds()), g.gracePeriod))),
	}
	for _, text := range r.members(p + "CheckpointPercentages.member") {
		percent, _ := strconv.Atoi(text)
		started.checkpoints = append(started.checkpoints, percent)
	}
	from := *cmp.Or(desired, &g.source)
	first := from.origins()[0]
	switch {
	case g.active() != nil:
		return nil, refuse("InstanceRefreshInProgress",
			"An Instance Refresh is already in progress and blocks the execution of this Instance Refresh.")
	case started.minimum > 100 || (started.maximum != 0 && (started.maximum < 100 || started.maximum-started.minimum > 100)):
		return nil, invalid("The healthy percentages are out of range")
	case first.template != nil && c.templates[first.template.id] == nil:
		return nil, invalid("You must use a valid fully-formed launch template.")
	case (started.skipMatching || desired != nil) && (first.template == nil || strings.HasPrefix(first.image(), "resolve:ssm:")):
		return nil, invalid("Skip matching and a desired configuration need a launch template that has no SSM alias")
	}
	if denied := r.authorizeLaunch(first.template); denied != nil {
		return nil, denied
	}
	g.refreshes = slices.Insert(g.refreshes, 0, started)
	c.announce(g, started, "Started")
	c.after(refreshTick, func() { c.advance(g, started) })
	return join(leaf("InstanceRefreshId", started.id)), nil
}

func (c *Cloud) cancelRefresh(r *request, g *group) ([]byte, *apiError) {
	active := g.active()
	if active == nil || active.status == "Cancelling" {
		return nil, refuse("ActiveInstanceRefreshNotFound", "No in progress or pending Instance Refresh found for Auto Scaling group "+g.Name)
	}
	active.status, active.reason, g.surge = "Cancelling", "Cancelled due to user request.", 0
	if r.form.Get("WaitForTransitioningInstances") == "false" {
		c.endRefresh(g, active, "Cancelled", "Cancelled")
	}
	return join(leaf("InstanceRefreshId", active.id)), nil
}

func (c *Cloud) describeRefreshes(r *request, g *group) ([]byte, *apiError) {
	var described []element
	for _, one := range g.refreshes {
		var optional element
		if !one.ended.IsZero() {
			optional += leaf("EndTime", timestamp(one.ended))
		}
		if one.desired != nil {
			optional += wrap("DesiredConfiguration", one.desired.describe())
		}
		if selects(r.members("InstanceRefreshIds.member"), one.id) {
			described = append(described, wrap("member", leaf("InstanceRefreshId", one.id), leaf("AutoScalingGroupName", g.Name),
				leaf("Status", one.status), leaf("StatusReason", one.reason), leaf("StartTime", timestamp(one.started)), optional,
				count("PercentageComplete", g.percentDone(one)),
				wrap("Preferences", count("MinHealthyPercentage", one.minimum), flag("SkipMatching", one.skipMatching))))
		}
	}
	shown, next := page(described, r.form.Get("NextToken"), r.number("MaxRecords", recordsPerPage))
	return join(wrap("InstanceRefreshes", shown...), leaf("NextToken", next)), nil
}

func (g *group) named(r *request) []*instance {
	return g.where(func(i *instance) bool { return slices.Contains(r.members("InstanceIds.member"), i.ID) })
}

func (c *Cloud) protect(r *request, g *group) ([]byte, *apiError) {
	named := g.named(r)
	isOut := func(i *instance) bool {
		return i.Lifecycle != "InService" && !strings.HasSuffix(i.Lifecycle, "Standby")
	}
	if asked := len(r.members("InstanceIds.member")); asked > 50 || len(named) < asked || slices.ContainsFunc(named, isOut) {
		return nil, invalid("Up to 50 instances may be named, and each must be in the group and InService or in Standby")
	}
	for _, i := range named {
		i.Protected = r.form.Get("ProtectedFromScaleIn") == "true"
	}
	return nil, nil
}
