# Title: A node has lost a GPU
# Run: explain job/pretrain -n ml
# First line has: h100-3 offers only 7 of its 8 GPUs
# Fix has: mend or replace h100-3
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: h100-1, labels: {kubernetes.io/hostname: h100-1, pool: h100}}
  status:
    capacity: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata: {name: h100-2, labels: {kubernetes.io/hostname: h100-2, pool: h100}}
  status:
    capacity: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata: {name: h100-3, labels: {kubernetes.io/hostname: h100-3, pool: h100}}
  status:
    capacity: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "7"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: batch/v1
  kind: Job
  metadata: {name: pretrain, namespace: ml, uid: pretrain}
  spec:
    parallelism: 3
    completions: 3
    completionMode: Indexed
    template:
      spec: {restartPolicy: Never, nodeSelector: {pool: h100}, containers: [{name: main, image: example.com/app:1, resources: {limits: {nvidia.com/gpu: "8"}}}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-0, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, uid: pretrain, controller: true}]}
  spec: {nodeName: h100-1, nodeSelector: {pool: h100}, containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-1, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, uid: pretrain, controller: true}]}
  spec: {nodeName: h100-2, nodeSelector: {pool: h100}, containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-2, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, uid: pretrain, controller: true}]}
  spec: {nodeSelector: {pool: h100}, containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/3 nodes are available: 3 Insufficient nvidia.com/gpu."}]}
