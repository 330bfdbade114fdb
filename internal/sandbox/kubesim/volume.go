package kubesim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

const (
	unmountTime = 5 * time.Second
	// forcedDetachTime is how long Kubernetes waits for an unmount that no kubelet reports.
	forcedDetachTime = 6 * time.Minute
)

// volumeOf names the pod's one PersistentVolume, which has the name of its claim and of its attachment.
func volumeOf(pod *corev1.Pod) string {
	if len(pod.Spec.Volumes) == 0 || pod.Spec.Volumes[0].PersistentVolumeClaim == nil {
		return ""
	}
	return pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName
}

// attach reports whether the pod's volume is on its node. A volume is on one node at a time.
func (c *Cluster) attach(pod *corev1.Pod) bool {
	volume, node := volumeOf(pod), pod.Spec.NodeName
	if volume == "" {
		return true
	}
	if attachment, exists := c.objects["volumeattachments"][volume].(*storagev1.VolumeAttachment); exists {
		return attachment.Spec.NodeName == node
	}
	if !c.machines[node].Running {
		return false
	}
	delete(c.unusedSince, volume)
	c.put(&storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: volume, Annotations: map[string]string{"csi.alpha.kubernetes.io/node-id": c.machines[node].ID}},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: kubelet.Driver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
		},
		Status: storagev1.VolumeAttachmentStatus{Attached: true},
	})
	return true
}

func (c *Cluster) detachUnused() {
	for _, attachment := range all[*storagev1.VolumeAttachment](c, "volumeattachments") {
		volume, node := attachment.Name, attachment.Spec.NodeName
		uses := func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node && volumeOf(pod) == volume }
		if slices.ContainsFunc(all[*corev1.Pod](c, "pods"), uses) {
			delete(c.unusedSince, volume)
			continue
		}
		if c.unusedSince[volume].IsZero() {
			c.unusedSince[volume] = time.Now()
			c.after(unmountTime, c.detachUnused)
			c.after(forcedDetachTime, c.detachUnused)
		}
		patience := forcedDetachTime
		if c.machines[node].Running || c.isOutOfService(node) {
			patience = unmountTime
		}
		if time.Since(c.unusedSince[volume]) >= patience {
			c.remove(attachment)
		}
	}
}

func (c *Cluster) isOutOfService(name string) bool {
	node, exists := c.objects["nodes"][name].(*corev1.Node)
	return exists && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}
