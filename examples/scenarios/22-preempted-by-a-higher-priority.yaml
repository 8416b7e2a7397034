# Title: A pod is stopped to make room for another
# Run: explain pod sweep -n ml
# First line has: was preempted by pod ml/serve | h100-1
# Fix has: priority class
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: sweep
    namespace: ml
    deletionTimestamp: "2026-03-02T05:00:30Z"
  spec:
    nodeName: h100-1
    priority: 0
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Running
    conditions:
    - type: DisruptionTarget
      status: "True"
      reason: PreemptionByScheduler
      message: "default-scheduler: preempting to accommodate a higher priority pod"
- apiVersion: v1
  kind: Pod
  metadata:
    name: serve
    namespace: ml
  spec:
    priorityClassName: production
    priority: 1000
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
    nominatedNodeName: h100-1
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: {name: production}
  value: 1000
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
