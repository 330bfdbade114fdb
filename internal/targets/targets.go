// Package targets reads the state of a cluster's target groups.
package targets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"golang.org/x/time/rate"

	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// The account's describe calls share a bucket of 40, refilled at 10 a second. The cluster's own controller needs
// it too, so all nodes together take half.
const (
	callsAtOnce = 20
	callGap     = time.Second / 5
)

const (
	// lease is how long other invocations wait for the one that is making a batch of calls.
	lease     = 15 * time.Second
	leasePoll = 200 * time.Millisecond
	// storeTimeout lets what has been read be stored even if the caller's time has run out.
	storeTimeout = 3 * time.Second
)

// PodsLifetime is how long every node shares one answer about a target group of pods.
const PodsLifetime = 2 * time.Second

// Client reads one cluster's target groups.
type Client struct {
	ELB     *elb.Client
	Table   *store.Table
	Cluster string
	// Named are the names or ARNs of the cluster's groups that have no tag to show it.
	Named []string
	// AskCluster names further such groups, and says how long its classic load balancers take.
	AskCluster func(context.Context) (bound []string, classicWait time.Duration, err error)
}

// Listing is the cluster's load balancers.
type Listing struct {
	Groups []Group
	// ClassicWait is the fixed wait for classic load balancers, which have no target group to watch.
	ClassicWait time.Duration
}

// Group is one of the cluster's target groups.
type Group struct {
	ARN string
	// NodePort is the port of its health check if a node is healthy only while it runs a pod, and otherwise 0.
	NodePort int32
}

// Membership is an instance's standing in one target group. A target that is still draining counts as registered.
type Membership struct {
	Group
	Registered bool
	Healthy    bool
	// Others are the other healthy instances.
	Others []string
	ReadAt time.Time
}

func membership(group Group, reading store.TargetReading, instanceID string) Membership {
	m := Membership{Group: group, ReadAt: reading.At}
	m.Healthy, m.Registered = reading.Healthy[instanceID]
	for id, healthy := range reading.Healthy {
		if healthy && id != instanceID {
			m.Others = append(m.Others, id)
		}
	}
	return m
}

// Memberships returns those of the groups that the instance is in.
func (c Client) Memberships(ctx context.Context, instanceID string, groups []Group, usable func(Membership) bool) ([]Membership, error) {
	arns, byARN := []string{}, map[string]Group{}
	for _, group := range groups {
		arns, byARN[group.ARN] = append(arns, group.ARN), group
	}
	readings, err := c.Readings(ctx, arns, func(arn string, reading store.TargetReading) bool {
		return usable(membership(byARN[arn], reading, instanceID))
	})
	if err != nil {
		return nil, err
	}
	var found []Membership
	for _, group := range groups {
		if m := membership(group, readings[group.ARN], instanceID); m.Registered {
			found = append(found, m)
		}
	}
	return found, nil
}

// Readings returns the health of the target groups, by ARN. It reuses other nodes' readings if they are usable, and
// reads the rest within the shared rate limit. After an error it still returns what it has read.
func (c Client) Readings(
	ctx context.Context, arns []string, usable func(arn string, reading store.TargetReading) bool,
) (found map[string]store.TargetReading, err error) {
	found, unread := map[string]store.TargetReading{}, slices.Clone(arns)
	isFound := func(arn string) bool { return !found[arn].At.IsZero() }
	for err == nil && len(unread) > 0 {
		var ours bool
		err = c.Table.UpdateTargetHealth(ctx, c.Cluster, func(shared *store.TargetHealth) {
			for arn, reading := range shared.Readings() {
				if slices.Contains(unread, arn) && usable(arn, reading) {
					found[arn] = reading
				}
			}
			unread = slices.DeleteFunc(unread, isFound)
			if ours = len(unread) > 0 && !time.Now().Before(shared.NotBefore); ours {
				shared.NotBefore = time.Now().Add(lease)
			}
		})
		if err == nil && ours {
			var fresh map[string]store.TargetReading
			fresh, err = c.readForAll(ctx, unread[:min(len(unread), callsAtOnce)])
			maps.Copy(found, fresh)
			unread = slices.DeleteFunc(unread, isFound)
		} else if err == nil && len(unread) > 0 {
			err = runner.Sleep(ctx, leasePoll)
		}
	}
	return found, err
}

func (c Client) readForAll(ctx context.Context, arns []string) (fresh map[string]store.TargetReading, err error) {
	began, fresh := time.Now(), map[string]store.TargetReading{}
	for _, arn := range arns {
		var reading store.TargetReading
		if reading, err = c.read(ctx, arn); err != nil {
			break
		}
		fresh[arn] = reading
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	return fresh, errors.Join(err, c.Table.UpdateTargetHealth(ctx, c.Cluster, func(shared *store.TargetHealth) {
		readings := shared.Readings()
		maps.DeleteFunc(readings, func(_ string, reading store.TargetReading) bool { return isSpent(reading) })
		maps.Copy(readings, fresh)
		shared.SetReadings(readings)
		shared.NotBefore = began.Add(time.Duration(len(arns)) * callGap)
	}))
}

func isAddress(target string) bool { return !strings.HasPrefix(target, "i-") }

// isSpent reports whether to drop a shared reading. Readings of pod targets expire sooner, because they share no
// targets and would soon fill the item.
func isSpent(reading store.TargetReading) bool {
	if slices.ContainsFunc(slices.Collect(maps.Keys(reading.Healthy)), isAddress) {
		return time.Since(reading.At) > PodsLifetime
	}
	return time.Since(reading.At) > listLifetime
}

func (c Client) read(ctx context.Context, arn string) (store.TargetReading, error) {
	reading := store.TargetReading{At: time.Now(), Healthy: map[string]bool{}}
	out, err := c.ELB.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: &arn})
	if _, deleted := errors.AsType[*types.TargetGroupNotFoundException](err); deleted {
		return reading, nil
	}
	if err != nil {
		return reading, fmt.Errorf("reading the targets of %s: %w", arn, err)
	}
	for _, target := range out.TargetHealthDescriptions {
		switch id, state := aws.ToString(target.Target.Id), target.TargetHealth.State; {
		case state != types.TargetHealthStateEnumUnused:
			reading.Healthy[id] = reading.Healthy[id] || state == types.TargetHealthStateEnumHealthy
		case isAddress(id):
			// An unused target is sent no traffic, as in a zone that the load balancer is not in. No wait would change that.
			reading.Healthy[id] = true
		}
	}
	return reading, nil
}

func newPace() *rate.Limiter { return rate.NewLimiter(rate.Every(callGap), callsAtOnce) }
