version: "2"
run:
  build-tags: [automation, packages]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - pattern: ^os\.ReadFile$
          msg: it waits for ever on a FIFO and has no limit on size; use files.ReadPath
        - pattern: ^exec\.Command(Context)?$
          msg: use internal/program, which limits time and output
    depguard:
      rules:
        everywhere:
          deny:
            - pkg: k8s.io/client-go/kubernetes
              desc: the full clientset doubles the binary and triples its start-up
        files:
          files:
            - "**/hooks/*.go"
            - "**/sync/**"
            - "**/internal/{distro,events,files,hint,hookfile,report,snap,stored,strictyaml}/*.go"
          deny:
            - pkg: k8s.io
              desc: the file side does not import Kubernetes
            - pkg: github.com/hook-sync/hook-sync/internal/kube
              desc: the file side does not import Kubernetes
            - pkg: github.com/hook-sync/hook-sync/internal/pods
              desc: the file side does not import Kubernetes
        public:
          files: ["**/hooks/*.go", "**/sync/**"]
          deny:
            - pkg: github.com/hook-sync/hook-sync/internal/config
              desc: the public packages read no flag, variable or config
            - pkg: github.com/hook-sync/hook-sync/internal/report
              desc: the public packages do not print
        below-sync:
          files: ["**/hooks/*.go", "**/internal/{distro,kube,mounts,pods,rollout,serving}/*.go"]
          deny:
            - pkg: github.com/hook-sync/hook-sync/sync
              desc: hooks and the Kubernetes side do not import sync
        product:
          files: ["!$test", "!**/test/**"]
          deny:
            - pkg: github.com/hook-sync/hook-sync/test
              desc: the test rigs stay out of the binary
        no-flags:
          files: ["!**/internal/cli/*.go", "!**/test/**"]
          deny:
            - pkg: github.com/spf13/cobra
              desc: only cli reads the command line
  exclusions:
    presets: [std-error-handling]
    rules:
      # The operator's editor needs the terminal, and has no time limit.
      - linters: [forbidigo]
        path: (_test\.go|^test/.*|^packaging/.*|internal/program/.*|internal/cli/interactive\.go)$
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/hook-sync/hook-sync]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
