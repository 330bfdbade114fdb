package observer

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
)

// longOutage is how long the table may be away from a held instance with nobody being told.
const longOutage = 20 * time.Minute

func (o *Observer) noteTableCall(response *http.Response) {
	if time.Since(o.storedAt) > longOutage {
		o.outages = append(o.outages, [2]time.Time{o.storedAt, time.Now()})
	}
	o.storedAt = time.Now()
	if response.StatusCode != http.StatusOK && bytes.Contains(wire.Copy(&response.Body), []byte("Item size")) {
		o.breach(BoundedStorage, "an item outgrew the table's limit")
	}
}

func (o *Observer) judgeStorage() {
	for _, item := range o.cloud.Items(o.terms.Stack) {
		kind, id := item["kind"]["S"], item["id"]["S"]
		if multiplies := instanceID.MatchString(id) || strings.HasPrefix(kind, "past-"); multiplies && item["expires"] == nil {
			o.breach(BoundedStorage, kind+"/"+id+" never expires")
		}
		if outcome := read(item).Outcome; slices.Contains([]string{"forced", "retained"}, outcome) && !o.wasTold(outcome, id) {
			o.breach(BoundedStorage, "nobody was told that "+id+" ended as "+outcome)
		}
	}
	for _, volume := range o.terms.Volumes {
		kept := slices.DeleteFunc(o.cloud.Snapshots(), func(s awssim.Snapshot) bool { return s.Volume != volume })
		// Besides the good ones, the first and the latest that are in doubt may stay.
		if len(kept) > o.terms.Snapshots+2 {
			o.breach(BoundedStorage, fmt.Sprint(volume, " has ", len(kept), " snapshots"))
		}
	}
	// One alert speaks for all instances.
	isAboutTable := func(n awssim.Notification) bool { return n.Attributes["kind"] == "table-failing" }
	wasTold := slices.ContainsFunc(o.cloud.Notifications(o.terms.Stack+"-alerts"), isAboutTable)
	for _, outage := range o.outages {
		for _, a := range o.cloud.Actions() {
			wasHeld := a.Began.Before(outage[1].Add(-longOutage)) && a.Ended.After(outage[1])
			if wasHeld && !wasTold {
				o.breach(BoundedStorage, "nobody was told that "+a.Instance+" was held while the table was away")
			}
		}
	}
}
