package alert

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSubjectNamesClusterNodeAndCause(t *testing.T) {
	const id, node = "i-0123456789abcdef0", "ip-10-0-1-7.ec2.internal"
	for want, a := range map[string]Alert{
		"prod: node ip-10-0-1-7 cannot drain: budget shop/cart [stuck]": {Kind: "stuck", About: id, Node: node, Cause: "budget shop/cart"},
		"prod: node ip-10-0-1-7 is no longer stuck [all clear]":         {Kind: "stuck", About: id, Node: node, Cleared: true},
		"prod: instance " + id + " is held by an error [failing]":       {Kind: "failing", About: id},
		"prod: group a has failed its roll: x y [roll-failed]":          {Kind: "roll-failed", About: "a", Cause: "x\ny"},
	} {
		require.Equal(t, want, a.subject("prod"))
	}
}

func TestEveryKindFitsASubjectAndIsInTheDocsWithItsSeverity(t *testing.T) {
	page, err := os.ReadFile("../../docs/guides/monitoring.md")
	require.NoError(t, err)
	long := strings.Repeat("é", 200)
	for name, k := range kinds {
		require.Regexp(t, `^[ -~]{1,99}$`, Alert{Kind: name, About: long, Cause: long}.subject(long))
		require.Regexp(t, "(?m)^\\|[^|]*`"+name+"`[^|]*\\| "+string(k.severity), string(page))
	}
}
