- id: gpupolicy
  name: kubectl gpupolicy check
  description: Fail when a GPU cluster would refuse or hold a manifest.
  language: golang
  entry: kubectl-gpupolicy check --local --walk
  files: \.(ya?ml|json)$
  # One process, since each file is context for the others.
  require_serial: true
