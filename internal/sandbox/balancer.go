package sandbox

import (
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/awssim"
	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

// ControllerTag marks the target groups of the AWS Load Balancer Controller. Its value is the cluster.
const ControllerTag = "elbv2.k8s.aws/cluster"

// controlTargets is the AWS Load Balancer Controller. A cordon alone does not take a Node out.
func (w *World) controlTargets(ctx context.Context) {
	factory := informers.NewSharedInformerFactory(w.Plane.Client, 0)
	services := factory.Core().V1().Services().Lister()
	factory.Start(ctx.Done())
	defer factory.Shutdown()
	wait.UntilWithContext(ctx, func(context.Context) {
		all, _ := services.List(labels.Everything())
		for _, service := range all {
			if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
				w.keepTargetGroup(service)
			}
		}
		RegisterTargets(w.Cloud, w.options.Cluster, w.Fleet.Nodes())
	}, 200*time.Millisecond)
}

// RegisterTargets is one pass of that controller over the cluster's target groups.
func RegisterTargets(cloud *awssim.Cloud, cluster string, nodes []*corev1.Node) {
	var ids []string
	for _, node := range nodes {
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		doomed := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "ToBeDeletedByClusterAutoscaler" })
		if kubelet.IsReady(node) && !excluded && !doomed {
			ids = append(ids, path.Base(node.Spec.ProviderID))
		}
	}
	cloud.SetTargets(ControllerTag, cluster, ids)
}

// keepTargetGroup also answers the health checks of a Service with externalTrafficPolicy: Local, as kube-proxy does.
func (w *World) keepTargetGroup(service *corev1.Service) {
	duration := func(annotation string) time.Duration {
		d, _ := time.ParseDuration(cmp.Or(service.Annotations[annotation], "10s"))
		return d
	}
	name, port := "k8s-"+service.Namespace+"-"+service.Name, int(service.Spec.HealthCheckNodePort)
	w.Cloud.CreateTargetGroup(awssim.TargetGroupSpec{
		Name: name, Type: "instance", Tags: map[string]string{ControllerTag: w.options.Cluster},
		Delay: duration("sandbox/deregistration-delay"), NodePort: port, Interval: duration("sandbox/health-interval"),
	})
	if port != 0 {
		var ids []string
		for _, node := range w.Fleet.NodesServing(service) {
			ids = append(ids, w.Cloud.InstanceNamed(node).ID)
		}
		w.Cloud.SetPassing(name, ids)
	}
}
