package terraform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/process"
)

// Root is a folder with a root module.
type Root struct {
	Dir string
	// Env has the credentials and the endpoint.
	Env []string
}

const overrides = `provider_installation {
  dev_overrides {
    "hashicorp/aws"     = %q
    "hashicorp/archive" = %q
  }
}
`

// Run runs OpenTofu, or the program that TERRAFORM names, with no registry and nothing on its PATH.
// It returns all that was printed.
func (r Root) Run(ctx context.Context, command string, arguments ...string) (string, error) {
	program, programErr := process.Tool(cmp.Or(os.Getenv("TERRAFORM"), "tofu"))
	aws, awsErr := process.Tool("terraform-provider-aws")
	archive, archiveErr := process.Tool("terraform-provider-archive")
	settings := filepath.Join(r.Dir, ".tofurc")
	writeErr := os.WriteFile(settings, fmt.Appendf(nil, overrides, filepath.Dir(aws), filepath.Dir(archive)), 0o644)
	if err := errors.Join(programErr, awsErr, archiveErr, writeErr); err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, program, append([]string{command, "-no-color"}, arguments...)...)
	cmd.Dir = r.Dir
	cmd.Env = append([]string{"PATH=", "HOME=" + r.Dir, "TF_CLI_CONFIG_FILE=" + settings, "TF_INPUT=0", "CHECKPOINT_DISABLE=1"}, r.Env...)
	// The providers are its children, and would outlive it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	said, err := cmd.CombinedOutput()
	return string(said), err
}
