package kubesim

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asg-drainer/asg-drainer/internal/sandbox/kubelet"
)

// noticeTime is how long the node controller takes to miss a kubelet, and the pod collector a Node.
const noticeTime = 40 * time.Second

// Set records a machine's state.
func (c *Cluster) Set(m kubelet.Machine) {
	defer c.lock()()
	was := c.machines[m.NodeName]
	c.machines[m.NodeName] = m
	switch {
	case m.NeverJoins:
	case m.Running:
		c.after(m.JoinAfter, func() { c.register(m) })
	case was.Running:
		for name, pod := range c.running {
			if pod.Spec.NodeName == m.NodeName {
				c.casualties = append(c.casualties, kubelet.Casualty{Pod: pod.Namespace + "/" + name, Instance: m.ID})
				delete(c.running, name)
			}
		}
		c.after(noticeTime, func() { c.bury(m.NodeName) })
	}
}

// Casualties lists the pods that died with their machines.
func (c *Cluster) Casualties() []kubelet.Casualty {
	defer c.lock()()
	return slices.Clone(c.casualties)
}

func (c *Cluster) register(m kubelet.Machine) {
	if c.machines[m.NodeName].Running {
		c.put(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: m.NodeName},
			Spec:       corev1.NodeSpec{ProviderID: "aws:///" + m.Zone + "/" + m.ID},
			Status: corev1.NodeStatus{
				Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")},
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		})
	}
}

// bury deletes the Node of a machine that is off, and later its pods.
func (c *Cluster) bury(name string) {
	onNode := func(work func(*corev1.Pod)) {
		for _, pod := range all[*corev1.Pod](c, "pods") {
			if pod.Spec.NodeName == name {
				work(pod.DeepCopy())
			}
		}
	}
	onNode(func(pod *corev1.Pod) {
		pod.Status.Conditions = nil
		c.put(pod)
	})
	if node := c.objects["nodes"][name]; node != nil {
		c.remove(node)
	}
	c.after(noticeTime, func() { onNode(func(pod *corev1.Pod) { c.remove(pod) }) })
}

// onceRunning changes the pod after the delay in its annotation, if it still runs then.
func (c *Cluster) onceRunning(pod *corev1.Pod, annotation string, work func(*corev1.Pod)) {
	delay, _ := time.ParseDuration(pod.Annotations[annotation])
	c.after(delay, func() {
		if c.running[pod.Name] != nil {
			work(c.objects["pods"][pod.Name].(*corev1.Pod).DeepCopy())
		}
	})
}

func (c *Cluster) startPod(pod *corev1.Pod) {
	if c.machines[pod.Spec.NodeName].Running {
		c.running[pod.Name] = pod
	}
	c.onceRunning(pod, "sandbox/ready-after", func(pod *corev1.Pod) {
		pod.Status = corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}
		c.put(pod)
	})
}

func (c *Cluster) deletePod(pod *corev1.Pod, options metav1.DeleteOptions) {
	gone := func(pod *corev1.Pod) {
		delete(c.running, pod.Name)
		c.remove(pod)
	}
	grace := time.Duration(*cmp.Or(options.GracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))) * time.Second
	switch {
	case grace == 0 || pod.Spec.NodeName == "":
		gone(pod)
	case pod.DeletionTimestamp == nil:
		pod = pod.DeepCopy()
		pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(grace)))
		c.put(pod)
		c.onceRunning(pod, "sandbox/stop-after", gone)
	}
}
