{{- $selector := dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $selector | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  # No other pod depends on these, so an upgrade need not go one node at a time.
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        {{- merge (dict) $selector (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # The containers' mounts are read from their processes.
      hostPID: true
      # The pod uses the kubelet's credentials, whose server is often on the node's loopback.
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "tolerations" "nodeSelector" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: hook-sync
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [daemon, --host-root, /host]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            # This is set even when it is false, to overrule a config file on the host.
            - name: HOOK_SYNC_RESTART_STALE
              value: {{ .Values.restart.stale | default false | quote }}
            {{- with .Values.kubeconfig }}
            - name: HOOK_SYNC_KUBECONFIG
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          readinessProbe:
            exec:
              command: [hook-sync, check-ready, --host-root, /host]
            periodSeconds: 30
            timeoutSeconds: 20
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            # Only root may read the kubelet's credentials.
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # The second is for host paths inside other users' private folders.
              add: [SYS_CHROOT, DAC_READ_SEARCH]
          volumeMounts:
            - name: host
              mountPath: /host
              readOnly: true
              mountPropagation: HostToContainer
            - name: state
              mountPath: /host/var/lib/hook-sync-daemonset
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        # The state outlasts the pod, so that a new one gives back the old one's slot.
        - name: state
          hostPath: {path: /var/lib/hook-sync-daemonset, type: DirectoryOrCreate}
