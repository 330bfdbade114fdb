package judge

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/asg-drainer/asg-drainer/internal/cloud/asg"
	"github.com/asg-drainer/asg-drainer/internal/kube/cluster"
	"github.com/asg-drainer/asg-drainer/internal/roll/drift"
	"github.com/asg-drainer/asg-drainer/internal/store"
)

// node holds the fields of a Node that the judge needs.
type node struct {
	name, instance string
	kubelet        string
	uid            types.UID
	isMarked       bool
	readiness      corev1.ConditionStatus
	createdAt      time.Time
	changedAt      time.Time
	isStartingUp   bool
	isInService    bool
}

func (r *reading) nodeOf(full *corev1.Node) node {
	n := node{
		name: full.Name, instance: cluster.InstanceID(full), uid: full.UID, isMarked: cluster.IsMarkedUnhealthy(full),
		readiness: cluster.Readiness(full), createdAt: full.CreationTimestamp.Time, kubelet: full.Status.NodeInfo.KubeletVersion,
	}
	n.changedAt = n.createdAt
	for _, condition := range full.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			n.changedAt = endOf(condition.LastTransitionTime.Time)
		}
	}
	n.isStartingUp = slices.ContainsFunc(full.Spec.Taints, func(taint corev1.Taint) bool {
		return cluster.IsStartupTaint(taint.Key, r.Settings.Launch.StartupTaints)
	})
	return n
}

// endOf returns the latest moment that a Kubernetes timestamp, which is in whole seconds, can stand for.
func endOf(t time.Time) time.Time { return t.Add(time.Second) }

func (n node) isReady() bool { return n.readiness == corev1.ConditionTrue }

// cluster judges the new instances' Nodes, and then the pods on those that are Ready.
func (r *reading) cluster(ctx context.Context) error {
	if err := r.Kube.Open(ctx, r.Cluster); err != nil {
		return err
	}
	members := map[string]asg.Member{}
	for _, m := range r.group.Members {
		members[m.InstanceID] = m
	}
	byInstance, old, good := map[string]node{}, map[string]bool{}, map[string]bool{}
	err := cluster.EachNode(ctx, r.Kube.Client, func(full *corev1.Node) bool {
		n := r.nodeOf(full)
		m, isMember := members[n.instance]
		// Prefer a Ready Node. A machine that changed its host name leaves a stale Node behind.
		if isMember && !byInstance[n.instance].isReady() {
			byInstance[n.instance] = n
		}
		// Nodes of other groups count as old only if they predate the roll. Newer ones may have the same fault.
		isOld := n.createdAt.Before(r.began()) && (!isMember || (!m.Counts() && !r.isNew(n.instance)))
		if n.isReady() && (isOld || r.outdated[n.instance]) {
			old[n.name] = isMember
		}
		takesPods := !full.Spec.Unschedulable && !n.isMarked
		if n.isReady() && r.outdated[n.instance] && takesPods {
			r.oldNodes++
		}
		isGood := (isMember && (m.Counts() || m.IsInStandby())) || (!isMember && n.createdAt.Before(r.Roll.Batch))
		good[n.name] = isGood && n.isReady() && !r.outdated[n.instance]
		return true
	})
	if err != nil {
		return err
	}
	if err := r.checkKubelets(ctx, byInstance); err != nil {
		return err
	}
	r.findUnproven(byInstance)
	r.requireReadyNode(byInstance)
	for _, m := range r.group.Members {
		n := byInstance[m.InstanceID]
		n.isInService = m.State == "InService"
		switch {
		case !m.Counts() || !r.isNew(m.InstanceID) || r.machines[m.InstanceID].IsDying():
		case n.isReady() && (n.isInService || !n.isStartingUp):
			r.fit = append(r.fit, n)
			if n.isInService {
				r.verdict.InService++
			}
		case n.isInService:
			if err := r.judgeUnready(ctx, m.InstanceID, n); err != nil {
				return err
			}
		}
	}
	if err := r.checkGoodNodes(ctx, good); err != nil {
		return err
	}
	return r.pods(ctx, old)
}

// requireReadyNode keeps a roll from succeeding while no instance of its version has a Ready Node. That happens if something
// else has terminated the old nodes. It is the only check that covers instances that were launched before the roll.
func (r *reading) requireReadyNode(byInstance map[string]node) {
	if r.Roll.State != store.Settling || !r.Settings.IsGated() {
		return
	}
	var inService []string
	isLaunching := false
	for _, m := range r.group.Members {
		runsVersion := r.Roll.To.ID == "" || drift.IsPartOf(r.Roll.Target, drift.Runs(m))
		if !runsVersion || r.outdated[m.InstanceID] || r.machines[m.InstanceID].IsDying() {
			continue
		}
		isLaunching = isLaunching || m.IsLaunching()
		if m.State == "InService" {
			inService = append(inService, m.InstanceID)
		}
	}
	isReady := func(id string) bool { return byInstance[id].isReady() }
	switch {
	case slices.ContainsFunc(inService, isReady):
	case isLaunching:
		// The gate's timeout ends this wait.
		r.unhealthy("no new node is Ready yet")
	case inService != nil:
		first := slices.Min(inService)
		r.find(first+" has no Ready Node, nor has any other instance of its version", r.missingSince(first), r.Settings.Roll.Tolerance)
	case r.group.Counted() == 0 && r.group.Desired > 0:
		empty := store.RollFailure{At: r.missingSince(r.group.Name), Reason: "the group has no instance, and is launching none"}
		r.note(empty, r.Settings.Launch.ReadyTimeout)
	}
}

func (r *reading) findUnproven(byInstance map[string]node) {
	unproven, hasOthers := map[string]bool{}, false
	for _, m := range r.group.Members {
		if !r.isNew(m.InstanceID) {
			isUnproven := slices.Contains(r.Roll.Unproven, store.TemplateVersion{ID: m.TemplateID, Version: m.TemplateVersion})
			unproven[byInstance[m.InstanceID].name], hasOthers = isUnproven, hasOthers || !isUnproven
		}
	}
	if delete(unproven, ""); hasOthers && !r.Roll.Rollback {
		r.unproven = unproven
	}
}

// judgeUnready judges an instance that is in service without a Ready Node. In a group with no gate, it may still
// be joining.
func (r *reading) judgeUnready(ctx context.Context, instanceID string, n node) error {
	wasReady := n.name != "" && n.changedAt.Sub(n.createdAt) > 2*time.Second
	if !r.Settings.IsGated() && !wasReady {
		return nil
	}
	if excused, err := r.isExcused(ctx, instanceID); excused || err != nil {
		return err
	}
	tolerance := r.Settings.Roll.Tolerance
	if n.name == "" {
		// It may never have had one, since the gate lets a scale-out's instance in when its time is up.
		r.find("the new instance "+instanceID+" is in service, but has no Node", r.missingSince(instanceID), tolerance)
	} else {
		r.find(fmt.Sprintf("the new node %s (%s) has stopped being Ready", n.name, instanceID), n.changedAt, tolerance)
	}
	return nil
}
