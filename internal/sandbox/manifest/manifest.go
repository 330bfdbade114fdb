// Package manifest builds the workloads that the demo and the tests run.
package manifest

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// App is a workload whose pods are labelled app=Name, in the default namespace.
type App struct {
	Name     string
	Replicas int
	// Prefer names the Node that its pods go to while it can take them.
	Prefer string
	// Spread has its pods prefer different Nodes.
	Spread          bool
	Annotations     map[string]string
	MinReadySeconds int32
	// Hash, if set, names its ReplicaSet and labels its pods as a Deployment would.
	Hash string
	// Edit makes any other change to the pod.
	Edit func(*corev1.PodSpec)
}

func (a App) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.Name}}
}

func (a App) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: a.Name, Namespace: metav1.NamespaceDefault}
}

func (a App) template() corev1.PodTemplateSpec {
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app"}}}
	if a.Prefer != "" {
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{a.Prefer}},
				},
			}}},
		}}
		// A constraint that no Node has a label for switches the scheduler's default spreading off.
		spec.TopologySpreadConstraints = a.spreadOver("sandbox/nothing")
	}
	if a.Spread {
		spec.TopologySpreadConstraints = a.spreadOver(corev1.LabelHostname)
	}
	if a.Edit != nil {
		a.Edit(&spec)
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: a.selector().MatchLabels, Annotations: a.Annotations}, Spec: spec}
}

func (a App) spreadOver(label string) []corev1.TopologySpreadConstraint {
	return []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: label, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: a.selector(),
	}}
}

func render(object runtime.Object) string {
	text, err := json.Marshal(object)
	if err != nil {
		panic(err)
	}
	return string(text) + "\n---\n"
}

func kind(apiVersion, name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: name}
}

// Deployment is the app as a Deployment.
func (a App) Deployment() string {
	return render(&appsv1.Deployment{TypeMeta: kind("apps/v1", "Deployment"), ObjectMeta: a.meta(),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(a.Replicas)), Selector: a.selector(), Template: a.template(), MinReadySeconds: a.MinReadySeconds,
		}})
}

// StatefulSet is the app as a StatefulSet.
func (a App) StatefulSet() string {
	return render(&appsv1.StatefulSet{TypeMeta: kind("apps/v1", "StatefulSet"), ObjectMeta: a.meta(),
		Spec: appsv1.StatefulSetSpec{Replicas: new(int32(a.Replicas)), Selector: a.selector(), Template: a.template()}})
}

// Job is the app as a Job that is tried again that many times.
func (a App) Job(backoffLimit int32) string {
	template := a.template()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return render(&batchv1.Job{TypeMeta: kind("batch/v1", "Job"), ObjectMeta: a.meta(),
		Spec: batchv1.JobSpec{BackoffLimit: &backoffLimit, Template: template}})
}

// DaemonSet is the app as a DaemonSet.
func (a App) DaemonSet() string {
	return render(&appsv1.DaemonSet{TypeMeta: kind("apps/v1", "DaemonSet"), ObjectMeta: a.meta(),
		Spec: appsv1.DaemonSetSpec{Selector: a.selector(), Template: a.template()}})
}

// ReplicaSet is the app as a ReplicaSet that its Deployment would adopt.
func (a App) ReplicaSet() string {
	meta, template := a.meta(), a.hashed()
	if meta.Labels = template.Labels; a.Hash != "" {
		meta.Name += "-" + a.Hash
	}
	return render(&appsv1.ReplicaSet{TypeMeta: kind("apps/v1", "ReplicaSet"), ObjectMeta: meta,
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(a.Replicas)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
		}})
}

func (a App) hashed() corev1.PodTemplateSpec {
	template := a.template()
	if a.Hash != "" {
		template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = a.Hash
	}
	return template
}

// Replica is one of the app's pods, with no controller until one adopts it.
func (a App) Replica(name string) *corev1.Pod {
	template := a.hashed()
	template.Name, template.Namespace = name, metav1.NamespaceDefault
	return &corev1.Pod{TypeMeta: kind("v1", "Pod"), ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// Pod is the app as one pod with no controller.
func (a App) Pod() string { return render(a.Replica(a.Name)) }

// MaxUnavailable is a budget for the app, of the app's name.
func (a App) MaxUnavailable(n int) string {
	return a.budget(a.Name, policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt(n))})
}

// MinAvailable is a budget for the app.
func (a App) MinAvailable(name string, n int) string {
	return a.budget(name, policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt(n))})
}

func (a App) budget(name string, spec policyv1.PodDisruptionBudgetSpec) string {
	spec.Selector = a.selector()
	return render(&policyv1.PodDisruptionBudget{
		TypeMeta: kind("policy/v1", "PodDisruptionBudget"), ObjectMeta: App{Name: name}.meta(), Spec: spec,
	})
}
