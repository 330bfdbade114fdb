package observer

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

var (
	// A freeze and its end each ask for a reconcile.
	mayStartRefresh = regexp.MustCompile(`"verb":"(start|resume|promote|rollback|reconcile)"`)
	namedVersion    = regexp.MustCompile(`the group (?:has since been|was) pointed at (\S+ version (\d+))`)
)

// pastRoll has the fields of a roll's entry in the history that the observer reads.
type pastRoll struct {
	Group, To, State, Reason string
	QueuedAt, EndedAt        time.Time
}

// judgeRoll is for a group that has had one roll, and has no protected instance. What it launches from an image
// that was released after the roll and its refresh began is not the roll's doing.
func (o *Observer) judgeRoll(group string) {
	roll := read(o.cloud.Item(o.terms.Stack, "group-roll", group))
	var started, stopped, releasedSince []time.Time
	asked := 0
	for _, call := range o.cloud.Calls("") {
		// An operator who got no answer asks again, and by then the first roll may have failed.
		if call.Caller == awssim.Operator.Name && (call.Action == "StartInstanceRefresh" || mayStartRefresh.Match(call.Parameters)) {
			asked++
		}
		switch {
		case call.Error != "" || !call.Mentions(group):
		case call.Action == "StartInstanceRefresh":
			started, releasedSince = append(started, call.Time), nil
		case call.Action == "CancelInstanceRefresh":
			stopped = append(stopped, call.Time)
		case call.Action == "CreateLaunchTemplateVersion" && call.Time.After(roll.QueuedAt):
			releasedSince = append(releasedSince, call.Time)
		}
	}
	if o.Steered.Load() {
		asked++
	}
	if o.terms.AutoRoll {
		asked++
	}
	if o.terms.HasWindow {
		asked += len(stopped)
	}
	if roll.RenewedPool {
		asked = max(1, asked) + 1
	}
	if roll.Canary.Brought {
		// The canary had a refresh of its own.
		asked = max(1, asked) + 1
	}
	if o.wasTold("rolled-back", group) {
		// Each time that an outage fails the rollback, it pages, and then resumes by itself.
		asked = 2*max(1, asked) + o.timesTold("roll-failed", group)
	}
	if len(started) > max(1, asked) {
		o.breach(Bounded, "one roll of "+group+" started several refreshes")
	}
	images := map[string]bool{}
	for _, m := range o.cloud.Members(group) {
		if m.Lifecycle != "InService" {
			continue
		}
		if releasedSince == nil || m.LaunchedAt.Before(releasedSince[0]) {
			images[m.Image] = true
		}
		isFromRefresh := o.cloud.WasRefreshing(group, m.LaunchedAt) && (stopped == nil || m.LaunchedAt.Before(stopped[0]))
		if m.Image == awssim.BadImage && isFromRefresh {
			o.breach(NoAbsence, m.ID+", which a refresh launched and which has no Node, was put into service")
		}
	}
	told := func(state string) bool { return o.wasTold("roll-"+state, group) }
	needsAlert := roll.State == "failed" || (roll.State == "succeeded" && !o.wasTold("rolled-back", group))
	if needsAlert && !told(roll.State) {
		o.breach(Bounded, "nobody was told that the roll of "+group+" "+roll.State)
	}
	isMixed := roll.State == "succeeded" && started != nil && len(images) > 1
	isCancelled := told("cancelled") && !o.wasSuperseded(group)
	if ((o.wasLeftIncomplete(group) || isMixed) && !o.Repointed.Load()) || (isCancelled && !o.Steered.Load()) {
		o.breach(NamedEnding, fmt.Sprintf("the roll of %s ended as %s (%s), with the images %v", group, roll.State, roll.Reason, images))
	}
}

func (o *Observer) rollsThatEnded(group, state string) (rolls []pastRoll) {
	for _, item := range o.cloud.Items(o.terms.Stack) {
		var past pastRoll
		isPast := item["kind"]["S"] == "past-roll" && json.Unmarshal([]byte(item["body"]["S"]), &past) == nil
		if isPast && past.Group == group && past.State == state {
			rolls = append(rolls, past)
		}
	}
	return rolls
}

// wasSuperseded reports whether the group has cancelled rolls, and each gave way to a version that was really released.
func (o *Observer) wasSuperseded(group string) bool {
	cancelled := o.rollsThatEnded(group, "cancelled")
	return cancelled != nil && !slices.ContainsFunc(cancelled, func(past pastRoll) bool { return !o.missedVersion(past) })
}

// wasLeftIncomplete reports whether a roll left behind an instance that it could have replaced. It rightly ends as
// incomplete if the group is pointed at another version meanwhile, an undone replacement held that instance in Standby, or it
// says that an operator has drained the instance to keep it.
func (o *Observer) wasLeftIncomplete(group string) bool {
	stayedInService := func(id string) bool {
		return !slices.ContainsFunc(o.cloud.Calls("ExitStandby"), func(call awssim.Call) bool { return call.Mentions(id) })
	}
	return slices.ContainsFunc(o.rollsThatEnded(group, "incomplete"), func(past pastRoll) bool {
		isDuringRoll := func(call awssim.Call) bool {
			return call.Mentions(group) && call.Time.After(past.QueuedAt) && call.Time.Before(past.EndedAt)
		}
		wasRepointed := o.missedVersion(past) || slices.ContainsFunc(o.cloud.Calls("CreateLaunchTemplateVersion"), isDuringRoll)
		wasFree := func(id string) bool {
			isDrained := slices.ContainsFunc(o.cloud.Calls("PutItem"), func(call awssim.Call) bool {
				return call.Mentions(id) && call.Mentions(`\"cause\":\"drain\"`)
			})
			return stayedInService(id) && (!isDrained || !strings.Contains(past.Reason, "drainctl drain holds it"))
		}
		left := instanceID.FindAllString(past.Reason, -1)
		return !wasRepointed && (left == nil || slices.ContainsFunc(left, wasFree))
	})
}

// missedVersion reports whether the roll names a version other than its own that the group was really pointed at: during
// the roll, or too late for a stale description to show it when the roll was queued.
func (o *Observer) missedVersion(past pastRoll) bool {
	named := namedVersion.FindStringSubmatch(past.Reason)
	if named == nil || named[1] == past.To {
		return false
	}
	return slices.ContainsFunc(o.cloud.Calls("UpdateAutoScalingGroup"), func(call awssim.Call) bool {
		isRecent := call.Time.After(past.QueuedAt.Add(-o.terms.Sweep)) && call.Time.Before(past.EndedAt)
		return isRecent && call.Mentions(past.Group) && call.Mentions(`"LaunchTemplate.Version":"`+named[2]+`"`)
	})
}
