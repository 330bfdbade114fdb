package member

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/cloud/volume"
)

// Each word is a handover, newest first, and each letter one of its volumes: good, doubtful, pending or in error.
func TestOnlyAGoodSnapshotThatCanBeRestoredPushesAGoodOneOut(t *testing.T) {
	states := map[rune]types.SnapshotState{'g': "completed", 'd': "completed", 'p': "pending", 'e': "error"}
	for history, deleted := range map[string]string{
		"g g":            "",
		"g g g g":        "2a 3a",
		"p e g g":        "",
		"g g p e":        "",
		"d d d d g g g":  "2a 3a 6a",
		"g d g d":        "3a",
		"ge ge gp gg gg": "2a",
	} {
		var all []volume.Snapshot
		for n, handover := range strings.Fields(history) {
			for i, letter := range handover {
				device := string(rune('a' + i))
				all = append(all, volume.Snapshot{
					ID: fmt.Sprint(n, device), Device: device, Handover: fmt.Sprint(n), State: states[letter], Good: letter != 'd',
				})
			}
		}
		var ids []string
		for _, s := range surplus(all, 2) {
			ids = append(ids, s.ID)
		}
		require.Equal(t, deleted, strings.Join(ids, " "), history)
	}
}
