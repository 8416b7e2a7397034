# Title: Quota is free, but no rack has room for a Job
# Run: explain job/ring -n ml
# First line has: largest rack | only 2 of its 3 pods
# Fix has: podset-preferred-topology
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: ring
    namespace: ml
    labels: {kueue.x-k8s.io/queue-name: gpus}
  spec:
    parallelism: 3
    completions: 3
    suspend: true
    template:
      metadata:
        annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}
      spec:
        restartPolicy: Never
        containers:
        - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-ring-3d8c5
    namespace: ml
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: ring, uid: ring, controller: true}]
  spec:
    queueName: gpus
    priority: 0
    podSets:
    - name: main
      count: 3
      template:
        metadata:
          annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}
        spec:
          restartPolicy: Never
          containers:
          - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
  status:
    conditions:
    - {type: QuotaReserved, status: "False", reason: Pending, lastTransitionTime: "2026-03-02T09:00:00Z"}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-eval-09be7
    namespace: ml
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: eval, uid: eval, controller: true}]
  spec:
    queueName: gpus
    priority: 0
    podSets:
    - name: main
      count: 1
      template:
        metadata:
          annotations: {kueue.x-k8s.io/podset-required-topology: example.com/rack}
        spec:
          restartPolicy: Never
          containers:
          - {name: main, image: "registry.example.com/ml/train:1.4", resources: {limits: {nvidia.com/gpu: 8}}}
  status:
    admission:
      clusterQueue: research
      podSetAssignments:
      - name: main
        count: 1
        flavors: {nvidia.com/gpu: h100}
        resourceUsage: {nvidia.com/gpu: 8}
        topologyAssignment:
          levels: [kubernetes.io/hostname]
          slices:
          - {domainCount: 1, podCounts: {universal: 1}, valuesPerLevel: [{individual: {prefix: gpu-, roots: [1a]}}]}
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
    resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
      - {name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 48}]}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata: {name: h100}
  spec:
    nodeLabels: {example.com/pool: h100}
    topologyName: fabric
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Topology
  metadata: {name: fabric}
  spec:
    levels: [{nodeLabel: example.com/rack}, {nodeLabel: kubernetes.io/hostname}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1a
    labels: {kubernetes.io/hostname: gpu-1a, example.com/pool: h100, example.com/rack: r1}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1b
    labels: {kubernetes.io/hostname: gpu-1b, example.com/pool: h100, example.com/rack: r1}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1c
    labels: {kubernetes.io/hostname: gpu-1c, example.com/pool: h100, example.com/rack: r1}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-2a
    labels: {kubernetes.io/hostname: gpu-2a, example.com/pool: h100, example.com/rack: r2}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-2b
    labels: {kubernetes.io/hostname: gpu-2b, example.com/pool: h100, example.com/rack: r2}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-2c
    labels: {kubernetes.io/hostname: gpu-2c, example.com/pool: h100}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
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
