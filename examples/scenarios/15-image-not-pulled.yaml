# Title: A pod has its node, but the kubelet cannot start it
# Run: explain pod train -n ml
# First line has: h100-1 | ImagePullBackOff
# Fix has: image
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
      image: registry.example.com/trian:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
    nodeName: h100-1
  status:
    phase: Pending
    containerStatuses:
    - name: main
      state:
        waiting:
          reason: ImagePullBackOff
          message: Back-off pulling image "registry.example.com/trian:1.4"
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
    labels:
      kubernetes.io/hostname: h100-1
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
