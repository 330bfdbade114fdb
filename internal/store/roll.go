package store

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/drainstate"
)

// RollState is where a group's latest roll stands.
type RollState string

// The first five are under way. The rest are final.
const (
	Queued     RollState = "queued"
	Starting   RollState = "starting"
	Refreshing RollState = "refreshing"
	// Paused has no running refresh. Resuming starts a new one.
	Paused RollState = "paused"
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
func (s RollState) IsUnderWay() bool { return s == Queued || s == Paused || s.IsActive() }

// Pause is what a paused roll waits for.
type Pause string

// An operator's pause ends with drainctl roll resume, and a promotion's with drainctl roll promote. The others end
// by themselves.
const (
	PausedForOperator  Pause = "operator"
	PausedForFreeze    Pause = "freeze"
	PausedForPromotion Pause = "promotion"
	PausedForWindow    Pause = "window"
	// PausedForQueue is a begun roll that waits for other groups. Unlike a queued roll, it is judged meanwhile.
	PausedForQueue Pause = "queue"
)

// Canary is the first part of a roll.
type Canary struct {
	// Size counts the old nodes that it replaces. OutAt is when they were first seen to be out of service.
	Size  int       `json:"size"`
	OutAt time.Time `json:"outAt,omitzero"`
	// Until is roughly when the canary time ends. It is zero with manual promotion.
	Until time.Time `json:"until,omitzero"`
	// Pods is the most that were seen Ready on its nodes at once, not counting those of DaemonSets.
	Pods   int  `json:"pods"`
	Passed bool `json:"passed,omitempty"`
	// HasOwnRefresh is true if the canary has its own refresh, which ends once the canary nodes are replaced.
	HasOwnRefresh bool `json:"alone,omitempty"`
	// IsRefreshDone is true once that refresh has succeeded.
	IsRefreshDone bool `json:"brought,omitempty"`
}

// IsOut reports whether the canary is being watched.
func (c Canary) IsOut() bool { return !c.OutAt.IsZero() && !c.Passed }

// IsPast reports whether a roll that has replaced that many is done with its canary. A batch can overshoot the canary's size.
func (c Canary) IsPast(replaced int, now time.Time) bool {
	return c.Passed || (replaced > c.Size && !c.Until.IsZero() && now.After(c.Until))
}

// Evidence says what the canary has shown, or "" if it is not out yet.
func (c Canary) Evidence() string {
	switch {
	case c.OutAt.IsZero():
		return ""
	case c.Pods == 0:
		return "no pod has run on the canary, apart from any DaemonSet's"
	case c.Pods == 1:
		return "1 pod has run on the canary"
	}
	return fmt.Sprint(c.Pods, " pods have run on the canary")
}

// TemplateVersion is one numbered version of a launch template.
type TemplateVersion struct {
	ID      string `json:"id"`
	Version string `json:"version"`
}

func (v TemplateVersion) String() string { return v.ID + " version " + v.Version }

// FromOutside is the By of a roll whose refresh was started outside asg-drainer.
const FromOutside = "an instance refresh from outside"

// ByItself is the By of an automatic rollback.
const ByItself = "roll.autoRollback"

// Roll is one group's latest roll. Its parts share one JSON object in the table.
type Roll struct {
	Request
	Progress
	Memory
	RefreshPart
	SparesPart
	BlueGreenPart
}

// MostWhy is how many bytes a roll's Why may have.
const MostWhy = 500

// RollID names a roll for as long as it is in the history. A resumed roll keeps its id.
func RollID(group string, queuedAt time.Time) string {
	return fmt.Sprintf("r-%.4x", sha256.Sum256(fmt.Append(nil, group, "/", queuedAt.UnixMilli())))
}

// Request is what was asked of a roll.
type Request struct {
	// By is who asked for the roll. Auto is true if roll.auto started it.
	By       string `json:"by,omitempty"`
	Auto     bool   `json:"auto,omitempty"`
	Forced   bool   `json:"forced,omitempty"`
	Rollback bool   `json:"rollback,omitempty"`
	Target   string `json:"target,omitempty"`
	// Why is the text of --reason, or else why the instances were outdated.
	Why string `json:"why,omitempty"`
	// IsBlueGreen is also true of the rollback of such a roll.
	IsBlueGreen bool `json:"blueGreen,omitempty"`
	// IsForAge is true if it replaces nodes only for roll.maxAge. It then sets them aside as a blue-green roll does.
	IsForAge bool `json:"forAge,omitempty"`
	// Accepted are the risks that the command's flags accepted for the roll's drains.
	Accepted drainstate.Consent `json:"accepted,omitzero"`
	// To is the target's first template. From is what most of the outdated instances ran.
	To   TemplateVersion `json:"to,omitzero"`
	From string          `json:"from,omitempty"`
	// Previous is what a rollback goes to. NoRollback is why there is nothing.
	Previous   TemplateVersion `json:"previous,omitzero"`
	NoRollback string          `json:"noRollback,omitempty"`
	// Batch is shared by the rolls that were asked for, or were under way, together.
	Batch time.Time `json:"batch,omitzero"`
	// Own is what the group itself launches, if a refresh from outside has a different desired configuration.
	Own string `json:"own,omitempty"`
	// Undoes is the failure that started an automatic rollback. On a failed roll, that rollback could not be planned yet.
	Undoes   RollFailure `json:"undoes,omitzero"`
	QueuedAt time.Time   `json:"queuedAt,omitzero"`
}

// Progress is how far a roll has come.
type Progress struct {
	State RollState `json:"state,omitempty"`
	// Reason is why it ended as it did, or what it waits for.
	Reason    string `json:"reason,omitempty"`
	PausedFor Pause  `json:"pausedFor,omitempty"`
	// WasWaiting is true if the roll was in the queue, or waiting for its window, when it was paused.
	WasWaiting bool `json:"wasWaiting,omitempty"`
	Tally
	Canary Canary `json:"canary,omitzero"`
	// Unhealthy is what would keep the next new node at the gate.
	Unhealthy string `json:"doubt,omitempty"`
	// IsBlind is true if the judge could not read the cluster or AWS at its last try.
	IsBlind bool `json:"blind,omitempty"`
	// Continues is true if the roll is continuing after a pause, and must not replace the nodes that it has
	// already launched.
	Continues bool `json:"continues,omitempty"`
	// Suspended is true while there is an open alert that something outside the roll blocks it.
	Suspended Latch `json:"suspended,omitempty"`
	// A roll that waits for its window is judged until RestsAt. After that, IsResting is true and it is not
	// judged.
	RestsAt   time.Time `json:"restsAt,omitzero"`
	IsResting bool      `json:"resting,omitempty"`
	// Since is the time from which a failure counts against this roll.
	Since       time.Time `json:"since,omitzero"`
	UnwellSince time.Time `json:"unwellSince,omitzero"`
	EndedAt     time.Time `json:"endedAt,omitzero"`
}

// Tally has the instances that a roll is to replace.
type Tally struct {
	// Total counts them, and Remaining names those still in service.
	Total     int      `json:"total"`
	Remaining []string `json:"remaining,omitempty"`
	// Leaving names those that are out of service, and still run.
	Leaving []string `json:"leaving,omitempty"`
	// Kept counts the old nodes that are drained and kept for a rollback.
	Kept int `json:"kept,omitempty"`
	// Left names the outdated instances that the roll passed over.
	Left []string `json:"left,omitempty"`
	// These count what did not fit into the lists.
	RemainingOmitted int `json:"remainingOmitted,omitempty"`
	LeftOmitted      int `json:"leftOmitted,omitempty"`
	LeavingOmitted   int `json:"leavingOmitted,omitempty"`
	// Desired was the group's size when the instances were counted, and Spared is the number of its other
	// instances. Together they distinguish a scale-in from progress.
	Desired int `json:"desired,omitempty"`
	Spared  int `json:"spared,omitempty"`
}

// Memory is what a group remembers from one roll to the next.
type Memory struct {
	// NoAutoRoll is a target that roll.auto must not roll to again.
	NoAutoRoll string    `json:"barred,omitempty"`
	ResumedAt  time.Time `json:"resumedAt,omitzero"`
	// Good is the last version that is known to work. Unproven are those whose rolls have not succeeded, newest last.
	Good     TemplateVersion   `json:"good,omitzero"`
	Unproven []TemplateVersion `json:"unproven,omitempty"`
	// Failed are the targets that are refused until someone asks for another try, newest last.
	Failed []FailedTarget `json:"failed,omitempty"`
	// Refusal is why an automatic roll has not started, as last announced.
	Refusal string `json:"refusal,omitempty"`
}

// FailedTarget is a target that failed a roll, or was rolled back.
type FailedTarget struct {
	Target Key    `json:"target"`
	Why    string `json:"why"`
}

// WhyFailed is "" unless the target is refused.
func (m Memory) WhyFailed(target string) string {
	for _, failed := range m.Failed {
		if failed.Target == KeyOf(target) {
			return failed.Why
		}
	}
	return ""
}

// MarkFailed makes later rolls refuse the target. If it is already refused, the first reason is kept.
func (m *Memory) MarkFailed(target, why string) {
	if m.WhyFailed(target) == "" {
		m.Failed = append(slices.Clone(m.Failed), FailedTarget{KeyOf(target), clip.Text(why, 350)})
	}
}

// Forgive allows rolls to the target again.
func (m *Memory) Forgive(target string) {
	m.Failed = slices.DeleteFunc(slices.Clone(m.Failed), func(failed FailedTarget) bool { return failed.Target == KeyOf(target) })
}

// MarkGood notes that nodes of the version have served.
func (m *Memory) MarkGood(version TemplateVersion) {
	m.Good = cmp.Or(version, m.Good)
	m.Unproven = slices.DeleteFunc(slices.Clone(m.Unproven), func(other TemplateVersion) bool { return other == version })
}

// MarkUnproven keeps a rollback from going to the version.
func (m *Memory) MarkUnproven(version TemplateVersion) {
	if version.ID != "" && !slices.Contains(m.Unproven, version) {
		m.Unproven = append(slices.Clone(m.Unproven), version)
	}
	if m.Good == version {
		m.Good = TemplateVersion{}
	}
}

// Replaced counts the instances that are no longer in service.
func (t Tally) Replaced() int { return t.Total - len(t.Remaining) - t.RemainingOmitted }

// Gone counts those of them that no longer run.
func (t Tally) Gone() int { return max(0, t.Replaced()-t.Kept-len(t.Leaving)-t.LeavingOmitted) }

// HasBegun reports whether the roll has got past the queue.
func (p Progress) HasBegun() bool { return !p.Since.IsZero() }

// IsRolling reports whether the roll has started and not ended, and is not resting while it waits for its window.
// Such a roll is judged, and keeps queued rolls waiting.
func (p Progress) IsRolling() bool {
	return p.State.IsActive() || (p.State == Paused && p.HasBegun() && !p.IsResting)
}

// IsInQueue reports whether the roll waits for other groups, to begin or to continue.
func (p Progress) IsInQueue() bool { return p.State == Queued || p.PausedFor == PausedForQueue }

// ContinuesByItself reports whether the roll waits only for its window to open, or for other groups to leave room.
func (p Progress) ContinuesByItself() bool { return p.IsInQueue() || p.PausedFor == PausedForWindow }

// IsAtWork reports whether the roll counts against the limit on groups rolled at once. A roll that waits for its
// window does not, since it could wait for a week.
func (p Progress) IsAtWork() bool {
	return p.IsRolling() && p.PausedFor != PausedForWindow && !p.WasWaiting
}

// SetRemaining replaces the instances to replace, and with them their count.
func (t *Tally) SetRemaining(all []string) { t.Remaining, t.RemainingOmitted = all, 0 }

// SetLeft replaces the instances that were passed over, and with them their count.
func (t *Tally) SetLeft(all []string) { t.Left, t.LeftOmitted = all, 0 }

func (r Roll) bounded() Roll {
	// This takes 6,000 instances, which is more than a cluster can have.
	boundSet(&r.Remaining, &r.RemainingOmitted, 132*kb)
	boundSet(&r.Left, &r.LeftOmitted, 24*kb)
	boundSet(&r.Leaving, &r.LeavingOmitted, 12*kb)
	r.Unproven, _ = clip.Last(r.Unproven, 2*kb)
	r.Failed, _ = clip.Last(r.Failed, 8*kb)
	r.By, r.Undoes.Reason = clip.Text(r.By, 700), clip.Text(r.Undoes.Reason, 400)
	for _, text := range []*string{&r.Reason, &r.Refusal, &r.NoRollback} {
		*text = clip.Text(*text, maxReason)
	}
	r.Why = clip.Text(r.Why, MostWhy)
	r.From, r.Unhealthy = clip.Text(r.From, 300), clip.Text(r.Unhealthy, kb)
	// These are compared, so they have room for the most overrides that a group can have.
	for _, target := range []*string{&r.Target, &r.Own, &r.NoAutoRoll} {
		*target = clip.Text(*target, 6*kb)
	}
	return r
}
