package doctor

import (
	"context"
	"fmt"

	"github.com/asg-drainer/asg-drainer/internal/admin"
	"github.com/asg-drainer/asg-drainer/internal/cloud/quota"
	"github.com/asg-drainer/asg-drainer/internal/config"
)

// Concurrency warns of a Lambda quota that would slow a fleet down, or let drains crowd a Spot warning out.
func Concurrency(ctx context.Context, lambda *quota.Lambda, limit config.Concurrency) admin.Check {
	check := admin.Check{Name: "Lambda concurrency", Result: admin.Warning}
	concurrency, err := lambda.Concurrency(ctx)
	ceiling := quota.Ceiling(concurrency)
	check.Detail = fmt.Sprintf("the account's functions may have %d invocations at once", concurrency)
	check.Remedy = "Ask for 1,000 concurrent executions in Service Quotas, under AWS Lambda."
	switch {
	case err != nil:
		check.Detail = err.Error()
		check.Remedy = "In a VPC with no NAT gateway, add an endpoint for lambda. " +
			"Until then, maxConcurrent: auto drains four nodes at a time."
	case ceiling < quota.MaxAtWork && limit.Auto:
		check.Detail += fmt.Sprintf(", so %d nodes are drained at a time, and not %d", ceiling, quota.MaxAtWork)
	case ceiling < quota.MaxAtWork, !limit.Percent && limit.Value >= concurrency/2:
		check.Detail += "; each drain holds one, and a Spot warning that finds none free comes back too late"
		check.Remedy += " Or set drain.maxConcurrent: auto, which leaves some free."
	default:
		check.Result, check.Remedy = admin.OK, ""
	}
	return check
}
