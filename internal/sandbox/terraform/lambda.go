package terraform

import (
	"cmp"
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/lambdasim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/process"
)

type code struct {
	ZipFile         []byte
	S3Bucket, S3Key string
}

// keepZip notes the code of a function or layer that is being made or updated.
func (a *Account) keepZip(r *http.Request, body []byte) {
	var in struct {
		code
		FunctionName  string
		Code, Content code
	}
	_ = json.Unmarshal(body, &in)
	// The path is /version/kind/name/..., unless the body has the name.
	name := cmp.Or(in.FunctionName, append(strings.Split(r.URL.Path, "/"), "")[3])
	for _, c := range []code{in.code, in.Code, in.Content} {
		if c.S3Key != "" {
			a.zips[name] = a.fetch("s3", "/"+c.S3Bucket+"/"+c.S3Key)
		} else if c.ZipFile != nil {
			a.zips[name] = c.ZipFile
		}
	}
}

// unpack extracts what was last uploaded under a name.
func (a *Account) unpack(name string) (dir string, err error) {
	a.mu.Lock()
	contents := a.zips[name]
	a.mu.Unlock()
	if dir, err = os.MkdirTemp(a.dir, name); err != nil {
		return "", err
	}
	if err := os.WriteFile(dir+".zip", contents, 0o644); err != nil {
		return "", err
	}
	if err := lambdasim.Unpack(dir+".zip", dir); err != nil {
		return "", err
	}
	return dir, emulate(filepath.Join(dir, "bootstrap"))
}

// emulate has QEMU run a release's arm64 binary on another kind of machine.
func emulate(bootstrap string) error {
	if binary, err := elf.Open(bootstrap); err != nil || runtime.GOARCH == "arm64" || binary.Machine != elf.EM_AARCH64 {
		return nil
	}
	qemu, err := process.Tool("qemu-execve-aarch64")
	script := "#!/bin/sh\nexec " + shellescape.QuoteCommand([]string{qemu, bootstrap + ".arm64"}) + "\n"
	return errors.Join(err, os.Rename(bootstrap, bootstrap+".arm64"), os.WriteFile(bootstrap, []byte(script), 0o755))
}

// layerName takes it from a version's ARN.
func layerName(arn string) string { return strings.Split(arn, ":")[6] }

func (a *Account) invoke(w http.ResponseWriter, r *http.Request, name string, payload []byte) {
	answer, err := a.Invoke(r.Context(), name, payload)
	if err != nil {
		w.Header().Set("X-Amz-Function-Error", "Unhandled")
		answer = []byte(err.Error())
	}
	_, _ = w.Write(answer)
}

// Invoke runs a function once, as it is now configured.
func (a *Account) Invoke(ctx context.Context, name string, payload []byte) (answer []byte, err error) {
	var f struct {
		Handler     string
		Timeout     int
		Layers      []struct{ Arn string }
		Environment struct{ Variables map[string]string }
	}
	if err := json.Unmarshal(a.fetch("lambda", "/2015-03-31/functions/"+name+"/configuration"), &f); err != nil {
		return nil, err
	}
	spec := lambdasim.Spec{
		Name: name, Env: append(a.Env(), "_HANDLER="+f.Handler), Timeout: time.Duration(f.Timeout) * time.Second,
		LogPath: filepath.Join(a.dir, name+".log"),
	}
	for variable, value := range f.Environment.Variables {
		spec.Env = append(spec.Env, variable+"="+value)
	}
	if spec.Dir, err = a.unpack(name); err == nil && len(f.Layers) > 0 {
		spec.Layer, err = a.unpack(layerName(f.Layers[0].Arn))
	}
	if err != nil {
		return nil, err
	}
	function := lambdasim.New(spec)
	defer function.Kill()
	return function.Invoke(ctx, payload, "")
}
