package observer

import (
	"time"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

// KeepData says that the instance has a local volume whose data is wanted, until the function that it returns is called.
func (o *Observer) KeepData(instance string) (giveUp func()) {
	defer o.lock()()
	o.keptUntil[instance] = time.Time{}
	return func() {
		defer o.lock()()
		o.keptUntil[instance] = time.Now()
	}
}

// judgeData lets wanted data go only with a machine that dies anyway, or at a deadline that the user has set to end the drain.
func (o *Observer) judgeData(a awssim.Action, outcome string) {
	until, hadData := o.keptUntil[a.Instance]
	wasWanted := hadData && (until.IsZero() || a.Ended.Before(until))
	isForced := (o.terms.OnDeadline == "delete" || o.terms.OnDeadline == "terminate") && o.isOverdue(a.Instance, a.Ended)
	switch {
	case !hadData && outcome == "data-lost":
		o.breach(NamedEnding, a.Instance+" ended as data-lost, and had no local volume")
	case !wasWanted || outcome == "retained" || o.doomed[a.Instance]:
	case !isForced:
		o.breach(Outcome, "the local volume of "+a.Instance+" was lost, and nobody had accepted that")
	case !o.wasTold("data-loss", a.Instance):
		o.breach(Outcome, "the local volume of "+a.Instance+" was lost, and nobody was told")
	}
}
