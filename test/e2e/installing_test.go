package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"

	"github.com/asg-drainer/asg-drainer/deploy"
	"github.com/asg-drainer/asg-drainer/internal/config"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

func TestDoctorNamesWhatIsBrokenAndItsRemedy(t *testing.T) {
	managed := group("managed", 0)
	managed.Tags = map[string]string{"eks:nodegroup-name": "blue"}
	w := start(t, scene{
		groups:        []awssim.GroupSpec{group(workers, 1), managed, external("db", 1)},
		groupSettings: map[string]string{"db": withVolume("db")},
	})
	w.Cloud.PutHook(awssim.HookSpec{
		Group: workers, Name: "node-termination-handler", Transition: awssim.Terminating,
		Heartbeat: time.Hour, DefaultResult: "CONTINUE",
	})
	w.Unmapped.Store(true)
	said := w.ctl(1, "doctor")
	for _, finding := range []string{
		`failed +drainer +authentication\n.*Unauthorized\n.*aws-auth`, `warning +replacer +group workers\n.*node-termination-handler`,
		`managed node group blue`, `nothing matches the tags of the volume`, `is in service without the volume for /dev/sdf`,
	} {
		require.Regexp(t, finding, said)
	}

	w.Unmapped.Store(false)
	w.Cloud.Create(awssim.Attachable{Tags: memberTag("db"), Holder: w.newest("db").ID, Device: "/dev/sdf"})
	w.ctl(0, "doctor")

	w.apply(strings.Replace(deploy.RBAC, "[get, list, watch, patch, delete]", "[get, list, watch, delete]", 1))
	_, err := w.scaling().DeleteLifecycleHook(t.Context(), &autoscaling.DeleteLifecycleHookInput{
		AutoScalingGroupName: new(workers), LifecycleHookName: new(terminateHook),
	})
	require.NoError(t, err)
	said = w.ctl(1, "doctor")
	require.Regexp(t, `RBAC\n +it may not patch nodes\n.*drainctl rbac`, said)
	require.Regexp(t, `the hook `+terminateHook+` is missing\n.*next sweep puts it back`, said)

	w.Plane.StopAPIServer()
	require.Regexp(t, `failed +replacer +network path\n.*127\.0\.0\.1.*\n.*security groups`, w.ctl(1, "doctor"))
}

func TestInitWritesAConfigurationThatValidatesAndRBACMapsItsRoles(t *testing.T) {
	own, managed := group(`eksctl-demo #1`, 0), group("managed", 0)
	own.Tags, managed.Tags = clusterTag, map[string]string{"eks:cluster-name": "demo", "eks:nodegroup-name": "blue"}
	untagged, foreign := group(`old #2`, 0), group("foreign", 0)
	untagged.Tags, foreign.Tags = map[string]string{"eks:cluster-name": "demo"}, map[string]string{"eks:cluster-name": "other"}
	w := start(t, scene{groups: []awssim.GroupSpec{own, managed, untagged, foreign, group("unrelated", 0)}})
	w.Cloud.CreateCluster(awssim.Cluster{Name: "demo", Private: true, ConfigMapOnly: true})
	require.Contains(t, w.ctl(1, "init", "demo"), "exists already")
	w.ctl(0, "init", "demo", "--config", "new.yaml")
	cfg, err := config.Load(filepath.Join(w.dir, "new.yaml"))
	require.NoError(t, err)
	require.Equal(t, config.ByCluster, cfg.Discover)
	require.Equal(t, []string{untagged.Name}, cfg.GroupNames(), "only what discovery would miss")
	require.Equal(t, "vpc-0123456789abcdef0", cfg.Network.VPCID)
	require.False(t, cfg.Hooks || cfg.Cluster.AccessEntry)

	effective := w.ctl(0, "validate", "new.yaml")
	require.Contains(t, effective, "onDeadline: hold")
	require.Contains(t, effective, "maxConcurrent: auto")
	text, err := os.ReadFile(filepath.Join(w.dir, "new.yaml"))
	require.NoError(t, err)
	require.Regexp(t, `^# yaml-language-server: \$schema=\./drainer\.schema\.json\n`, string(text))
	schema, err := os.ReadFile(filepath.Join(w.dir, "drainer.schema.json"))
	require.NoError(t, err)
	require.Contains(t, string(schema), `"onDeadline"`)
	require.NotContains(t, w.ctl(0, "init", "demo", "--config", "second.yaml"), "schema")
	require.NoError(t, os.WriteFile(filepath.Join(w.dir, "drainer.schema.json"), []byte("{}"), 0o644))
	require.Contains(t, w.ctl(0, "init", "demo", "--config", "third.yaml"), "is not this release's schema")
	windowsText := "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")
	require.NoError(t, os.WriteFile(filepath.Join(w.dir, "saved.yaml"), []byte(windowsText), 0o644))
	require.Equal(t, effective, w.ctl(0, "validate", "saved.yaml"))
	require.Contains(t, w.ctl(0, "validate", "--json"), `"deadline": "1h"`)

	manifest := w.ctl(0, "rbac", "--config", "new.yaml")
	require.Contains(t, manifest, "rolearn: arn:aws:iam::111122223333:role/asg-drainer-demo-drainer\n", "with no path")
	w.apply(manifest)
}

func TestWithNoHooksNothingIsTouched(t *testing.T) {
	spot := group(workers, 2)
	spot.Spot = true
	w := start(t, scene{
		groups: []awssim.GroupSpec{spot}, settings: "hooks: false\nroll: {auto: true}\nreplace: {onRebalance: true}", sweep: time.Second,
	})
	instance := w.first()
	w.runOn(instance, "web", nil)
	w.release(workers, newImage)
	w.Cloud.Interrupt(instance.ID, 0)
	w.Cloud.Emit([]byte(w.sample("rebalance.json", instance)))
	require.Contains(t, w.ctl(0, "doctor"), "since hooks is false")
	require.Contains(t, w.ctl(0, "plan", instance.ID), "default/web")
	require.Contains(t, w.roll(1, "start").Error, "would go undrained")
	w.awaitSweeps(2)
	w.awaitQuietQueue()
	require.Empty(t, w.Cloud.HookNames(workers))
	require.Equal(t, instance, w.first())
	require.False(t, w.node(instance).Spec.Unschedulable)
	require.Empty(t, w.Cloud.Calls("StartInstanceRefresh"))
}

func TestDrainInFlightGoesOnThroughAnUpgrade(t *testing.T) {
	w := start(t, scene{settings: shortInvocations})
	instance := w.first()
	unblock := w.runBlocked("web", instance)
	w.terminate(instance)
	before := w.awaitWaiting(instance, "allows no disruption")

	path := filepath.Join(w.dir, "drainer.yaml")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, append(text, "drain: {deadline: 1s, onDeadline: terminate}\n"...), 0o644))
	for _, function := range synthesize(t, path).Deployment(w.Cloud).Functions {
		w.Update(function)
	}
	require.Contains(t, w.ctl(1, "plan", instance.ID), "deadline 1s, onDeadline: terminate")
	w.awaitHeartbeats(instance, 3)
	unblock()
	require.Equal(t, before.Drain.DeadlineAt, w.awaitEnding(instance, store.Drained).Drain.DeadlineAt)
}
