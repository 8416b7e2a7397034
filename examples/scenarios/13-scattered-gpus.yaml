# Title: Enough GPUs are free, but not on one node
# Run: explain pod train -n ml
# First line has: is Pending | 12 are free but scattered | at most 7
# Fix has: Wait | 7 GPUs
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
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Pending
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      message: "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."
- apiVersion: v1
  kind: Pod
  metadata:
    name: notebook
    namespace: ml
    labels:
      app: notebook
  spec:
    containers:
    - name: main
      image: registry.example.com/notebook:2.0
      resources:
        limits: {nvidia.com/gpu: "1"}
        requests: {nvidia.com/gpu: "1"}
    nodeName: h100-1
  status:
    phase: Running
- apiVersion: v1
  kind: Pod
  metadata:
    name: eval
    namespace: ml
    labels:
      app: eval
  spec:
    containers:
    - name: main
      image: registry.example.com/eval:0.9
      resources:
        limits: {nvidia.com/gpu: "3"}
        requests: {nvidia.com/gpu: "3"}
    nodeName: a100-1
  status:
    phase: Running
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
