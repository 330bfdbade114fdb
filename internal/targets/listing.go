package targets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"golang.org/x/time/rate"

	"github.com/asg-drainer/asg-drainer/internal/runner"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

const (
	// listLifetime is how long every node shares one listing of the Region's target groups.
	listLifetime = 5 * time.Minute
	arnsPerCall  = 20
	// kubeProxyPort answers /healthz for the node, whatever pods it runs.
	kubeProxyPort = 10256
)

// Listing returns the shared listing. When it is stale, one caller renews it for all.
func (c Client) Listing(ctx context.Context) (Listing, error) {
	for {
		var ours bool
		shared, err := c.Table.UpdateTargetGroups(ctx, c.Cluster, func(shared *store.TargetGroups) error {
			if ours = time.Since(shared.ListedAt) > listLifetime && time.Now().After(shared.LeasedUntil); ours {
				shared.LeasedUntil = time.Now().Add(lease)
			}
			return nil
		})
		switch {
		case err != nil:
			return Listing{}, err
		case ours:
			shared, err = c.renew(ctx, shared)
		case shared.Omitted > 0:
			return c.list(ctx, newPace())
		default:
			if time.Since(shared.ListedAt) > listLifetime {
				err = runner.Sleep(ctx, leasePoll)
			}
		}
		if err != nil || time.Since(shared.ListedAt) <= listLifetime {
			return listingOf(shared), err
		}
	}
}

// MayHavePods is false if the shared listing shows that no target group has the cluster's pods as targets. It calls no load balancer.
func (c Client) MayHavePods(ctx context.Context) bool {
	shared, err := c.Table.TargetGroups(ctx, c.Cluster)
	return err != nil || !shared.OnlyInstances || time.Since(shared.ListedAt) > listLifetime
}

// renew continues the listing for as long as one lease allows, and stores its progress even after an error.
func (c Client) renew(ctx context.Context, listing store.TargetGroups) (store.TargetGroups, error) {
	brief, cancel := context.WithTimeout(ctx, lease-storeTimeout)
	defer cancel()
	before := listing.Cursor
	listErr := c.advance(brief, newPace(), &listing)
	if listing.Cursor != before && ctx.Err() == nil {
		listErr = nil
	}
	listing.LeasedUntil = time.Time{}
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	_, err := c.Table.UpdateTargetGroups(ctx, c.Cluster, func(shared *store.TargetGroups) error {
		*shared = listing
		return nil
	})
	return listing, errors.Join(listErr, err)
}

func (c Client) list(ctx context.Context, pace *rate.Limiter) (Listing, error) {
	var listing store.TargetGroups
	err := c.advance(ctx, pace, &listing)
	return listingOf(listing), err
}

// advance reads the tags of the groups past the listing's cursor, and completes the listing if it gets to the end.
func (c Client) advance(ctx context.Context, pace *rate.Limiter, listing *store.TargetGroups) error {
	all, err := c.describe(ctx, pace)
	if err != nil {
		return err
	}
	unread := slices.DeleteFunc(slices.Clone(all), func(group types.TargetGroup) bool { return arnOf(group) <= listing.Cursor })
	for chunk := range slices.Chunk(unread, arnsPerCall) {
		owners, err := c.clustersOf(ctx, pace, chunk)
		if err != nil {
			return err
		}
		for _, group := range chunk {
			listing.Cursor = arnOf(group)
			if slices.Contains(owners[listing.Cursor], c.Cluster) {
				listing.Found = append(listing.Found, listing.Cursor)
			}
		}
	}
	bound, classicWait, err := c.AskCluster(ctx)
	if err != nil {
		return err
	}
	named := slices.Concat(c.Named, bound)
	complete := store.TargetGroups{ListedAt: time.Now(), NodePorts: map[string]int32{}, ClassicWait: classicWait}
	complete.OnlyInstances = !slices.ContainsFunc(bound, func(name string) bool {
		return !slices.ContainsFunc(all, func(group types.TargetGroup) bool { return isAmong([]string{name}, group) })
	})
	for _, group := range all {
		if !slices.Contains(listing.Found, arnOf(group)) && !isAmong(named, group) {
			continue
		}
		complete.ARNs = append(complete.ARNs, arnOf(group))
		if port := nodePortOf(group); port != 0 {
			complete.NodePorts[arnOf(group)] = port
		}
	}
	*listing = complete
	return nil
}

func listingOf(stored store.TargetGroups) Listing {
	listing := Listing{ClassicWait: stored.ClassicWait}
	for _, arn := range stored.ARNs {
		listing.Groups = append(listing.Groups, Group{ARN: arn, NodePort: stored.NodePorts[arn]})
	}
	return listing
}

func arnOf(group types.TargetGroup) string { return aws.ToString(group.TargetGroupArn) }

func isAmong(named []string, group types.TargetGroup) bool {
	return slices.Contains(named, arnOf(group)) || slices.Contains(named, aws.ToString(group.TargetGroupName))
}

// nodePortOf returns the health check's port if the target group belongs to a Service with externalTrafficPolicy:
// Local, and otherwise 0.
func nodePortOf(group types.TargetGroup) int32 {
	port, err := strconv.ParseUint(aws.ToString(group.HealthCheckPort), 10, 16)
	if err != nil || port == kubeProxyPort || aws.ToString(group.HealthCheckPath) != "/healthz" {
		return 0
	}
	return int32(port)
}

// describe returns the Region's instance-type target groups, in the order of their ARNs.
func (c Client) describe(ctx context.Context, pace *rate.Limiter) (groups []types.TargetGroup, err error) {
	for pages := elb.NewDescribeTargetGroupsPaginator(c.ELB, &elb.DescribeTargetGroupsInput{}); pages.HasMorePages(); {
		if err := pace.Wait(ctx); err != nil {
			return nil, err
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing target groups: %w", err)
		}
		groups = append(groups, page.TargetGroups...)
	}
	slices.SortFunc(groups, func(a, b types.TargetGroup) int { return strings.Compare(arnOf(a), arnOf(b)) })
	return slices.DeleteFunc(groups, func(group types.TargetGroup) bool { return group.TargetType != types.TargetTypeEnumInstance }), nil
}

// clustersOf maps each target group's ARN to the clusters in its tags, as set by the AWS Load Balancer Controller or
// the cloud controller.
func (c Client) clustersOf(ctx context.Context, pace *rate.Limiter, groups []types.TargetGroup) (map[string][]string, error) {
	input := &elb.DescribeTagsInput{}
	for _, group := range groups {
		input.ResourceArns = append(input.ResourceArns, arnOf(group))
	}
	if err := pace.Wait(ctx); err != nil {
		return nil, err
	}
	out, err := c.ELB.DescribeTags(ctx, input)
	if err != nil {
		return nil, fmt.Errorf("reading target groups' tags: %w", err)
	}
	clusters := map[string][]string{}
	for _, described := range out.TagDescriptions {
		arn := aws.ToString(described.ResourceArn)
		for _, tag := range described.Tags {
			if name, found := strings.CutPrefix(aws.ToString(tag.Key), "kubernetes.io/cluster/"); found {
				clusters[arn] = append(clusters[arn], name)
			} else if aws.ToString(tag.Key) == "elbv2.k8s.aws/cluster" {
				clusters[arn] = append(clusters[arn], aws.ToString(tag.Value))
			}
		}
	}
	return clusters, nil
}
