package store

import (
	"slices"
	"strings"
	"time"
)

// Intervention is something that an operator did to an action.
type Intervention struct {
	At   time.Time `json:"at"`
	By   string    `json:"by"`
	What string    `json:"what"`
}

// WasReleasedSince reports whether an operator has used drainctl release since then.
func (r *Record) WasReleasedSince(since time.Time) bool {
	return slices.ContainsFunc(r.Interventions, func(i Intervention) bool { return i.What == string(Released) && !i.At.Before(since) })
}

// Next says when a held action's time is up, and what happens then.
func (r *Record) Next() (at time.Time, then string) {
	switch now := time.Now(); {
	case !r.ReclaimAt.IsZero():
		return r.ReclaimAt, "Spot reclaims it"
	case !r.Drain.DeadAt.IsZero() && (!r.Drain.DeadlineAt.After(now) || r.Drain.DeadAt.Before(r.Drain.Deadline())):
		return r.Drain.DeadAt, "it goes as a dead node"
	case r.Drain.DeadlineAt.After(now) && r.Drain.PausedAt.IsZero() && r.Drain.FailedStep == "":
		return r.Drain.DeadlineAt, r.Drain.OnDeadline
	case r.Launch.HeldUntil.After(now) && r.Step == "judge":
		return r.Launch.HeldUntil, "it stops waiting for a verdict"
	case r.Launch.GateUntil.After(now):
		return r.Launch.GateUntil, "launch.readyTimeout ends"
	case r.IsVoluntary():
		return time.Time{}, ""
	default:
		return r.Limit, "the hook expires"
	}
}

// IsStuck reports whether a held action is unlikely to end without an operator. It does not depend on an alert
// having been delivered, since the stuck alarm is the backup for lost alerts.
func (r *Record) IsStuck() bool {
	const patience = 5 * time.Minute
	overdue := !r.Drain.DeadlineAt.IsZero() && time.Now().After(r.Drain.Deadline())
	failing := !r.FailingSince.IsZero() && time.Since(r.FailingSince) > patience
	alerted := slices.ContainsFunc(r.Announced, func(topic string) bool {
		kind, _, _ := strings.Cut(strings.TrimPrefix(topic, "alert:"), "#")
		return slices.Contains([]string{"stuck", "step-failed", "would-delete", "quorum", "attach-waiting", "attach-refused"}, kind)
	})
	return r.IsHeld() && (r.Drain.IsBlocked() || r.Launch.Refused || overdue || failing || alerted)
}

// Obstacle names, in a few words, the first thing that keeps a pod on the node, or the step that has failed.
func (r *Record) Obstacle() string {
	switch d := r.Drain; {
	case d.FailedStep != "":
		return d.FailedStep
	case len(d.Blockers) == 0:
		return ""
	case len(d.Blockers[0].Budgets) > 0:
		return "budget " + d.Blockers[0].Budgets[0]
	default:
		return "pod " + d.Blockers[0].Pod
	}
}
