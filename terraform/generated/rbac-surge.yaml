# Needed only with drain.surge. Whoever may patch a Deployment may change what it runs, so to
# limit this to some namespaces, bind the role there with RoleBindings in place of the binding below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: asg-drainer-surge
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: asg-drainer-surge
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: asg-drainer-surge
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: asg-drainer
