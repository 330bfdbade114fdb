package docs

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/internal/cli"
	"github.com/asg-drainer/asg-drainer/internal/cli/reference"
)

// recorded matches a block that make docs fills, and captures its contents.
const recorded = "(?ms)^<!-- sample: \\S+ -->\n```\\w+\n(.*?)^```$"

// shellWord is a quoted text or a bare word.
var shellWord = regexp.MustCompile(`"[^"]*"|\S+`)

// parse finds the command that the words after "drainctl" name, and gives it their flags.
func parse(line string) (*cobra.Command, error) {
	words := shellWord.FindAllString(line, -1)
	if end := slices.IndexFunc(words, func(word string) bool { return strings.ContainsAny(word[:1], "|>&#") }); end >= 0 {
		words = words[:end]
	}
	cmd, rest, err := cli.Commands().Find(words)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil && cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		err = fmt.Errorf("%s has no command %q", cmd.CommandPath(), cmd.Flags().Arg(0))
	}
	return cmd, err
}

func TestEveryCommandHasASampleThatItWouldStillAccept(t *testing.T) {
	var shown []string
	for name, page := range sources(t, ".md") {
		for _, line := range firstGroups(`(?m)^\$ drainctl (.+)$`, strings.Join(firstGroups(recorded, page), "")) {
			cmd, err := parse(line)
			if err == nil {
				err = cmd.ValidateArgs(cmd.Flags().Args())
			}
			require.NoError(t, err, "%s: drainctl %s; mend the scene in test/manual, and run make docs", name, line)
			shown = append(shown, cmd.CommandPath())
		}
	}
	commands := reference.Leaves(cli.Commands())
	require.NotEmpty(t, commands)
	for _, cmd := range commands {
		if !slices.Contains(shown, cmd.CommandPath()) {
			t.Errorf("no page shows %s; add it to a scene in test/manual, and run make docs", cmd.CommandPath())
		}
	}
}

func TestAllOutputWasRecorded(t *testing.T) {
	for name, page := range sources(t, ".md") {
		assert.NotContains(t, firstGroups(recorded, page), "", "%s has an empty sample; run make docs", name)
		unmarked := regexp.MustCompile(recorded).ReplaceAllString(page, "")
		assert.Empty(t, firstGroups(`(?m)^\$ (drainctl.*)$`, unmarked), "%s has output that was written by hand", name)
	}
}

func TestCommandsAndFlagsThatThePagesMentionExist(t *testing.T) {
	for name, page := range sources(t, ".md") {
		inText := firstGroups("`drainctl ([^`]+)`", prose(page))
		inBlocks := firstGroups(`(?m)^drainctl (.+)$`, page)
		for _, line := range slices.Concat(inText, inBlocks) {
			cmd, err := parse(line)
			// A command's own synopsis has placeholders for values.
			if synopsis := strings.TrimSuffix(cmd.UseLine(), " [flags]"); synopsis != "drainctl "+line {
				assert.NoError(t, err, "%s: drainctl %s", name, line)
			}
		}
	}
}
