package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestEveryWrappingOfAHookMessageDrains(t *testing.T) {
	w := start(t, scene{groups: []awssim.GroupSpec{group(workers, 5)}})
	for i, sample := range []string{"terminate.json", "terminate-eventbridge.json", "terminate-sns.json", "replay.json"} {
		instance := w.Cloud.Members(workers)[0]
		app := manifest.App{Name: "app" + string(rune('a'+i)), Edit: pinTo(instance)}
		w.run(app, app.Pod())
		w.Cloud.DropNextHook()
		w.terminate(instance)
		w.Cloud.Send(drainQueue, w.sample(sample, instance))
		require.Equal(t, 1, w.awaitEnding(instance, store.Drained).Drain.Evicted, sample)
		w.eventually("it leaves its group", func() bool { return w.Cloud.Instance(instance.ID).Lifecycle == "" })
	}
}

func TestHookMessageThatIsAMomentBehindTheSweepComesFirst(t *testing.T) {
	w := start(t, scene{})
	instance := w.first()
	w.Cloud.DropNextHook()
	w.terminate(instance)
	message, token := w.sample("terminate.json", instance), w.Cloud.Token(instance.ID, terminateHook)
	_, err := w.Functions["drainer"].Invoke(t.Context(), awssim.ScheduledEvent(), "")
	require.NoError(t, err)
	require.True(t, w.Cloud.Calls("SendMessage")[0].Mentions("DelaySeconds"))
	w.Cloud.Send(drainQueue, message)
	require.Equal(t, token, w.awaitEnding(instance, store.Drained).Token)
	require.Len(t, w.Cloud.Calls("CompleteLifecycleAction"), 1)
}

func TestMessagesWithNoLiveActionOfOursTouchNothing(t *testing.T) {
	w := start(t, scene{groups: []awssim.GroupSpec{group(workers, 2), group("doomed", 0)}})
	inService, waiting := w.Cloud.Members(workers)[0], w.Cloud.Members(workers)[1]
	w.Cloud.PutHook(awssim.HookSpec{
		Group: workers, Name: "Terminate-LC-Hook", Transition: awssim.Terminating,
		Heartbeat: time.Hour, DefaultResult: "CONTINUE",
	})
	w.Cloud.DropNextHook()
	w.terminate(waiting)
	w.Cloud.DeleteGroup("doomed")
	theirToken := w.Cloud.Token(waiting.ID, "Terminate-LC-Hook")

	for _, body := range []string{
		w.sample("test-notification.json", inService),
		w.sample("replay.json", inService),
		w.sample("terminate.json", inService),
		w.sample("stale-token.json", waiting),
		strings.ReplaceAll(w.sample("other-hook.json", waiting), w.Cloud.Token(waiting.ID, terminateHook), theirToken),
		strings.ReplaceAll(w.sample("terminate.json", inService), `"workers"`, `"doomed"`),
		strings.ReplaceAll(w.sample("terminate.json", waiting), `"workers"`, `"another-clusters-group"`),
	} {
		w.Cloud.Send(drainQueue, body)
	}
	w.awaitQuietQueue()

	w.eventually("the replacer has had its test notifications", func() bool { return len(w.Cloud.Messages("asg-drainer-demo-launch")) == 0 })
	require.Empty(t, w.requests(""))
	require.Empty(t, w.Cloud.Calls("PutItem"))
	require.Empty(t, w.Cloud.Calls("CompleteLifecycleAction"))
	for _, call := range w.Cloud.Calls("RecordLifecycleActionHeartbeat") {
		require.False(t, call.Mentions(theirToken) || call.Mentions("another-clusters-group"))
	}
	for _, line := range append(w.Log("drainer"), w.Log("replacer")...) {
		require.NotEqual(t, "ERROR", line.Level, line.Msg)
	}
	w.requireHeld(waiting)
}

func TestMessageAfterCompletionChangesNothing(t *testing.T) {
	w := start(t, scene{})
	instance := w.first()
	// The other hook keeps the instance in Terminating:Wait after ours has let it go.
	w.Cloud.PutHook(awssim.HookSpec{
		Group: workers, Name: "theirs", Transition: awssim.Terminating, Heartbeat: time.Hour, DefaultResult: "CONTINUE",
	})
	unblock := w.runBlocked("web", instance)
	w.terminate(instance)
	late := w.sample("terminate.json", instance)
	unblock()
	ended := w.awaitEnding(instance, store.Drained)

	w.Cloud.Send(drainQueue, late)
	w.Cloud.Send(drainQueue, w.sample("replay.json", instance))
	_, err := w.Functions["drainer"].Invoke(t.Context(), awssim.ScheduledEvent(), "")
	require.NoError(t, err)
	w.eventually("only one message is left, to look after the Node", func() bool { return len(w.Cloud.Messages(drainQueue)) <= 1 })
	require.Equal(t, ended.EndedAt, w.record(instance).EndedAt)
	require.Len(t, w.Cloud.Calls("CompleteLifecycleAction"), 1)
	require.NotEmpty(t, w.Cloud.Token(instance.ID, "theirs"))
}

func TestUnreadableBodyIsDeadLetteredWholeAndBlocksNothing(t *testing.T) {
	w := start(t, scene{})
	w.deadLettered = true
	instance := w.first()
	bodies := []string{w.sample("unreadable.txt", instance), strings.Repeat("x", 1<<20)}
	for _, body := range bodies {
		w.Cloud.Send(drainQueue, body)
	}
	w.terminate(instance)
	w.awaitEnding(instance, store.Drained)
	w.awaitQuietQueue()

	letters := w.Cloud.Messages(deadLetters)
	require.Len(t, letters, 2)
	for _, letter := range letters {
		require.Contains(t, bodies, letter.Body)
		require.Zero(t, letter.Receives, "it was sent at once, not redriven")
		if letter.Body == bodies[0] {
			require.Contains(t, letter.Attributes["reason"].StringValue, "not a JSON event")
		}
	}
}

func TestOtherValidationErrorIsNotTakenForAStaleAction(t *testing.T) {
	w := start(t, scene{})
	instance := w.first()
	restore := w.Cloud.Fail("autoscaling:RecordLifecycleActionHeartbeat", 400, "ValidationError", "Something else is wrong")
	w.terminate(instance)
	w.eventually("the message is retried", func() bool { return len(w.logged("the message will be tried again")) >= 2 })
	require.False(t, w.node(instance).Spec.Unschedulable)
	restore()
	w.awaitEnding(instance, store.Drained)
}

func TestDuplicateMessagesDrainOnce(t *testing.T) {
	w := start(t, scene{})
	instance := w.first()
	unblock := w.runBlocked("web", instance)
	w.terminate(instance)
	owner := w.awaitWaiting(instance, "allows no disruption").Owner

	w.Cloud.Send(drainQueue, w.sample("terminate.json", instance))
	w.Cloud.Send(drainQueue, w.sample("replay.json", instance))
	w.eventually("the copies are acknowledged", func() bool { return len(w.Cloud.Messages(drainQueue)) == 1 })
	// SQS may also deliver the owning message itself a second time.
	w.Cloud.Redeliver(drainQueue)
	w.eventually("the second delivery is put back", func() bool { return len(w.Cloud.Calls("ChangeMessageVisibility")) > 0 })
	require.Equal(t, owner, w.Cloud.Messages(drainQueue)[0].ID)
	require.Equal(t, owner, w.record(instance).Owner)

	unblock()
	w.awaitEnding(instance, store.Drained)
	require.Len(t, w.evictions(), 1)
	require.Len(t, w.Cloud.Calls("CompleteLifecycleAction"), 1)
}
