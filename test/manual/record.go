package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
)

// shell runs a command line as the operator, and returns both of its streams and its exit code.
func (s *stage) shell(ctx context.Context, line string) (output string, code int) {
	cmd := exec.CommandContext(ctx, "bash", "-c", line)
	path := filepath.Join(s.checkout, "bin") + string(os.PathListSeparator) + os.Getenv("PATH")
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=" + path, "HOME=" + s.dir, "TZ=UTC"}
	if s.World != nil {
		cmd.Env = slices.Concat(cmd.Env, s.Env(awssim.Operator), []string{"KUBECONFIG=" + s.Plane.Kubeconfig})
	}
	said, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		s.must(fmt.Errorf("%s: %w", line, err))
	}
	return string(said), cmd.ProcessState.ExitCode()
}

func (s *stage) expect(ctx context.Context, wanted int, line string) string {
	output, code := s.shell(ctx, line)
	if code != wanted {
		s.must(fmt.Errorf("%s: exit code %d, and not %d:\n%s", line, code, wanted, output))
	}
	return output
}

// run is for a command that no page shows.
func (s *stage) run(ctx context.Context, line string) string { return s.expect(ctx, 0, line) }

// show adds a command that must succeed, and its output, to the sample.
func (s *stage) show(ctx context.Context, sample, line string) { s.add(sample, line, s.run(ctx, line)) }

// showFailure is show for a command that must fail.
func (s *stage) showFailure(ctx context.Context, sample, line string) {
	s.add(sample, line, s.expect(ctx, 1, line))
}

// showOnce repeats a command that only reads, and shows the first output that matches.
func (s *stage) showOnce(ctx context.Context, sample, line, pattern string) {
	s.add(sample, line, s.awaitOutput(ctx, line, pattern))
}

func (s *stage) awaitOutput(ctx context.Context, line, pattern string) (output string) {
	wanted := regexp.MustCompile(pattern)
	defer func() {
		if s.err != nil {
			s.err = fmt.Errorf("%w; it last printed:\n%s", s.err, output)
		}
	}()
	s.await(ctx, fmt.Sprintf("%s to print %q", line, pattern), func() bool {
		output, _ = s.shell(ctx, line)
		return wanted.MatchString(output)
	})
	return output
}

func (s *stage) add(sample, line, output string) {
	if s.samples[sample] != "" {
		s.samples[sample] += "\n"
	}
	s.samples[sample] += "$ " + line + "\n" + output
}

// showAlert waits for an alert, and records it as a subscriber would get it.
func (s *stage) showAlert(ctx context.Context, sample, kind, about string) {
	topic := s.config().Resource("alerts")
	s.await(ctx, "the alert "+kind, func() bool {
		for _, alert := range s.Cloud.Notifications(topic) {
			if alert.Tells(kind, about) {
				s.samples[sample] = "Subject: " + alert.Subject + "\n\n" + alert.Message + "\n"
				return true
			}
		}
		return false
	})
}
