# Title: KAI skips a pod whose queue has children
# Run: explain pod notebook -n ml
# First line has: Queue science is no leaf
# Fix has: biology or physics
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: notebook
    namespace: ml
    labels: {kai.scheduler/queue: science}
    annotations: {pod-group-name: pg-notebook}
  spec:
    schedulerName: kai-scheduler
    containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "1"}, limits: {nvidia.com/gpu: "1"}}}]
  status:
    phase: Pending
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: Unable to schedule pod}]
- apiVersion: scheduling.run.ai/v2alpha2
  kind: PodGroup
  metadata: {name: pg-notebook, namespace: ml}
  spec: {queue: science, minMember: 1}
- {apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: science}}
- {apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: biology}, spec: {parentQueue: science}}
- {apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: physics}, spec: {parentQueue: science}}
- apiVersion: v1
  kind: Node
  metadata: {name: h100-1, labels: {kubernetes.io/hostname: h100-1}}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
