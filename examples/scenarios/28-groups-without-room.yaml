# Title: A LeaderWorkerSet's groups hold GPUs, and none is whole
# Run: explain leaderworkerset/vllm -n ml
# First line has: Pending | 8 free GPUs
# Fix has: LeaderWorkerSet vllm
apiVersion: v1
kind: List
items:
- apiVersion: leaderworkerset.x-k8s.io/v1
  kind: LeaderWorkerSet
  metadata: {name: vllm, namespace: ml, uid: vllm}
  spec:
    replicas: 2
    leaderWorkerTemplate:
      size: 3
      leaderTemplate:
        spec: &leader
          containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "4"}, limits: {nvidia.com/gpu: "4"}}}]
      workerTemplate:
        spec: &worker
          containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: vllm
    namespace: ml
    ownerReferences: [{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, name: vllm, uid: vllm, controller: true}]
  spec:
    replicas: 2
    podManagementPolicy: Parallel
    selector: {matchLabels: {set: vllm}}
    template:
      metadata: {labels: {set: vllm}}
      spec: *leader
- apiVersion: v1
  kind: Pod
  metadata:
    name: vllm-0
    namespace: ml
    labels: {leaderworkerset.sigs.k8s.io/name: vllm, leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "0"}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: vllm, uid: vllm, controller: true}]
  spec:
    nodeName: h100-1
    containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "4"}, limits: {nvidia.com/gpu: "4"}}}]
  status: {phase: Running}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: vllm-0
    namespace: ml
    ownerReferences: [{apiVersion: v1, kind: Pod, name: vllm-0, uid: vllm-0, controller: true}]
  spec:
    replicas: 2
    podManagementPolicy: Parallel
    selector: {matchLabels: {set: vllm-0}}
    template:
      metadata: {labels: {set: vllm-0}}
      spec: *worker
- apiVersion: v1
  kind: Pod
  metadata:
    name: vllm-0-1
    namespace: ml
    labels: {leaderworkerset.sigs.k8s.io/name: vllm, leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "1"}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: vllm-0, uid: vllm-0, controller: true}]
  spec:
    nodeName: h100-2
    containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    name: vllm-0-2
    namespace: ml
    labels: {leaderworkerset.sigs.k8s.io/name: vllm, leaderworkerset.sigs.k8s.io/group-index: "0", leaderworkerset.sigs.k8s.io/worker-index: "2"}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: vllm-0, uid: vllm-0, controller: true}]
  spec:
    containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]
  status:
    phase: Pending
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: vllm-1
    namespace: ml
    labels: {leaderworkerset.sigs.k8s.io/name: vllm, leaderworkerset.sigs.k8s.io/group-index: "1", leaderworkerset.sigs.k8s.io/worker-index: "0"}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: vllm, uid: vllm, controller: true}]
  spec:
    nodeName: h100-1
    containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "4"}, limits: {nvidia.com/gpu: "4"}}}]
  status: {phase: Running}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: vllm-1
    namespace: ml
    ownerReferences: [{apiVersion: v1, kind: Pod, name: vllm-1, uid: vllm-1, controller: true}]
  spec:
    replicas: 2
    podManagementPolicy: Parallel
    selector: {matchLabels: {set: vllm-1}}
    template:
      metadata: {labels: {set: vllm-1}}
      spec: *worker
- apiVersion: v1
  kind: Pod
  metadata:
    name: vllm-1-1
    namespace: ml
    labels: {leaderworkerset.sigs.k8s.io/name: vllm, leaderworkerset.sigs.k8s.io/group-index: "1", leaderworkerset.sigs.k8s.io/worker-index: "1"}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: vllm-1, uid: vllm-1, controller: true}]
  spec:
    containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]
  status:
    phase: Pending
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: vllm-1-2
    namespace: ml
    labels: {leaderworkerset.sigs.k8s.io/name: vllm, leaderworkerset.sigs.k8s.io/group-index: "1", leaderworkerset.sigs.k8s.io/worker-index: "2"}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: vllm-1, uid: vllm-1, controller: true}]
  spec:
    containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]
  status:
    phase: Pending
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."}]
- apiVersion: v1
  kind: Node
  metadata: {name: h100-1, labels: {kubernetes.io/hostname: h100-1}}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata: {name: h100-2, labels: {kubernetes.io/hostname: h100-2}}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
