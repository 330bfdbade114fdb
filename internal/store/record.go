package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/event"
)

// retention is how long a record stays after its last write.
const retention = 30 * 24 * time.Hour

// Outcome names the way an action ended.
type Outcome string

// Only Drained claims that the pods left cleanly.
const (
	Drained     Outcome = "drained"
	AlreadyGone Outcome = "already-gone"
	NeverJoined Outcome = "never-joined"
	DeadNode    Outcome = "dead-node"
	Forced      Outcome = "forced"
	DataLost    Outcome = "data-lost"
	Retained    Outcome = "retained"
	Released    Outcome = "released"
	Expired     Outcome = "expired"
	// Withdrawn is a drain with no hook that was stopped or undone.
	Withdrawn Outcome = "withdrawn"
)

// The endings of a launch, besides Released and Expired.
const (
	Ready     Outcome = "ready"
	Passed    Outcome = "passed"
	NotReady  Outcome = "not-ready"
	Abandoned Outcome = "abandoned"
)

// IsUnclean reports whether a termination ended without the drain that it should have had.
func (o Outcome) IsUnclean() bool { return o == Forced || o == Retained || o == Expired }

// IsLetIn reports whether a launch ended with the instance being let through its hook.
func (o Outcome) IsLetIn() bool { return o == Ready || o == Passed }

// Record is the state of one instance's latest pass through one hook.
type Record struct {
	Revision Revision `json:"-"`

	InstanceID  string           `json:"instance"`
	Group       string           `json:"group"`
	Transition  event.Transition `json:"transition"`
	Token       string           `json:"token,omitempty"`
	Origin      string           `json:"origin,omitempty"`
	Destination string           `json:"destination,omitempty"`
	StartedAt   time.Time        `json:"startedAt"`
	HeartbeatAt time.Time        `json:"heartbeatAt,omitzero"`
	// ReplacesRoot tells a reboot with a new root volume from a return from Standby, which has the same Origin.
	ReplacesRoot bool `json:"replacesRoot,omitempty"`
	// ReclaimAt is when Spot takes the instance. Hookless is true until its hook has fired too.
	ReclaimAt time.Time `json:"reclaimAt,omitzero"`
	Hookless  bool      `json:"hookless,omitempty"`
	// OrderedAt identifies the replacement's Order that created the record, and Stays is copied from that Order.
	OrderedAt time.Time `json:"orderedAt,omitzero"`
	Stays     bool      `json:"stays,omitempty"`
	// DrainedAt is when the ordered drain finished. It is set if the record later continued under the termination
	// hook.
	DrainedAt time.Time `json:"drainedAt,omitzero"`

	// Limit is when the hook ends the action whatever we do.
	Limit         time.Time      `json:"limit,omitzero"`
	Interventions []Intervention `json:"interventions,omitempty"`

	// Owner is the id of the one message that carries this action. Empty leaves it to the sweep.
	Owner  string    `json:"owner,omitempty"`
	Lease  Lease     `json:"lease,omitzero"`
	WakeAt time.Time `json:"wakeAt,omitzero"`

	// Steps are the steps reached so far, each with the time that it first began.
	Steps        []StepStart `json:"steps,omitempty"`
	Step         string      `json:"step,omitempty"`
	Waiting      string      `json:"waiting,omitempty"`
	FailingSince time.Time   `json:"failingSince,omitzero"`
	// Announced are the Events and alerts already sent, each of which goes out once.
	Announced []string `json:"announced,omitempty"`

	// Outcome is stored before the action is completed and EndedAt after, so that a crash in between does not lose
	// the outcome. ClosedAt is set once the steps that follow completion have run.
	Outcome  Outcome   `json:"outcome,omitempty"`
	Detail   string    `json:"detail,omitempty"`
	Abandon  bool      `json:"abandon,omitempty"`
	EndedAt  time.Time `json:"endedAt,omitzero"`
	ClosedAt time.Time `json:"closedAt,omitzero"`

	Node    Node    `json:"node,omitzero"`
	Machine Machine `json:"machine,omitzero"`
	Drain   Drain   `json:"drain,omitzero"`
	Launch  Launch  `json:"launch,omitzero"`
	Omitted Omitted `json:"omitted,omitzero"`
}

// Launch is the part of a record that belongs to a launch.
type Launch struct {
	// Unfit is what kept the Node from service when its time ran out.
	Unfit     string    `json:"unfit,omitempty"`
	GateUntil time.Time `json:"gateUntil,omitzero"`
	// HeldUntil bounds the wait of a fit instance for a verdict on its roll.
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// FreeAt is when the attachments' previous holder was seen to be off. The attach timeout counts from then.
	FreeAt time.Time `json:"freeAt,omitzero"`
	// Asked are the items whose attachment EC2 has accepted, and Attached the whole set once it is.
	Asked    []string `json:"asked,omitempty"`
	Attached []string `json:"attached,omitempty"`
	Refused  bool     `json:"refused,omitempty"`
}

// Lease is an invocation's hold on an item.
type Lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// CompleteStep is the step that completes the lifecycle action. Its lease is never revoked: that could not stop
// the call, and would lose the outcome.
const CompleteStep = "complete"

// Interrupt makes an invocation that is at work start again from the record, once this has been stored.
// One that is completing the action keeps its lease, so the next has to wait for that to run out.
func (r *Record) Interrupt() {
	if r.Step != CompleteStep {
		r.Lease = Lease{}
	}
}

// StepStart is when a step first began.
type StepStart struct {
	Name string    `json:"name"`
	At   time.Time `json:"at"`
}

// Node identifies the instance's Kubernetes Node.
type Node struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Machine is what the instance ran, for reports.
type Machine struct {
	Image   string `json:"image,omitempty"`
	Zone    string `json:"zone,omitempty"`
	Kubelet string `json:"kubelet,omitempty"`
}

// IsOpen reports whether the record exists and has work left.
func (r *Record) IsOpen() bool { return r.InstanceID != "" && r.ClosedAt.IsZero() }

// IsHeld reports whether the action has yet to end.
func (r *Record) IsHeld() bool { return r.IsOpen() && r.EndedAt.IsZero() }

// IsVoluntary reports whether the instance is being drained only because we ordered it, so that nothing forces it
// to terminate.
func (r *Record) IsVoluntary() bool {
	return r.Hookless && !r.OrderedAt.IsZero() && r.ReclaimAt.IsZero()
}

// IsReclaimDue reports whether Spot is about to take the instance. That stays true after its drain has ended.
func (r *Record) IsReclaimDue() bool { return r.IsOpen() && !r.ReclaimAt.IsZero() }

// Returns reports whether a terminating instance comes back: from a warm pool, or with a new root volume.
func (r *Record) Returns() bool { return r.Destination != "" && r.Destination != "EC2" }

// Began returns when the step first began, or the zero time.
func (r *Record) Began(step string) time.Time {
	for _, start := range r.Steps {
		if start.Name == step {
			return start.At
		}
	}
	return time.Time{}
}

// Clone returns a copy that shares no memory with r.
func (r *Record) Clone() (Record, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return Record{}, err
	}
	clone := Record{Revision: r.Revision}
	return clone, json.Unmarshal(body, &clone)
}

// Record returns an instance's record, or the zero Record if it has none.
func (t *Table) Record(ctx context.Context, transition event.Transition, instanceID string) (Record, error) {
	it, err := t.get(ctx, key{transition.Short(), instanceID})
	if err != nil {
		return Record{}, err
	}
	return decodeRecord(it)
}

// PutRecord stores r and advances its revision, or returns ErrConflict.
func (t *Table) PutRecord(ctx context.Context, r *Record) error {
	body, err := json.Marshal(r.bounded())
	if err != nil {
		return err
	}
	it := item{body: body, open: r.IsOpen(), expires: time.Now().Add(retention)}
	return t.put(ctx, key{r.Transition.Short(), r.InstanceID}, &r.Revision, it)
}

// OpenRecords lists the records that have work left. The list can be a moment out of date.
func (t *Table) OpenRecords(ctx context.Context, transition event.Transition) ([]Record, error) {
	return decodeRecords(t.list(ctx, transition.Short(), true))
}

// AllRecords lists the finished records too.
func (t *Table) AllRecords(ctx context.Context, transition event.Transition) ([]Record, error) {
	return decodeRecords(t.list(ctx, transition.Short(), false))
}

// SomeRecords lists about 2 MB of all records. They are in the order of their instances' ids, and so a fair sample.
func (t *Table) SomeRecords(ctx context.Context, transition event.Transition) ([]Record, error) {
	return decodeRecords(t.listPages(ctx, transition.Short(), false, 2))
}

func decodeRecords(items []item, err error) ([]Record, error) {
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(items))
	for i, it := range items {
		if records[i], err = decodeRecord(it); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func decodeRecord(it item) (Record, error) {
	record, err := decode[Record](it)
	record.Revision = it.revision
	return record, err
}
