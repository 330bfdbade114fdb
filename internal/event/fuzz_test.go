package event

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/events"
)

func FuzzParse(f *testing.F) {
	samples, err := events.Samples.ReadDir(".")
	require.NoError(f, err)
	for _, entry := range samples {
		body, err := events.Samples.ReadFile(entry.Name())
		require.NoError(f, err)
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		parsed, err := Parse(body)
		if err != nil {
			// The reason goes into an attribute of the dead letter, and SQS refuses one that XML could not hold.
			require.True(t, utf8.ValidString(err.Error()) && !strings.ContainsFunc(err.Error(), unicode.IsControl), "%q", err)
			return
		}
		kinds := []bool{
			parsed.Hook != nil, parsed.Reclaim != nil, parsed.Notice != nil, parsed.Reconcile != nil, parsed.Echo != nil,
			parsed.PoweredOff != "", parsed.Ignore != "",
		}
		require.Len(t, slices.DeleteFunc(kinds, func(set bool) bool { return !set }), 1)
		if hook := parsed.Hook; hook != nil {
			require.True(t, IsInstanceID(hook.InstanceID))
			// The sweep and drainctl send what they have read.
			again, err := json.Marshal(hook)
			require.NoError(t, err)
			hook.Time = time.Time{}
			require.Equal(t, parsed, mustParse(t, string(again)))
		}
	})
}
