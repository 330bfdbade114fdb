package observer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

// document has the fields of the table's items that the observer reads.
type document struct {
	Canary                       struct{ Brought bool }
	Outcome, Detail, Waiting     string
	Instance, New, Cause         string
	At, Until, StartedAt, WakeAt time.Time
	QueuedAt                     time.Time
	Drain                        struct{ Forced []string }
	Holders, Waiters             []waiter
	Unsent                       []struct{ Kind string }
	State, Reason                string
	Rollback, RenewedPool        bool
}

type waiter struct{ Instance string }

func read(item awssim.Item) (doc document) {
	_ = json.Unmarshal([]byte(item["body"]["S"]), &doc)
	return doc
}

// underWay are the states of a roll or a replacement that has yet to end.
var underWay = []string{
	"queued", "starting", "refreshing", "paused", "settling", "launching", "booting", "setting-aside", "terminating", "draining",
	"kept", "undoing", "stuck-in-standby",
}

// Unfinished lists what has yet to end: actions, records, places in queues, rolls, messages and marks.
func (o *Observer) Unfinished(ctx context.Context) (left []string) {
	for _, a := range o.cloud.Actions() {
		if a.Ended.IsZero() {
			left = append(left, a.Instance+" waits on "+a.Transition)
		}
	}
	for _, item := range o.cloud.Items(o.terms.Stack) {
		doc, name := read(item), item["kind"]["S"]+"/"+item["id"]["S"]
		if item["open"] != nil || len(doc.Holders)+len(doc.Waiters)+len(doc.Unsent) > 0 {
			left = append(left, fmt.Sprint(name, " is open: ", doc.Waiting, doc.Holders, doc.Waiters))
		}
		if slices.Contains(underWay, doc.State) && item["kind"]["S"] != "past-roll" {
			left = append(left, name+" is "+doc.State+": "+doc.Reason)
		}
	}
	for _, queue := range []string{"drain", "launch"} {
		if len(o.cloud.Messages(o.terms.Stack+"-"+queue)) > 0 {
			left = append(left, "a message in the "+queue+" queue")
		}
	}
	if len(left) > 0 {
		return left
	}
	for _, group := range o.terms.Groups {
		for _, m := range o.cloud.Members(group) {
			isSetAside := strings.HasSuffix(m.Lifecycle, ":Retained") || m.Lifecycle == "Warmed:Stopped"
			if !isSetAside && (m.Lifecycle != "InService" || m.Power != "running") {
				left = append(left, m.ID+" is "+m.Lifecycle+" and "+m.Power)
			}
		}
		if volume := o.volumeOf(group); volume.ID != "" && !volume.Attached {
			left = append(left, "the volume of "+group+" is on no instance")
		}
	}
	nodes, err := o.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return append(left, err.Error())
	}
	for _, node := range nodes.Items {
		marks := fmt.Sprint(node.Annotations, node.Spec.Taints)
		if o.cloud.InstanceNamed(node.Name).Lifecycle == "InService" && strings.Contains(marks, "asg-drainer/") {
			left = append(left, node.Name+" is in service with a mark of ours: "+marks)
		}
	}
	return left
}

// Verdict is given when nothing is unfinished, or when it has been waited for long enough.
func (o *Observer) Verdict(unfinished []string, casualties []kubelet.Casualty) []Violation {
	defer o.lock()()
	for _, what := range unfinished {
		o.breach(Bounded, what)
	}
	actions := o.cloud.Actions()
	for i, a := range actions {
		o.judgeHeartbeats(a)
		// An instance passes a hook again when it comes from a warm pool, and the record is then of that.
		isRepeat := func(other awssim.Action) bool {
			return other.Instance == a.Instance && other.Transition == a.Transition
		}
		switch {
		case slices.ContainsFunc(actions[i+1:], isRepeat):
		case a.Transition == awssim.Terminating && o.wasOrdered[a.Instance].After(a.Ended) && !a.Ended.IsZero():
			// It has come back from a warm pool, and the record is of a later drain with no hook.
		case a.Transition == awssim.Terminating && !a.Ended.IsZero():
			podsDied := slices.ContainsFunc(casualties, func(c kubelet.Casualty) bool { return c.Instance == a.Instance })
			o.judgeEnding(a, podsDied && !slices.ContainsFunc(actions[:i], isRepeat))
		case a.EndedBy != "":
			o.judgeLaunch(a)
		}
	}
	for pod, deletion := range o.deleted {
		instance := deletion.instance
		record := read(o.cloud.Item(o.terms.Stack, "terminate", instance))
		isOfLaterAction := record.StartedAt.After(deletion.at)
		if !isOfLaterAction && (!slices.Contains(record.Drain.Forced, pod) || record.Outcome == "drained") {
			o.breach(KeepBudgets, "the record of "+instance+" does not say that "+pod+" was deleted")
		}
	}
	if len(o.cloud.Messages(o.terms.Stack+"-dead-letter")) > 0 {
		o.breach(Heartbeats, "a message was dead-lettered")
	}
	for _, group := range o.terms.Groups {
		o.judgeRoll(group)
	}
	o.judgeMembers()
	o.judgeStorage()
	return slices.Clone(o.violations)
}

func (o *Observer) judgeHeartbeats(a awssim.Action) {
	if a.EndedBy == "timeout" {
		o.breach(Heartbeats, "the hook of "+a.Instance+" expired")
	}
	last := a.Began
	for _, beat := range append(slices.Clone(a.Heartbeats), cmp.Or(a.Ended, time.Now())) {
		if gap := beat.Sub(last); gap > o.terms.Silence {
			o.breach(Heartbeats, fmt.Sprintf("%s had no heartbeat for %s", a.Instance, gap.Round(time.Second)))
		}
		last = beat
	}
}

func (o *Observer) judgeLaunch(a awssim.Action) {
	outcome := read(o.cloud.Item(o.terms.Stack, "launch", a.Instance)).Outcome
	if !slices.Contains([]string{"ready", "passed", "not-ready", "abandoned"}, outcome) || (outcome == "ready" && o.unready[a.Instance]) {
		o.breach(NamedEnding, fmt.Sprintf("the launch of %s, which %s ended, is called %q", a.Instance, a.EndedBy, outcome))
	}
}

func (o *Observer) judgeEnding(a awssim.Action, podsDied bool) {
	record := read(o.cloud.Item(o.terms.Stack, "terminate", a.Instance))
	what, doomed := fmt.Sprintf("%s ended as %q (%s)", a.Instance, record.Outcome, record.Detail), o.doomed[a.Instance]
	// An action that is deleted with its group leaves nothing behind that says when.
	wentWithGroup := a.EndedBy == "" && doomed
	o.judgeData(a, record.Outcome)
	switch record.Outcome {
	case "drained", "data-lost":
		if podsDied {
			o.breach(NoAbsence, what+", and pods died with it")
		}
	case "already-gone", "never-joined", "dead-node":
		couldNotKnow := record.Outcome == "never-joined" && o.latecomers[a.Instance]
		// An instance from the warm pool has its old Node, whose kubelet really is silent until it has booted.
		launch := read(o.cloud.Item(o.terms.Stack, "launch", a.Instance))
		wasBooting := record.Outcome == "dead-node" && launch.Outcome == "abandoned" && o.unready[a.Instance]
		if !couldNotKnow && ((podsDied && !doomed) || (o.present[a.Instance] && !wasBooting)) {
			o.breach(NoAbsence, what+", although it ran and had a Node")
		}
	case "forced", "retained":
		if record.Outcome == "retained" && o.terms.HasSteps && strings.Contains(record.Detail, "its step") {
			return
		}
		if !doomed && (o.terms.OnDeadline == "hold" || !o.isOverdue(a.Instance, a.Ended) || (podsDied && o.terms.OnDeadline != "terminate")) {
			o.breach(KeepBudgets, what+", which the configuration does not allow")
		}
	case "released", "expired":
		if !wentWithGroup && a.EndedBy != map[string]string{"released": awssim.Operator.Name, "expired": "timeout"}[record.Outcome] {
			o.breach(NamedEnding, what+", although "+a.EndedBy+" ended it")
		}
	default:
		// An action that went with its group may have gone before it could be recorded.
		if record.Instance != "" || !wentWithGroup {
			o.breach(NamedEnding, what)
		}
	}
}

// Endings counts the actions and the rolls by how they ended.
func (o *Observer) Endings() map[string]int {
	counts := map[string]int{}
	for _, n := range o.cloud.Notifications(o.terms.Stack + "-alerts") {
		if strings.HasPrefix(n.Attributes["kind"], "roll-") {
			counts["alerts about rolls"]++
		}
	}
	for _, item := range o.cloud.Items(o.terms.Stack) {
		doc := read(item)
		if doc.Outcome != "" {
			counts["ending of "+item["kind"]["S"]+": "+doc.Outcome]++
		}
		if kind := strings.TrimPrefix(item["kind"]["S"], "group-"); doc.State != "" && kind != "past-roll" {
			counts["ending of "+kind+": "+doc.State]++
		}
	}
	return counts
}
