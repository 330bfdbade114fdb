package chaos

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// In these tests a call about Standby has no answer, or AWS is slow to show its effect.

func TestUndoGivesTheSizeBackThoughItsExitFromStandbyHadNoAnswerAndDoesNotShow(t *testing.T) {
	s := sized(3, "")
	s.autoRoll = false
	var before atomic.Pointer[[]byte]
	var exitedAt atomic.Pointer[time.Time]
	lost := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		at := exitedAt.Load()
		switch isRecent := at != nil && time.Since(*at) < 30*time.Second; {
		case action == "ExitStandby" && at == nil:
			answerTo(t, cloud, in)
			exitedAt.Store(new(time.Now()))
			return cloud.Refusal(in, http.StatusBadRequest, "NoAnswer")
		case action == describeGroups && at == nil:
			before.Store(new(answerTo(t, cloud, in)))
		case action == describeGroups && isRecent:
			return answer(*before.Load())
		}
		return nil
	}}
	direct(t, s, lost, func(t *testing.T, w *world) {
		was := w.cloud.Members(workers)
		w.cancelReplacement(was[0].ID)
		w.insist(time.Second/10, func() error { return w.unless(exitedAt.Load() != nil) })
		// Anything that makes the next step wait will do.
		w.must("freeze", "--for", "2m", "--reason", "a drill")
		w.awaitStage(was[0].ID, store.CalledOff)
		require.Equal(t, 3, w.desired(workers))
	})
}

func TestUndoOutlastsAStaleReadThatFollowsASlowCallToEnterStandby(t *testing.T) {
	s := sized(3, "")
	s.autoRoll = false
	var before atomic.Pointer[[]byte]
	var enteredAt atomic.Pointer[time.Time]
	slow := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		switch at := enteredAt.Load(); {
		case action == "EnterStandby" && at == nil:
			// The call takes effect twenty seconds after its time was stored, as one that is retried may.
			late := in.Clone(t.Context())
			late.Body = io.NopCloser(bytes.NewReader(wire.Copy(&in.Body)))
			enteredAt.Store(new(time.Now().Add(20 * time.Second)))
			time.AfterFunc(20*time.Second, func() { answerTo(t, cloud, late) })
			return answer([]byte("<EnterStandbyResponse><EnterStandbyResult/></EnterStandbyResponse>"))
		case action == describeGroups && at == nil:
			before.Store(new(answerTo(t, cloud, in)))
		case action == describeGroups && time.Since(*at) < 59*time.Second:
			return answer(*before.Load())
		}
		return nil
	}}
	direct(t, s, slow, func(t *testing.T, w *world) {
		id := w.cloud.Members(workers)[0].ID
		w.must("replace", id, "--yes")
		w.awaitStage(id, store.Booting)
		w.must("replace", "--cancel")
		w.awaitStage(id, store.CalledOff)
		time.Sleep(time.Minute)
		require.Empty(t, w.inStandby())
	})
}

// cancelReplacement has a replacement undone once its node is being drained.
func (w *world) cancelReplacement(id string) {
	w.must("replace", id, "--yes")
	w.awaitStage(id, store.Draining)
	w.must("replace", "--cancel")
}

func TestUndoGivesTheSizeBackThoughSomeoneElseTerminatesTheNewInstanceFirst(t *testing.T) {
	s := sized(3, "")
	s.autoRoll = false
	var isTaken atomic.Bool
	var takenAt time.Time
	overtaken := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action == "DescribeScalingActivities" && isTaken.Load() {
			// As if we had not seen the other termination for a while.
			stamp := func(at time.Time) []byte { return []byte("<StartTime>" + at.UTC().Format("2006-01-02T15:04:05")) }
			return answer(bytes.ReplaceAll(answerTo(t, cloud, in), stamp(takenAt), stamp(takenAt.Add(-40*time.Second))))
		} else if action != "TerminateInstanceInAutoScalingGroup" || isTaken.Load() {
			return nil
		}
		takenAt = time.Now()
		isTaken.Store(true)
		_, _, form, _ := cloud.Peek(in)
		require.NoError(t, sandbox.Terminate(in.Context(), cloud, form.Get("InstanceId"), false))
		return cloud.Refusal(in, http.StatusBadRequest, "NoAnswer")
	}}
	direct(t, s, overtaken, func(t *testing.T, w *world) {
		id := w.cloud.Members(workers)[0].ID
		w.cancelReplacement(id)
		w.awaitStage(id, store.CalledOff)
		require.True(t, isTaken.Load())
		require.Equal(t, 3, w.desired(workers))
	})
}

func TestUndoGivesTheSizeBackThoughItMissedAScaleInJustBefore(t *testing.T) {
	missScaleIn(t, func(*world) {})
}

func TestUndoGivesTheSizeBackThoughItMissedAScaleInOfAGroupThatCannotLaunch(t *testing.T) {
	missScaleIn(t, func(w *world) {
		w.cloud.SetQuirks(awssim.Quirks{LaunchError: "There is no capacity."})
		w.kill(w.cloud.Members(workers)[1].ID)
		time.Sleep(time.Second)
	})
}

// missScaleIn undoes a replacement, whose group seems one larger than it is until the old instance leaves Standby.
func missScaleIn(t *testing.T, meanwhile func(*world)) {
	s := sized(3, "")
	s.autoRoll = false
	var isStale atomic.Bool
	missed := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action == "ExitStandby" {
			isStale.Store(false)
		} else if action == describeGroups && isStale.Load() {
			return answer(bytes.ReplaceAll(answerTo(t, cloud, in), []byte("<DesiredCapacity>3<"), []byte("<DesiredCapacity>4<")))
		}
		return nil
	}}
	direct(t, s, missed, func(t *testing.T, w *world) {
		id := w.cloud.Members(workers)[0].ID
		w.must("replace", id, "--yes")
		w.awaitStage(id, store.Draining)
		meanwhile(w)
		isStale.Store(true)
		w.must("replace", "--cancel")
		require.Equal(t, 3, w.awaitStage(id, store.CalledOff).SizeBefore)
		require.Equal(t, 3, w.desired(workers))
	})
}

func TestBlueGreenRollTakesUpANodeThatStillSeemsToBeInStandby(t *testing.T) {
	s := sized(3, "")
	s.autoRoll = false
	var shown atomic.Pointer[regexp.Regexp]
	lag := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if state := shown.Load(); action == describeGroups && state != nil {
			return answer(state.ReplaceAll(answerTo(t, cloud, in), []byte("${1}Standby")))
		}
		return nil
	}}
	direct(t, s, lag, func(t *testing.T, w *world) {
		id := w.cloud.Members(workers)[0].ID
		w.cancelReplacement(id)
		w.awaitStage(id, store.CalledOff)
		shown.Store(regexp.MustCompile("(" + id + ".*?<LifecycleState>)InService"))
		time.AfterFunc(30*time.Second, func() { shown.Store(nil) })
		w.release(workers, newImage)
		w.must("roll", "start", workers, "--strategy", "blue-green", "--wait")
		require.Len(t, w.running(newImage), 3)
	})
}

func TestBlueGreenRollTakesUpAnOldNodeThatItsGroupDidNotShowAtTheStart(t *testing.T) {
	s := sized(3, "")
	s.autoRoll = false
	var hidden atomic.Pointer[string]
	lag := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if id := hidden.Load(); action == describeGroups && id != nil {
			state := regexp.MustCompile("(" + *id + ".*?<LifecycleState>)InService")
			return answer(state.ReplaceAll(answerTo(t, cloud, in), []byte("${1}Terminating")))
		}
		return nil
	}}
	direct(t, s, lag, func(t *testing.T, w *world) {
		hidden.Store(&w.cloud.Members(workers)[2].ID)
		time.AfterFunc(30*time.Second, func() { hidden.Store(nil) })
		w.release(workers, newImage)
		w.must("roll", "start", workers, "--strategy", "blue-green")
		require.Equal(t, 2, w.roll(workers).Total)
		w.requireRolled(3)
	})
}

// launchingFirst has a group with a load balancer, whose replacements add an instance.
func launchingFirst() *scenario {
	s := sized(3, "")
	s.autoRoll, s.registration, s.warmup = false, time.Second, time.Second
	return s
}

func TestReplacementThatFollowsAnUndoOfTheSameInstanceSeesThroughItsExtra(t *testing.T) {
	var withExtra atomic.Pointer[[]byte]
	var isStale atomic.Bool
	stale := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		switch {
		case action == describeGroups && isStale.Load():
			return answer(*withExtra.Load())
		case action == describeGroups && cloud.Setup(workers).Size == 4:
			withExtra.Store(new(answerTo(t, cloud, in)))
		case action == "LaunchInstances":
			isStale.Store(false)
		}
		return nil
	}}
	direct(t, launchingFirst(), stale, func(t *testing.T, w *world) {
		id := w.cloud.Members(workers)[0].ID
		w.cancelReplacement(id)
		w.awaitStage(id, store.CalledOff)
		isStale.Store(true)
		w.must("replace", id, "--yes")
		require.Equal(t, 3, w.awaitStage(id, store.Booting).SizeBefore)
	})
}

func TestReplacementGivesTheSizeBackIfItMissedAScaleInAndItsOldInstanceGoes(t *testing.T) {
	s := launchingFirst()
	var hasLaunched atomic.Bool
	missed := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if hasLaunched.CompareAndSwap(false, action == "LaunchInstances"); action == describeGroups && !hasLaunched.Load() {
			return answer(bytes.ReplaceAll(answerTo(t, cloud, in), []byte("<DesiredCapacity>3<"), []byte("<DesiredCapacity>4<")))
		}
		return nil
	}}
	direct(t, s, missed, func(t *testing.T, w *world) {
		old := w.cloud.Members(workers)[:1]
		w.must("replace", old[0].ID, "--yes")
		w.awaitStage(old[0].ID, store.Booting)
		s.replace(w, old)
		time.Sleep(10 * time.Minute)
		require.False(t, w.replacement(old[0].ID).IsOpen())
		require.Equal(t, 3, w.desired(workers))
	})
}
