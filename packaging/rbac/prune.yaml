# The least that "hook-sync pods prune" needs when it runs in a pod. Give that
# pod "serviceAccountName: hook-sync-prune". A node's own credentials need none
# of this.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hook-sync-prune
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hook-sync-prune
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  # To spare the pods of a Job that is still running.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # To tell a wrong node name from a node with no pods. --all-nodes does not use it.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hook-sync-prune
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hook-sync-prune
subjects:
  - kind: ServiceAccount
    name: hook-sync-prune
    namespace: kube-system
