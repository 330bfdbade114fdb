package manifest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

// Disk is a CSI volume and its claim, both of that name, and the change that mounts it in a pod.
func Disk(name string) (manifests string, mount func(*corev1.PodSpec)) {
	source := corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: kubelet.Driver, VolumeHandle: "vol-" + name}}
	manifests = withClaim(name, corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source}})
	return manifests, func(spec *corev1.PodSpec) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	}
}

// LocalDisk is a volume on that Node and the claim that is bound to it, both of that name.
func LocalDisk(name, node string) string {
	onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	return withClaim(name, corev1.PersistentVolume{
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:               &corev1.ObjectReference{Namespace: metav1.NamespaceDefault, Name: name},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/data"}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
			}},
		},
		// The real API server ignores this, and its controller sets it.
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	})
}

// withClaim gives the volume its name and size, and renders it with a claim for it.
func withClaim(name string, volume corev1.PersistentVolume) string {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	volume.TypeMeta, volume.Name = kind("v1", "PersistentVolume"), name
	volume.Spec.Capacity, volume.Spec.AccessModes = size, modes
	return render(&volume) + render(&corev1.PersistentVolumeClaim{
		TypeMeta: kind("v1", "PersistentVolumeClaim"), ObjectMeta: App{Name: name}.meta(),
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
		},
	})
}
