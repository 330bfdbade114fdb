package store

import (
	"time"

	"github.com/asg-drainer/asg-drainer/internal/drainstate"
)

// Drain is the part of a record that belongs to a termination. Each embedded part has one owner,
// which is given that part alone.
type Drain struct {
	drainstate.Progress
	TurnState
	UserStepState
	BalancerState

	Blockers []drainstate.Blocker `json:"blockers,omitempty"`
	// Unrecovered are the evicted workloads that were short of Ready pods when last checked.
	Unrecovered []drainstate.Blocker `json:"unrecovered,omitempty"`
	// DeadlineAt is set at the node's first turn. It moves when an operator extends it or a pause ends, and a failed
	// user step clears it.
	DeadlineAt time.Time `json:"deadlineAt,omitzero"`
	// The node's timers are paused from PausedAt until ResumedAt, while it waits for earlier nodes or for room.
	PausedAt  time.Time `json:"pausedAt,omitzero"`
	ResumedAt time.Time `json:"resumedAt,omitzero"`
	// Accepted are the risks accepted by drainctl retry, or by the roll or replacement that chose the instance.
	Accepted drainstate.Consent `json:"accepted,omitzero"`
	// Frozen is true during a freeze, and keeps the timers paused.
	Frozen bool `json:"frozen,omitempty"`
	// FinishingAt is when the node was last seen to wait only for pods that are left to finish.
	FinishingAt time.Time `json:"finishingAt,omitzero"`
	// RoomSince is when a pod was first kept for a node that was still booting.
	RoomSince   time.Time `json:"roomSince,omitzero"`
	OnDeadline  string    `json:"onDeadline,omitempty"`
	SilentSince time.Time `json:"silentSince,omitzero"`
	// DeadAt is when a node that still has not reported is treated as dead.
	DeadAt         time.Time `json:"deadAt,omitzero"`
	EmptiedAt      time.Time `json:"emptiedAt,omitzero"`
	ClusterDeleted bool      `json:"clusterDeleted,omitempty"`
	CleanedUp      bool      `json:"cleanedUp,omitempty"`
	// DaemonsSince is when the wait for the DaemonSet pods began. DaemonsStopped is true once it is over.
	DaemonsSince   time.Time `json:"daemonsSince,omitzero"`
	DaemonsStopped bool      `json:"daemonsStopped,omitempty"`
	// APIDownSince is when calls to the cluster began to fail. Undrained is true if a control-plane node was
	// terminated without a drain for that reason.
	APIDownSince time.Time `json:"apiDownSince,omitzero"`
	Undrained    bool      `json:"undrained,omitempty"`
	// OffAt is when EC2 was first seen to confirm that the instance is off.
	OffAt time.Time `json:"offAt,omitzero"`
	// Uncordon is true if a node that was retained after a failed step should be uncordoned.
	Uncordon bool `json:"uncordon,omitempty"`
	// Unreported is a roll failure that has not been sent to the replacer yet.
	Unreported RollFailure `json:"unreported,omitzero"`
}

// blockerPatience is how long a blocker that is expected to clear may last before the drain counts as blocked.
const blockerPatience = 10 * time.Minute

// IsBlocked reports whether the node has given up its turn because of a blocker that is not expected to clear by
// itself.
func (d Drain) IsBlocked() bool {
	isOverdue := len(d.Turns) == 0 || min(time.Since(d.Turns[0].From), time.Since(d.ResumedAt)) > blockerPatience
	// Each retry of a webhook may queue for a turn, and that pause must not start the count again.
	isOverdue = isOverdue || d.LastRefusal.Sub(d.FirstRefusal) > blockerPatience
	mayClear := drainstate.AreFinishing(d.Blockers) || (drainstate.AreExpected(d.Blockers) && !isOverdue)
	return d.Yielded && !d.Frozen && !mayClear
}

// Deadline is DeadlineAt, moved by the pause that is under way.
func (d Drain) Deadline() time.Time {
	if !d.PausedAt.IsZero() && d.PausedAt.Before(d.DeadlineAt) {
		return d.DeadlineAt.Add(time.Since(d.PausedAt))
	}
	return d.DeadlineAt
}

// Pause stops the node's timers, or lets them go on.
func (d *Drain) Pause(paused bool) {
	switch {
	case paused && d.PausedAt.IsZero():
		d.PausedAt = time.Now()
	case !paused && !d.PausedAt.IsZero() && !d.Frozen:
		d.DeadlineAt, d.PausedAt, d.ResumedAt = d.Deadline(), time.Time{}, time.Now()
	}
}

// Freeze pauses the node's timers as of the start of the freeze, since the node may have been parked at the time.
func (d *Drain) Freeze(since time.Time) {
	d.Frozen = true
	if !d.PausedAt.IsZero() {
		return
	}
	d.PausedAt = since
	if since.Before(d.ResumedAt) {
		d.PausedAt = d.ResumedAt
	}
}

// Thaw lets the timers of a frozen node go on.
func (d *Drain) Thaw() {
	if d.Frozen {
		d.Frozen = false
		d.Pause(false)
	}
}

// Unpaused is how long the timers have run since the last pause.
func (d Drain) Unpaused() time.Duration {
	if !d.PausedAt.IsZero() {
		return 0
	}
	return time.Since(d.ResumedAt)
}

// TurnState belongs to the package turn.
type TurnState struct {
	// Yielded is true from when a stalled node gives up its turn until it could use another.
	Yielded bool `json:"yielded,omitempty"`
	// Turns are the times during which the node had permission to evict.
	Turns []Turn `json:"turns,omitempty"`
	// PacedSince is when the earliest turn that this node has seen began, whether its own or another node's. A pod created
	// since then may replace an evicted pod, even after that turn has ended.
	PacedSince time.Time `json:"pacedSince,omitzero"`
	// Number counts the nodes that had asked for a turn when this one first did.
	Number int `json:"number,omitempty"`
}

// Turn is one period in which the node had permission to evict.
type Turn struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until,omitzero"`
}

// UserStepState belongs to the package userstep.
type UserStepState struct {
	// UserSteps are keyed by phase and name. StepsOver is true once no more will run.
	UserSteps map[string]UserStep `json:"userSteps,omitempty"`
	StepsOver bool                `json:"stepsOver,omitempty"`
	// FailedStep is the key of the failed step that holds the instance until an operator retries it.
	FailedStep string `json:"failedStep,omitempty"`
}

// RetryStep forgets the failure, so that the step runs again.
func (s *UserStepState) RetryStep() {
	delete(s.UserSteps, s.FailedStep)
	s.FailedStep = ""
}

// UserStep is one run of one of the user's steps.
type UserStep struct {
	StartedAt time.Time `json:"startedAt"`
	SentAt    time.Time `json:"sentAt,omitzero"`
	CommandID string    `json:"commandId,omitempty"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
	Failure   string    `json:"failure,omitempty"`
}

// BalancerState belongs to the package balancer.
type BalancerState struct {
	// ExcludedAt is when the node began to leave its load balancers.
	ExcludedAt time.Time `json:"excludedAt,omitzero"`
	// FailingSince is when the reads of the emptied node's target groups began to fail, if the last one did.
	FailingSince time.Time `json:"targetsFailingSince,omitzero"`
	// IncludedAt is read only from records that an older release wrote. See Table.IncludedAt.
	IncludedAt time.Time `json:"includedAt,omitzero"`
}
