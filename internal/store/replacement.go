package store

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/drainstate"
)

// Cause is why an instance is chosen.
type Cause string

// ForDrain is drainctl drain, which launches and terminates nothing. ForUndo is never stored: it is used in the
// safety check before an undo terminates the new instance.
const (
	ForOperator  Cause = "operator"
	ForNotice    Cause = "notice"
	ForRepair    Cause = "repair"
	ForRestore   Cause = "restore"
	ForRoll      Cause = "roll"
	ForDrain     Cause = "drain"
	ForRehearsal Cause = "rehearsal"
	ForUndo      Cause = "undo"
)

// Way is how the new instance is launched.
type Way string

const (
	// OldFirst terminates the old instance, and the group then launches another.
	OldFirst Way = "old-first"
	// ByStandby puts the old instance into Standby, and the group launches another.
	ByStandby Way = "standby"
	// ByLaunch adds an instance, and takes the old one out of the desired capacity once that serves.
	ByLaunch Way = "launch"
)

// Stage is where a replacement stands.
type Stage string

// A replacement goes through the first seven stages in order, skipping those that its Way does not need.
const (
	InLine       Stage = "queued"
	Launching    Stage = "launching"
	Booting      Stage = "booting"
	SettingAside Stage = "setting-aside"
	Draining     Stage = "draining"
	Kept         Stage = "kept"
	Terminating  Stage = "terminating"
	Undoing      Stage = "undoing"

	// These stages wait for an operator. Emptied and Halted belong to drainctl drain. InStandby is an undo that
	// the group's size limits prevent.
	Emptied   Stage = "drained"
	Halted    Stage = "stopped"
	InStandby Stage = "stuck-in-standby"

	Replaced    Stage = "succeeded"
	NotReplaced Stage = "failed"
	CalledOff   Stage = "cancelled"
)

// IsOpen reports whether a replacement in that stage exists and has yet to end.
func (s Stage) IsOpen() bool { return s != "" && s != Replaced && s != NotReplaced && s != CalledOff }

// IsAtWork reports whether a replacement in that stage makes progress without an operator.
func (s Stage) IsAtWork() bool { return s.IsOpen() && s != Emptied && s != Halted && s != InStandby }

// Replacement is the latest order to replace or drain one instance.
type Replacement struct {
	Revision Revision `json:"-"`

	InstanceID string `json:"instance"`
	Node       string `json:"node,omitempty"`
	Group      string `json:"group"`
	Zone       string `json:"zone,omitempty"`
	Cause      Cause  `json:"cause"`
	By         string `json:"by"`
	// Roll identifies the blue-green roll that ordered the replacement, by its QueuedAt. It is zero for other
	// replacements.
	Roll time.Time `json:"roll,omitzero"`
	// Batch is shared by the orders that stop together.
	Batch string `json:"batch,omitempty"`
	// Accepted are the risks that the command's flags accepted for the drain.
	Accepted drainstate.Consent `json:"accepted,omitzero"`
	AskedAt  time.Time          `json:"askedAt"`
	// CancelledBy has asked for it to be undone.
	CancelledBy string `json:"cancelledBy,omitempty"`

	Stage Stage `json:"state"`
	// StageAt is when it entered its stage.
	StageAt time.Time `json:"stageAt,omitzero"`
	// Reason is what it waits for, or why it ended as it did.
	Reason string `json:"reason,omitempty"`
	// Failure is why it is being undone, unless it was cancelled.
	Failure string `json:"failure,omitempty"`
	// Blame is what the failure is attributed to.
	Blame Blame `json:"blame,omitempty"`
	// LaunchFailure is why Auto Scaling's last launch failed. It is set while there is no new instance.
	LaunchFailure string `json:"launchFailure,omitempty"`
	// IsPassedOver is true once the drain has been blocked. The roll then continues with other nodes.
	IsPassedOver bool `json:"passedOver,omitempty"`
	// HasSentBack is true once an undo has ordered a drain of the new node.
	HasSentBack bool      `json:"sentBack,omitempty"`
	Paged       Latch     `json:"paged,omitempty"`
	Way         Way       `json:"way,omitempty"`
	BeganAt     time.Time `json:"beganAt,omitzero"`
	NewID       string    `json:"new,omitempty"`
	// Warm lists the instances that were in the warm pool at the start. A running warm instance keeps its launch
	// time when it enters service, so its age does not show that it is new.
	Warm []string `json:"warm,omitempty"`
	// EarlierNew is the new instance that the undo of this instance's previous order terminated. A description that still
	// counts it has a desired capacity that is one too high.
	EarlierNew string `json:"earlierNew,omitempty"`

	// BusyUntil is set while one invocation makes this replacement's calls. No other may decide on it meanwhile, or a
	// slow call could take effect after the replacement has ended.
	BusyUntil time.Time `json:"busyUntil,omitzero"`

	// Each field below is stored before the call that it records.

	// Token makes the launch safe to repeat.
	Token string `json:"token,omitempty"`
	// HoldsExtra is true while the desired capacity may include an instance that we added. SizeBefore is the
	// capacity without it.
	HoldsExtra bool `json:"holdsExtra,omitempty"`
	SizeBefore int  `json:"sizeBefore,omitempty"`
	// RaisedAt is when we asked to add one to the desired capacity, by a launch or by taking the old instance out of Standby.
	RaisedAt time.Time `json:"raisedAt,omitzero"`
	// HoldsZones is true while we have the group's AZRebalance process suspended.
	HoldsZones bool `json:"holdsZones,omitempty"`
	// IsMarked is true while the Nodes may have our scale-down-disabled or our taint.
	IsMarked bool `json:"marked,omitempty"`
	// MarkedNew lists the new instances that were marked. An earlier one may still exist, as in a warm pool.
	MarkedNew []string `json:"markedNew,omitempty"`
	// AsideAt is set while the old instance may be in Standby.
	AsideAt time.Time `json:"asideAt,omitzero"`
	// DrainAt is set while the old Node may be cordoned. It identifies the Order that the drainer acts on.
	DrainAt time.Time `json:"drainAt,omitzero"`
	// CalledAt is when the order was last sent to the drainer.
	CalledAt time.Time `json:"calledAt,omitzero"`
	// TerminatedAt is the latest try at a termination: of the new instance in an undo, and otherwise of the old one.
	TerminatedAt time.Time `json:"terminatedAt,omitzero"`

	Rehearsal *Rehearsal `json:"rehearsal,omitempty"`
}

// IsOpen reports whether the replacement exists and has yet to end.
func (r Replacement) IsOpen() bool { return r.Stage.IsOpen() }

// IsOfRoll reports whether a blue-green roll owns the replacement. The roll then decides when it continues or is
// undone.
func (r Replacement) IsOfRoll() bool { return !r.Roll.IsZero() }

// Chosen is the instance that TerminatedAt is about.
func (r Replacement) Chosen() string {
	if r.Failure != "" || r.CancelledBy != "" || r.Cause == ForRehearsal {
		return r.NewID
	}
	return r.InstanceID
}

func (r Replacement) String() string {
	switch r.Cause {
	case ForRehearsal:
		return r.InstanceID
	case ForDrain:
		return "the drain of " + r.InstanceID
	}
	return "the replacement of " + r.InstanceID
}

const replacementKind = "replacement"

// Replacement returns the instance's latest replacement, or the zero Replacement.
func (t *Table) Replacement(ctx context.Context, instanceID string) (Replacement, error) {
	it, err := t.get(ctx, key{replacementKind, instanceID})
	if err != nil {
		return Replacement{}, err
	}
	return decodeReplacement(it)
}

// Replacements lists the replacements of the last 30 days, oldest first. It must not miss any, so it avoids the
// index, which can lag.
func (t *Table) Replacements(ctx context.Context) ([]Replacement, error) {
	items, err := t.list(ctx, replacementKind, false)
	all := make([]Replacement, len(items))
	for i, it := range items {
		if all[i], err = decodeReplacement(it); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(all, func(a, b Replacement) int { return a.AskedAt.Compare(b.AskedAt) })
	return all, err
}

// OpenReplacements lists those that have yet to end.
func (t *Table) OpenReplacements(ctx context.Context) ([]Replacement, error) {
	all, err := t.Replacements(ctx)
	return slices.DeleteFunc(all, func(r Replacement) bool { return !r.IsOpen() }), err
}

// PutReplacement stores r and advances its revision, or returns ErrConflict.
func (t *Table) PutReplacement(ctx context.Context, r *Replacement) error {
	r.Reason, r.Failure = clip.Text(clip.Line(r.Reason), maxReason), clip.Text(clip.Line(r.Failure), maxReason)
	r.By, r.CancelledBy, r.Node = clip.Text(r.By, kb), clip.Text(r.CancelledBy, kb), clip.Text(r.Node, 253)
	r.LaunchFailure = clip.Text(clip.Line(r.LaunchFailure), kb)
	r.Warm, _ = clip.First(r.Warm, 48*kb)
	r.MarkedNew, _ = clip.First(r.MarkedNew, 2*kb)
	body, err := json.Marshal(r)
	if err != nil {
		return err
	}
	it := item{body: body, expires: time.Now().Add(retention)}
	if r.IsOpen() {
		// A drained node may be kept for months, and only this item records that its marks are ours.
		it.expires = inAYear()
	}
	return t.put(ctx, key{replacementKind, r.InstanceID}, &r.Revision, it)
}

// YieldsToRoll reports whether a roll may replace the instance in place of this order, which has yet to begin.
func (r Replacement) YieldsToRoll() bool {
	return r.Stage == InLine && (r.Cause == ForOperator || (r.Cause == ForNotice && !bool(r.Paged)))
}

// Enqueue stores a new order, unless the instance already has an open one. There are two exceptions. A restore
// replaces any other order, since the instance's volumes no longer belong to its member. A roll replaces an order
// that yields to it.
func (t *Table) Enqueue(ctx context.Context, order Replacement) (isNew bool, err error) {
	for {
		earlier, err := t.Replacement(ctx, order.InstanceID)
		takesItsPlace := (order.Cause == ForRestore && earlier.Cause != ForRestore) || (order.IsOfRoll() && earlier.YieldsToRoll())
		if err != nil || (earlier.IsOpen() && !takesItsPlace) {
			return false, err
		}
		if earlier.Stage != Replaced && !earlier.TerminatedAt.IsZero() {
			order.EarlierNew = earlier.NewID
		}
		order.Revision, order.Stage, order.AskedAt, order.StageAt = earlier.Revision, InLine, time.Now(), time.Now()
		if err := t.PutReplacement(ctx, &order); !errors.Is(err, ErrConflict) {
			return err == nil, err
		}
	}
}

// UpdateReplacement changes an open replacement atomically, and returns it as it then is.
func (t *Table) UpdateReplacement(ctx context.Context, instanceID string, change func(*Replacement)) (Replacement, error) {
	for {
		r, err := t.Replacement(ctx, instanceID)
		if err != nil || !r.IsOpen() {
			return r, err
		}
		change(&r)
		if err := t.PutReplacement(ctx, &r); !errors.Is(err, ErrConflict) {
			return r, err
		}
	}
}

func decodeReplacement(it item) (Replacement, error) {
	if it.format == 1 {
		return decodeFormat1Replacement(it)
	}
	r, err := decode[Replacement](it)
	r.Revision = it.revision
	return r, err
}
