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

// tolerationTime is how long a pod stays on a Node that is unreachable.
const tolerationTime = 5 * time.Minute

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
			if pod.Spec.NodeName != m.NodeName {
				continue
			}
			if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind != "DaemonSet" {
				c.casualties = append(c.casualties, kubelet.Casualty{Pod: pod.Namespace + "/" + name, Instance: m.ID})
			}
			delete(c.running, name)
		}
		c.after(noticeTime, func() { c.miss(m.NodeName) })
	case m.Terminated && !was.Terminated:
		c.after(noticeTime, func() { c.miss(m.NodeName) })
	}
}

// Casualties lists the pods that died with their machines.
func (c *Cluster) Casualties() []kubelet.Casualty {
	defer c.lock()()
	return slices.Clone(c.casualties)
}

func readiness(status corev1.ConditionStatus) []corev1.NodeCondition {
	now := metav1.Now()
	return []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastHeartbeatTime: now, LastTransitionTime: now}}
}

// register finds its Node and its pods again if the machine was only stopped.
func (c *Cluster) register(m kubelet.Machine) {
	if !c.machines[m.NodeName].Running {
		return
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.NodeName, Labels: map[string]string{corev1.LabelTopologyZone: m.Zone}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///" + m.Zone + "/" + m.ID},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
			corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceCPU: *resource.NewQuantity(m.CPUs, resource.DecimalSI),
		}},
	}
	if earlier, isKnown := c.objects["nodes"][m.NodeName].(*corev1.Node); isKnown {
		node = earlier.DeepCopy()
	}
	node.Status.Conditions = readiness(corev1.ConditionTrue)
	c.put(node)
	c.onNode(m.NodeName, func(pod *corev1.Pod) {
		if pod.DeletionTimestamp != nil {
			c.remove(pod)
		} else if pod.Status.Phase == corev1.PodRunning {
			c.startPod(pod)
		}
	})
}

func (c *Cluster) onNode(name string, work func(*corev1.Pod)) {
	for _, pod := range all[*corev1.Pod](c, "pods") {
		if pod.Spec.NodeName == name {
			work(pod.DeepCopy())
		}
	}
}

// miss deletes the Node of a machine that is terminated, and later its pods. That of a stopped one stays.
func (c *Cluster) miss(name string) {
	m := c.machines[name]
	if m.Running && !m.NeverJoins {
		return
	}
	c.onNode(name, func(pod *corev1.Pod) {
		pod.Status.Conditions = nil
		c.put(pod)
	})
	node, exists := c.objects["nodes"][name].(*corev1.Node)
	if m.Terminated {
		if exists {
			c.remove(node)
		}
		c.after(noticeTime, func() { c.onNode(name, func(pod *corev1.Pod) { c.remove(pod) }) })
		return
	}
	if exists {
		node = node.DeepCopy()
		node.Status.Conditions = readiness(corev1.ConditionUnknown)
		c.put(node)
	}
	c.after(tolerationTime, func() {
		if !c.machines[name].Running {
			c.onNode(name, func(pod *corev1.Pod) { c.deletePod(pod, metav1.DeleteOptions{}) })
		}
	})
}

// onceRunning changes the pod after the delay in its annotation, if it still runs then.
func (c *Cluster) onceRunning(pod *corev1.Pod, annotation string, work func(*corev1.Pod)) {
	delay, _ := time.ParseDuration(pod.Annotations[annotation])
	c.after(delay, func() {
		if current := c.running[pod.Name]; current != nil && current.UID == pod.UID {
			work(c.objects["pods"][pod.Name].(*corev1.Pod).DeepCopy())
		}
	})
}

func (c *Cluster) startPod(pod *corev1.Pod) {
	m := c.machines[pod.Spec.NodeName]
	if !m.Running || pod.DeletionTimestamp != nil {
		return
	}
	c.running[pod.Name] = pod
	report := func(pod *corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus) {
		pod.Status.Phase = phase
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()}}
		c.put(pod)
	}
	c.onceRunning(pod, "sandbox/ready-after", func(pod *corev1.Pod) {
		if !m.CrashesPods {
			report(pod, corev1.PodRunning, corev1.ConditionTrue)
			return
		}
		crashing := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: crashing}}
		report(pod, corev1.PodRunning, corev1.ConditionFalse)
	})
	if metav1.HasAnnotation(pod.ObjectMeta, "sandbox/exit-after") {
		c.onceRunning(pod, "sandbox/exit-after", func(pod *corev1.Pod) {
			if delete(c.running, pod.Name); pod.DeletionTimestamp != nil {
				c.remove(pod)
			} else {
				report(pod, corev1.PodSucceeded, corev1.ConditionFalse)
			}
		})
	}
}

func (c *Cluster) deletePod(pod *corev1.Pod, options metav1.DeleteOptions) {
	gone := func(pod *corev1.Pod) {
		delete(c.running, pod.Name)
		c.remove(pod)
	}
	byDefault := int64(corev1.DefaultTerminationGracePeriodSeconds)
	seconds := cmp.Or(options.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds, &byDefault)
	grace := time.Duration(*seconds) * time.Second
	switch {
	case grace == 0 || pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded:
		gone(pod)
	case c.running[pod.Name] == nil && c.machines[pod.Spec.NodeName].Running:
		// Its kubelet has no container to stop.
		gone(pod)
	case pod.DeletionTimestamp == nil:
		pod = pod.DeepCopy()
		pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(grace)))
		c.put(pod)
		c.onceRunning(pod, "sandbox/stop-after", gone)
	}
}
