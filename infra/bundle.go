package infra

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "github.com/asg-drainer/asg-drainer"

// bundle returns a new folder with a function's binary and the configuration, which travels in
// the zip because environment variables hold only 4 KB.
func (in *Installation) bundle(program string) (dir string, err error) {
	if dir, err = os.MkdirTemp("", "asg-drainer-"); err != nil {
		return "", err
	}
	bootstrap := filepath.Join(dir, "bootstrap")
	if in.props.ZipDir == "" {
		err = build(program, bootstrap)
	} else {
		err = extract(filepath.Join(in.props.ZipDir, program+".zip"), bootstrap)
	}
	if err == nil {
		err = in.cfg.WriteBundle(dir)
	}
	if err == nil {
		err = makeReadable(dir)
	}
	if err != nil {
		_ = os.RemoveAll(dir)
		return "", fmt.Errorf("bundling the %s: %w", program, err)
	}
	return dir, nil
}

// build goes by import path, so it works from any module that requires this one. The flags make
// the binary the same on every machine, so that a deploy with no change changes nothing.
func build(program, output string) error {
	// Without the tag, net/rpc keeps the linker from dropping unused methods, which doubles the binary.
	cmd := exec.Command("go", "build", "-tags=lambda.norpc", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -X "+module+"/internal/admin.Version="+version(), "-o", output, module+"/lambda/"+program)
	cmd.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0")
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, said)
	}
	return nil
}

// version is the one that the app's module requires, or else that of the checkout.
func version() string {
	listed, _ := exec.Command("go", "list", "-m", "-f", "{{if not .Replace}}{{.Version}}{{end}}:{{.Dir}}", module).Output()
	required, dir, _ := strings.Cut(strings.TrimSpace(string(listed)), ":")
	described, _ := exec.Command("git", "-C", dir, "describe", "--tags", "--always", "--dirty").Output()
	return cmp.Or(required, strings.TrimSpace(string(described)), "development")
}

func extract(zipPath, output string) error {
	archive, err := zip.OpenReader(zipPath)
	if err != nil {
		return fmt.Errorf("opening %s: %w", zipPath, err)
	}
	defer archive.Close()
	binary, err := fs.ReadFile(archive, "bootstrap")
	if err != nil {
		return fmt.Errorf("%s must hold a file named bootstrap at its top: %w", zipPath, err)
	}
	return os.WriteFile(output, binary, 0o755)
}

// makeReadable undoes a strict umask. The zip keeps the modes, and Lambda runs as another user.
func makeReadable(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(path, 0o755))
	})
}
