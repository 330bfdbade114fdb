package event

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
)

// Transition is the direction in which an instance passes a hook.
type Transition string

// The two transitions, as Auto Scaling spells them.
const (
	Terminating Transition = "autoscaling:EC2_INSTANCE_TERMINATING"
	Launching   Transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
)

// MayHold reports whether a hook of this transition could be holding an instance that is in this lifecycle state.
func (t Transition) MayHold(state string) bool {
	switch state {
	case "Pending:Wait":
		return t == Launching
	case "Warmed:Pending:Wait":
		// It may be new, or on its way back into the pool.
		return true
	}
	return strings.HasSuffix(state, ":Wait") && t == Terminating
}

// Short is the transition in one word.
func (t Transition) Short() string {
	if t == Launching {
		return "launch"
	}
	return "terminate"
}

// Hook is a hint that an instance waits on a lifecycle hook. Without a token it is a replay.
type Hook struct {
	Group       string     `json:"AutoScalingGroupName"`
	Name        string     `json:"LifecycleHookName"`
	Transition  Transition `json:"LifecycleTransition"`
	InstanceID  string     `json:"EC2InstanceId"`
	Token       string     `json:"LifecycleActionToken,omitempty"`
	Origin      string     `json:"Origin,omitempty"`
	Destination string     `json:"Destination,omitempty"`
	Action      string     `json:"Action,omitempty"`
	// Time is when Auto Scaling began the action. It is zero in a replay.
	Time time.Time `json:"-"`
	// ReclaimAt is set in the hint that a Spot warning becomes.
	ReclaimAt time.Time `json:"-"`
}

// ReplacesRoot reports whether the instance passes the hook to get a new root volume.
func (h Hook) ReplacesRoot() bool { return h.Action == "ReplaceRootVolume" }

const (
	tokenLength = 36
	// maxName is the most characters that Auto Scaling allows in a group's or a hook's name.
	maxName = 255
)

// checkNames rejects names that are longer than AWS allows, before anything stores or logs them.
func checkNames(names ...string) error {
	for _, name := range names {
		if length := utf8.RuneCountInString(name); length > maxName {
			return fmt.Errorf("the field that begins %.40q has %d characters, and the limit is %d", name, length, maxName)
		}
	}
	return nil
}

var instanceID = regexp.MustCompile(`^i-[0-9a-f]{8,17}$`)

func parseHook(payload []byte, sent string) (Event, error) {
	var hook Hook
	if err := json.Unmarshal(payload, &hook); err != nil {
		return Event{}, fmt.Errorf("reading the lifecycle action: %w", err)
	}
	if err := checkNames(hook.Group, hook.Name, hook.Origin, hook.Destination); err != nil {
		return Event{}, err
	}
	switch {
	case hook.Transition != Terminating && hook.Transition != Launching:
		return Event{}, fmt.Errorf("LifecycleTransition is %.80q, not %s or %s", hook.Transition, Terminating, Launching)
	case hook.Group == "" || hook.Name == "":
		const needs = "a lifecycle action needs AutoScalingGroupName and LifecycleHookName"
		return Event{}, fmt.Errorf("%s, and has %.80q and %.80q", needs, hook.Group, hook.Name)
	case !instanceID.MatchString(hook.InstanceID):
		return Event{}, fmt.Errorf("EC2InstanceId is %.80q, which is not an instance id", hook.InstanceID)
	case hook.Token != "" && len(hook.Token) != tokenLength:
		return Event{}, fmt.Errorf("LifecycleActionToken has %d characters, not %d; leave it out of a replay", len(hook.Token), tokenLength)
	}
	// Only a token ties a time to this action: a replay may be a copy of any older message.
	if hook.Token != "" && sent != "" {
		var err error
		hook.Time, err = parseTime(sent)
		if err != nil {
			return Event{}, err
		}
	}
	return Event{Hook: &hook}, nil
}

// IsInstanceID reports whether the text has the form of an EC2 instance id.
func IsInstanceID(text string) bool { return instanceID.MatchString(text) }
