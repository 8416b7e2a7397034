# Run through make dist, which sets VERSION and writes the krew manifest.
version: 2
project_name: kubectl-gpupolicy
snapshot:
  version_template: "{{ .Env.VERSION }}"
builds:
- main: ./cmd/kubectl-gpupolicy
  env: [CGO_ENABLED=0]
  flags: [-trimpath]
  ldflags: ["-s -w -X main.version={{ .Version }}"]
  # hack/dist rewrites this line for PLATFORMS=host.
  targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
archives:
- name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
  formats: [tar.gz]
  format_overrides:
  - goos: windows
    formats: [zip]
  files:
  - LICENSE
  - src: cmd/kubectl_complete-gpupolicy
    strip_parent: true
    info: {mode: 0755}
checksum:
  name_template: checksums.txt
