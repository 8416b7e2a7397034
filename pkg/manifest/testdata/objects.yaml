apiVersion: apps/v1
kind: Deployment
metadata:
  name: train
  namespace: ml
  labels: {app: train, team: "010"}
  annotations:
    grove.io/auto-mnnvl: enabled
    note: "naïve 🚀 a/b"
spec:
  replicas: 2
  paused: false
  selector:
    matchLabels: {app: train, team: "010"}
  template:
    metadata:
      labels: {app: train, team: "010"}
    spec:
      containers:
      - name: main
        image: example.com/train:1.10
        args: ["--out=${OUT}", "{{ literal }}"]
        resources:
          limits: {cpu: 0.5, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Pod
metadata:
  generateName: debug-
spec:
  hostNetwork: true
  volumes:
  - name: scripts
    configMap: {name: scripts, defaultMode: 0644}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scripts
data:
  run.sh: |
    ! test -e done && cp *.pt /out &
    ---
