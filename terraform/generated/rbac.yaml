# What asg-drainer's functions may do in the cluster. The stack's access entry, or your aws-auth
# mapping, puts their role into the group asg-drainer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: asg-drainer
rules:
  # Find the instance's Node, cordon it, and delete it once the machine is off.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  # See the Node's pods and their replacements. Delete is for a deadline, and for a dead machine.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Retry a refused eviction the moment its budget has room.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Learn how many replicas a pod's workload should have.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  # Wait for the evicted pods' disks to leave the Node. Delete is for a terminated instance whose
  # Node has already gone.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch, delete]
  # Tell which volumes are bound to a zone, and which cannot leave their machine.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list]
  # Tell which pods are behind a load balancer that sends a node traffic only for its own pods.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  # Report on the Node.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: asg-drainer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: asg-drainer
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: asg-drainer
