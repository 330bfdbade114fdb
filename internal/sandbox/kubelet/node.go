package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// Driver is the CSI driver that every Node has.
	Driver = "ebs.csi.aws.com"

	leasePeriod = 4 * time.Second
)

// IsReady reports whether the Node's Ready condition is true.
func IsReady(node *corev1.Node) bool { return readiness(node) == corev1.ConditionTrue }

func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status
		}
	}
	return corev1.ConditionUnknown
}

func isSilenced(node *corev1.Node) bool { return node.Annotations["sandbox/kubelet"] == "stopped" }

func (f *Fleet) syncNode(ctx context.Context, t task) error {
	f.mu.Lock()
	m, keepNodes := f.machines[t.name], f.keepNodes
	var state machine
	if m != nil {
		state = *m
	}
	f.mu.Unlock()
	node, _ := f.nodes.Get(t.name)
	up, ready := time.Since(state.startedAt), corev1.ConditionTrue
	if up < state.ReadyAfter {
		ready = corev1.ConditionFalse
	}

	switch {
	case state.Terminated && node != nil && !IsReady(node) && !keepNodes:
		// The cloud controller looks only at Nodes that are not Ready.
		return f.client.CoreV1().Nodes().Delete(ctx, node.Name, underUID(node.UID))
	case !state.Running || state.NeverJoins:
		return nil
	case up < state.JoinAfter:
		f.queue.AddAfter(t, state.JoinAfter-up)
		return nil
	case !state.registered:
		// A kubelet registers once in a boot. If its Node is deleted, it stays deleted.
		if err := f.register(ctx, state.Machine, readyCondition(ready, cmp.Or(state.ReadySince, time.Now()))); err != nil {
			return err
		}
		f.mu.Lock()
		m.registered = true
		f.mu.Unlock()
		f.queue.Add(t)
		return nil
	case node == nil || isSilenced(node):
		return nil
	}

	f.queue.AddAfter(t, leasePeriod)
	if ready == corev1.ConditionFalse {
		f.queue.AddAfter(t, state.ReadyAfter-up)
	}
	if time.Since(state.renewedAt) > leasePeriod/2 {
		if err := f.renewLease(ctx, m, node); err != nil {
			return err
		}
	}
	return f.postStatus(ctx, node, ready, f.volumesInUse(t, m), state.startedAt)
}

func readyCondition(status corev1.ConditionStatus, since time.Time) corev1.NodeCondition {
	return corev1.NodeCondition{
		Type: corev1.NodeReady, Status: status, Reason: "Kubelet",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.NewTime(since),
	}
}

var notInLabels = regexp.MustCompile(`[^\w.-]`)

// labelValue fits a group's name, which may be almost anything, into a label.
func labelValue(name string) string {
	return strings.Trim(notInLabels.ReplaceAllString(name[:min(len(name), 63)], "-"), "-._")
}

// Labels are those of the machine's Node.
func (m Machine) Labels() map[string]string {
	return map[string]string{
		"sandbox/group": labelValue(m.Group), corev1.LabelHostname: m.NodeName, corev1.LabelTopologyZone: m.Zone, corev1.LabelOSStable: "linux",
	}
}

// ProviderID is how the Node names its instance.
func (m Machine) ProviderID() string { return "aws:///" + m.Zone + "/" + m.ID }

// register gives the Node its condition at once, as a kubelet does. Kubernetes lifts the not-ready taint from one that has none.
func (f *Fleet) register(ctx context.Context, m Machine, ready corev1.NodeCondition) error {
	if m.Version == "" {
		server, err := f.client.Discovery().ServerVersion()
		if err != nil {
			return err
		}
		m.Version = server.GitVersion
	}
	room := corev1.ResourceList{
		corev1.ResourcePods:   resource.MustParse("110"),
		corev1.ResourceCPU:    *resource.NewQuantity(cmp.Or(m.CPUs, 16), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(cmp.Or(m.GiB, 64)<<30, resource.BinarySI),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        m.NodeName,
			Labels:      m.Labels(),
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Spec: corev1.NodeSpec{ProviderID: m.ProviderID()},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{ready},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: m.IP}},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: m.Version},
		},
	}
	if m.StartupTaint != "" {
		node.Spec.Taints = []corev1.Taint{{Key: m.StartupTaint, Effect: corev1.TaintEffectNoSchedule}}
	}
	_, err := f.client.StorageV1().CSINodes().Create(ctx, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: m.NodeName},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: Driver, NodeID: m.ID}}},
	}, metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		_, err = f.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (f *Fleet) renewLease(ctx context.Context, m *machine, node *corev1.Node) error {
	leases, now := f.client.CoordinationV1().Leases(corev1.NamespaceNodeLease), metav1.NowMicro()
	patch := fmt.Sprintf(`{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
	_, err := leases.Patch(ctx, node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		_, err = leases.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(40)), RenewTime: &now},
		}, metav1.CreateOptions{})
	}
	if err != nil {
		return err
	}
	f.mu.Lock()
	wasSilent := time.Since(m.renewedAt) > 2*leasePeriod
	m.renewedAt = now.Time
	f.mu.Unlock()
	if wasSilent {
		f.resyncPods(node.Name)
	}
	return nil
}

func (f *Fleet) resyncPods(nodeName string) {
	pods, _ := f.pods.List(labels.Everything())
	for _, pod := range pods {
		if pod.Spec.NodeName == nodeName {
			f.queue.Add(task{"pod", pod.Namespace, pod.Name})
		}
	}
}

func (f *Fleet) volumesInUse(t task, m *machine) []corev1.UniqueVolumeName {
	f.mu.Lock()
	defer f.mu.Unlock()
	for volume, unmountAt := range m.mounts {
		if left := time.Until(unmountAt); left > 0 {
			f.queue.AddAfter(t, left)
		} else if !unmountAt.IsZero() {
			delete(m.mounts, volume)
		}
	}
	return slices.Sorted(maps.Keys(m.mounts))
}

// postStatus writes the status when it changes, and once after a boot, even if the Node is still Ready from the last one.
func (f *Fleet) postStatus(
	ctx context.Context, node *corev1.Node, ready corev1.ConditionStatus, inUse []corev1.UniqueVolumeName, bootedAt time.Time,
) error {
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	hasChanged := readiness(node) != ready
	hasRestarted := !hasChanged && node.Status.Conditions[i].LastHeartbeatTime.Time.Before(bootedAt.Truncate(time.Second))
	if !hasChanged && !hasRestarted && slices.Equal(node.Status.VolumesInUse, inUse) {
		return nil
	}
	node = node.DeepCopy()
	if hasChanged {
		node.Status.Conditions = []corev1.NodeCondition{readyCondition(ready, time.Now())}
	} else if hasRestarted {
		node.Status.Conditions[i].LastHeartbeatTime = metav1.Now()
	}
	node.Status.VolumesInUse = inUse
	_, err := f.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}
