package chaos

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/admin/errcode"
	"github.com/asg-drainer/asg-drainer/internal/cli"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// asJSON runs a command with --json, and returns its exit code and the value that it has printed.
func asJSON[Value any](w *world, arguments ...string) (exit int, value Value) {
	var out strings.Builder
	arguments = append(append([]string{"--name", "chaos"}, arguments...), "--json")
	exit = cli.RunIn(w.t.Context(), sandbox.AWSConfig(w.cloud, awssim.Operator), &out, arguments)
	_, object, found := strings.Cut("\n"+out.String(), "\n{\n")
	require.True(w.t, found, "%v printed no JSON: %s", arguments, out.String())
	require.NotContains(w.t, object, "\n{\n", "%v printed two values", arguments)
	require.NoError(w.t, json.NewDecoder(strings.NewReader("{"+object)).Decode(&value))
	return exit, value
}

func TestEveryErrorHasACode(t *testing.T) {
	acted(t, plain(), func(w *world) {
		for command, want := range map[string]errcode.Code{
			"plan no-such-node": errcode.NotFound, "history no-such-node": errcode.NotFound, "groups nobody": errcode.NotFound,
			"retry " + w.cloud.Members(workers)[0].ID: errcode.Refused, "roll promote": errcode.Refused,
			"member snapshots nobody": errcode.NotFound, "validate no-such.yaml": errcode.InvalidConfig,
			"status --name other": errcode.NotFound, "status --no-such-flag": errcode.Usage, "no-such-command": errcode.Usage,
			"roll start --timeout 1m": errcode.Usage, "roll start --reason " + strings.Repeat("x", 501): errcode.Usage,
		} {
			exit, failure := asJSON[admin.Failure](w, strings.Fields(command)...)
			require.Equal(w.t, want, failure.Code, "%s: %s", command, failure.Error)
			require.Equal(w.t, map[bool]int{false: 1, true: 2}[want == errcode.Usage], exit, command)
		}
		exit, history := asJSON[map[string][]cli.Finished](w, "history", w.cloud.Members(workers)[0].ID)
		require.Zero(w.t, exit, "an instance that has no record yet")
		require.Equal(w.t, map[string][]cli.Finished{"actions": {}}, history)
	})
}

func TestTimeoutLeavesTheRollRunning(t *testing.T) {
	acted(t, asleep(""), func(w *world) {
		w.release(workers, newImage)
		exit, first := asJSON[admin.RollResponse](w, "roll", "start", workers, "--reason", "CVE-2030-1", "--wait", "--timeout", "10s")
		require.Equal(w.t, 3, exit)
		require.Equal(w.t, errcode.Timeout, first.Code)
		exit, last := asJSON[admin.RollResponse](w, "roll", "status", workers, "--wait")
		require.Zero(w.t, exit)
		require.Equal(w.t, store.Succeeded, last.Rolls[0].State)
		_, history := asJSON[cli.RollHistory](w, "roll", "history")
		require.Regexp(w.t, `^r-[0-9a-f]{8}$`, first.Rolls[0].ID)
		require.Equal(w.t, []string{first.Rolls[0].ID, "CVE-2030-1"}, []string{history.Rolls[0].ID, history.Rolls[0].Why})
	})
}

func TestWaitingForARollThatWasRolledBackFails(t *testing.T) {
	acted(t, asleep(""), func(w *world) {
		w.beginRoll(awssim.BadImage)
		w.awaitUndone(4)
		exit, response := asJSON[admin.RollResponse](w, "roll", "status", workers, "--wait")
		require.Equal(w.t, 1, exit)
		require.Equal(w.t, errcode.RolledBack, response.Code)
	})
}

// releasedUnseen runs the script just after a release that the group's description hides for 30 s.
func releasedUnseen(t *testing.T, script func(*testing.T, *world)) {
	s := sized(3, "")
	s.autoRoll = false
	var before atomic.Pointer[[]byte]
	var releasedAt atomic.Pointer[time.Time]
	lag := sabotage{aws: func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if at := releasedAt.Load(); action == describeGroups && at == nil {
			before.Store(new(answerTo(t, cloud, in)))
		} else if action == describeGroups && time.Since(*at) < 30*time.Second {
			return answer(*before.Load())
		}
		return nil
	}}
	direct(t, s, lag, func(t *testing.T, w *world) {
		require.Contains(t, w.must("roll", "start", workers), "every instance is current")
		releasedAt.Store(new(time.Now()))
		w.release(workers, newImage)
		script(t, w)
	})
}

func TestPipelineRollsAGroupWhoseNewVersionDoesNotShowAtFirst(t *testing.T) {
	releasedUnseen(t, func(t *testing.T, w *world) {
		said := w.must("roll", "start", workers, "--wait")
		require.Contains(t, said, "every instance is current")
		require.Len(t, w.running(newImage), 3, said)
	})
}

func TestPipelineFailsIfItsSecondCheckFindsOnlyInstancesThatARollSkips(t *testing.T) {
	releasedUnseen(t, func(t *testing.T, w *world) {
		w.protect(idsOf(w.cloud.Members(workers))...)
		require.Contains(t, w.refused("roll", "start", workers, "--wait"), "it is protected from scale-in")
	})
}

func TestPipelineThatJoinsARollStillRollsAVersionThatDoesNotShowAtFirst(t *testing.T) {
	s := sized(3, ", strategy: blue-green, bakeTime: 1m")
	s.autoRoll = false
	var isHidden atomic.Bool
	direct(t, s, misreport(t, describeGroups, "<Version>3<", "<Version>2<", isHidden.Load), func(t *testing.T, w *world) {
		const thirdImage = "ami-0333333333333333"
		w.beginRoll(newImage)
		w.awaitBake()
		isHidden.Store(true)
		time.AfterFunc(20*time.Second, func() { isHidden.Store(false) })
		w.release(workers, thirdImage)
		said := w.must("roll", "start", workers, "--wait")
		require.Contains(t, said, "joined")
		require.Len(t, w.running(thirdImage), 3, said)
	})
}

func TestFreezeDoesNotFailAPipelineThatHasNothingToRoll(t *testing.T) {
	acted(t, sized(3, ""), func(w *world) {
		end := w.begin("roll", "start", workers, "--wait")
		time.Sleep(10 * time.Second)
		w.must("freeze", "--for", "5m", "--reason", "a drill")
		said := end()
		require.True(w.t, said.succeeded, said.text)
	})
}

func TestPipelineSeesSuccessOnlyOnceItIsStored(t *testing.T) {
	s := sized(3, "")
	s.autoRoll = false
	var refusesUntil atomic.Pointer[time.Time]
	slow := refuse("PutItem", func(body string) bool {
		if !strings.Contains(body, "-roll") || !strings.Contains(body, string(store.Succeeded)) {
			return false
		}
		refusesUntil.CompareAndSwap(nil, new(time.Now().Add(time.Minute)))
		return !time.Now().After(*refusesUntil.Load())
	})
	direct(t, s, slow, func(t *testing.T, w *world) {
		w.release(workers, newImage)
		w.must("roll", "start", workers, "--wait")
		require.NotNil(t, refusesUntil.Load())
		require.Equal(t, store.Succeeded, w.roll(workers).State, "the next roll would not know that this version is good")
	})
}
