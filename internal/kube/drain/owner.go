package drain

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// prefetchWorkload follows a controller. The labels of one of its pods, if there is one, can save a request.
func (v *view) prefetchWorkload(ctx context.Context, id WorkloadID, podLabels labels.Set) (takeIn func(), err error) {
	w := v.guessDeployment(ctx, id, podLabels)
	if w == nil {
		w, err = v.readWorkload(ctx, id)
	}
	if err == nil && w != nil {
		w.pods, err = v.followSelected(ctx, w.id.String(), w.id.Namespace, w.selector)
	}
	return func() {
		if w != nil {
			// Two ReplicaSets of one Deployment share one view.
			if v.workloads[w.id] == nil {
				v.workloads[w.id] = w
			}
			w = v.workloads[w.id]
		}
		v.owners[id.UID] = w
	}, err
}

// guessDeployment goes by a ReplicaSet's name, which is its Deployment's and the hash that its pods are labelled with.
func (v *view) guessDeployment(ctx context.Context, set WorkloadID, podLabels labels.Set) *workload {
	name, isHashed := strings.CutSuffix(set.Name, "-"+podLabels[appsv1.DefaultDeploymentUniqueLabelKey])
	if !set.is("ReplicaSet") || !isHashed {
		return nil
	}
	w, _ := v.readWorkload(ctx, WorkloadID{APIVersion: set.APIVersion, Kind: "Deployment", Namespace: set.Namespace, Name: name})
	if w == nil {
		return nil
	}
	if selector, err := labels.Parse(w.selector); err != nil || !selector.Matches(podLabels) {
		return nil
	}
	w.id.UID = w.deployment.UID
	return w
}

// readWorkload follows a ReplicaSet up to its Deployment. It returns nil if the controller has gone.
func (v *view) readWorkload(ctx context.Context, id WorkloadID) (*workload, error) {
	w := &workload{id: id, readAt: time.Now()}
	take := func(owner metav1.Object, replicas *int32, selector *metav1.LabelSelector, template corev1.PodTemplateSpec, minReady int32) {
		w.replicas, w.selector, w.template = int(ptr.Deref(replicas, 1)), metav1.FormatLabelSelector(selector), template
		// What owns a ReplicaSet only rolls it out.
		w.minReady, w.isOperated = time.Duration(minReady)*time.Second, metav1.GetControllerOfNoCopy(owner) != nil && !id.is("ReplicaSet")
		if owner.GetDeletionTimestamp() != nil {
			w.replicas = 0
		}
	}
	var err error
	switch apps := v.client.AppsV1(); {
	case id.is("ReplicaSet"):
		var set *appsv1.ReplicaSet
		if set, err = apps.ReplicaSets(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{}); err == nil {
			if parent, _ := controllerOf(set); parent.is("Deployment") {
				return v.readWorkload(ctx, parent)
			}
			take(set, set.Spec.Replicas, set.Spec.Selector, set.Spec.Template, set.Spec.MinReadySeconds)
		}
	case id.is("Deployment"):
		if w.deployment, err = apps.Deployments(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{}); err == nil {
			spec := w.deployment.Spec
			take(w.deployment, spec.Replicas, spec.Selector, spec.Template, spec.MinReadySeconds)
		}
	case id.is("StatefulSet"):
		var set *appsv1.StatefulSet
		if set, err = apps.StatefulSets(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{}); err == nil {
			take(set, set.Spec.Replicas, set.Spec.Selector, set.Spec.Template, set.Spec.MinReadySeconds)
		}
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	return w, nil
}

// reread brings the workload's spec up to date. One that has gone wants no pods.
func (v *view) reread(ctx context.Context, w *workload) (takeIn func(), err error) {
	fresh, err := v.readWorkload(ctx, w.id)
	return func() {
		w.readAt = time.Now()
		if fresh == nil {
			w.replicas = 0
		} else {
			w.ownerSpec = fresh.ownerSpec
		}
	}, err
}

// followSelected watches a namespace's pods. An empty selector takes them all.
func (v *view) followSelected(ctx context.Context, what, namespace, selector string) (*cache[*corev1.Pod], error) {
	key := [2]string{namespace, selector}
	v.selectedMu.Lock()
	if v.selected[key] == nil {
		v.selected[key] = sync.OnceValues(func() (*cache[*corev1.Pod], error) {
			options := metav1.ListOptions{LabelSelector: selector}
			if v.pods != nil {
				// As new as our view of the Node's pods is new enough. Asking for the very latest, so soon
				// after another list, makes the API server wait up to 100 ms for its cache.
				options.ResourceVersion, options.ResourceVersionMatch = v.pods.at(), metav1.ResourceVersionMatchNotOlderThan
			}
			return follow[*corev1.Pod](ctx, v.watches, "the pods of "+what, v.client.CoreV1().Pods(namespace), options)
		})
	}
	open := v.selected[key]
	v.selectedMu.Unlock()
	pods, err := open()
	if err != nil {
		v.selectedMu.Lock()
		defer v.selectedMu.Unlock()
		delete(v.selected, key)
	}
	return pods, err
}
