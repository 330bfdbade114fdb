package awssim

import (
	"cmp"
	"os"
	"slices"
	"time"
)

// Snapshot has the contents that its volume had when it was asked for.
type Snapshot struct {
	ID, Volume, State string
	Tags              map[string]string
	At                time.Time
	// Holder is the instance that had the volume then.
	Holder string

	gib             int
	kmsKey, message string
}

var noSnapshot = refuse("InvalidSnapshot.NotFound", "The snapshot does not exist.")

// Snapshots are oldest first.
func (c *Cloud) Snapshots() (all []Snapshot) {
	defer c.lock()()
	for _, s := range c.snapshots {
		all = append(all, *s)
	}
	return all
}

func (c *Cloud) snapshot(id string) *Snapshot {
	if i := slices.IndexFunc(c.snapshots, func(s *Snapshot) bool { return s.ID == id }); i >= 0 {
		return c.snapshots[i]
	}
	return nil
}

func snapshotARN(id string) string { return "arn:aws:ec2:" + Region + "::snapshot/" + id }

func (c *Cloud) volumeResource(r *request) resource {
	a := cmp.Or(c.attachable(r.form.Get("VolumeId")), &Attachable{})
	return resource{a.arn(), withTags("aws:ResourceTag/", a.Tags, map[string]string{})}
}

func (c *Cloud) snapshotResource(r *request) resource {
	s := cmp.Or(c.snapshot(r.form.Get("SnapshotId")), &Snapshot{})
	return resource{snapshotARN(s.ID), withTags("aws:ResourceTag/", s.Tags, map[string]string{})}
}

func (c *Cloud) createSnapshot(r *request) ([]byte, *apiError) {
	a, tags, pending := c.attachable(r.form.Get("VolumeId")), r.tags("TagSpecification.1.Tag"), 0
	target := resource{snapshotARN("*"), withTags("aws:RequestTag/", tags, map[string]string{"ec2:CreateAction": "CreateSnapshot"})}
	if denied := cmp.Or(r.authorize("ec2:CreateSnapshot", target), r.authorize("ec2:CreateTags", target)); denied != nil || a == nil {
		return nil, cmp.Or(denied, noVolume)
	}
	for _, s := range c.snapshots {
		if s.Volume == a.ID && s.State == "pending" {
			pending++
		}
	}
	if pending >= 5 {
		return nil, refuse("ConcurrentSnapshotLimitExceeded", "Maximum allowed in-progress snapshots for a single volume exceeded.")
	}
	s := &Snapshot{
		ID: "snap-0" + randomHex(16), Volume: a.ID, State: "pending", Tags: tags, At: time.Now(),
		Holder: a.Holder, gib: a.GiB, kmsKey: a.KMSKey,
	}
	c.snapshots = append(c.snapshots, s)
	message := c.quirks.SnapshotError
	c.after(cmp.Or(c.quirks.SnapshotTime, time.Second), func() {
		s.State, s.message = map[bool]string{true: "completed", false: "error"}[message == ""], message
	})
	return join(s.describe()), c.copyContents(a.ID, s.ID)
}

func (s *Snapshot) describe() element {
	return leaf("snapshotId", s.ID) + leaf("volumeId", s.Volume) + leaf("status", s.State) + leaf("statusMessage", s.message) +
		leaf("startTime", timestamp(s.At)) + count("volumeSize", s.gib) + leaf("kmsKeyId", s.kmsKey) + tagSet(s.Tags)
}

func (c *Cloud) describeSnapshots(r *request) ([]byte, *apiError) {
	named := r.members("SnapshotId")
	if slices.ContainsFunc(named, func(id string) bool { return c.snapshot(id) == nil }) {
		return nil, noSnapshot
	}
	var items []element
	for _, s := range c.snapshots {
		passes, err := r.passesFilters(withTags("tag:", s.Tags, map[string]string{"volume-id": s.Volume, "status": s.State}))
		if err != nil {
			return nil, err
		}
		// A new one is not visible at once.
		if passes && selects(named, s.ID) && time.Since(s.At) > 500*time.Millisecond {
			items = append(items, wrap("item", s.describe()))
		}
	}
	return pagedByEC2(r, "snapshotSet", items)
}

func (c *Cloud) deleteSnapshot(r *request) ([]byte, *apiError) {
	gone := c.snapshot(r.form.Get("SnapshotId"))
	if gone == nil {
		return nil, noSnapshot
	}
	c.snapshots = slices.DeleteFunc(c.snapshots, func(s *Snapshot) bool { return s == gone })
	if c.options.DataDir != "" {
		_ = os.RemoveAll(c.Contents(gone.ID))
	}
	return join(flag("return", true)), nil
}
