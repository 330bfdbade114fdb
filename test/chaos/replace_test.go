package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// inTwoZones has replace add an instance for the first worker, since the group would not be sure to keep that one's zone.
func inTwoZones() *scenario {
	s := plain()
	s.zones = []string{"us-east-1a", "us-east-1b"}
	return s
}

func TestReplacementThatIsUndoneKeepsAMemberThatItsQuorumNeeds(t *testing.T) {
	t.Parallel()
	// It holds a port, on which each member can then answer at its own address.
	port := service{address: &net.TCPAddr{IP: net.IPv4(127, 4, 0, 1)}}
	port.listen(t, true)
	s := plain()
	s.autoRoll, s.batchNodes = false, 2
	s.groupSettings = fmt.Sprintf("  - {name: %s, quorum: pair, health: {probe: {protocol: tcp, port: %d}}}\n", batch, port.address.Port)
	s.incidents = []incident{{happen: func(w *world) {
		serve := func(id string) *service {
			member := &service{address: &net.TCPAddr{IP: net.ParseIP(w.cloud.Instance(id).PrivateIP), Port: port.address.Port}}
			member.listen(w.t, true)
			return member
		}
		members := w.cloud.Members(batch)
		old, other := members[0].ID, serve(members[1].ID)
		serve(old)
		w.must("replace", old, "--yes")
		added := w.replacement(old).NewID
		serve(added)
		other.listen(w.t, false)
		w.kill(old)
		w.insist(time.Second, func() error {
			if w.replacement(old).IsOpen() {
				return errors.New(w.replacement(old).Reason)
			}
			return nil
		})
		require.Equal(w.t, "InService", w.cloud.Instance(added).Lifecycle)
		require.Contains(w.t, w.replacement(old).Reason, "may still be one higher than it was, since quorum pair cannot spare "+added)
	}}}
	require.Empty(t, playBriefly(t, s, sabotage{}).violations)
}

func TestReplacementGoesOnIfItsInstanceOnlySeemedToHaveLeft(t *testing.T) {
	t.Parallel()
	for name, hasTried := range map[string]bool{"by itself": false, "by a call that never arrived": true} {
		t.Run(name, func(t *testing.T) {
			s := plain()
			s.incidents = []incident{{happen: func(w *world) {
				item := store.Replacement{
					InstanceID: w.cloud.Members(workers)[0].ID, Group: workers, Cause: store.ForOperator, Way: store.OldFirst, Stage: store.Terminating,
					AskedAt: time.Now(), BeganAt: time.Now(), StageAt: time.Now(),
				}
				if hasTried {
					item.TerminatedAt = time.Now()
				}
				require.NoError(w.t, w.table().PutReplacement(w.t.Context(), &item))
			}}}
			requireEnding(t, s, "replacement: succeeded", noStrike)
		})
	}
}

func TestReplacementThatIsUndoneAfterAFailedTerminationGivesTheSizeBack(t *testing.T) {
	s := inTwoZones()
	s.incidents = []incident{{happen: func(w *world) {
		old := w.cloud.Members(workers)[0].ID
		w.must("replace", old, "--yes")
		w.insist(time.Second, func() error {
			if w.replacement(old).TerminatedAt.IsZero() {
				return errors.New(w.replacement(old).Reason)
			}
			return nil
		})
		w.kill(w.replacement(old).NewID)
		time.Sleep(10 * time.Minute)
		require.Contains(w.t, w.replacement(old).Reason, "The group has its size back")
		require.Len(w.t, s.inService(w, workers, s.nodes+1), s.nodes)
	}}}
	var first time.Time
	requireEnding(t, s, "replacement: failed", func(cloud *awssim.Cloud, in *http.Request, action string) *http.Response {
		if action != "TerminateInstanceInAutoScalingGroup" {
			return nil
		}
		if first = cmp.Or(first, time.Now()); time.Since(first) < 50*time.Second {
			return cloud.Refusal(in, http.StatusInternalServerError, "InternalFailure")
		}
		return nil
	})
}

func TestReplacementIsNotUndoneDuringAFreeze(t *testing.T) {
	s := inTwoZones()
	s.incidents = []incident{{happen: func(w *world) {
		old := w.cloud.Members(workers)[0].ID
		w.must("replace", old, "--yes")
		w.must("freeze", "--for", "5m", "--reason", "a drill")
		w.kill(old)
		time.Sleep(4 * time.Minute)
		replacement := documents[store.Replacement](w, "replacement")[old]
		require.Equal(w.t, store.Undoing, replacement.Stage)
		require.Equal(w.t, "InService", w.cloud.Instance(replacement.NewID).Lifecycle)
	}}}
	requireEnding(t, s, "replacement: failed", noStrike)
}

func TestLaunchWhoseReplyIsEmptyIsAskedForAgainAndNotLeftBehind(t *testing.T) {
	s := inTwoZones()
	s.incidents = []incident{{happen: func(w *world) {
		w.cloud.SetQuirks(awssim.Quirks{LaunchTimesOut: true})
		w.must("replace", w.cloud.Members(workers)[0].ID, "--yes", "--wait")
		require.Greater(w.t, len(w.cloud.Calls("LaunchInstances")), 1)
		require.Len(w.t, s.inService(w, workers, s.nodes+1), s.nodes)
	}}}
	requireEnding(t, s, "replacement: succeeded", noStrike)
}

func TestRehearsalWaitsForAChoiceThatAnotherInvocationIsStoring(t *testing.T) {
	s := sized(3, "")
	s.autoRoll = false
	direct(t, s, sabotage{}, func(t *testing.T, w *world) {
		id := store.RehearsalOf(workers)
		ticket, err := w.table().Ticket(t.Context(), "group "+workers)
		require.NoError(t, err)
		require.NoError(t, ticket.Commit(t.Context(), func(ctx context.Context) error {
			_, err := w.table().Enqueue(ctx, store.Replacement{
				InstanceID: id, Group: workers, Zone: w.cloud.Zone(workers), Cause: store.ForRehearsal, Rehearsal: &store.Rehearsal{},
			})
			w.cloud.Send(launchQueue, `{"Event":"`+event.ReconcileEvent+`"}`)
			time.Sleep(2 * time.Second)
			return err
		}))
		w.until(func() bool { return w.replacement(id).Stage != store.InLine })
		require.False(t, w.replacement(id).BeganAt.IsZero(), w.replacement(id).Reason)
	})
}

func TestReplacementUnmarksANewNodeThatAnotherHasTakenThePlaceOf(t *testing.T) {
	s := plain()
	s.block(s.apps[0])
	acted(t, s, func(w *world) {
		old := w.cloud.Members(workers)[0].ID
		w.must("replace", old, "--yes", "--ignore-blockers")
		w.awaitStage(old, store.Draining)
		// The first new instance stops counting, and survives. So does one that is scaled in to a warm pool.
		first := w.replacement(old).NewID
		w.enterStandby(first, false)
		time.Sleep(time.Minute)
		w.must("replace", "--cancel", old)
		time.Sleep(5 * time.Minute)
		require.False(w.t, w.replacement(old).IsOpen(), w.replacement(old).Reason)
		require.NotEqual(w.t, first, w.replacement(old).NewID)
		node := w.node(w.cloud.Instance(first))
		require.Empty(w.t, node.Spec.Taints)
		require.NotContains(w.t, node.Annotations, noScaleDown)
		w.exitStandby(first)
	})
}
