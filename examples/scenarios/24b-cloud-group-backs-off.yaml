# Title: A cloud's autoscaler has tried to add a node, and backs off
# Run: explain pod train -n ml
# First line has: no node will come | gpu-h100 | backs off | quota
# Fix has: quota and capacity
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: train
    namespace: ml
  spec:
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Pending
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      message: "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."
- apiVersion: v1
  kind: Event
  metadata: {name: train.1, namespace: ml}
  involvedObject: {apiVersion: v1, kind: Pod, name: train, namespace: ml}
  type: Normal
  reason: TriggeredScaleUp
  message: "pod triggered scale-up: [{gpu-h100 0->1 (max: 4)}]"
  source: {component: cluster-autoscaler}
  lastTimestamp: "2026-03-02T05:00:00Z"
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: cluster-autoscaler-status, namespace: kube-system}
  data:
    status: |
      autoscalerStatus: Running
      clusterWide:
        health: {status: Healthy}
      nodeGroups:
      - name: gpu-h100
        health: {status: Healthy, cloudProviderTarget: 0, minSize: 0, maxSize: 4}
        scaleUp:
          status: Backoff
          backoffInfo: {errorCode: QUOTA_EXCEEDED, errorMessage: GPU quota exceeded}
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-1
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
