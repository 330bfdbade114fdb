package config

import "time"

const (
	// TerminateHeartbeat is the termination hook's timeout. Auto Scaling allows an action 100
	// timeouts, so this one reaches the full 48 hours.
	TerminateHeartbeat = 30 * time.Minute
	// LaunchHeartbeat is the launch hook's timeout: how long a broken replacer delays a launch.
	LaunchHeartbeat = 10 * time.Minute
	// ReplacerTimeout leaves a crashed invocation's message time to come back within LaunchHeartbeat.
	ReplacerTimeout = 7 * time.Minute
	// VisibilityMargin is the most by which a message stays hidden longer than its function may run.
	VisibilityMargin = time.Minute
	// MaxReceives is the most receives that SQS allows before it dead-letters a message.
	MaxReceives = 1000
	// SweepPeriod is how often the schedule starts a sweep.
	SweepPeriod = time.Minute
)

// Timing holds every period that must stay in step with the function's timeout.
type Timing struct {
	Function time.Duration
	// Visibility is at least Function, which Lambda requires, and less than any hook's timeout,
	// so that the message of a crashed invocation comes back while its action is still live.
	Visibility time.Duration
	// Reserve is the end of an invocation, kept for saving the record and parking the message.
	Reserve time.Duration
	// Lease is how long a record stays leased after its invocation has died.
	Lease time.Duration
	// Heartbeat is the gap between heartbeats, and so the longest that a message is parked.
	Heartbeat time.Duration
}

// Timing derives the drainer's periods from functionTimeout.
func (c Config) Timing() Timing { return timing(c.FunctionTimeout) }

// ReplacerTiming derives the replacer's, which must fit inside its shorter hook.
func (c Config) ReplacerTiming() Timing { return timing(min(c.FunctionTimeout, ReplacerTimeout)) }

func timing(timeout time.Duration) Timing {
	return Timing{
		Function:   timeout,
		Visibility: timeout + min(VisibilityMargin, timeout),
		Reserve:    min(15*time.Second, timeout/3),
		Lease:      min(30*time.Second, timeout),
		Heartbeat:  min(time.Minute, timeout),
	}
}
