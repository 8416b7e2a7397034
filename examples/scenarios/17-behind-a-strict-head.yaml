# Title: A Job that fits waits behind the head of a StrictFIFO queue
# Run: explain job/probe -n ml
# First line has: is behind | job-sweep-90a3e | StrictFIFO
# Fix has: BestEffortFIFO
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: probe
    namespace: ml
    labels: {kueue.x-k8s.io/queue-name: gpus}
  spec:
    parallelism: 1
    completions: 1
    suspend: true
    template:
      spec:
        restartPolicy: Never
        nodeSelector: {example.com/pool: l40}
        containers:
        - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 2}}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-probe-1f6b0
    namespace: ml
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: probe, uid: probe, controller: true}]
  spec:
    queueName: gpus
    priority: 0
    podSets:
    - name: main
      count: 1
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {example.com/pool: l40}
          containers:
          - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 2}}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-sweep-90a3e
    namespace: ml
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: sweep, uid: sweep, controller: true}]
  spec:
    queueName: gpus
    priority: 100
    podSets:
    - name: main
      count: 1
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {example.com/pool: h100}
          containers:
          - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
  status:
    conditions:
    - {type: QuotaReserved, status: "False", reason: Pending, lastTransitionTime: "2026-03-02T09:00:00Z"}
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
          nodeSelector: {example.com/pool: h100}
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
  kind: LocalQueue
  metadata: {name: gpus, namespace: ml}
  spec: {clusterQueue: research}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: research}
  spec:
    namespaceSelector: {}
    queueingStrategy: StrictFIFO
    resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
      - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}
      - {name: l40, resources: [{name: nvidia.com/gpu, nominalQuota: 8}]}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata: {name: h100}
  spec:
    nodeLabels: {example.com/pool: h100}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata: {name: l40}
  spec:
    nodeLabels: {example.com/pool: l40}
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
