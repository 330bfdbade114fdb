// Package release builds the programs and the files of a release, the same on every machine.
package release

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

const module = "github.com/asg-drainer/asg-drainer"

// BuildFunction goes by import path, so it works from any module that requires this one.
func BuildFunction(program, version, output string) error {
	return build("lambda/"+program, "linux/arm64", module+"/internal/admin.Version="+version, output)
}

func build(program, platform, stamp, output string) error {
	system, architecture, _ := strings.Cut(platform, "/")
	// Without the tag, net/rpc keeps the linker from dropping unused methods, which doubles a function's binary.
	cmd := exec.Command("go", "build", "-tags=lambda.norpc", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -X "+stamp, "-o", output, module+"/"+program)
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+architecture, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0")
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, said)
	}
	return nil
}

// Version is the one that the current module requires, or else that of the checkout.
func Version() string {
	listed, _ := exec.Command("go", "list", "-m", "-f", "{{if not .Replace}}{{.Version}}{{end}}:{{.Dir}}", module).Output()
	required, dir, _ := strings.Cut(strings.TrimSpace(string(listed)), ":")
	described, _ := exec.Command("git", "-C", dir, "describe", "--tags", "--always", "--dirty", "--abbrev=12").Output()
	return cmp.Or(required, strings.TrimSpace(string(described)), "development")
}
