package awssim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

const attachTime = 200 * time.Millisecond

// Attachable is an EBS volume or, if it has an Address, a network interface.
type Attachable struct {
	ID      string
	Zone    string
	Tags    map[string]string
	Address string
	// KMSKey is a customer-managed key, on which whoever attaches it needs a grant.
	KMSKey      string
	MultiAttach bool
	// Type is gp3 and GiB is 8, if they are not given.
	Type                  string
	GiB, IOPS, Throughput int
	// state is creating or error until a new volume can be used. token is its client token.
	state, token string

	Holder              string
	Device              string
	Attached            bool
	DeleteOnTermination bool
}

func (a *Attachable) isVolume() bool { return a.Address == "" }

func (a *Attachable) arn() string {
	if a.isVolume() {
		return ARN("ec2", "volume/"+a.ID)
	}
	return ARN("ec2", "network-interface/"+a.ID)
}

func (a *Attachable) release() {
	a.Holder, a.Device, a.Attached, a.DeleteOnTermination = "", "", false, false
}

// Create makes a volume or an interface. If it has a Holder it is attached already, in that instance's zone.
func (c *Cloud) Create(a Attachable) (id string) {
	defer c.lock()()
	return c.create(a)
}

func (c *Cloud) create(a Attachable) (id string) {
	if a.ID = "eni-0" + randomHex(16); a.isVolume() {
		a.ID = "vol-0" + randomHex(16)
	}
	if holder := c.instances[a.Holder]; holder != nil {
		a.Zone, a.Attached, a.Device = holder.Zone, true, cmp.Or(a.Device, "1")
	}
	a.Tags, a.Type, a.GiB = maps.Clone(a.Tags), cmp.Or(a.Type, "gp3"), cmp.Or(a.GiB, 8)
	c.attachables = append(c.attachables, &a)
	return a.ID
}

// Attachable returns a volume or interface, or the zero value if it has been deleted.
func (c *Cloud) Attachable(id string) Attachable {
	defer c.lock()()
	return *cmp.Or(c.attachable(id), &Attachable{})
}

// Retag replaces the tags of a volume or interface.
func (c *Cloud) Retag(id string, tags map[string]string) {
	defer c.lock()()
	c.attachable(id).Tags = tags
}

func (c *Cloud) attachable(id string) *Attachable {
	if i := slices.IndexFunc(c.attachables, func(a *Attachable) bool { return a.ID == id }); i >= 0 {
		return c.attachables[i]
	}
	return nil
}

// shed detaches what a terminated instance held, and deletes what was marked to go with it.
func (c *Cloud) shed(i *instance) {
	c.attachables = slices.DeleteFunc(c.attachables, func(a *Attachable) bool { return a.Holder == i.ID && a.DeleteOnTermination })
	for _, a := range c.attachables {
		if a.Holder == i.ID {
			a.release()
		}
	}
}

func (c *Cloud) attach(r *request) ([]byte, *apiError) {
	a, i := c.attachable(r.form.Get("VolumeId")+r.form.Get("NetworkInterfaceId")), c.instances[r.form.Get("InstanceId")]
	device := r.form.Get("Device") + r.form.Get("DeviceIndex")
	switch {
	case i == nil:
		return nil, refuse("InvalidInstanceID.NotFound", "The instance does not exist")
	case a == nil:
		return nil, noVolume
	}
	if denied := r.authorize("ec2:"+r.action, resource{a.arn(), withTags("aws:ResourceTag/", a.Tags, map[string]string{})}); denied != nil {
		return nil, denied
	}
	switch {
	case a.Zone != i.Zone:
		return nil, refuse("InvalidVolume.ZoneMismatch", fmt.Sprintf("'%s' is not in the same availability zone as instance '%s'", a.ID, i.ID))
	case a.state != "":
		return nil, refuse("IncorrectState", a.ID+" is not 'available'.")
	case i.Power != "running" && i.Power != "stopped":
		return nil, refuse("IncorrectState", fmt.Sprintf("Instance '%s' is not 'running'.", i.ID))
	case a.Holder != "" && !a.MultiAttach:
		return nil, refuse("VolumeInUse", a.ID+" is already attached to an instance")
	case device == "0" || slices.ContainsFunc(c.attachables, func(other *Attachable) bool {
		return other.Holder == i.ID && other.Device == device
	}):
		return nil, refuse("InvalidParameterValue", "Attachment point "+device+" is already in use")
	}
	// A key that cannot be used fails the attachment only afterwards.
	grant := resource{a.KMSKey, map[string]string{"kms:GrantIsForAWSResource": "true"}}
	unusable := a.KMSKey != "" && r.authorize("kms:CreateGrant", grant) != nil
	a.Holder, a.Device = i.ID, device
	c.after(attachTime, func() {
		if a.Holder == i.ID && unusable {
			a.release()
		} else if a.Holder == i.ID {
			a.Attached = true
		}
	})
	return join(leaf("attachmentId", "eni-attach-"+a.ID), leaf("status", "attaching")), nil
}

func (c *Cloud) instanceResource(r *request) resource {
	target := resource{ARN("ec2", "instance/"+r.form.Get("InstanceId")), map[string]string{}}
	if i := c.instances[r.form.Get("InstanceId")]; i != nil {
		withTags("aws:ResourceTag/", i.tags(), target.keys)
	}
	return target
}

func (a *Attachable) describe() element {
	status, state, attachment := cmp.Or(a.state, "available"), "attaching", element("")
	if a.Attached {
		state = "attached"
	}
	if a.Holder != "" {
		status, attachment = "in-use", leaf("instanceId", a.Holder)+leaf("status", state)+flag("deleteOnTermination", a.DeleteOnTermination)
	}
	shared := leaf("availabilityZone", a.Zone) + leaf("status", status) + tagSet(a.Tags)
	if !a.isVolume() {
		if a.Holder != "" {
			attachment = wrap("attachment", attachment, leaf("attachmentId", "eni-attach-"+a.ID), leaf("deviceIndex", a.Device))
		}
		return shared + leaf("networkInterfaceId", a.ID) + leaf("privateIpAddress", a.Address) + attachment
	}
	if a.Holder != "" {
		attachment = wrap("item", attachment, leaf("volumeId", a.ID), leaf("device", a.Device))
	}
	return shared + leaf("volumeId", a.ID) + leaf("kmsKeyId", a.KMSKey) +
		leaf("volumeType", a.Type) + count("size", a.GiB) + count("iops", a.IOPS) + count("throughput", a.Throughput) +
		flag("multiAttachEnabled", a.MultiAttach) + wrap("attachmentSet", attachment)
}

func (c *Cloud) describeAttachables(r *request) ([]byte, *apiError) {
	volumes, set := r.action == "DescribeVolumes", "networkInterfaceSet"
	named := append(r.members("VolumeId"), r.members("NetworkInterfaceId")...)
	if volumes {
		set = "volumeSet"
	}
	if slices.ContainsFunc(named, func(id string) bool { return c.attachable(id) == nil }) {
		return nil, noVolume
	}
	var items []element
	for _, a := range c.attachables {
		passes, err := r.passesFilters(withTags("tag:", a.Tags, map[string]string{
			"availability-zone": a.Zone, "attachment.instance-id": a.Holder, "attachment.device": a.Device,
		}))
		if err != nil {
			return nil, err
		}
		if passes && a.isVolume() == volumes && selects(named, a.ID) {
			items = append(items, wrap("item", a.describe()))
		}
	}
	return pagedByEC2(r, set, items)
}

// setDeleteOnTermination serves ModifyInstanceAttribute and ModifyNetworkInterfaceAttribute.
func (c *Cloud) setDeleteOnTermination(r *request) ([]byte, *apiError) {
	for _, a := range c.attachables {
		if a.Holder != "" && (r.form.Get("Attachment.AttachmentId") == "eni-attach-"+a.ID ||
			(a.Holder == r.form.Get("InstanceId") && a.Device == r.form.Get("BlockDeviceMapping.1.DeviceName"))) {
			a.DeleteOnTermination = r.form.Get("Attachment.DeleteOnTermination")+r.form.Get("BlockDeviceMapping.1.Ebs.DeleteOnTermination") == "true"
			return join(flag("return", true)), nil
		}
	}
	return nil, refuse("InvalidParameterValue", "The sandbox changes only DeleteOnTermination, and found no such attachment")
}
