package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/asg-drainer/asg-drainer/internal/clip"
	"github.com/asg-drainer/asg-drainer/internal/runner"
)

const (
	waitPoll = 2 * time.Second
	// waitPatience is how long --wait bears with a function that does not answer.
	waitPatience = 2 * time.Minute
)

// bar is the progress of one thing that is waited for.
type bar struct {
	name           string
	done, total    int
	isUnderWay     bool
	status, detail string
	// timeLeft and work, which has a line for each node, are shown only on a terminal.
	timeLeft string
	work     []string
}

// isLive reports whether a person is watching. With either stream in a pipe, progress is printed in lines.
func (s *session) isLive() bool {
	return s.terminal && term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb"
}

// await shows the bars, and polls until they say that it is over.
func (s *session) await(ctx context.Context, what string, bars func() (all []bar, isOver bool), poll func() error) error {
	show := s.lines()
	if s.isLive() {
		live := newBoard(os.Stderr)
		defer live.close()
		show = live.show
	}
	for answered := time.Now(); ; {
		all, isOver := bars()
		if show(all); isOver {
			return nil
		}
		if runner.Sleep(ctx, waitPoll) != nil {
			return fmt.Errorf("stopped waiting; %s goes on", what)
		}
		if err := poll(); err == nil {
			answered = time.Now()
		} else if time.Since(answered) > waitPatience {
			return fmt.Errorf("stopped waiting; %s may go on: %w", what, err)
		}
	}
}

// lines prints each change as a line.
func (s *session) lines() func([]bar) {
	shown := map[string]string{}
	return func(bars []bar) {
		for _, b := range bars {
			line := strings.TrimSuffix(b.status+": "+clip.Line(b.detail), ": ")
			if (b.isUnderWay || shown[b.name] != "") && shown[b.name] != line {
				shown[b.name] = line
				fmt.Fprintf(s.progress, "%s  %s: %s\n", time.Now().Format(time.TimeOnly), b.name, line)
			}
		}
	}
}
