version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        everywhere:
          deny:
            - pkg: k8s.io/client-go/kubernetes
              desc: the full clientset doubles the binary and triples its start-up
        files:
          files:
            - "**/hooks/*.go"
            - "**/sync/*.go"
            - "**/internal/{hint,layout,lock,merge,report,revision,rootfs,stored,strictyaml}/*.go"
          deny:
            - pkg: k8s.io
              desc: the file side does not import Kubernetes
            - pkg: github.com/hook-sync/hook-sync/internal/kube
              desc: the file side does not import Kubernetes
            - pkg: github.com/hook-sync/hook-sync/internal/pods
              desc: the file side does not import Kubernetes
        public:
          files: ["**/hooks/*.go", "**/sync/*.go"]
          deny:
            - pkg: github.com/hook-sync/hook-sync/internal/layout
              desc: the public packages read no flag, variable or config
            - pkg: github.com/hook-sync/hook-sync/internal/report
              desc: the public packages do not print
        below-sync:
          files: ["**/hooks/*.go", "**/internal/{kube,pods,revision,layout}/*.go"]
          deny:
            - pkg: github.com/hook-sync/hook-sync/sync
              desc: hooks and the Kubernetes side do not import sync
        no-flags:
          files: ["!**/cmd/**"]
          deny:
            - pkg: github.com/spf13/cobra
              desc: only cmd reads the command line
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/hook-sync/hook-sync]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
