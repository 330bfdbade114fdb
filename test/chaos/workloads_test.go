package chaos

import (
	"cmp"
	"net/http"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/manifest"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/wire"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// addLocalVolume puts data on a worker, and terminates it. The data's owner gives it up only after the storm.
func (s *scenario) addLocalVolume() {
	const name = "cache"
	var holder awssim.Instance
	pause, giveUp := s.upTo(2*s.unit), func() {}
	s.add("a worker gets a local volume", func(w *world) {
		for _, holder = range s.inService(w, workers, 1) {
			w.insist(s.unit/10, func() error { return w.plane.Apply(w.t.Context(), manifest.LocalDisk(name, holder.PrivateDNS)) })
			w.insist(s.unit/10, func() error {
				volume, err := w.kube.CoreV1().PersistentVolumes().Get(w.t.Context(), name, metav1.GetOptions{})
				return cmp.Or(err, w.unless(volume.Status.Phase == corev1.VolumeBound))
			})
			giveUp = w.observer.KeepData(holder.ID)
			// A drain that has begun may have looked for volumes already.
			node, err := w.kube.CoreV1().Nodes().Get(w.t.Context(), holder.PrivateDNS, metav1.GetOptions{})
			if err != nil || node.Spec.Unschedulable {
				giveUp()
				giveUp = func() {}
			}
			w.operating.Go(func() {
				time.Sleep(pause)
				_ = sandbox.Terminate(w.t.Context(), w.cloud, holder.ID, false)
			})
		}
	})
	s.mends = append(s.mends, func(w *world) {
		giveUp()
		w.background.Go(func() {
			// The owner of data that is already lost hears of it from the drainer, and only then deletes the claim.
			for holder.ID != "" && w.cloud.Instance(holder.ID).Power != "running" && !w.closed.Load() {
				if record := documents[store.Record](w, "terminate")[holder.ID]; !record.IsOpen() {
					break
				}
				time.Sleep(s.unit / 3)
			}
			err := w.kube.CoreV1().PersistentVolumeClaims(metav1.NamespaceDefault).Delete(w.t.Context(), name, metav1.DeleteOptions{})
			assert.True(w.t, err == nil || apierrors.IsNotFound(err), err)
		})
	})
}

// addSurge adds a Deployment with one replica, which a drain restarts instead of evicting.
func (s *scenario) addSurge() {
	s.surges, s.otherPods = true, s.otherPods+1
	s.others += manifest.App{Name: "solo", Replicas: 1, Annotations: s.podTimes()}.Deployment()
	s.prepare(func(w *world) {
		reach := w.reach
		w.reach = func(own http.RoundTripper) http.RoundTripper {
			next := reach(own)
			return wire.Transport(func(in *http.Request) (*http.Response, error) {
				if r := wire.ReadKubernetes(in); r.Verb == "patch" && r.Resource == "deployments" && r.Options.DryRun == nil {
					w.saw(surges)
				}
				return next.RoundTrip(in)
			})
		}
	})
	s.add("terminate", s.terminate)
}

// addPodTargets has a load balancer send traffic straight to the first app's pods.
func (s *scenario) addPodTargets() {
	quick := (s.unit / 4).String()
	s.others += s.apps[0].Service(manifest.IPTargets, map[string]string{
		"sandbox/deregistration-delay": quick, "sandbox/health-interval": quick,
	})
}
