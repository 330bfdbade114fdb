// Package observer holds the functions to the twelve rules in docs/architecture.md. It knows only
// what crosses the wire and what the simulators and the cluster hold, and shares no code with the product.
package observer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
)

// The rules, by number. Outcome stands for what the user is left with, whichever rules were kept.
const (
	Outcome = iota
	ProveLive
	NoAbsence
	NamedEnding
	KeepBudgets
	Heartbeats
	Bounded
	NoGuessing
	OwnMarks
	PossibleWait
	SleepEmptyHanded
	CheckFirst
	BoundedStorage
)

// Violation is one breach of a rule.
type Violation struct {
	Rule int
	What string
}

func (v Violation) String() string {
	if v.Rule == Outcome {
		return "outcome: " + v.What
	}
	return fmt.Sprintf("rule %d: %s", v.Rule, v.What)
}

// Terms are what the configuration says.
type Terms struct {
	// Stack names the table, and begins the queues' names.
	Stack         string
	Groups        []string
	Deadline      time.Duration
	OnDeadline    string
	MaxConcurrent int
	// Allowances has the apps with no budget that are held to one. Patience is how long a missing pod is waited for.
	Allowances map[string]Allowance
	Patience   time.Duration
	// Silence is the longest that a live action may go without a heartbeat.
	Silence time.Duration
	// Volumes maps a group to the volume that follows its one member.
	Volumes map[string]string
	// Quorum has the interfaces of members of which one may be away at a time.
	Quorum []string
	// Spares lets a member's group have instances with nothing attached. Snapshots is how many are kept, if any are taken.
	Spares    bool
	Snapshots int
	// Lone are the apps with one pod, or one on each node, whose last Ready pod is not kept.
	Lone []string
	// Replicas has the apps that must be whole at rest. Jobs are the apps whose pods must be left to finish.
	Replicas map[string]int
	Jobs     []string
	// TargetGroup has the Nodes as its targets. It and their volumes are waited for until Departure has passed.
	TargetGroup string
	Departure   time.Duration
	// HasSteps is true if a user step may fail, and so stop a termination.
	HasSteps bool
	// AutoRoll is true if a roll starts with no command.
	AutoRoll bool
	// HasWindow is true if roll.window may pause a roll, which then needs another refresh.
	HasWindow bool
	// Sweep is the sweep's period.
	Sweep time.Duration
}

// Observer watches one run.
type Observer struct {
	// Ambiguous is true while a second volume has a member's tags.
	Ambiguous atomic.Bool
	// Steered is true once an operator has tried to freeze, pause, cancel or roll back, or has changed the image in mid-roll.
	Steered atomic.Bool
	// Repointed is true once a group has been pointed at another version in mid-roll.
	Repointed atomic.Bool

	terms Terms
	cloud *awssim.Cloud
	kube  kubernetes.Interface

	mu         sync.Mutex
	violations []Violation
	// doomed are the instances that die whatever the functions do.
	doomed   map[string]bool
	doomedAt time.Time
	// marked are the Nodes that have someone else's marks.
	marked map[string]bool
	// deleted maps a pod that was deleted past its budget to its instance.
	deleted map[string]loss
	// held is how many of an app's pods each node had when it first evicted one.
	held map[string]map[string]int
	// present are the instances that ran, with a Node, when their termination was completed.
	present map[string]bool
	// asleep are those that were stopped then. They shut down with nothing running.
	asleep map[string]bool
	// latecomers are those whose Node came during their termination, too shortly before its completion to be seen.
	latecomers map[string]bool
	// unready are those that had no Ready Node when their launch was completed.
	unready map[string]bool
	// lost maps a member's interface to the instance that had it when it fell ill or was doomed.
	lost map[string]loss
	// snapshots counts those of each volume since it was last attached. unsaved are the members that moved with none.
	snapshots map[string]int
	unsaved   []string
	// evictedAt and storedAt are the latest eviction and call to the table. outages are the long gaps between those calls.
	evictedAt, storedAt time.Time
	outages             [][2]time.Time
	// wasOrdered is when a function first read an order to drain the instance with no hook.
	wasOrdered map[string]time.Time
	// keptUntil is, for an instance with a local volume, when its owner stopped wanting the data.
	keptUntil map[string]time.Time
	// asked is the size that others want of each group.
	asked map[string]span
	// suspectedAt is since when each suspicion about a wait has lasted.
	suspectedAt map[Violation]time.Time
}

// New returns an observer that reads the cluster as an administrator.
func New(terms Terms, cloud *awssim.Cloud, kube kubernetes.Interface) *Observer {
	asked := map[string]span{}
	for _, group := range terms.Groups {
		size := cloud.Setup(group).Size
		asked[group] = span{size, size}
	}
	return &Observer{
		terms: terms, cloud: cloud, kube: kube,
		doomed: map[string]bool{}, marked: map[string]bool{}, deleted: map[string]loss{},
		held: map[string]map[string]int{}, present: map[string]bool{}, asleep: map[string]bool{}, unready: map[string]bool{},
		latecomers: map[string]bool{}, lost: map[string]loss{}, snapshots: map[string]int{}, storedAt: time.Now(),
		wasOrdered: map[string]time.Time{}, keptUntil: map[string]time.Time{}, asked: asked,
	}
}

func (o *Observer) lock() (unlock func()) {
	o.mu.Lock()
	return o.mu.Unlock
}

// breach is called under the lock.
func (o *Observer) breach(rule int, what string) {
	if v := (Violation{rule, what}); !slices.Contains(o.violations, v) {
		o.violations = append(o.violations, v)
	}
}

// Breaches are the violations seen so far, without those that only the end of a run can show.
func (o *Observer) Breaches() []Violation {
	defer o.lock()()
	return slices.Clone(o.violations)
}

// Doom says that Spot is about to reclaim the instance, or that it is about to crash or be released.
func (o *Observer) Doom(instance string) {
	defer o.lock()()
	o.doomed[instance], o.doomedAt = true, time.Now()
	o.lose(instance)
}

// slack is how old a reading may be on which a function acts, when every call in between is retried.
func (o *Observer) slack() time.Duration { return max(o.terms.Sweep, 15*time.Second) }

// wasTold reports whether an alert of that kind about the instance or group has been sent.
func (o *Observer) wasTold(kind, about string) bool { return o.timesTold(kind, about) > 0 }

func (o *Observer) timesTold(kind, about string) (times int) {
	for _, n := range o.cloud.Notifications(o.terms.Stack + "-alerts") {
		if n.Tells(kind, about) {
			times++
		}
	}
	return times
}

type proofsKey struct{}

// Invocation gives each invocation its own proofs: the instances for which its heartbeats have succeeded.
func Invocation(invoke awssim.Invoker) awssim.Invoker {
	return func(ctx context.Context, payload []byte, trace string) ([]byte, error) {
		return invoke(context.WithValue(ctx, proofsKey{}, map[string]bool{}), payload, trace)
	}
}

// ordered holds the instances whose orders to drain have been read.
const ordered = "ordered "

// isProved is used under the lock. An order is proof only for an instance that is in service or in Standby, or was a moment ago.
func (o *Observer) isProved(in *http.Request, instance awssim.Instance) bool {
	return proofs(in)[instance.ID] || o.doomed[instance.ID] || (proofs(in)[ordered+instance.ID] && instance.Lifecycle != "")
}

// noteOrders takes every stored order to drain that is in the table's answer for a proof of this invocation.
func (o *Observer) noteOrders(in *http.Request, response *http.Response) {
	var answer struct {
		Item  awssim.Item
		Items []awssim.Item
	}
	body := wire.Copy(&response.Body)
	if !bytes.Contains(body, []byte(`"replacement"`)) || json.Unmarshal(body, &answer) != nil {
		return
	}
	for _, item := range append(answer.Items, answer.Item) {
		doc := read(item)
		mayDrain := doc.State == "draining" || (doc.State == "queued" && doc.Cause == "drain")
		if item["kind"]["S"] == "replacement" && mayDrain {
			proofs(in)[ordered+doc.Instance], o.wasOrdered[doc.Instance] = true, cmp.Or(o.wasOrdered[doc.Instance], time.Now())
		}
	}
}

// proofs is used under the lock.
func proofs(in *http.Request) map[string]bool {
	return in.Context().Value(proofsKey{}).(map[string]bool)
}

// isOverdue reports whether the instance's termination can have reached its deadline.
func (o *Observer) isOverdue(instance string, at time.Time) bool {
	if since, isOrdered := o.wasOrdered[instance]; isOrdered && at.Sub(since) >= o.terms.Deadline {
		return true
	}
	return slices.ContainsFunc(o.cloud.Actions(), func(a awssim.Action) bool {
		return a.Instance == instance && a.Transition == awssim.Terminating && at.Sub(a.Began) >= o.terms.Deadline
	})
}
