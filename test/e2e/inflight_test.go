package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

var fixturePath = flag.String("fixture", "", "write what the last release has in flight to this file")

// lastRelease runs that release's functions and drainctl in the world.
type lastRelease struct {
	*world
	dir string
}

func (r lastRelease) takeOver(deployment sandbox.Deployment) {
	for _, f := range deployment.Functions {
		f.Dir = r.t.TempDir()
		launcher := fmt.Sprintf("#!/bin/sh\nexec '%s'\n", filepath.Join(r.dir, "bin", f.Program))
		require.NoError(r.t, os.WriteFile(filepath.Join(f.Dir, "bootstrap"), []byte(launcher), 0o755))
		r.Update(f)
	}
}

func (r lastRelease) run(ctx context.Context, arguments ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(r.dir, "bin", "drainctl"), arguments...)
	cmd.Dir, cmd.Env = r.world.dir, append(r.Env(awssim.Operator), "HOME="+r.world.dir)
	said, err := cmd.CombinedOutput()
	return string(said), err
}

func (r lastRelease) must(arguments ...string) {
	r.t.Helper()
	said, err := r.run(r.t.Context(), arguments...)
	require.NoError(r.t, err, said)
}

// await reads the item as it is stored, since today's code would convert it.
func (r lastRelease) await(kind, id, state string) {
	r.t.Helper()
	r.eventually(id+" is "+state, func() bool {
		return strings.Contains(r.Cloud.Item("asg-drainer-demo", kind, id)["body"]["S"], `"state":"`+state+`"`)
	})
}

func (r lastRelease) writeFixture() {
	type stored struct {
		Kind, ID        string
		Format, Version json.Number
		Body            json.RawMessage
	}
	var items []stored
	for _, it := range r.Cloud.Items("asg-drainer-demo") {
		if kind := it["kind"]["S"]; slices.Contains([]string{"group-roll", "replacement", "restore", "verdict", "freeze"}, kind) {
			items = append(items, stored{kind, it["id"]["S"], json.Number(it["format"]["N"]), "1", json.RawMessage(it["body"]["S"])})
		}
	}
	text, err := json.MarshalIndent(items, "", " ")
	require.NoError(r.t, err)
	require.NoError(r.t, os.WriteFile(*fixturePath, append(text, '\n'), 0o644))
}

func TestWhatTheLastReleaseHasInFlightIsFinishedAfterAnUpgrade(t *testing.T) {
	groups := []awssim.GroupSpec{group("draining", 2), group("paused", 1), group("canary", 2), external("db", 1)}
	for _, stage := range []string{"launching", "booting", "terminating", "undoing"} {
		groups = append(groups, group(stage, 1))
	}
	w := start(t, scene{
		settings: "roll: {maxGroups: 2}", groups: groups, sweep: 4 * time.Second, undeployed: true,
		groupSettings: map[string]string{"canary": "roll: {canary: 50%, promote: manual}", "db": withVolume("db")},
		boot: func(m *kubelet.Machine) {
			if m.ReadySince.IsZero() && !slices.Contains([]string{"draining", "canary", "launching", "db"}, m.Group) {
				m.StartupTaint = "example.com/agent-not-ready"
			}
		},
	})
	w.Cloud.Create(awssim.Attachable{Holder: w.newest("db").ID, Device: "/dev/sdf", Tags: memberTag("db")})
	old, today := lastRelease{w, checkOut(t)}, w.synthesized()
	w.install(today)
	old.takeOver(today)
	// That release polls Auto Scaling faster than the limit allows, so its own commands would fail now and then.
	w.Cloud.Throttle(10*awssim.ScalingRefill, 10*awssim.ScalingBurst)
	first := map[string]awssim.Instance{"queued": w.newest("draining")}
	for _, g := range groups {
		first[g.Name] = w.Cloud.Members(g.Name)[0]
	}
	letIn := func(group string) {
		w.awaitLaunchWaiting(w.newest(group), "start-up taint")
		w.patchNode(w.newest(group), `{"spec":{"taints":null}}`)
	}

	w.release("canary", newImage)
	w.release("paused", newImage)
	old.must("roll", "start", "canary")
	old.await("group-roll", "canary", "paused")
	unblock := w.runBlocked("cart", first["draining"])
	old.must("replace", "--yes", "--ignore-blockers", first["draining"].ID, first["queued"].ID)
	old.await("replacement", first["draining"].ID, "draining")
	old.must("replace", "--yes", first["booting"].ID, first["terminating"].ID, first["undoing"].ID)
	restoreLaunches := w.Cloud.Fail("autoscaling:LaunchInstances", http.StatusBadRequest, "NotSent", "injected")
	old.must("replace", "--yes", first["launching"].ID)
	interrupted, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	w.Cloud.OnCall("DeleteTags", interrupt)
	said, err := old.run(interrupted, "member", "restore", "db", "--blank", "--yes")
	require.Error(t, err, said)
	old.must("roll", "start", "paused")
	old.must("roll", "pause", "paused")
	old.must("freeze", "--reason", "an upgrade")
	letIn("terminating")
	letIn("undoing")
	w.replace(first["undoing"])
	for _, stage := range []string{"queued", "launching", "booting", "terminating", "undoing"} {
		old.await("replacement", first[stage].ID, stage)
	}
	if *fixturePath != "" {
		old.writeFixture()
	}

	for _, f := range today.Functions {
		w.Update(f)
	}
	w.Cloud.Throttle(awssim.ScalingRefill, awssim.ScalingBurst)
	restoreLaunches()
	unblock()
	w.ctl(0, "unfreeze")
	w.ctl(0, "roll", "promote", "canary")
	w.ctl(0, "roll", "resume", "paused")
	require.Contains(t, w.ctl(0, "member", "restore", "db", "--blank", "--yes"), "finishes a restore")
	w.eventually("all has ended", func() bool {
		w.letAllIn()
		open, err := w.table.OpenReplacements(t.Context())
		return err == nil && len(open) == 0 && w.rollOf("paused").State == store.Succeeded && w.rollOf("canary").State == store.Succeeded
	})
	for _, stage := range []string{"queued", "launching", "booting", "terminating", "draining"} {
		w.awaitReplacement(first[stage], store.Replaced)
	}
	require.Contains(t, w.awaitReplacement(first["undoing"], store.NotReplaced).Reason, "The group has its size back")
	w.eventually("the member has its new volume", func() bool { return w.volumeOf("db").Attached })
	for _, g := range groups {
		require.Equal(t, g.Size, w.desired(g.Name), g.Name)
	}
}

// letAllIn lifts the start-up taint from every Node that has one.
func (w *world) letAllIn() {
	nodes, err := w.kube.CoreV1().Nodes().List(w.t.Context(), metav1.ListOptions{})
	require.NoError(w.t, err)
	for _, node := range nodes.Items {
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return strings.HasSuffix(taint.Key, "agent-not-ready") }) {
			// It may have gone since it was listed.
			untaint := []byte(`{"spec":{"taints":null}}`)
			_, _ = w.kube.CoreV1().Nodes().Patch(w.t.Context(), node.Name, types.MergePatchType, untaint, metav1.PatchOptions{})
		}
	}
}
