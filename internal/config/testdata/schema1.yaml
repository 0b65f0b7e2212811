schema: 1
kubeconfig: /etc/kubernetes/kubelet.conf
node: worker-1
metricsFile: /run/hook-sync.prom
sync:
  merge: true
restart:
  enabled: false
  hostPaths:
    - /opt/agent
  cordon: true
  concurrency: 4
  timeout: 60s
publish:
  enabled: false
