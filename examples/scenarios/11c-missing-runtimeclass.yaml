# Title: No pod is created because its RuntimeClass is missing
# Run: explain deployment/train -n ml
# First line has: has 0 of 1 pods | RuntimeClass | nvidia | not found
# Fix has: runtimeClassName
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: train
    namespace: ml
    uid: train
  spec:
    replicas: 1
    selector:
      matchLabels: {app: train}
    template:
      metadata:
        labels:
          app: train
      spec:
        containers:
        - name: main
          image: registry.example.com/train:1.4
          resources:
            limits: {nvidia.com/gpu: "4"}
            requests: {nvidia.com/gpu: "4"}
        runtimeClassName: nvidia
  status:
    conditions:
    - type: ReplicaFailure
      status: "True"
      reason: FailedCreate
      message: >-
        pods "train-6d5f7-" is forbidden: pod rejected: RuntimeClass "nvidia" not found
- apiVersion: v1
  kind: Namespace
  metadata: {name: ml}
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
    labels:
      kubernetes.io/hostname: h100-1
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
