package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/asg-drainer/asg-drainer/internal/event"
	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// The names that follow from "name: demo", which the samples in events/ use too.
const (
	workers       = "workers"
	terminateHook = "asg-drainer-demo-terminate"
	drainQueue    = "asg-drainer-demo-drain"
	deadLetters   = "asg-drainer-demo-dead-letter"
)

// scene is how a test's world differs from the usual one: a group of two, and default settings.
type scene struct {
	// settings are further top-level lines of drainer.yaml.
	settings string
	// cluster replaces the value of the cluster key. It may use the running world.
	cluster func(*world) string
	groups  []awssim.GroupSpec
	// groupSettings are further keys for the named groups, in flow style.
	groupSettings map[string]string
	// sweep is the sweep's period. Without one, nothing covers for a message that went astray.
	sweep    time.Duration
	tokenAge time.Duration
	bootTime time.Duration
	boot     func(*kubelet.Machine)
	// undeployed leaves the product out until the test calls deploy.
	undeployed bool
}

type world struct {
	*sandbox.World
	t     *testing.T
	dir   string
	scene scene
	kube  kubernetes.Interface
	table *store.Table
	// caller runs drainctl. Once the scene is deployed, it has only the policy that the stack gives an operator.
	caller, reader awssim.Principal
	// earlier are the calls up to the end of the installation.
	earlier []awssim.Call
	// typed is what drainctl reads from its terminal.
	typed string
	// What a test sets here, it expects. Otherwise each of them fails the test when it ends.
	casualties, deadLettered, forbidden, denied, recursion bool
	// byChance is for a fault that only a race brings about. Any other that is declared must happen.
	byChance bool
}

func group(name string, size int) awssim.GroupSpec {
	return awssim.GroupSpec{Name: name, Size: size, Age: time.Hour}
}

// starting lets two control planes start at a time, so that they do not starve running tests.
var starting = make(chan struct{}, 2)

func start(t *testing.T, s scene) *world {
	t.Helper()
	t.Parallel()
	if s.groups == nil {
		s.groups = []awssim.GroupSpec{group(workers, 2)}
	}
	w := &world{t: t, dir: t.TempDir(), scene: s, caller: awssim.Operator}
	var err error
	starting <- struct{}{}
	w.World, err = sandbox.Start(t.Context(), sandbox.Options{
		Dir: w.dir, Cluster: "demo", Groups: s.groups, TokenAge: s.tokenAge, Boot: s.boot, BootTime: s.bootTime, Planes: &planes,
	})
	<-starting
	require.NoError(t, err)
	w.kube = w.Plane.Client
	w.table = store.New(dynamodb.NewFromConfig(sandbox.AWSConfig(w.Cloud, awssim.Operator)), "asg-drainer-demo")
	if !s.undeployed {
		w.deploy()
	}
	t.Cleanup(w.finish)
	return w
}

// inBothModes runs a test with one node at a time, and again with no such ceiling.
func inBothModes(t *testing.T, s scene, test func(*testing.T, *world)) {
	t.Parallel()
	for _, limit := range []string{"1", "auto"} {
		t.Run(limit, func(t *testing.T) {
			s := s
			s.settings = "drain: {maxConcurrent: " + limit + "}"
			test(t, start(t, s))
		})
	}
}

func (w *world) deploy() {
	w.t.Helper()
	w.install(w.synthesized())
}

// synthesized is the stack for the scene.
func (w *world) synthesized() sandbox.Deployment {
	w.t.Helper()
	cluster := "{name: demo}"
	if w.scene.cluster != nil {
		cluster = w.scene.cluster(w)
	}
	text := fmt.Sprintf("name: demo\ncluster: %s\n%s\ngroups:\n", cluster, w.scene.settings)
	for _, g := range w.scene.groups {
		if g.Tags["asg-drainer/name"] != "" {
			continue
		}
		text += fmt.Sprintf("  - {name: %q, %s}\n", g.Name, w.scene.groupSettings[g.Name])
	}
	path := filepath.Join(w.dir, "drainer.yaml")
	require.NoError(w.t, os.WriteFile(path, []byte(text), 0o644))
	stack := synthesize(w.t, path)
	w.caller = w.Cloud.CreateRole(awssim.Operator.Name, stack.OutputPolicy("OperatorPolicyArn"))
	w.reader = w.Cloud.CreateRole("reader", stack.OutputPolicy("ReaderPolicyArn"))
	deployment := stack.Deployment(w.Cloud)
	for i := range deployment.Functions {
		require.NotEmpty(w.t, deployment.Functions[i].Policy)
		deployment.Functions[i].Schedule = w.scene.sweep
	}
	return deployment
}

// install leaves a list of calls that starts after the installation.
func (w *world) install(deployment sandbox.Deployment) {
	w.t.Helper()
	require.NoError(w.t, w.Install(w.t.Context(), deployment))
	w.earlier = w.Cloud.TakeCalls()
}

// logUnfinished says what each drain and each Pending pod is waiting for.
func (w *world) logUnfinished() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if len(w.Functions) > 0 {
		records, _ := w.table.OpenRecords(ctx, event.Terminating)
		for _, record := range records {
			w.t.Log("still open:", record.InstanceID, record.Step, record.Waiting)
		}
	}
	if pods, err := w.kube.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending"}); err == nil {
		for _, pod := range pods.Items {
			w.t.Log("still Pending:", pod.Name, pod.Spec.NodeName, pod.Status.Conditions)
		}
	}
}

// finish checks what must hold in every test.
func (w *world) finish() {
	t := w.t
	if w.casualties && !w.byChance && !t.Failed() {
		// A machine stops a moment after it has been let go.
		assert.Eventually(t, func() bool { return len(w.Fleet.Casualties()) > 0 }, 20*time.Second, 100*time.Millisecond, "a pod was to die")
	}
	if t.Failed() {
		w.logUnfinished()
	}
	w.Close()
	var wasDenied, wasRecursive, wasForbidden bool
	for _, call := range append(w.earlier, w.Cloud.Calls("")...) {
		code, _, _ := strings.Cut(call.Error, ":")
		// A group that has gone has no tags, on which a right may depend.
		isOfNoGroup := strings.Contains(call.Error, "autoScalingGroup:unknown:")
		assert.False(t, strings.HasPrefix(code, "AccessDenied") && !w.denied && !isOfNoGroup, call.Error)
		assert.False(t, code == "RecursiveInvocationException" && !w.recursion, call.Error)
		wasDenied = wasDenied || strings.HasPrefix(code, "AccessDenied") || code == "UnauthorizedOperation"
		wasRecursive = wasRecursive || code == "RecursiveInvocationException"
		assert.NotContains(t, []string{"InvalidAction", "SerializationException"}, code, call.Error)
		if call.Service == "ec2" && call.Caller != awssim.Operator.Name && call.Mentions("Filter.1") {
			assert.True(t, call.Mentions("MaxResults"), "EC2 throttles a %s that asks for no pages", call.Action)
		}
		assert.NotEqual(t, "LifecycleActionTimedOut", call.Action, "a hook expired")
	}
	if !w.casualties {
		assert.Empty(t, w.Fleet.Casualties(), "pods died with their instances")
	}
	if len(w.Functions) > 0 {
		assert.Equal(t, w.deadLettered, len(w.Cloud.Messages(deadLetters)) > 0, "the dead letters: %.500v", w.Cloud.Messages(deadLetters))
	}
	for _, request := range w.requests("") {
		wasForbidden = wasForbidden || request.Response.Code == http.StatusForbidden
		assert.False(t, request.Response.Code == http.StatusForbidden && !w.forbidden, "RBAC refused %s %s", request.Verb, request.URI)
	}
	assert.False(t, w.denied && !wasDenied && !w.byChance, "IAM was to deny a call")
	assert.False(t, w.recursion && !wasRecursive, "Lambda was to stop a loop")
	assert.False(t, w.forbidden && !wasForbidden && !w.byChance, "RBAC was to refuse a request")
	if t.Failed() {
		for program := range w.Functions {
			lines := slices.DeleteFunc(w.Log(program), func(l sandbox.LogLine) bool { return l.Msg == "metric" || l.Msg == "swept" })
			for _, l := range lines[max(0, len(lines)-60):] {
				t.Log(l.Time.Format("04:05.000"), program, l.Instance, l.Step, l.Msg, l.Pod, cmp.Or(l.Reason, l.Detail), l.Outcome, l.Error)
			}
		}
	}
}
