# The template of the plugin's krew manifest. krew's release action renders it for a tag,
# and make dist renders it into dist/gpupolicy.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: gpupolicy
spec:
  version: "{{ .TagName }}"
  homepage: https://github.com/gpupolicy/kubectl-gpupolicy
  shortDescription: Predict and explain decisions on GPU workloads
  description: |
    Shows what Fluid, Grove, Cluster API, KubeRay, Kueue and the scheduler do
    to a GPU workload: what they change, refuse or hold, why, and how to fix it.
    It works from files, a snapshot or a live cluster, and only reads.
  caveats: |
    For tab completion, kubectl needs one more file on PATH:
      cp "${KREW_ROOT:-$HOME/.krew}"/store/gpupolicy/{{ .TagName }}/kubectl_complete-gpupolicy \
        "${KREW_ROOT:-$HOME/.krew}"/bin/
  platforms:
  - selector:
      matchLabels: {os: linux, arch: amd64}
    {{addURIAndSha "https://github.com/gpupolicy/kubectl-gpupolicy/releases/download/{{ .TagName }}/kubectl-gpupolicy_{{ .TagName }}_linux_amd64.tar.gz" .TagName }}
    bin: kubectl-gpupolicy
  - selector:
      matchLabels: {os: linux, arch: arm64}
    {{addURIAndSha "https://github.com/gpupolicy/kubectl-gpupolicy/releases/download/{{ .TagName }}/kubectl-gpupolicy_{{ .TagName }}_linux_arm64.tar.gz" .TagName }}
    bin: kubectl-gpupolicy
  - selector:
      matchLabels: {os: darwin, arch: amd64}
    {{addURIAndSha "https://github.com/gpupolicy/kubectl-gpupolicy/releases/download/{{ .TagName }}/kubectl-gpupolicy_{{ .TagName }}_darwin_amd64.tar.gz" .TagName }}
    bin: kubectl-gpupolicy
  - selector:
      matchLabels: {os: darwin, arch: arm64}
    {{addURIAndSha "https://github.com/gpupolicy/kubectl-gpupolicy/releases/download/{{ .TagName }}/kubectl-gpupolicy_{{ .TagName }}_darwin_arm64.tar.gz" .TagName }}
    bin: kubectl-gpupolicy
  - selector:
      matchLabels: {os: windows, arch: amd64}
    {{addURIAndSha "https://github.com/gpupolicy/kubectl-gpupolicy/releases/download/{{ .TagName }}/kubectl-gpupolicy_{{ .TagName }}_windows_amd64.zip" .TagName }}
    bin: kubectl-gpupolicy.exe
  - selector:
      matchLabels: {os: windows, arch: arm64}
    {{addURIAndSha "https://github.com/gpupolicy/kubectl-gpupolicy/releases/download/{{ .TagName }}/kubectl-gpupolicy_{{ .TagName }}_windows_arm64.zip" .TagName }}
    bin: kubectl-gpupolicy.exe
