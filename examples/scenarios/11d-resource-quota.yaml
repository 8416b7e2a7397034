# Title: No pod is created because a ResourceQuota is used up
# Run: explain deployment/train -n ml
# First line has: has 0 of 1 pods | ResourceQuota ml/gpus | requests.nvidia.com/gpu
# Fix has: raise the quota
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
  status:
    conditions:
    - type: ReplicaFailure
      status: "True"
      reason: FailedCreate
      message: >-
        pods "train-6d5f7-x2k4p" is forbidden: exceeded quota: gpus, requested: requests.nvidia.com/gpu=4,
        used: requests.nvidia.com/gpu=6, limited: requests.nvidia.com/gpu=8
- apiVersion: v1
  kind: Namespace
  metadata: {name: ml}
- apiVersion: v1
  kind: ResourceQuota
  metadata: {name: gpus, namespace: ml}
  spec:
    hard: {requests.nvidia.com/gpu: "8"}
  status:
    hard: {requests.nvidia.com/gpu: "8"}
    used: {requests.nvidia.com/gpu: "6"}
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
    labels:
      kubernetes.io/hostname: h100-1
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
