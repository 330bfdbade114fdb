package chaos

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	unattendedImage = "an unattended bad image"
	// Only the seeds on the real control plane have these.
	surges, podTargets = "surges", "ip targets"
)

var featureNames = []string{
	"auto", "waiting for room", "CSI volumes", "load balancers", "warm pools", "user steps", "odd workloads", "webhooks",
	"healing", "quorums of workers", "snapshots", "spares", "canaries", "parallel groups", "Lambda throttling", "upgrade",
	"freeze", "pause", "cancel", "rollback", "extend", "release", "replace", "retry", "drain", "--wait",
	"blue-green", "automatic rollback", unattendedImage, "alarms", "maximum age", "notices", "own load balancer",
	"Jobs", "DaemonSets", "autoscaler", "two operators", "re-point", "a replaced group", "rebalancing", "failed launches",
	"local volumes", "windows", surges, podTargets,
}

// exercised goes by what the run has left behind, since a feature that was set up may never have come into play.
func (s *scenario) exercised(w *world) []string {
	log, err := os.ReadFile(w.log.Name())
	require.NoError(w.t, err)
	logged := func(text string) bool { return bytes.Contains(log, []byte(text)) }
	called := func(action string) bool { return len(w.cloud.Calls(action)) > 0 }
	ended := func(test func(store.Record) bool) bool { return w.anyTermination(test) != "" }
	hasCanary, overlap := false, false
	rolls := documents[store.Roll](w, "group-roll")
	for group, roll := range rolls {
		hasCanary = hasCanary || !roll.Canary.OutAt.IsZero()
		for other, beside := range rolls {
			bothRan := group != other && roll.RefreshID != "" && beside.RefreshID != ""
			overlap = overlap || (bothRan && !roll.Since.After(beside.Since) && beside.Since.Before(roll.EndedAt))
		}
	}
	ordered := func(test func(store.Replacement) bool) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(documents[store.Replacement](w, "replacement"))), test)
	}
	// An undone replacement stores orders with an operator's causes too, so the command must have named the instance.
	obeyed := func(command string, cause store.Cause) bool {
		return ordered(func(r store.Replacement) bool {
			return r.Cause == cause && !r.BeganAt.IsZero() && logged("OPERATOR ["+command+" "+r.InstanceID)
		})
	}
	evensZones := func(a awssim.Action) bool { return w.cloud.Instance(a.Instance).EvensZones }
	isOfService := func(c awssim.Call) bool { return c.Mentions("k8s-") }
	shown := map[string]bool{
		"auto":               s.auto && ended(func(r store.Record) bool { return !r.Drain.LastEviction.IsZero() }),
		"waiting for room":   logged("no remaining node has room"),
		"CSI volumes":        ended(func(r store.Record) bool { return len(r.Drain.Volumes) > 0 }),
		"load balancers":     called("DescribeTargetHealth"),
		"warm pools":         ended(func(r store.Record) bool { return r.Destination == "WarmPool" }),
		"odd workloads":      logged("default/job"),
		"healing":            called("SetInstanceHealth"),
		"quorums of workers": ended(func(r store.Record) bool { return strings.HasPrefix(r.Group, "member-") && r.Node.Name != "" }),
		"snapshots":          called("CreateSnapshot"),
		"spares":             w.hasUsedSpare(),
		"canaries":           hasCanary,
		"parallel groups":    overlap,
		"Lambda throttling":  called("Throttles"),
		"upgrade":            s.upgrades && ended(func(r store.Record) bool { return r.StartedAt.Before(snapshotAt) && !r.IsOpen() }),
		"replace":            obeyed("replace", store.ForOperator),
		"drain":              obeyed("drain", store.ForDrain),
		"notices":            ordered(func(r store.Replacement) bool { return r.Cause == store.ForNotice && !r.BeganAt.IsZero() }),
		"blue-green":         strings.Contains(s.workersRoll, "blue-green") && ordered(store.Replacement.IsOfRoll),
		"automatic rollback": slices.Contains(w.told(), "rolled-back"),
		"alarms":             strings.Contains(w.alerts(), "alarm errors"),
		"DaemonSets":         ended(func(r store.Record) bool { return !r.Drain.DaemonsSince.IsZero() }),
		"maximum age":        strings.Contains(fmt.Sprint(documents[store.PastRoll](w, "past-roll")), "roll.maxAge"),
		"own load balancer":  s.registration > 0 && called("DescribeTargetHealth"),
		"rebalancing":        slices.ContainsFunc(w.cloud.Actions(), evensZones),
		"failed launches":    w.hasFailedLaunch(),
		"Jobs":               logged("default/report"),
		"local volumes":      logged("default/cache"),
		"windows":            logged("waiting for roll.window"),
		podTargets:           slices.ContainsFunc(w.cloud.Calls("DescribeTargetHealth"), isOfService),
	}
	return slices.DeleteFunc(slices.Clone(featureNames), func(name string) bool {
		_, seen := w.seen.Load(name)
		return !seen && !shown[name]
	})
}

// hasUsedSpare goes by the time of an assignment, which only a spare that takes a member's place is given.
func (w *world) hasUsedSpare() bool {
	for _, assignments := range documents[store.Assignments](w, "seating") {
		for _, assignment := range assignments {
			if !assignment.Since.IsZero() {
				return true
			}
		}
	}
	return false
}

func (w *world) hasFailedLaunch() bool {
	in := &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: new(workers), MaxRecords: new(int32(100))}
	out, err := w.scaling().DescribeScalingActivities(w.t.Context(), in)
	require.NoError(w.t, err)
	return slices.ContainsFunc(out.Activities, func(a types.Activity) bool { return a.StatusCode == types.ScalingActivityStatusCodeFailed })
}

// coverage counts the seeds in which two features both came into play. A feature's own count is that of its pair with itself.
type coverage map[[2]string]int

func (c coverage) add(exercised []string) {
	for _, one := range exercised {
		for _, other := range exercised {
			c[[2]string{one, other}]++
		}
	}
}

// neverMeet are the pairs that no seed draws together. Nobody steers an unattended roll, and the roll that an upgrade
// finds is to a good image and was started by hand. The simulator does not rebalance a group that has a warm pool.
func neverMeet(one, other string) bool {
	awake := []string{
		"upgrade", "freeze", "pause", "cancel", "rollback", "extend", "release", "replace", "retry", "drain", "--wait", "alarms",
		"maximum age", "two operators", "re-point", "local volumes",
	}
	others := [][2]string{{"upgrade", "own load balancer"}, {"upgrade", "maximum age"}, {"rebalancing", "warm pools"}}
	isRealOnly := one == surges || one == podTargets
	return isRealOnly || (one == unattendedImage && slices.Contains(awake, other)) || slices.Contains(others, [2]string{one, other})
}

func (c coverage) holes() (pairs [][2]string) {
	for i, one := range featureNames {
		for _, other := range featureNames[:i+1] {
			if pair := [2]string{one, other}; c[pair] == 0 && !neverMeet(one, other) && !neverMeet(other, one) {
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}

func (c coverage) print() {
	fmt.Println("Seeds in which a feature met each one above it, and last, in which it came into play at all:")
	for i, one := range featureNames {
		fmt.Printf("%24s", one)
		for _, other := range featureNames[:i+1] {
			fmt.Printf(" %4d", c[[2]string{one, other}])
		}
		fmt.Println()
	}
}
