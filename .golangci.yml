version: "2"
run:
  build-tags: [e2e]
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      # Each layer may import, of this project, only what it lists. A "$" leaves out the packages beneath.
      rules:
        kubernetes:
          list-mode: lax
          files: ["!**/internal/model/apiserver/*.go"]
          deny: [{pkg: k8s.io/kubernetes, desc: "only internal/model/apiserver imports it"}]
        lib:
          list-mode: lax
          files: ["**/internal/lib/**", "**/pkg/manifest/*.go", "**/pkg/cluster/*.go", "!$test"]
          deny: &project [{pkg: github.com/gpupolicy/kubectl-gpupolicy, desc: "imports run down the layers of docs/architecture.md"}]
          allow:
            - github.com/gpupolicy/kubectl-gpupolicy/internal/lib
        source:
          list-mode: lax
          files: ["**/internal/source/*.go", "!$test"]
          deny: *project
          allow:
            - github.com/gpupolicy/kubectl-gpupolicy/internal/lib
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster
        models:
          list-mode: lax
          files: ["**/internal/model/**", "!$test"]
          deny: *project
          allow:
            - github.com/gpupolicy/kubectl-gpupolicy/internal/lib
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster
            - github.com/gpupolicy/kubectl-gpupolicy/internal/model
        vocabulary:
          list-mode: lax
          files: ["**/pkg/rules/*.go", "**/internal/demand/*.go", "!$test"]
          deny: *project
          allow:
            - github.com/gpupolicy/kubectl-gpupolicy/internal/lib
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster
            - github.com/gpupolicy/kubectl-gpupolicy/internal/model
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/rules$
        systems:
          list-mode: lax
          files: ["**/pkg/rules/*/**", "!$test"]
          deny: *project
          allow:
            - github.com/gpupolicy/kubectl-gpupolicy/internal/lib
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster
            - github.com/gpupolicy/kubectl-gpupolicy/internal/model
            - github.com/gpupolicy/kubectl-gpupolicy/internal/demand
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/rules$
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal
            - github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal
        engine:
          list-mode: lax
          files: ["**/pkg/explain/*.go", "!$test"]
          deny: *project
          allow:
            - github.com/gpupolicy/kubectl-gpupolicy/internal/lib
            - github.com/gpupolicy/kubectl-gpupolicy/pkg
            - github.com/gpupolicy/kubectl-gpupolicy/internal/model
            - github.com/gpupolicy/kubectl-gpupolicy/internal/demand
    errcheck:
      # A failed write shows when the buffered output is flushed.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      mode: restricted
    staticcheck:
      # Errors may end in "did you mean x?".
      checks: [all, -ST1005, -QF1008]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: unused-parameter
        - name: unreachable-code
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gpupolicy/kubectl-gpupolicy]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
