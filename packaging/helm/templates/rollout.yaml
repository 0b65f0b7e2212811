{{- /*
These are the objects of "hook-sync rollout init", and a test holds them equal. They have
no slots and no "paused", so an upgrade leaves both as they are.

Helm never deletes them. The old pods outlive an uninstall, or an upgrade that turns
restart.stale off, by some seconds. With no limit, they would all restart pods at once.
*/ -}}
{{- if and .Values.restart.stale .Values.rollout.create }}
apiVersion: v1
kind: ConfigMap
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: hook-sync-rollout-slots
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: hook-sync-rollout
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hook-sync-rollout]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hook-sync-rollout-slots]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: hook-sync-rollout
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hook-sync-rollout
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: hook-sync-rollout
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: hook-sync-rollout
  namespace: kube-node-lease
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hook-sync-rollout
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: hook-sync-rollout-policy
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hook-sync-rollout]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: hook-sync-rollout-policy
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hook-sync-rollout-policy
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:authenticated
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations: {helm.sh/resource-policy: keep}
  name: hook-sync-rollout
  namespace: kube-system
data:
  schema: "1"
  maxNodes: {{ .Values.rollout.maxNodes | int | quote }}
  minReady: {{ .Values.rollout.minReady | quote }}
  backOffAfter: "10m"
  {{- range $key := list "days" "startTime" "endTime" "timeZone" }}
  {{- with get $.Values.rollout $key }}
  {{ $key }}: {{ quote . }}
  {{- end }}
  {{- end }}
{{- end }}
