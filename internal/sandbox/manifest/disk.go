package manifest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

// Disk is a CSI volume and its claim, both of that name, and the change that mounts it in a pod.
func Disk(name string) (manifests string, mount func(*corev1.PodSpec)) {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	source := corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: kubelet.Driver, VolumeHandle: "vol-" + name}}
	manifests = render(&corev1.PersistentVolume{
		TypeMeta: kind("v1", "PersistentVolume"), ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{Capacity: size, AccessModes: modes, PersistentVolumeSource: source},
	}) + claim(name, size, modes)
	return manifests, func(spec *corev1.PodSpec) {
		claimed := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claimed}}}
	}
}

// LocalDisk is a volume on that Node and the claim that is bound to it, both of that name.
func LocalDisk(name, node string) string {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	return render(&corev1.PersistentVolume{
		TypeMeta: kind("v1", "PersistentVolume"), ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: metav1.NamespaceDefault, Name: name},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/mnt/data"}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
			}},
		},
		// The real API server ignores this, and its controller sets it.
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}) + claim(name, size, modes)
}

func claim(name string, size corev1.ResourceList, modes []corev1.PersistentVolumeAccessMode) string {
	return render(&corev1.PersistentVolumeClaim{
		TypeMeta: kind("v1", "PersistentVolumeClaim"), ObjectMeta: App{Name: name}.meta(),
		Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
		},
	})
}
