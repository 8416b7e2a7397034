# Title: A kind that is not modelled has a Pending pod
# Run: explain nimservice/llama -n ml
# First line has: llama-0 is Pending | 16 GPUs
# Fix has: NIMService llama
# Also reads: nimservices.apps.nvidia.com
apiVersion: v1
kind: List
items:
- apiVersion: apps.nvidia.com/v1alpha1
  kind: NIMService
  metadata: {name: llama, namespace: ml, uid: llama}
  spec:
    resources: {limits: {nvidia.com/gpu: "16"}}
  status:
    conditions: [{type: Ready, status: "False", reason: NotReady, message: 0 of 1 replicas are ready}]
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: llama
    namespace: ml
    uid: llama
    ownerReferences: [{apiVersion: apps.nvidia.com/v1alpha1, kind: NIMService, name: llama, uid: llama, controller: true}]
  spec:
    replicas: 1
    selector: {matchLabels: {app: llama}}
    template:
      metadata: {labels: {app: llama}}
      spec:
        containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "16"}, limits: {nvidia.com/gpu: "16"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: llama-0
    namespace: ml
    labels: {app: llama}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: llama, uid: llama, controller: true}]
  spec:
    containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "16"}, limits: {nvidia.com/gpu: "16"}}}]
  status:
    phase: Pending
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."}]
- apiVersion: v1
  kind: Node
  metadata: {name: h100-1, labels: {kubernetes.io/hostname: h100-1}}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
