package admin

import (
	"time"

	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// RollStatus is a group's latest roll.
type RollStatus struct {
	Group string `json:"group"`
	// ID names the roll in roll report.
	ID string `json:"id,omitempty"`
	// State is absent if the group has had no roll.
	State store.RollState `json:"state,omitempty"`
	// Reason is what the roll is waiting for, or why it ended.
	Reason string `json:"reason,omitempty"`
	// By is who asked for it.
	By string `json:"by,omitempty"`
	// Why is the text of --reason, or else why the instances were outdated.
	Why string `json:"why,omitempty"`
	// Auto is true if roll.auto started it.
	Auto bool `json:"auto,omitempty"`
	// Forced is true if it replaces current instances too.
	Forced   bool `json:"forced,omitempty"`
	Rollback bool `json:"rollback,omitempty"`
	// ForAge is true if it replaces nodes only for roll.maxAge.
	ForAge bool `json:"forAge,omitempty"`
	// Strategy is refresh or blue-green.
	Strategy config.Strategy `json:"strategy,omitempty"`
	// Target is what the new instances run.
	Target string `json:"target,omitempty"`
	// To is the target's first launch template.
	To Template `json:"to,omitzero"`
	// From is what most of the outdated instances ran.
	From string `json:"from,omitempty"`
	// Previous is what a rollback goes to.
	Previous Template `json:"previous,omitzero"`
	// NoRollback is why there can be no rollback.
	NoRollback string `json:"noRollback,omitempty"`
	// Good is the last version that is known to work.
	Good Template `json:"good,omitzero"`
	// Total counts the instances to replace.
	Total int `json:"total"`
	// Replaced counts the old instances that have terminated.
	Replaced int `json:"replaced"`
	// Remaining names the old instances that are still in service.
	Remaining []string `json:"remaining,omitempty"`
	// Leaving names the old instances that have left service but are still running.
	Leaving []string `json:"leaving,omitempty"`
	// Kept counts the old nodes that a blue-green roll has drained and keeps for a rollback.
	Kept int `json:"kept,omitempty"`
	// BakesUntil is when the kept nodes will be terminated. It is absent until the bake time has begun.
	BakesUntil time.Time `json:"bakesUntil,omitzero"`
	// Left names the outdated instances that the roll skipped.
	Left []string `json:"left,omitempty"`
	// RemainingOmitted counts the instances that did not fit into Remaining. The next two fields do the same for
	// their lists.
	RemainingOmitted int `json:"remainingOmitted,omitempty"`
	LeavingOmitted   int `json:"leavingOmitted,omitempty"`
	LeftOmitted      int `json:"leftOmitted,omitempty"`
	// PausedFor is operator, freeze, promotion, window, or queue if it waits for other groups.
	PausedFor store.Pause `json:"pausedFor,omitempty"`
	Canary    Canary      `json:"canary,omitzero"`
	// Unhealthy is what looks wrong with the new nodes.
	Unhealthy string `json:"doubt,omitempty"`
	// Refusal is why roll.auto has not started a roll.
	Refusal string `json:"refusal,omitempty"`
	// RefreshID is the id of its latest instance refresh.
	RefreshID string    `json:"refreshId,omitempty"`
	QueuedAt  time.Time `json:"queuedAt,omitzero"`
	// Since is when it began, or was last resumed after a failure.
	Since   time.Time `json:"since,omitzero"`
	EndedAt time.Time `json:"endedAt,omitzero"`
	// SecondsLeft is an estimate from the pace so far. It is absent until there is one.
	SecondsLeft float64 `json:"secondsLeft,omitempty"`
}

// Template is one numbered version of a launch template.
type Template struct {
	ID      string `json:"id"`
	Version string `json:"version"`
}

func (t Template) String() string { return store.TemplateVersion(t).String() }

// Canary is the first part of a roll.
type Canary struct {
	// Size counts the old nodes that it replaces.
	Size int `json:"size"`
	// OutAt is when those old nodes were first seen to be out of service.
	OutAt time.Time `json:"outAt,omitzero"`
	// Until is when the canary time ends. It is absent with manual promotion.
	Until time.Time `json:"until,omitzero"`
	// Pods is the highest number of pods that were Ready on the canary nodes at once, not counting DaemonSets.
	Pods   int  `json:"pods"`
	Passed bool `json:"passed,omitempty"`
}

// IsOut reports whether the canary is being watched.
func (c Canary) IsOut() bool { return !c.OutAt.IsZero() && !c.Passed }

// Evidence says what the canary has shown, or "" if it is not out yet.
func (c Canary) Evidence() string { return store.Canary{OutAt: c.OutAt, Pods: c.Pods}.Evidence() }

// StatusOf is the stored roll as users see it.
func StatusOf(group string, r store.Roll, now time.Time) RollStatus {
	c := r.Canary
	status := RollStatus{
		Group: group, State: r.State, Reason: r.Reason, By: r.By, Why: r.Why, Auto: r.Auto, Forced: r.Forced, Rollback: r.Rollback,
		ForAge: r.IsForAge,
		Target: r.Target, To: Template(r.To), From: r.From, Previous: Template(r.Previous), NoRollback: r.NoRollback, Good: Template(r.Good),
		Total: r.Total, Replaced: r.Gone(), Remaining: r.Remaining, Leaving: r.Leaving, Left: r.Left,
		RemainingOmitted: r.RemainingOmitted, LeavingOmitted: r.LeavingOmitted, LeftOmitted: r.LeftOmitted,
		PausedFor: r.PausedFor, Canary: Canary{Size: c.Size, OutAt: c.OutAt, Until: c.Until, Pods: c.Pods, Passed: c.Passed},
		Unhealthy: r.Unhealthy, Refusal: r.Refusal, RefreshID: r.RefreshID,
		QueuedAt: r.QueuedAt, Since: r.Since, EndedAt: r.EndedAt, SecondsLeft: timeLeft(r, now).Round(time.Second).Seconds(),
	}
	if r.State != "" {
		status.ID = store.RollID(group, r.QueuedAt)
	}
	if r.IsBlueGreen {
		status.Strategy, status.BakesUntil = config.BlueGreen, r.BakesUntil
	} else if r.State != "" {
		status.Strategy = config.Refresh
	}
	if r.State.IsUnderWay() || r.State == store.Failed {
		status.Kept = r.Kept
	}
	return status
}

// timeLeft estimates the remaining time from the pace of the latest refresh, without the canary time. It returns
// zero if there is no estimate.
func timeLeft(roll store.Roll, now time.Time) time.Duration {
	if !roll.BakesUntil.IsZero() {
		return max(time.Second, roll.BakesUntil.Sub(now))
	}
	canary, gone := roll.Canary, time.Duration(roll.Gone())
	isAfterPromotion := roll.Continues && canary.Passed && roll.Gone() > canary.Size
	hasNoPace := gone == 0 || (roll.Continues && !isAfterPromotion)
	if !roll.State.IsActive() || hasNoPace || roll.Gone() == roll.Total {
		return 0
	}
	each := (now.Sub(roll.Since) - max(0, canary.Until.Sub(canary.OutAt))) / gone
	if isAfterPromotion {
		// Leave out the time spent waiting for the promotion.
		each = now.Sub(roll.RequestedAt) / (gone - time.Duration(canary.Size))
	}
	return max(time.Second, each*(time.Duration(roll.Total)-gone))
}

// PastRoll is one run of a roll. A roll that failed and was resumed has two runs.
type PastRoll struct {
	ID       string          `json:"id"`
	Group    string          `json:"group"`
	By       string          `json:"by"`
	Why      string          `json:"why,omitempty"`
	From     string          `json:"from,omitempty"`
	To       string          `json:"to"`
	Rollback bool            `json:"rollback,omitempty"`
	State    store.RollState `json:"state"`
	Reason   string          `json:"reason,omitempty"`
	Total    int             `json:"total"`
	Replaced int             `json:"replaced"`
	QueuedAt time.Time       `json:"queuedAt"`
	// StartedAt is absent if it never left the queue.
	StartedAt time.Time `json:"startedAt,omitzero"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
}

// PastRollOf is the stored run as users see it.
func PastRollOf(p store.PastRoll) PastRoll {
	return PastRoll{
		ID: store.RollID(p.Group, p.QueuedAt), Group: p.Group, By: p.By, Why: p.Why, From: p.From, To: p.To, Rollback: p.Rollback,
		State: p.State, Reason: p.Reason, Total: p.Total, Replaced: p.Replaced, QueuedAt: p.QueuedAt, StartedAt: p.StartedAt, EndedAt: p.EndedAt,
	}
}

// Freeze is an operator's order to start nothing.
type Freeze struct {
	At     time.Time `json:"at"`
	Until  time.Time `json:"until"`
	By     string    `json:"by"`
	Reason string    `json:"reason"`
	// LiftedBy is who ended it early.
	LiftedBy string `json:"liftedBy,omitempty"`
}
