package drain

import corev1 "k8s.io/api/core/v1"

// Tenant is a pod that needs a place, and the nodes that each of its volumes can go to.
type Tenant struct {
	Pod     *corev1.Pod
	Volumes []*corev1.NodeSelector
}

// awaitsRoom holds a pod whose replacement only a node that is still booting could take.
func (p *pass) awaitsRoom(pod *corev1.Pod, f fate) bool {
	needsRoom := f.replacement != none && !f.pinned
	if p.policy.ComingRoom == nil || !needsRoom || !isAllowed(pod, f.budgets) {
		return false
	}
	launch := p.policy.ComingRoom(Tenant{Pod: pod, Volumes: volumeRules(p.factsOf(pod, p.index).disks)})
	if launch != "" {
		p.AwaitsRoom = true
		p.block(pod, Blocker{Reason: "no node that stays has room for it, so it waits for " + launch, CanClear: true, Queued: true})
	}
	return launch != ""
}

func volumeRules(disks []disk) (rules []*corev1.NodeSelector) {
	for _, d := range disks {
		if rule := nodesOf(d.volume); rule != nil {
			rules = append(rules, rule)
		}
	}
	return rules
}
