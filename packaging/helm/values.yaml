image:
  # "make chart" sets this to its IMAGE.
  repository: localhost/hook-sync
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

restart:
  # Restart the pods that hold a stale mount. Otherwise they are only reported.
  stale: false

# The limit that comes with restart.stale. "hook-sync rollout init --help" explains the keys.
rollout:
  # Set this to false if the cluster already has the objects of "rollout init".
  create: true
  maxNodes: 1
  minReady: 30s
  days: ""
  startTime: ""
  endTime: ""
  timeZone: ""

# The path of the kubelet's kubeconfig on the host, if hook-sync does not find it.
kubeconfig: ""
# More variables, such as HOOK_SYNC_TIMEOUT or HTTPS_PROXY.
extraEnv: []

# There is no limit, because the kubelet's credential plugin also runs in the pod.
resources:
  requests:
    cpu: 5m
    memory: 32Mi
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
# Where SELinux is enforcing, add seLinuxOptions with a type that may read the host, such as spc_t.
podSecurityContext:
  seccompProfile:
    type: RuntimeDefault
