package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/asg-drainer/asg-drainer/internal/cli"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

type reply struct {
	succeeded bool
	text      string
}

// drainctl runs the real command. The operator's own calls meet no fault, but the functions that it calls do.
func (w *world) drainctl(arguments ...string) reply {
	var out bytes.Buffer
	judge := w.observer.Command(w.t.Context(), arguments)
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	go func() {
		select {
		case <-w.left:
			cancel()
		case <-ctx.Done():
		}
	}()
	code := cli.RunIn(ctx, sandbox.AWSConfig(w.cloud, awssim.Operator), &out, slices.Concat(arguments, []string{"--name", "chaos"}))
	if code == 0 {
		judge()
	}
	fmt.Fprintf(w.log, "%s OPERATOR %v: %d %.400q\n", time.Now().Format(time.StampMilli), arguments, code, out.String())
	// A table row that goes on below is read as one line.
	return reply{code == 0, strings.ReplaceAll(out.String(), "\n    ", " ")}
}

// await runs a command with --wait, and leaves it running. The observer checks what it reports. The operator repeats a
// command that fails within a minute.
func (w *world) await(arguments ...string) {
	w.background.Go(func() {
		for range 4 {
			began := time.Now()
			if w.drainctl(append(arguments, "--wait", "--timeout", (30 * w.unit).String())...).succeeded {
				w.saw("--wait")
				return
			} else if time.Since(began) > w.unit || w.mended.Load() || time.Until(w.storm.Ends) < 2*w.unit {
				return
			}
			time.Sleep(w.unit / 2)
		}
	})
}

// operate tries something beside all else that happens, until it works or the operator gives up.
func (w *world) operate(try func() bool) {
	w.operating.Go(func() {
		for until := time.Now().Add(5 * w.unit); !try() && time.Now().Before(until); {
			time.Sleep(w.unit / 4)
		}
	})
}

func (w *world) saw(feature string) { w.seen.Store(feature, true) }

// documents returns the table's items of one kind, by their ids.
func documents[Document any](w *world, kind string) map[string]Document {
	found := map[string]Document{}
	for _, item := range w.cloud.Items(stack) {
		var doc Document
		if item["kind"]["S"] == kind && json.Unmarshal([]byte(item["body"]["S"]), &doc) == nil {
			found[item["id"]["S"]] = doc
		}
	}
	return found
}

// anyTermination returns the instance of one record that passes the test, or "".
func (w *world) anyTermination(test func(store.Record) bool) string {
	for id, record := range documents[store.Record](w, "terminate") {
		if test(record) {
			return id
		}
	}
	return ""
}

func isStopped(r store.Record) bool { return r.IsOpen() && r.Drain.FailedStep != "" }

// act has the operator do something from a random moment on, as soon as there is something to do it to.
func (s *scenario) act(name string, try func(*world) bool) {
	s.add("the operator wants to "+name, func(w *world) {
		w.operate(func() bool {
			done := try(w)
			if done {
				w.saw(name)
			}
			return done
		})
	})
}

// steer gives a roll command once a roll has begun.
func (s *scenario) steer(verb string, then func(*world)) {
	s.addRoll()
	s.act(verb, func(w *world) bool {
		if !documents[store.Roll](w, "group-roll")[workers].HasBegun() {
			return false
		}
		w.observer.Steered.Store(true)
		said := w.drainctl("roll", verb, "--json")
		if !said.succeeded || !strings.Contains(said.text, `"acted"`) {
			return false
		}
		then(w)
		return true
	})
}

func (s *scenario) operatorActs() []func() {
	return []func(){
		s.addFreeze,
		func() {
			length := s.upTo(3 * s.unit)
			s.steer("pause", func(w *world) {
				time.Sleep(length)
				w.drainctl("roll", "resume")
			})
		},
		func() { s.steer("cancel", func(*world) {}) },
		func() { s.steer("rollback", func(*world) {}) },
		func() {
			s.act("extend", func(w *world) bool {
				id := w.anyTermination(func(r store.Record) bool { return r.IsHeld() && !r.Drain.DeadlineAt.IsZero() })
				return id != "" && w.drainctl("extend", id, (2*s.unit).String()).succeeded
			})
		},
		s.addRelease,
		s.addReplace,
		s.addDrain,
		s.addSecondOperator,
		func() {
			s.addRoll()
			s.add("a pipeline rolls", func(w *world) { w.await("roll", "start", workers, "--ignore-blockers") })
		},
		func() {
			s.stepsFail = true
			s.addSteps()
			s.act("retry", func(w *world) bool {
				id := w.anyTermination(isStopped)
				return id != "" && w.drainctl("retry", id).succeeded
			})
		},
	}
}

func (s *scenario) addFreeze() {
	length, early := s.unit+s.upTo(4*s.unit), s.random.IntN(2) == 0
	s.act("freeze", func(w *world) bool {
		w.observer.Steered.Store(true)
		// The freeze holds even if the command then fails to reach the replacer.
		w.drainctl("freeze", "--for", length.String(), "--reason", "a drill")
		isStored := w.stored("freeze", "all") != ""
		if early {
			time.Sleep(length / 2)
			w.drainctl("unfreeze")
		}
		return isStored
	})
}

func (s *scenario) addRelease() {
	s.act("release", func(w *world) bool {
		// A member whose volume would go with it is held for good reason.
		id := w.anyTermination(func(r store.Record) bool { return r.IsHeld() && (r.Group == workers || !s.perishable) })
		if id == "" {
			return false
		}
		w.observer.Doom(id)
		return w.drainctl("release", id, "--yes").succeeded
	})
}

func (s *scenario) addReplace() {
	group := pick(s.random, workers, workers, "member-a")
	s.add("the operator wants to replace", func(w *world) {
		for _, instance := range s.inService(w, group, 1) {
			w.await("replace", instance.ID, "--yes", "--ignore-blockers")
		}
	})
}

func (s *scenario) addDrain() {
	s.add("the operator wants to drain", func(w *world) {
		for _, instance := range s.inService(w, workers, 1) {
			w.await("drain", instance.ID, "--yes", "--ignore-blockers")
		}
	})
}

// unblock does for drains and rolls what they wait for a person to do.
func (s *scenario) unblock(w *world) {
	if id := w.anyTermination(isStopped); id != "" {
		w.drainctl("retry", id)
	}
	lacksRoom := func(r store.Record) bool {
		return r.IsHeld() && strings.Contains(r.Waiting, "a replacement is Pending")
	}
	if w.anyTermination(lacksRoom) != "" && time.Since(s.addedRoomAt) > 5*s.unit {
		s.addedRoomAt = time.Now()
		s.scaleOut(w)
	}
	verbs := map[store.Pause]string{store.PausedForOperator: "resume", store.PausedForWindow: "resume", store.PausedForPromotion: "promote"}
	for group, roll := range documents[store.Roll](w, "group-roll") {
		if verb := verbs[roll.PausedFor]; verb != "" {
			w.drainctl("roll", verb, group)
		}
	}
}

// tend does all that waits for a person once the storm is over.
func (s *scenario) tend(w *world) {
	s.unblock(w)
	if s.isAsleep {
		return
	}
	if state := w.roll(workers).State; s.owesGoodImage && !state.IsUnderWay() && state != store.Succeeded {
		s.applyGoodImage(w)
	}
	for _, r := range documents[store.Replacement](w, "replacement") {
		if r.Stage == store.Emptied || r.Stage == store.Halted {
			w.drainctl("drain", "--undo", r.InstanceID)
		}
		if r.Stage == store.InLine && r.Cause == store.ForNotice && bool(r.Paged) && strings.Contains(r.Reason, "load balancers") {
			s.replace(w, []awssim.Instance{{ID: r.InstanceID}})
		}
		// A roll that has failed keeps its drained nodes, and has paged.
		if r.Stage == store.Kept && r.IsOfRoll() && w.roll(r.Group).State == store.Failed {
			w.resumeFailedRoll(r.Group)
		}
	}
}

// resumeFailedRoll follows the runbook. It first terminates an instance that the roll names, if its image never joins.
func (w *world) resumeFailedRoll(group string) {
	w.observer.Steered.Store(true)
	for _, m := range w.cloud.Members(group) {
		if m.Image == awssim.BadImage && m.Lifecycle == "InService" && strings.Contains(w.roll(group).Reason, m.ID) {
			w.kill(m.ID)
		}
	}
	_ = w.drainctl("roll", "resume", group).succeeded || w.drainctl("roll", "cancel", group).succeeded
}

// removeCrashingNodes kills the nodes whose pods crash, since their budgets keep those pods from being evicted.
func (s *scenario) removeCrashingNodes(w *world) {
	for _, m := range w.cloud.Members(workers) {
		if !s.isAsleep && m.Image == awssim.CrashingImage && m.Power == "running" && !strings.HasPrefix(m.Lifecycle, "Pending") {
			w.kill(m.ID)
		}
	}
}
