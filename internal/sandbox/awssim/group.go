package awssim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// GoodImage boots and joins. BadImage boots and never joins. CrashingImage joins, and no pod can run on it.
const (
	CrashingImage = "ami-0dead0dead0dead00"
	GoodImage     = "ami-0600d0600d0600d06"
	BadImage      = "ami-0bad0bad0bad0bad0"
)

const (
	bootTime     = 200 * time.Millisecond
	shutdownTime = 500 * time.Millisecond
)

// GroupSpec describes an Auto Scaling group.
type GroupSpec struct {
	Name string
	Size int
	Tags map[string]string
	// Zones are one of the Region's if empty.
	Zones []string
	// Subnets are those of its VPC zone identifier, each with its count of free addresses, which no launch changes.
	Subnets map[string]int
	// Addresses is how many each instance holds beside its own, as a CNI does for its pods.
	Addresses int
	// Image is GoodImage if empty.
	Image string
	// Age is how long ago the first instances were launched.
	Age time.Duration
	// Retain keeps an instance whose termination hook ends in ABANDON.
	Retain bool
	// WarmPool has scale-in return instances to a pool of stopped ones.
	WarmPool bool
	// External instances run no kubelet.
	External bool
	// Attachments are created attached to the group's first instance.
	Attachments []Attachable
	// NodeRole is the role in the instance profile of its launch template, which has the group's name.
	NodeRole string
	// Spot has its launch template ask for Spot instances.
	Spot bool
	// MinHealthy and MaxHealthy are its instance maintenance policy, if MaxHealthy is set.
	MinHealthy, MaxHealthy int
	CapacityRebalance      bool
	// VCPUs has the API give and take the group's sizes in vCPUs, of which each instance has this many.
	VCPUs int
	// Deregistration is how long the group's own load balancer keeps an instance in Terminating, before its hooks.
	Deregistration time.Duration
	// Registration gives the group a target group of its own name. A new instance is healthy in it that long after it
	// has entered service. Warmup is the group's default instance warmup, if it has one.
	Registration, Warmup time.Duration
}

type group struct {
	GroupSpec
	id        string
	createdAt time.Time
	// gracePeriod stands in for a warmup that is not given. No health check is simulated.
	gracePeriod int
	// targetGroup is the ARN of the one that is attached to it, if one is.
	targetGroup string
	zones       []string
	// rebalancing is the instance that has been launched to even the zones out, until one has gone for it.
	rebalancing      *instance
	minimum, maximum int
	hooks            map[string]HookSpec
	members          []*instance
	source           source
	suspended        []string
	// refreshes are newest first. surge is how many instances a refresh has launched ahead.
	refreshes []*refresh
	surge     int
	// activities are newest first. launched maps a client token to its instance.
	activities []activity
	// isBackingOff is true for a while after a launch has failed.
	isBackingOff bool
	launched     map[string]*instance
	// unpropagated are the keys of the tags that new instances do not get. deleted are tags that a listing still shows.
	unpropagated []string
	deleted      map[string]string
}

// Instance is one machine, as EC2 and Auto Scaling see it.
type Instance struct {
	ID         string
	Group      string
	Zone       string
	Image      string
	Type       string
	PrivateIP  string
	PrivateDNS string
	LaunchedAt time.Time
	// Power is the EC2 state. Lifecycle is the Auto Scaling state, empty once it has left its group.
	Power     string
	Lifecycle string
	Protected bool
	External  bool
	// EvensZones is true if zone rebalancing launched it.
	EvensZones bool
}

type instance struct {
	Instance
	group  *group
	origin origin
	// inherited are the tags that its group had when it was launched.
	inherited map[string]string
	// inServiceAt is zero for those that the group began with.
	inServiceAt time.Time
	// hasNewRoot is true once its root volume has been replaced.
	hasNewRoot bool
	unhealthy  bool
	reclaimed  bool
	spot       spotRequest
	// events are the descriptions of its scheduled events.
	events  []string
	actions []*action
	// proceed runs when the last open action ends.
	proceed func(abandoned bool)
}

// CreateGroup makes a group whose first instances are already in service.
func (c *Cloud) CreateGroup(spec GroupSpec) {
	defer c.lock()()
	g := c.addGroup(spec)
	g.source.templateSpec = templateSpec{c.addTemplate(spec), "1"}
	for range spec.Size {
		i := c.newInstance(g, g.emptiestZone())
		i.LaunchedAt, i.Lifecycle = time.Now().Add(-spec.Age), "InService"
		c.setPower(i, "running")
	}
	if spec.Registration > 0 {
		c.addTargetGroup(TargetGroupSpec{Name: g.Name, Type: "instance", Delay: g.Deregistration}).attach(g)
	}
	for _, a := range spec.Attachments {
		a.Holder = g.members[0].ID
		c.create(a)
	}
}

func (c *Cloud) addGroup(spec GroupSpec) *group {
	c.groups[spec.Name] = &group{
		GroupSpec: spec, id: uuid(), createdAt: time.Now(), zones: []string{Region + string(rune('a'+len(c.groups)%3))}, maximum: 1000,
		hooks: map[string]HookSpec{}, launched: map[string]*instance{}, deleted: map[string]string{},
	}
	if spec.Zones != nil {
		c.groups[spec.Name].zones = spec.Zones
	}
	return c.groups[spec.Name]
}

// CreateTemplate makes a launch template of GoodImage, for groups that are made through the API.
func (c *Cloud) CreateTemplate(name string) {
	defer c.lock()()
	c.addTemplate(GroupSpec{Name: name})
}

func (c *Cloud) addTemplate(of GroupSpec) *launchTemplate {
	template := &launchTemplate{
		id: "lt-0" + randomHex(16), name: of.Name, images: []string{cmp.Or(of.Image, GoodImage)}, defaultVersion: 1,
		role: of.NodeRole, types: map[int]string{}, spot: of.Spot,
	}
	c.templates[template.id] = template
	return template
}

// DeleteGroup is a forced delete: its instances go at once, and their open actions are dropped.
func (c *Cloud) DeleteGroup(name string) {
	defer c.lock()()
	c.removeGroup(c.groups[name])
}

func (c *Cloud) removeGroup(g *group) {
	for _, i := range slices.Clone(g.members) {
		i.dropActions()
		c.destroy(i)
	}
	delete(c.groups, g.Name)
}

// GroupNames lists the groups.
func (c *Cloud) GroupNames() []string {
	defer c.lock()()
	return slices.Sorted(maps.Keys(c.groups))
}

// Instance returns one instance.
func (c *Cloud) Instance(id string) Instance {
	defer c.lock()()
	return c.instances[id].Instance
}

// InstanceNamed returns the instance with that private DNS name, or the zero Instance.
func (c *Cloud) InstanceNamed(name string) Instance {
	defer c.lock()()
	for _, i := range c.instances {
		if i.PrivateDNS == name {
			return i.Instance
		}
	}
	return Instance{}
}

// Zone returns a group's first zone.
func (c *Cloud) Zone(groupName string) string {
	defer c.lock()()
	return c.groups[groupName].zones[0]
}

// Setup is how a group is set.
type Setup struct {
	Size, Minimum, Maximum int
	// Image is what it launches.
	Image     string
	Suspended []string
}

// Setup returns the zero Setup for a group that does not exist.
func (c *Cloud) Setup(groupName string) Setup {
	defer c.lock()()
	g := c.groups[groupName]
	if g == nil {
		return Setup{}
	}
	return Setup{g.Size, g.minimum, g.maximum, c.resolveImage(g.launchesFrom().origins()[0].image()), slices.Clone(g.suspended)}
}

// Members returns a group's instances, oldest first.
func (c *Cloud) Members(groupName string) []Instance {
	defer c.lock()()
	if c.groups[groupName] == nil {
		return nil
	}
	var members []Instance
	for _, i := range c.groups[groupName].members {
		members = append(members, i.Instance)
	}
	return members
}

func (c *Cloud) sortedGroups() []*group {
	return slices.SortedFunc(maps.Values(c.groups), func(a, b *group) int { return strings.Compare(a.Name, b.Name) })
}

func (g *group) arn() string {
	return ARN("autoscaling", "autoScalingGroup:"+g.id+":autoScalingGroupName/"+g.Name)
}

func (i *instance) isWarm() bool { return strings.HasPrefix(i.Lifecycle, "Warmed:") }

// counts reports whether the instance is part of its group's desired capacity.
func (i *instance) counts() bool {
	return i.Lifecycle != "" && !strings.HasSuffix(i.Lifecycle, "Standby") && !i.isWarm() && !strings.HasPrefix(i.Lifecycle, "Terminating")
}

func (g *group) where(test func(*instance) bool) []*instance {
	return slices.DeleteFunc(slices.Clone(g.members), func(i *instance) bool { return !test(i) })
}

func (i *instance) isInService() bool { return i.Lifecycle == "InService" }

func (i *instance) isLaunching() bool { return strings.HasPrefix(i.Lifecycle, "Pending") }

func (i *instance) isRetained() bool { return strings.HasSuffix(i.Lifecycle, ":Retained") }

func (i *instance) isLeaving() bool {
	return strings.HasPrefix(i.Lifecycle, "Terminating") && !i.isRetained()
}

func (c *Cloud) newInstance(g *group, zone string) *instance {
	c.launches++
	ip := fmt.Sprintf("127.1.%d.%d", c.launches/250, c.launches%250+1)
	origins := g.launchesFrom().origins()
	from := origins[c.launches%len(origins)]
	i := &instance{group: g, origin: from, Instance: Instance{
		ID: fmt.Sprintf("i-0%016x", c.instanceIDs.Uint64()), Group: g.Name, Zone: zone, External: g.External,
		Image: c.resolveImage(from.image()), LaunchedAt: time.Now(),
		Type: from.instanceType, PrivateIP: ip, PrivateDNS: "ip-" + strings.ReplaceAll(ip, ".", "-") + ".ec2.internal",
	}}
	if from.template != nil && from.template.spot {
		i.spot = spotRequest{"fulfilled", i.LaunchedAt}
	}
	i.inherited = maps.Clone(g.Tags)
	maps.DeleteFunc(i.inherited, func(key, _ string) bool { return slices.Contains(g.unpropagated, key) })
	c.instances[i.ID] = i
	g.members = append(g.members, i)
	return i
}

func (c *Cloud) setPower(i *instance, state string) {
	if i.Power == "terminated" {
		return
	}
	if i.Power = state; state == "terminated" {
		c.shed(i)
	}
	c.emit(envelope("aws.ec2", "EC2 Instance State-change Notification", mustJSON(map[string]string{"instance-id": i.ID, "state": state})))
	c.tellMachine(i.Instance)
}

func (c *Cloud) tellMachine(instance Instance) {
	if c.options.OnPower != nil {
		c.options.OnPower(instance)
	}
}
