package blueprint

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryAlarmHasARunbookEntry(t *testing.T) {
	page, err := os.ReadFile("../../docs/runbook.md")
	require.NoError(t, err)
	var entries []string
	for _, heading := range regexp.MustCompile(`(?m)^### (.+)$`).FindAllStringSubmatch(string(page), -1) {
		entries = append(entries, strings.Split(heading[1], ", ")...)
	}
	for _, alarm := range allAlarms {
		require.Contains(t, entries, alarm.Name)
	}
}
