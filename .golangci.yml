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
            - "**/internal/{diff,editor,events,hint,layout,lock,merge,rename,report,revision,rootfs,shipped,stored,strictyaml}/*.go"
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
          files: ["**/hooks/*.go", "**/internal/{fleet,kube,layout,pods,revision,serving,skew}/*.go"]
          deny:
            - pkg: github.com/hook-sync/hook-sync/sync
              desc: hooks and the Kubernetes side do not import sync
        below-refresh:
          files: ["**/hooks/*.go", "**/sync/*.go", "**/internal/{events,fleet,health,kube,pods,revision,shipped}/*.go"]
          deny:
            - pkg: github.com/hook-sync/hook-sync/internal/refresh
              desc: only the daemon, doctor and cmd sit above refresh
            - pkg: github.com/hook-sync/hook-sync/internal/doctor
              desc: only cmd sits above doctor
        product:
          files: ["!$test", "!**/internal/{bench,demo,lab}/*.go"]
          deny:
            - pkg: github.com/hook-sync/hook-sync/internal/lab
              desc: the lab stays out of the binary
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
