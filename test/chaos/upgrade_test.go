package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// snapshot is what a release had stored, and had put on the Nodes, at the moment of an upgrade.
// Each id that differs from run to run is written as a name in braces.
type snapshot struct {
	Items []awssim.Item
	// Nodes has a patch for each Node's name.
	Nodes map[string]json.RawMessage
}

const (
	busyAt     = 70 * time.Second
	upgradedAt = busyAt + 10*time.Second
)

const format1 = "testdata/format-1-in-flight.json"

// likeFormat1 has the groups and the blocked app that the snapshot was taken with.
func (s *scenario) likeFormat1() {
	s.nodes, s.peers, s.autoRoll = 4, max(2, s.peers), false
	s.apps = append(s.apps, manifest.App{Name: "app", Replicas: 4})
	s.block(s.apps[len(s.apps)-1])
}

// getBusy has three workers terminate, each with a pod that its budget holds, and all members of a
// quorum, while a refresh of the workers runs.
func (s *scenario) getBusy(w *world) {
	require.NoError(w.t, sandbox.Release(w.t.Context(), w.cloud, workers, newImage))
	_, err := autoscaling.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator)).StartInstanceRefresh(w.t.Context(),
		&autoscaling.StartInstanceRefreshInput{AutoScalingGroupName: new(workers), Preferences: &scalingtypes.RefreshPreferences{
			MinHealthyPercentage: new(int32(100)), MaxHealthyPercentage: new(int32(150)), InstanceWarmup: new(int32(0)), SkipMatching: new(true),
		}})
	require.NoError(w.t, err)
	for _, instance := range w.cloud.Members(workers)[:3] {
		time.Sleep(time.Second)
		s.replace(w, []awssim.Instance{instance})
	}
	s.replaceMembers(w)
}

// upgrade has the functions begin in mid-storm, with what format 1 left in flight.
func (s *scenario) upgrade(w *world) {
	// A second early, so that no action begins after its stored record says that it did.
	time.Sleep(time.Until(snapshotAt.Add(busyAt - upgradedAt - time.Second)))
	s.getBusy(w)
	time.Sleep(time.Until(snapshotAt))
	w.restore(format1, names(w, s.peers-2+s.batchNodes, append(s.members(), workers)...))
	w.undeployed.Store(false)
}

// snapshotAt is by the fake clock, which always starts at the same time.
var snapshotAt = time.Date(2000, 1, 1, 0, 2, 27, 0, time.UTC)

// names returns pairs of a name in a snapshot and the id that it has in this world.
// The snapshot's world began with seven instances. Each further one moves the later addresses on by one.
func names(w *world, further int, groups ...string) (pairs []string) {
	ctx, scaling := w.t.Context(), autoscaling.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator))
	add := func(name, id string) {
		if id != "" {
			pairs = append(pairs, "{"+name+"}", id)
		}
	}
	for _, group := range groups {
		for _, m := range w.cloud.Members(group) {
			if host := int(netip.MustParseAddr(m.PrivateIP).As4()[3]); host > 8+further {
				m.PrivateIP = fmt.Sprint("127.1.0.", host-further)
			} else if host > 8 {
				continue
			}
			add("instance "+m.PrivateIP, m.ID)
			add("token "+m.PrivateIP, w.cloud.Token(m.ID, terminateHook)+w.cloud.Token(m.ID, launchQueue))
			for _, message := range slices.Concat(w.cloud.Messages(drainQueue), w.cloud.Messages(launchQueue)) {
				if strings.Contains(message.Body, m.ID) {
					add("message "+m.PrivateIP, message.ID)
				}
			}
			if node, err := w.kube.CoreV1().Nodes().Get(ctx, m.PrivateDNS, metav1.GetOptions{}); err == nil {
				add("node "+m.PrivateIP, string(node.UID))
			}
		}
	}
	described, err := scaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{
		AutoScalingGroupNames: []string{workers},
	})
	require.NoError(w.t, err)
	add("template", *described.AutoScalingGroups[0].LaunchTemplate.LaunchTemplateId)
	refreshes, err := scaling.DescribeInstanceRefreshes(ctx, &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: new(workers)})
	require.NoError(w.t, err)
	add("refresh", *refreshes.InstanceRefreshes[0].InstanceRefreshId)
	set, err := w.kube.AppsV1().ReplicaSets("default").Get(ctx, "app", metav1.GetOptions{})
	require.NoError(w.t, err)
	add("app", string(set.UID))
	return pairs
}

func (w *world) restore(path string, pairs []string) {
	text, err := os.ReadFile(path)
	require.NoError(w.t, err)
	filled := strings.NewReplacer(pairs...).Replace(string(text))
	require.NotRegexp(w.t, `\{(instance|token|message|node) `, filled)
	var was snapshot
	require.NoError(w.t, json.Unmarshal([]byte(filled), &was))
	table := dynamodb.NewFromConfig(sandbox.AWSConfig(w.cloud, awssim.Operator))
	for _, item := range was.Items {
		if item["kind"]["S"] == "target-groups" && w.cloud.Targets(targetGroup) != nil {
			// It says that there are none, as the release before would not have.
			continue
		}
		attributes := map[string]dynamotypes.AttributeValue{}
		for name, value := range item {
			if attributes[name] = (&dynamotypes.AttributeValueMemberS{Value: value["S"]}); value["N"] != "" {
				attributes[name] = &dynamotypes.AttributeValueMemberN{Value: value["N"]}
			}
		}
		_, err := table.PutItem(w.t.Context(), &dynamodb.PutItemInput{TableName: new(stack), Item: attributes})
		require.NoError(w.t, err)
	}
	for name, patch := range was.Nodes {
		_, err := w.kube.CoreV1().Nodes().Patch(w.t.Context(), name, k8stypes.StrategicMergePatchType, patch, metav1.PatchOptions{})
		require.NoError(w.t, err)
	}
}

// The fixture was taken from the functions of format 1 after getBusy, with their completions
// refused so that every instance was still held. It must never change.
func TestWhatFormat1LeftInFlightIsFinished(t *testing.T) {
	s := plain()
	s.apps = nil
	s.likeFormat1()
	s.incidents = []incident{{after: busyAt, happen: s.getBusy}}
	var w *world
	var upgraded atomic.Bool
	var before []store.Record
	var turns, lock store.Queue
	var roll store.Roll
	s.incidents = append(s.incidents, incident{after: upgradedAt, happen: func(opened *world) {
		w = opened
		w.restore(format1, names(w, 0, append(s.members(), workers)...))
		var errs [4]error
		before, errs[0] = w.table().OpenRecords(w.t.Context(), event.Terminating)
		turns, errs[1] = w.table().Queue(w.t.Context(), store.TurnsQueue)
		lock, errs[2] = w.table().Queue(w.t.Context(), store.QuorumQueue("all"))
		roll, errs[3] = w.table().Roll(w.t.Context(), workers)
		require.NoError(t, errors.Join(errs[:]...))
		upgraded.Store(true)
	}})
	// The budget is mended before any deadline, which would fail the roll.
	s.incidents = append(s.incidents, incident{after: upgradedAt + time.Minute, happen: s.mends[0]})
	requireEnding(t, s, "roll: succeeded", func(cloud *awssim.Cloud, in *http.Request, _ string) *http.Response {
		if upgraded.Load() {
			return nil
		}
		return cloud.Refusal(in, http.StatusBadRequest, "NotDeployedYet")
	})

	require.Len(t, before, 6)
	require.Equal(t, []int{1, 2, 1, 2}, []int{len(turns.Holders), len(turns.Waiters), len(lock.Holders), len(lock.Waiters)})
	require.Equal(t, store.Refreshing, roll.State)
	after := map[string]store.Record{}
	for _, was := range before {
		is, err := w.table().Record(t.Context(), event.Terminating, was.InstanceID)
		require.NoError(t, err)
		require.Equal(t, store.Drained, is.Outcome)
		require.Equal(t, was.Steps, is.Steps[:len(was.Steps)], "it is the same record")
		after[was.InstanceID] = is
	}
	holder := turns.Holders[0].Instance
	blocked := before[slices.IndexFunc(before, func(r store.Record) bool { return r.InstanceID == holder })]
	require.Contains(t, blocked.Waiting, "allows no disruption")
	its := after[holder].Drain
	require.Len(t, its.Turns, 2)
	betweenTurns := its.Turns[1].From.Sub(its.Turns[0].Until)
	require.WithinRange(t, its.DeadlineAt, blocked.Drain.DeadlineAt, blocked.Drain.DeadlineAt.Add(betweenTurns), "only the queue moves it")
	firstTurn := func(a, b store.Waiter) int {
		return after[a.Instance].Drain.Turns[0].From.Compare(after[b.Instance].Drain.Turns[0].From)
	}
	require.True(t, slices.IsSortedFunc(slices.Concat(turns.Holders, turns.Waiters), firstTurn), "the queue keeps its order")
	for _, waiter := range lock.Waiters {
		require.True(t, after[waiter.Instance].EndedAt.After(after[lock.Holders[0].Instance].EndedAt), "the lock keeps its holder")
	}
	ended, err := w.table().Roll(t.Context(), workers)
	require.NoError(t, err)
	require.Equal(t, []time.Time{roll.QueuedAt, roll.Since}, []time.Time{ended.QueuedAt, ended.Since})
	require.Len(t, w.cloud.Calls("StartInstanceRefresh"), 1)
	require.NotContains(t, w.stored("roll", "all"), workers, "the roll has moved to its own item")
	require.Equal(t, "1", w.cloud.Item(stack, "terminate", holder)["format"]["N"], "the release before can still read a record")
}
