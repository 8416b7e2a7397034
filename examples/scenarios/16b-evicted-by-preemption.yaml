# Title: A Job was evicted, and waits again
# Run: explain job/sweep -n ml
# First line has: was evicted by | is waiting
# Fix has: Wait for running Workloads
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: sweep
    namespace: ml
    labels: {kueue.x-k8s.io/queue-name: gpus}
  spec:
    parallelism: 1
    completions: 1
    suspend: true
    template:
      spec:
        restartPolicy: Never
        containers:
        - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-sweep-90a3e
    namespace: ml
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sweep, uid: sweep, controller: true}]
  spec:
    queueName: gpus
    priority: 10
    podSets:
    - name: main
      count: 1
      template:
        spec:
          restartPolicy: Never
          containers:
          - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
  status:
    conditions:
    - {type: QuotaReserved, status: "False", reason: Pending, lastTransitionTime: "2026-03-02T11:00:00Z"}
    - {type: Evicted, status: "True", reason: Preempted, lastTransitionTime: "2026-03-02T11:00:00Z", message: "Preempted to accommodate a workload (UID: 7c1e4b90-52aa-4d0e-8f3b-6a9d20c4e871, JobUID: detect) due to reclamation within the cohort"}
    - {type: Preempted, status: "True", reason: InCohortReclamation, lastTransitionTime: "2026-03-02T11:00:00Z", message: "Preempted to accommodate a workload (UID: 7c1e4b90-52aa-4d0e-8f3b-6a9d20c4e871, JobUID: detect) due to reclamation within the cohort"}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-pretrain-c41d2
    namespace: ml
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, uid: pretrain, controller: true}]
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
      clusterQueue: research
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
    name: job-detect-5be17
    namespace: vision
    uid: 7c1e4b90-52aa-4d0e-8f3b-6a9d20c4e871
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: detect, uid: detect, controller: true}]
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
  status:
    admission:
      clusterQueue: vision
      podSetAssignments:
      - name: main
        count: 2
        flavors: {nvidia.com/gpu: h100}
        resourceUsage: {nvidia.com/gpu: 16}
    conditions:
    - {type: QuotaReserved, status: "True", reason: QuotaReserved, lastTransitionTime: "2026-03-02T11:01:00Z"}
    - {type: Admitted, status: "True", reason: Admitted, lastTransitionTime: "2026-03-02T11:01:00Z"}
    - {type: PodsReady, status: "True", reason: Started, lastTransitionTime: "2026-03-02T11:01:00Z"}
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
