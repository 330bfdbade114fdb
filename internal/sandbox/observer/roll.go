package observer

import (
	"fmt"
	"slices"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

// judgeRoll is for a group that was pointed at a new image once, and has no protected instance.
func (o *Observer) judgeRoll(group string) {
	var started, stopped []time.Time
	for _, call := range o.cloud.Calls("") {
		if call.Error == "" && call.Action == "StartInstanceRefresh" && call.Mentions(group) {
			started = append(started, call.Time)
		} else if call.Error == "" && call.Action == "CancelInstanceRefresh" && call.Mentions(group) {
			stopped = append(stopped, call.Time)
		}
	}
	// An operator who got no answer asks again, and by then the first roll may have failed.
	asked := len(slices.DeleteFunc(o.cloud.Calls("InvokeFunction"), func(call awssim.Call) bool { return call.Caller != awssim.Operator.Name }))
	if o.Steered.Load() {
		asked++
	}
	if o.terms.AutoRoll {
		asked++
	}
	if len(started) > max(1, asked) {
		o.breach(Bounded, "one roll of "+group+" started several refreshes")
	}
	images := map[string]bool{}
	for _, m := range o.cloud.Members(group) {
		if m.Lifecycle != "InService" {
			continue
		}
		images[m.Image] = true
		if m.Image == awssim.BadImage && started != nil && m.LaunchedAt.After(started[0]) && (stopped == nil || m.LaunchedAt.Before(stopped[0])) {
			o.breach(NoAbsence, m.ID+", which a refresh launched and which has no Node, was put into service")
		}
	}
	roll := read(o.cloud.Item(o.terms.Stack, "group-roll", group))
	told := func(state string) bool { return o.wasTold("roll-"+state, group) }
	if (roll.State == "failed" || roll.State == "succeeded") && !told(roll.State) {
		o.breach(Bounded, "nobody was told that the roll of "+group+" "+roll.State)
	}
	isMixed := roll.State == "succeeded" && started != nil && len(images) > 1
	if told("incomplete") || (told("cancelled") && !o.Steered.Load()) || isMixed {
		o.breach(NamedEnding, fmt.Sprintf("the roll of %s ended as %s (%s), with the images %v", group, roll.State, roll.Reason, images))
	}
}
