package awssim

import (
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/time/rate"
)

const (
	// DefaultConcurrency is the Lambda quota of an account that is no longer new.
	DefaultConcurrency = 1000
	// ScalingRefill is that of EC2's describe calls, since Auto Scaling publishes no figures for its bucket.
	ScalingRefill = 20
	// ScalingBurst is also that of EC2's describe calls.
	ScalingBurst = 100
	// EKS publishes none either.
	eksRefill, eksBurst = 10, 20
	// One item serves this many units a second.
	itemReadUnits, itemWriteUnits = 3000, 1000
)

// Throttle changes the token bucket that the functions' Auto Scaling calls share.
func (c *Cloud) Throttle(perSecond float64, burst int) {
	defer c.lock()()
	c.bucket = rate.NewLimiter(rate.Limit(perSecond), burst)
}

func (c *Cloud) throttled(r *request) *apiError {
	if r.service == "autoscaling" && r.caller != &Operator && !c.bucket.Allow() {
		return refuse("Throttling", "Rate exceeded")
	}
	if r.action == "DescribeInstances" && r.caller != &Operator && !c.instancesBucket.Allow() {
		return &apiError{status: http.StatusServiceUnavailable, code: "RequestLimitExceeded", message: "Request limit exceeded."}
	}
	if r.service == "eks" && r.caller != &Operator && !c.eksBucket.Allow() {
		return &apiError{status: http.StatusTooManyRequests, code: "TooManyRequestsException", message: "Too Many Requests"}
	}
	if r.service == "elasticloadbalancing" && !c.elbBucket.Allow() {
		return refuse("ThrottlingException", "Rate exceeded")
	}
	return nil
}

// capacity is what is left of one item's units.
type capacity struct{ reads, writes *rate.Limiter }

func (t *table) capacityOf(key [2]string) capacity {
	if _, known := t.capacities[key]; !known {
		t.capacities[key] = capacity{rate.NewLimiter(itemReadUnits, itemReadUnits), rate.NewLimiter(itemWriteUnits, itemWriteUnits)}
	}
	return t.capacities[key]
}

func readUnits(bytes int) int { return max(1, (bytes+4095)/4096) }

func writeUnits(bytes int) int { return max(1, (bytes+1023)/1024) }

func (r *request) spend(units int, from *rate.Limiter) *apiError {
	if !from.AllowN(time.Now(), units) {
		return refuse("ThrottlingException", "Throughput exceeds the current capacity of your table or index")
	}
	r.units = units
	return nil
}

// LimitConcurrency sets how many invocations the account's functions may have at once, between them.
func (c *Cloud) LimitConcurrency(most int) {
	defer c.lock()()
	c.concurrency = most
}

var errNoConcurrency = errors.New("the account's concurrency is used up")

func tooManyInvocations() *apiError {
	return &apiError{status: http.StatusTooManyRequests, code: "TooManyRequestsException", message: "Rate Exceeded."}
}

// limited has the function count against the account's concurrency. A throttle shows in the calls as Throttles.
func (c *Cloud) limited(invoke Invoker) Invoker {
	return func(ctx context.Context, payload []byte, trace string) ([]byte, error) {
		c.mu.Lock()
		if c.invoking >= c.concurrency {
			c.record(&request{caller: &Principal{Name: "lambda"}, service: "lambda", action: "Throttles"}, tooManyInvocations())
			c.mu.Unlock()
			return nil, errNoConcurrency
		}
		c.invoking++
		c.mu.Unlock()
		defer func(began time.Time) {
			defer c.lock()()
			c.invoking--
			c.billed += time.Since(began)
		}(time.Now())
		return invoke(ctx, payload, trace)
	}
}

// Billed is the time of all finished invocations.
func (c *Cloud) Billed() time.Duration {
	defer c.lock()()
	return c.billed
}

// invokeAsync tries a throttled event again, for as long as the stack lets one wait.
func (c *Cloud) invokeAsync(invoke Invoker, payload []byte, hops int) {
	const maxEventAge = 2 * time.Minute
	c.running.Go(func() {
		for began, pause := time.Now(), time.Second; time.Since(began) < maxEventAge && c.life.Err() == nil; pause *= 2 {
			if _, err := invoke(c.life, payload, traceHeader(hops)); !errors.Is(err, errNoConcurrency) {
				return
			}
			c.sleep(pause)
		}
	})
}

func (c *Cloud) sleep(d time.Duration) {
	select {
	case <-c.life.Done():
	case <-time.After(d):
	}
}

func (c *Cloud) accountSettings(*request) ([]byte, *apiError) {
	return mustJSON(map[string]map[string]int{
		"AccountLimit": {"ConcurrentExecutions": c.concurrency, "UnreservedConcurrentExecutions": c.concurrency},
		"AccountUsage": {"FunctionCount": len(c.functions)},
	}), nil
}
