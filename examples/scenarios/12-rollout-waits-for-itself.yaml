# Title: A rollout waits for its own GPUs
# Run: explain deployment/serve -n ml
# First line has: is Pending | 8 GPUs | a100-1 | old pod of the same Deployment
# Fix has: maxSurge: 0 | Recreate | downtime
apiVersion: v1
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: serve
    namespace: ml
    uid: serve
  spec:
    replicas: 1
    selector:
      matchLabels: {app: serve}
    template:
      metadata:
        labels:
          app: serve
      spec:
        containers:
        - name: main
          image: registry.example.com/serve:1.1
          resources:
            limits: {nvidia.com/gpu: "8"}
            requests: {nvidia.com/gpu: "8"}
        nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: serve-7c9b4
    namespace: ml
    uid: serve-7c9b4
    annotations: {deployment.kubernetes.io/revision: "2"}
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: serve, uid: serve, controller: true}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: serve}
    template:
      metadata:
        labels:
          app: serve
      spec:
        containers:
        - name: main
          image: registry.example.com/serve:1.1
          resources:
            limits: {nvidia.com/gpu: "8"}
            requests: {nvidia.com/gpu: "8"}
        nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: serve-58f6d
    namespace: ml
    uid: serve-58f6d
    annotations: {deployment.kubernetes.io/revision: "1"}
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: serve, uid: serve, controller: true}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: serve}
    template:
      metadata:
        labels:
          app: serve
      spec:
        containers:
        - name: main
          image: registry.example.com/serve:1.0
          resources:
            limits: {nvidia.com/gpu: "8"}
            requests: {nvidia.com/gpu: "8"}
        nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
- apiVersion: v1
  kind: Pod
  metadata:
    name: serve-7c9b4-q8w2n
    namespace: ml
    labels:
      app: serve
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: serve-7c9b4, uid: serve-7c9b4, controller: true}
  spec:
    containers:
    - name: main
      image: registry.example.com/serve:1.1
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
    nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
  status:
    phase: Pending
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      message: "0/2 nodes are available: 1 Insufficient nvidia.com/gpu, 1 node(s) didn't match Pod's node affinity/selector."
- apiVersion: v1
  kind: Pod
  metadata:
    name: serve-58f6d-m4t7z
    namespace: ml
    labels:
      app: serve
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: serve-58f6d, uid: serve-58f6d, controller: true}
  spec:
    containers:
    - name: main
      image: registry.example.com/serve:1.0
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
    nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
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
