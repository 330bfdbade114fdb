package store

import (
	"time"

	"github.com/asg-drainer/asg-drainer/internal/clip"
)

// RollState is where a group's latest roll stands.
type RollState string

// The first four are under way. The rest are final.
const (
	Queued     RollState = "queued"
	Starting   RollState = "starting"
	Refreshing RollState = "refreshing"
	// Settling is a refresh that has succeeded while its last drains go on.
	Settling  RollState = "settling"
	Succeeded RollState = "succeeded"
	// Incomplete is a refresh that succeeded and left outdated instances.
	Incomplete RollState = "incomplete"
	Failed     RollState = "failed"
	Cancelled  RollState = "cancelled"
	// Stopped is a group that never began, because another failed.
	Stopped RollState = "stopped"
)

// IsActive reports whether the group is being rolled now.
func (s RollState) IsActive() bool { return s == Starting || s == Refreshing || s == Settling }

// IsUnderWay reports whether the roll has yet to end.
func (s RollState) IsUnderWay() bool { return s == Queued || s.IsActive() }

// TemplateVersion is one numbered version of a launch template.
type TemplateVersion struct {
	ID      string `json:"id"`
	Version string `json:"version"`
}

func (v TemplateVersion) String() string { return v.ID + " version " + v.Version }

// Roll is one group's latest roll.
type Roll struct {
	State RollState `json:"state,omitempty"`
	// Reason is why it ended as it did, or what it waits for.
	Reason string `json:"reason,omitempty"`
	// By is who asked for it. Auto is true if nobody did.
	By       string `json:"by,omitempty"`
	Auto     bool   `json:"auto,omitempty"`
	Forced   bool   `json:"forced,omitempty"`
	Rollback bool   `json:"rollback,omitempty"`
	Target   string `json:"target,omitempty"`
	// Previous is what the instances ran, if a rollback to it is possible. NoRollback is why not.
	Previous   TemplateVersion `json:"previous,omitzero"`
	NoRollback string          `json:"noRollback,omitempty"`
	// Total counts the instances to replace, and Remaining names those still in service.
	Total     int      `json:"total"`
	Remaining []string `json:"remaining,omitempty"`
	// Left names the outdated instances that the refresh passed over.
	Left []string `json:"left,omitempty"`
	// These count what did not fit into the two lists.
	RemainingOmitted int `json:"remainingOmitted,omitempty"`
	LeftOmitted      int `json:"leftOmitted,omitempty"`

	// Batch is shared by the rolls that were asked for, or were under way, together.
	Batch time.Time `json:"batch,omitzero"`
	// Own is the group's own target, where an outside refresh brought another.
	Own      string    `json:"own,omitempty"`
	QueuedAt time.Time `json:"queuedAt,omitzero"`
	// Since is the time from which a failure counts against this roll.
	Since time.Time `json:"since,omitzero"`
	// RequestedAt is stored before a refresh is started. Starting one cannot be made idempotent,
	// so after a crash a refresh newer than this is taken to be ours.
	RequestedAt time.Time `json:"requestedAt,omitzero"`
	RefreshID   string    `json:"refreshId,omitempty"`
	UnwellSince time.Time `json:"unwellSince,omitzero"`
	EndedAt     time.Time `json:"endedAt,omitzero"`
	// Suspended is true while an alert stands that a suspended process holds the refresh up.
	Suspended bool `json:"suspended,omitempty"`

	// The rest outlives the roll. Barred is the target that is not rolled to automatically again.
	Barred    string    `json:"barred,omitempty"`
	ResumedAt time.Time `json:"resumedAt,omitzero"`
	// CancelledAt is when the refresh CancelledID stopped launching. Auto Scaling gives it no end
	// until its last instance has gone, which may be days later.
	CancelledID string    `json:"cancelledId,omitempty"`
	CancelledAt time.Time `json:"cancelledAt,omitzero"`
	// FinishedID is the latest refresh that is known to have ended.
	FinishedID string `json:"finishedId,omitempty"`
	// Refusal is why an automatic roll has not started, as last announced.
	Refusal string `json:"refusal,omitempty"`
}

// Replaced counts the instances that are no longer in service.
func (r Roll) Replaced() int { return r.Total - len(r.Remaining) - r.RemainingOmitted }

// SetRemaining replaces the instances to replace, and with them their count.
func (r *Roll) SetRemaining(all []string) { r.Remaining, r.RemainingOmitted = all, 0 }

// SetLeft replaces the instances that were passed over, and with them their count.
func (r *Roll) SetLeft(all []string) { r.Left, r.LeftOmitted = all, 0 }

func (r Roll) bounded() Roll {
	// This takes 6,000 instances, which is more than a cluster can have.
	boundSet(&r.Remaining, &r.RemainingOmitted, 132*kb)
	boundSet(&r.Left, &r.LeftOmitted, 24*kb)
	for _, text := range []*string{&r.Reason, &r.Refusal, &r.NoRollback, &r.By} {
		*text = clip.Text(*text, maxReason)
	}
	// These are compared, so they have room for the most overrides that a group can have.
	for _, target := range []*string{&r.Target, &r.Own, &r.Barred} {
		*target = clip.Text(*target, 6*kb)
	}
	return r
}
