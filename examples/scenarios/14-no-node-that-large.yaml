# Title: A pod asks for more GPUs than any node has
# Run: explain pod train -n ml
# First line has: is Pending | no node is that large | 16 GPUs
# Fix has: 8 GPUs
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: train
    namespace: ml
    labels:
      app: train
  spec:
    containers:
    - name: main
      image: registry.example.com/train:1.4
      resources:
        limits: {nvidia.com/gpu: "16"}
        requests: {nvidia.com/gpu: "16"}
  status:
    phase: Pending
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      message: "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
    labels:
      kubernetes.io/hostname: h100-1
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
- apiVersion: v1
  kind: Node
  metadata:
    name: a100-1
    labels:
      kubernetes.io/hostname: a100-1
      nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
