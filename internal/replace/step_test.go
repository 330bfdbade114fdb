package replace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/choice"
	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// world is a group that does at once what it is asked, and a drainer that does the same.
type world struct {
	settings config.Group
	group    asg.Group
	item     store.Replacement
	now      time.Time
	said     []string

	objects       choice.Objection
	unfit         string
	drainHalt     string
	podsFail      string
	records       map[string]store.Record
	launched      int
	hasNoCapacity bool
	refusal       asg.LaunchFailure
	itsRoll       store.Roll
	isSuspect     bool
	pending       string
	hasDied       bool
	unreadable    error
	// failsOnce is an action whose next call fails.
	failsOnce verb
	performed []verb
}

func newWorld(cause store.Cause) *world {
	w := &world{
		settings: config.Group{Name: "workers", Role: config.Worker}, now: time.Unix(1e9, 0), records: map[string]store.Record{},
		group: asg.Group{Name: "workers", Desired: 2, Minimum: 1, Maximum: 3, Zones: []string{"a"}},
	}
	w.settings.Launch.ReadyTimeout = 10 * time.Minute
	w.group.Members = []asg.Member{{InstanceID: "old", State: "InService", Zone: "a"}, {InstanceID: "other", State: "InService", Zone: "a"}}
	w.item = store.Replacement{InstanceID: "old", Group: "workers", Cause: cause, Stage: store.InLine, AskedAt: w.now, StageAt: w.now}
	return w
}

func (w *world) objection(_ context.Context, q choice.Question) (choice.Objection, error) {
	if w.objects.Reason == choice.LocalData && !slices.Contains(q.Instances, "old") {
		return choice.Objection{}, nil
	}
	return append(choice.WhyNot(q, choice.Facts{w.objects.Reason: w.objects.Why}), choice.Objection{})[0], nil
}

func (w *world) record(_ context.Context, _ event.Transition, id string) (store.Record, error) {
	return w.records[id], nil
}

func (w *world) halt(context.Context) (store.Halt, error) {
	if w.item.DrainAt.IsZero() {
		return store.Halt{}, nil
	}
	return store.Halt{InstanceID: "old", Reason: w.drainHalt}, nil
}

func (w *world) newcomer(context.Context) (string, error) {
	return w.group.Member(fmt.Sprint("new", w.launched)).InstanceID, nil
}

func (w *world) whyUnfit(context.Context, string) (string, error) { return w.unfit, w.unreadable }

func (w *world) whyPodsFail(context.Context) (string, error) { return w.podsFail, nil }

func (*world) whyNotServing(context.Context, string, string) (string, error) { return "", nil }
func (w *world) isDead(context.Context, string) (bool, error)                { return w.hasDied, nil }
func (*world) isKept(context.Context, string) (bool, error)                  { return true, nil }
func (*world) isOutdated(context.Context, string) (bool, error)              { return false, nil }
func (w *world) roll(context.Context) (store.Roll, error)                    { return w.itsRoll, nil }
func (*world) isAnotherResizing() bool                                       { return false }
func (w *world) ownSize() int                                                { return w.group.Desired }
func (w *world) podInTheWay(context.Context) (string, error)                 { return w.pending, nil }
func (w *world) launchFailure(context.Context) (asg.LaunchFailure, error)    { return w.refusal, nil }
func (*world) sizeBeforeExit(context.Context, time.Time) (int, bool, error)  { return 0, false, nil }
func (w *world) terminations(context.Context, time.Time) (map[string]asg.Cause, error) {
	return nil, nil
}
func (w *world) verdict(context.Context, store.Roll) (store.Verdict, error) {
	return store.Verdict{At: w.now, IsSuspect: w.isSuspect}, nil
}

func (w *world) perform(a action) (launched string) {
	g := &w.group
	i := slices.IndexFunc(g.Members, func(m asg.Member) bool { return m.InstanceID == a.instance })
	switch a.verb {
	case keepNode, freeNode, haltBatch, untaintNode, undrainNew:
		return ""
	case launch:
		g.Desired++
	case enterStandby:
		g.Members[i].State = "Standby"
	case exitStandby:
		g.Members[i].State, g.Desired = "InService", g.Desired+1
	case terminate, markUnhealthy:
		g.Members = slices.Delete(g.Members, i, i+1)
	case callDrainer:
		w.records["old"] = store.Record{
			InstanceID: "old", Hookless: true, OrderedAt: w.item.DrainAt, Outcome: store.Drained, EndedAt: w.now, ClosedAt: w.now,
		}
		if w.podsFail != "" {
			w.records["old"] = store.Record{InstanceID: "old", Hookless: true, OrderedAt: w.item.DrainAt}
		}
	}
	said := strings.TrimSpace(string(a.verb) + " " + a.instance)
	if a.shrinks {
		g.Desired, said = g.Desired-1, said+" and shrink"
	}
	w.said = append(w.said, said)
	if g.Counted() < g.Desired && !w.hasNoCapacity {
		w.launched++
		launched = fmt.Sprint("new", w.launched)
		g.Members = append(g.Members, asg.Member{InstanceID: launched, State: "InService", Zone: "a"})
	}
	return launched
}

// play makes a decision each minute for half an hour. Just before the first in that stage, it lets something happen.
func (w *world) play(t *testing.T, stage store.Stage, happen func(*world)) string {
	for i := 0; i < 30 && w.item.IsOpen(); i++ {
		w.now = w.now.Add(time.Minute)
		if happen != nil && w.item.Stage == stage {
			happen(w)
			happen = nil
		}
		s := &step{observation: w, settings: w.settings, group: w.group, now: w.now, item: w.item, isSweep: w.podsFail != ""}
		require.NoError(t, s.decide(t.Context()))
		for i := 0; i < len(s.actions); i++ {
			w.item = s.item
			if s.actions[i].verb == w.failsOnce {
				w.failsOnce = ""
				break
			}
			w.performed = append(w.performed, s.actions[i].verb)
			require.NoError(t, s.recordResult(s.actions[i], w.perform(s.actions[i]), nil))
		}
		for _, a := range s.alerts {
			w.said = append(w.said, "alert "+string(a.Kind))
		}
		w.item = s.item
	}
	return fmt.Sprintf("%s: %s; size %d", w.item.Stage, strings.Join(w.said, ", "), w.group.Desired)
}

func TestWhatAReplacementDoes(t *testing.T) {
	const aside = "enter Standby old, call the drainer old, "
	crashes := func(w *world) { w.drainHalt = "its pods crash" }
	for name, c := range map[string]struct {
		cause  store.Cause
		stage  store.Stage
		happen func(*world)
		want   string
	}{
		"all goes well": {store.ForOperator, "", nil, "succeeded: " + aside + "terminate old; size 2"},
		"at the maximum": {store.ForOperator, store.InLine, func(w *world) { w.group.Maximum = 2 },
			"succeeded: " + aside + "terminate old; size 2"},
		"behind a load balancer": {store.ForOperator, store.InLine, func(w *world) { w.group.TargetGroups = []string{"web"} },
			"succeeded: launch, enter Standby old and shrink, call the drainer old, terminate old; size 2"},
		"behind one, at the maximum": {store.ForOperator, store.InLine,
			func(w *world) { w.group.TargetGroups, w.group.Maximum = []string{"web"}, 2 },
			"failed: alert replace-failed; size 2"},
		"in a quorum": {store.ForOperator, store.InLine, func(w *world) { w.settings.Quorum = "etcd" },
			"succeeded: launch, terminate old and shrink; size 2"},
		"a scale-out meanwhile": {store.ForOperator, store.Booting, func(w *world) { w.group.Desired++ },
			"succeeded: " + aside + "terminate old; size 3"},
		"the new node stays unfit": {store.ForOperator, store.InLine, func(w *world) { w.unfit = "NotReady" },
			"failed: enter Standby old, exit Standby old, terminate new1 and shrink, alert replace-failed; size 2"},
		"EC2 has no capacity": {store.ForOperator, store.InLine, func(w *world) { w.hasNoCapacity = true },
			"stuck-in-standby: enter Standby old, alert replace-stuck; size 2"},
		"a notice behind one, at the maximum": {store.ForNotice, store.InLine,
			func(w *world) { w.group.TargetGroups, w.group.Maximum = []string{"web"}, 2 },
			"queued: alert not-replaced; size 2"},
		"its pods crash": {store.ForOperator, store.Draining, crashes,
			"failed: enter Standby old, keep pods off new1, uncordon old, " +
				"exit Standby old, terminate new1 and shrink, alert replace-failed; size 2"},
		"other pods crash there, and shut a budget": {store.ForOperator, store.Draining, func(w *world) { w.podsFail = "pod web-1 fails" },
			"failed: " + aside + "call the drainer old, keep pods off new1, uncordon old, " +
				"exit Standby old, terminate new1 and shrink, alert replace-failed; size 2"},
		"they crash at the maximum": {store.ForOperator, store.InLine, func(w *world) { crashes(w); w.group.Maximum = 2 },
			"failed: enter Standby old, keep pods off new1, uncordon old, terminate new1 and shrink, " +
				"exit Standby old, alert replace-failed; size 2"},
		"they crash at min = max": {store.ForOperator, store.InLine, func(w *world) { crashes(w); w.group.Minimum, w.group.Maximum = 2, 2 },
			"stuck-in-standby: enter Standby old, keep pods off new1, uncordon old, order a drain new1, alert replace-stuck; size 2"},
		"a local volume arrives": {store.ForOperator, store.Booting,
			func(w *world) { w.objects = choice.Objection{Reason: choice.LocalData, Why: "data"} },
			"failed: enter Standby old, exit Standby old, terminate new1 and shrink, alert replace-failed; size 2"},
		"cancelled in the queue": {store.ForOperator, store.InLine, func(w *world) { w.item.CancelledBy = "me" }, "cancelled: ; size 2"},
		"cancelled once it is empty": {store.ForOperator, store.Terminating, func(w *world) { w.item.CancelledBy = "me" },
			"cancelled: " + aside + "keep pods off new1, uncordon old, exit Standby old, terminate new1 and shrink; size 2"},
		"a freeze before its end": {store.ForOperator, store.Terminating,
			func(w *world) { w.objects = choice.Objection{Reason: choice.Frozen, Why: "frozen"} },
			"terminating: enter Standby old, call the drainer old; size 2"},
		"its group is being deleted": {store.ForOperator, store.Booting, func(w *world) {
			w.group.Maximum, w.group.Desired, w.group.Members = 0, 0, w.group.Members[:1]
		}, "succeeded: enter Standby old, terminate old; size 0"},
		"a notice": {store.ForNotice, "", nil, "succeeded: " + aside + "terminate old; size 2"},
		"a notice in a freeze": {store.ForNotice, store.InLine,
			func(w *world) { w.objects = choice.Objection{Reason: choice.Frozen, Why: "frozen"} },
			"queued: alert not-replaced; size 2"},
		"a repair": {store.ForRepair, store.InLine, func(w *world) { w.unfit = "refused" },
			"succeeded: mark unhealthy old; size 2"},
		"a repair of what is well again": {store.ForRepair, "", nil, "cancelled: ; size 2"},
		"a restore":                      {store.ForRestore, "", nil, "succeeded: terminate old; size 2"},
		"a roll that is over":            {store.ForRoll, "", nil, "cancelled: ; size 2"},
		"a drain":                        {store.ForDrain, "", nil, "drained: cordon old, call the drainer old; size 2"},
		"a drain whose pods crash":       {store.ForDrain, store.Draining, crashes, "stopped: alert drain-stopped; size 2"},
		"a drain that is undone": {store.ForDrain, store.Emptied, func(w *world) { w.item.CancelledBy = "me" },
			"cancelled: cordon old, call the drainer old, uncordon old; size 2"},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, newWorld(c.cause).play(t, c.stage, c.happen)) })
	}
}

func TestCancelledReplacementAlertsIfItsQuorumNeedsTheNewInstance(t *testing.T) {
	w := newWorld(store.ForOperator)
	w.settings.Quorum = "etcd"
	require.Equal(t, "failed: launch, alert replace-failed; size 3", w.play(t, store.Booting, func(w *world) {
		w.item.CancelledBy, w.objects = "me", choice.Objection{Reason: choice.QuorumShort, Why: "short"}
	}))
}

func TestReplacementGoesOnOnceEC2HasCapacityAgain(t *testing.T) {
	w := newWorld(store.ForOperator)
	w.play(t, store.InLine, func(w *world) { w.hasNoCapacity = true })
	w.said, w.hasNoCapacity = nil, false
	w.perform(action{verb: cordonNode})
	require.Equal(t, "succeeded: cordon, alert replace-stuck, call the drainer old, terminate old; size 2", w.play(t, "", nil))
}

func TestLaunchThatKeepsFailingIsGivenUp(t *testing.T) {
	for _, err := range []error{asg.ErrNoAnswer, errors.New("connection reset")} {
		require.Empty(t, refusalOfLaunch(err, false), "it is repeated with the same token")
		require.Contains(t, refusalOfLaunch(err, true), "may still be one higher")
	}
}

func TestNewNodeIsFreedForPodsThoughTheFirstTryFails(t *testing.T) {
	for name, c := range map[string]struct {
		stage  store.Stage
		happen func(*world)
	}{
		"before the drain": {store.SettingAside, func(w *world) { w.item.HasSentBack = true }},
		"when the old instance dies in an undo": {store.Draining, func(w *world) {
			w.item.CancelledBy, w.hasDied, w.performed = "me", true, nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(store.ForOperator)
			w.play(t, c.stage, func(w *world) { c.happen(w); w.failsOnce = undrainNew })
			require.Equal(t, store.Replaced, w.item.Stage)
			require.Contains(t, w.performed[:slices.Index(w.performed, terminate)], undrainNew)
		})
	}
}

func TestNewNodeGetsItsFullTimeAfterALongWaitForCapacity(t *testing.T) {
	w := newWorld(store.ForOperator)
	w.unfit = "its probe fails"
	w.play(t, store.Booting, func(w *world) {
		w.now = w.now.Add(time.Hour)
		w.records["new1"] = store.Record{Outcome: store.Ready, EndedAt: w.now}
	})
	require.Contains(t, w.item.Failure, "was not healthy after 11m")
}

func TestNewNodeIsNotBlamedForAnUnreadableCluster(t *testing.T) {
	w := newWorld(store.ForOperator)
	w.unreadable = errors.New("connection refused")
	w.play(t, "", nil)
	require.Contains(t, w.item.Failure, "connection refused")
	require.Empty(t, w.item.Blame)
}
