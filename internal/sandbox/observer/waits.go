package observer

import (
	"fmt"
	"regexp"
	"slices"
	"time"
)

var instanceID = regexp.MustCompile(`\bi-[0-9a-f]{17}`)

// JudgeWaits is called again and again once the faults are over, since until then anything may take long.
func (o *Observer) JudgeWaits() {
	defer o.lock()()
	lasting := map[Violation]time.Time{}
	suspect := func(v Violation, notBefore time.Time, patience time.Duration) {
		since, isKnown := o.suspectedAt[v]
		if !isKnown {
			since = time.Now()
		}
		if lasting[v] = since; min(time.Since(since), time.Since(notBefore)) > patience {
			o.breach(v.Rule, v.What)
		}
	}
	for _, what := range o.hopelessWaits() {
		suspect(Violation{PossibleWait, what}, time.Time{}, o.terms.Silence)
	}
	if turns := read(o.cloud.Item(o.terms.Stack, "line", "turns")); len(turns.Holders) > 0 && len(turns.Holders)+len(turns.Waiters) > 1 {
		what := turns.Holders[0].Instance + " kept its turn while nothing was evicted, and others were behind it"
		suspect(Violation{SleepEmptyHanded, what}, o.evictedAt, o.terms.Patience+o.terms.Silence)
	}
	o.suspectedAt = lasting
}

// hopelessWaits are those that name nothing, or an instance of which nothing more will come.
func (o *Observer) hopelessWaits() (waits []string) {
	isOver := func(id string) bool {
		return o.cloud.Instance(id).Power == "terminated" && o.cloud.Item(o.terms.Stack, "terminate", id)["open"] == nil
	}
	for _, item := range o.cloud.Items(o.terms.Stack) {
		doc, id := read(item), item["id"]["S"]
		if item["open"] == nil || doc.Instance == "" {
			continue
		}
		named := slices.DeleteFunc(instanceID.FindAllString(doc.Waiting, -1), func(other string) bool { return other == id })
		if doc.Waiting == "" && doc.WakeAt.After(time.Now()) {
			waits = append(waits, id+" sleeps, and does not say for what")
		} else if i := slices.IndexFunc(named, isOver); i >= 0 {
			waits = append(waits, fmt.Sprintf("%s waits for %s, which is long gone", id, named[i]))
		}
	}
	return waits
}
