package event

import (
	"encoding/json"
	"fmt"
)

// PowerChange is the EventBridge detail-type of an instance that changes its EC2 state.
const PowerChange = "EC2 Instance State-change Notification"

func parsePower(detail []byte) (Event, error) {
	var change struct {
		InstanceID string `json:"instance-id"`
	}
	if err := json.Unmarshal(detail, &change); err != nil || !IsInstanceID(change.InstanceID) {
		return Event{}, fmt.Errorf("the state change names no instance: %.80q", detail)
	}
	return Event{PoweredOff: change.InstanceID}, nil
}
