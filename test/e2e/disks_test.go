package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// withDisk makes a CSI volume and its claim, and returns the change that mounts it in a pod.
func (w *world) withDisk(name string) func(*corev1.PodSpec) {
	w.t.Helper()
	manifests, mount := manifest.Disk(name)
	w.apply(manifests)
	w.awaitBound(name)
	return mount
}

// awaitBound must come before the claim's pod is made. The scheduler can miss a binding that happens while it tries the
// pod, and then leaves it Pending for five minutes: https://github.com/kubernetes/kubernetes/issues/93552.
func (w *world) awaitBound(name string) {
	w.t.Helper()
	w.eventually("the claim "+name+" is bound", func() bool {
		claim, err := w.kube.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault).Get(w.t.Context(), name, metav1.GetOptions{})
		return err == nil && claim.Status.Phase == corev1.ClaimBound
	})
}

// claim makes a PVC for the volume of that name, and returns the change that mounts it in a pod.
func (w *world) claim(name string) func(*corev1.PodSpec) {
	w.t.Helper()
	w.apply(fmt.Sprintf(`apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s, namespace: default}
spec:
  volumeName: %[1]s
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
`, name))
	w.awaitBound(name)
	return func(spec *corev1.PodSpec) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	}
}

func (w *world) runDatabase(on awssim.Instance, unmountAfter string) manifest.App {
	w.t.Helper()
	db := manifest.App{
		Name: "db", Replicas: 1, Prefer: on.PrivateDNS, Edit: w.withDisk("db"),
		Annotations: map[string]string{"sandbox/unmount-after": unmountAfter},
	}
	w.run(db, db.StatefulSet())
	w.eventually("the disk is in use", func() bool { return len(w.node(on).Status.VolumesInUse) > 0 })
	return db
}

func (w *world) holdsDB(to awssim.Instance) bool {
	list, err := w.kube.StorageV1().VolumeAttachments().List(w.t.Context(), metav1.ListOptions{})
	require.NoError(w.t, err)
	return slices.ContainsFunc(list.Items, func(a storagev1.VolumeAttachment) bool {
		return *a.Spec.Source.PersistentVolumeName == "db" && a.Spec.NodeName == to.PrivateDNS
	})
}

// awaitMoved is bounded by patience, a third of the six minutes that Kubernetes alone would take.
func (w *world) awaitMoved(app manifest.App, from awssim.Instance) {
	w.t.Helper()
	began := time.Now()
	w.eventually(app.Name+" runs elsewhere", func() bool {
		ready := w.ready(app.Name)
		return len(ready) == 1 && ready[0].Spec.NodeName != from.PrivateDNS
	})
	w.t.Logf("%s ran again after %s", app.Name, time.Since(began).Round(100*time.Millisecond))
}

func (w *world) awaitNodeGone(instance awssim.Instance) {
	w.t.Helper()
	w.eventually("the Node is deleted", func() bool {
		_, err := w.kube.CoreV1().Nodes().Get(w.t.Context(), instance.PrivateDNS, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

// pullThePlug terminates through EC2, so the hook fires only once the instance is off.
func (w *world) pullThePlug(instance awssim.Instance) {
	w.t.Helper()
	w.casualties = true
	input := &ec2.TerminateInstancesInput{InstanceIds: []string{instance.ID}}
	_, err := ec2.NewFromConfig(sandbox.AWSConfig(w.Cloud, awssim.Operator)).TerminateInstances(w.t.Context(), input)
	require.NoError(w.t, err)
}

func TestInstanceStaysUntilTheEvictedPodsDiskHasLeft(t *testing.T) {
	w := start(t, scene{})
	w.Fleet.KeepNodes()
	instance := w.first()
	db := w.runDatabase(instance, "3s")
	// A pod that stays keeps its own disk, which must not be waited for.
	mount := w.withDisk("agent")
	agent := manifest.App{Name: "agent", Edit: func(spec *corev1.PodSpec) {
		mount(spec)
		spec.NodeSelector = map[string]string{corev1.LabelHostname: instance.PrivateDNS}
	}}
	w.run(agent, agent.DaemonSet())

	w.terminate(instance)
	w.awaitWaiting(instance, "volumes to detach: db")
	w.requireHeld(instance)
	require.Equal(t, []string{"db"}, w.awaitEnding(instance, store.Drained).Drain.Volumes)
	require.False(t, w.holdsDB(instance))
	w.awaitMoved(db, instance)
	require.Empty(t, w.alerts("volumes", instance.ID))
}

func TestDiskThatNeverUnmountsIsWaitedForOnlySoLongAndThenFreed(t *testing.T) {
	w := start(t, scene{settings: "drain: {volumeTimeout: 2s}"})
	instance := w.first()
	db := w.runDatabase(instance, "1h")
	w.terminate(instance)
	w.awaitEnding(instance, store.Drained)
	require.Contains(t, w.awaitAlert("volumes", instance.ID), "db")
	w.awaitMoved(db, instance)
}

func TestDiskOfAnInstanceThatDiedMovesAndItsNodeIsDeleted(t *testing.T) {
	w := start(t, scene{})
	w.Fleet.KeepNodes()
	instance := w.first()
	db := w.runDatabase(instance, "0s")
	w.pullThePlug(instance)
	w.awaitMoved(db, instance)
	w.awaitEnding(instance, store.DeadNode)
	w.awaitNodeGone(instance)
	require.False(t, w.holdsDB(instance))
}

func TestWithoutTheDrainerTheDiskOfADeadInstanceStaysStuck(t *testing.T) {
	w := start(t, scene{undeployed: true})
	w.Fleet.KeepNodes()
	instance := w.first()
	w.runDatabase(instance, "0s")
	w.pullThePlug(instance)
	// Its pod turns unready a moment before the Node is tainted, and the replacement must not come back to it.
	w.patchNode(instance, `{"spec":{"unschedulable":true}}`)
	w.eventually("Kubernetes has noticed", func() bool { return len(w.ready("db")) == 0 })
	// Even with the pod out of the way, the controller will not take the disk from the dead Node.
	require.NoError(t, w.kube.CoreV1().Pods("default").Delete(t.Context(), "db-0", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	w.eventually("the replacement is refused its disk", func() bool {
		events, err := w.kube.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedAttachVolume"})
		return err == nil && len(events.Items) > 0
	})
	require.True(t, w.holdsDB(instance))
	require.Empty(t, w.ready("db"))
}

func TestDiskMovesWhenTheCloudControllerDeletedTheNodeFirst(t *testing.T) {
	w := start(t, scene{})
	w.casualties = true
	instance := w.first()
	db := w.runDatabase(instance, "0s")
	w.Cloud.Crash(instance.ID)
	w.awaitNodeGone(instance)
	w.terminate(instance)
	w.awaitEnding(instance, store.AlreadyGone)
	w.awaitMoved(db, instance)
}

func TestNodeThatIsUnknownForAMomentWaitsForItsTurnAndIsDrained(t *testing.T) {
	w := start(t, scene{settings: "drain: {maxConcurrent: 1}", groups: []awssim.GroupSpec{group(workers, 3)}})
	instance := w.first()
	w.runOn(instance, "cart", nil)
	free := w.occupyTurn(w.Cloud.Members(workers)[1])
	revive := w.silence(instance)
	w.terminate(instance)

	w.awaitWaiting(instance, "a turn to evict")
	require.NotContains(t, w.evicted(), "cart")
	revive()
	free()
	w.awaitEnding(instance, store.Drained)
}

func TestSilentKubeletGetsAShortDeadlineAndNoTaintUntilTheMachineIsOff(t *testing.T) {
	w := start(t, scene{settings: "drain: {deadNodeTimeout: 3s}"})
	w.casualties = true
	w.Fleet.KeepNodes()
	instance := w.first()
	db := w.runDatabase(instance, "0s")
	w.patchNode(instance, `{"metadata":{"annotations":{"sandbox/kubelet":"stopped"}}}`)
	// Another hook keeps the machine running after we have let it go.
	w.Cloud.PutHook(awssim.HookSpec{
		Group: workers, Name: "theirs", Transition: awssim.Terminating, Heartbeat: time.Hour, DefaultResult: "CONTINUE",
	})
	w.terminate(instance)

	require.Contains(t, w.awaitEnding(instance, store.DeadNode).Detail, "silent for 3s")
	w.awaitWaiting(instance, "EC2 to confirm")
	looks := len(w.Cloud.Calls("DescribeInstances"))
	w.eventually("EC2 has been asked again", func() bool { return len(w.Cloud.Calls("DescribeInstances")) >= looks+2 })
	isOutOfService := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }
	require.False(t, slices.ContainsFunc(w.node(instance).Spec.Taints, isOutOfService))
	require.Equal(t, []string{"db-0"}, w.podsOn(instance))
	require.True(t, w.holdsDB(instance))

	w.pullThePlug(instance)
	w.awaitMoved(db, instance)
	w.awaitNodeGone(instance)
}

func TestInstanceOfADeletedClusterIsLetGo(t *testing.T) {
	w := start(t, scene{})
	members := w.Cloud.Members(workers)
	w.terminate(members[0])
	w.awaitClosed(members[0])
	w.Cloud.DeleteCluster("demo")
	w.Plane.StopAPIServer()
	w.terminate(members[1])
	require.Equal(t, "the cluster has been deleted", w.awaitEnding(members[1], store.AlreadyGone).Detail)
	w.awaitClosed(members[1])
}

func TestDiskOfAPodThatIsLeftOnTheNodeIsNotWaitedFor(t *testing.T) {
	w := start(t, scene{settings: "drain: {volumeTimeout: 1h}"})
	w.casualties = true
	instance, mount := w.first(), w.withDisk("db")
	db := manifest.App{Name: "db", Replicas: 1, Annotations: map[string]string{"sandbox/unmount-after": "1h"}}
	db.Edit = func(spec *corev1.PodSpec) { mount(spec); spec.NodeName = instance.PrivateDNS }
	w.run(db, db.StatefulSet())
	w.terminate(instance)
	require.Contains(t, w.awaitEnding(instance, store.Forced).Detail, "left on the node: default/db-0")
}
