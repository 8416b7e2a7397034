# Title: A Job evicts a borrower to get its queue's quota back
# Run: explain job/pretrain -n ml
# First line has: starts by evicting | vision/sweep | 16 GPUs
# Fix has: another queue
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: pretrain
    namespace: ml
    labels: {kueue.x-k8s.io/queue-name: gpus}
  spec:
    parallelism: 2
    completions: 2
    suspend: true
    template:
      spec:
        restartPolicy: Never
        containers:
        - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-pretrain-c41d2
    namespace: ml
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, uid: pretrain, controller: true}]
  spec:
    queueName: gpus
    priority: 0
    podSets:
    - name: main
      count: 2
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-detect-5be17
    namespace: vision
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: detect, uid: detect, controller: true}]
  spec:
    queueName: gpus
    priority: 100
    podSets:
    - name: main
      count: 2
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - name: main
        count: 2
        flavors: {nvidia.com/gpu: h100}
        resourceUsage: {nvidia.com/gpu: 16}
    conditions:
    - {type: QuotaReserved, status: "True", reason: QuotaReserved, lastTransitionTime: "2026-03-02T09:00:00Z"}
    - {type: Admitted, status: "True", reason: Admitted, lastTransitionTime: "2026-03-02T09:00:00Z"}
    - {type: PodsReady, status: "True", reason: Started, lastTransitionTime: "2026-03-02T09:00:00Z"}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-sweep-90a3e
    namespace: vision
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sweep, uid: sweep, controller: true}]
  spec:
    queueName: gpus
    priority: 10
    podSets:
    - name: main
      count: 2
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - name: main
        count: 2
        flavors: {nvidia.com/gpu: h100}
        resourceUsage: {nvidia.com/gpu: 16}
    conditions:
    - {type: QuotaReserved, status: "True", reason: QuotaReserved, lastTransitionTime: "2026-03-02T10:00:00Z"}
    - {type: Admitted, status: "True", reason: Admitted, lastTransitionTime: "2026-03-02T10:00:00Z"}
    - {type: PodsReady, status: "True", reason: Started, lastTransitionTime: "2026-03-02T10:00:00Z"}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata: {name: gpus, namespace: ml}
  spec: {clusterQueue: research}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata: {name: gpus, namespace: vision}
  spec: {clusterQueue: vision}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: research}
  spec:
    namespaceSelector: {}
    cohortName: org
    preemption: {reclaimWithinCohort: Any}
    resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
      - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: vision}
  spec:
    namespaceSelector: {}
    cohortName: org
    preemption: {reclaimWithinCohort: Any}
    resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
      - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata: {name: h100}
  spec:
    nodeLabels: {example.com/pool: h100}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: kueue-controller-manager
    namespace: kueue-system
  spec:
    selector:
      matchLabels: {app: kueue-controller-manager}
    template:
      metadata:
        labels: {app: kueue-controller-manager}
      spec:
        containers:
        - name: manager
          image: registry.example.com/kueue/kueue:v0.19.2
