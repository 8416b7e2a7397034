# Title: A flavor's label contradicts the Job's affinity
# Run: explain pod tune-x7k2p -n ml
# First line has: is Pending | H100 | pool=spot | ResourceFlavor spot
# Fix has: example.com/pool: ondemand
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: tune-x7k2p
    namespace: ml
    labels:
      kueue.x-k8s.io/podset: main
    ownerReferences:
    - apiVersion: batch/v1
      kind: Job
      name: tune
      uid: 5d1c9a52-7e0b-4f6a-9c35-2b8e41f07a10
      controller: true
  spec:
    restartPolicy: Never
    nodeSelector:
      example.com/pool: spot
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: nvidia.com/gpu.product
              operator: In
              values:
              - NVIDIA-H100-80GB-HBM3
    containers:
    - name: main
      image: registry.example.com/ml/tune:1.4
      resources:
        limits:
          nvidia.com/gpu: 4
  status:
    phase: Pending
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: tune
    namespace: ml
    labels:
      kueue.x-k8s.io/queue-name: research
  spec:
    parallelism: 1
    completions: 1
    suspend: false
    template:
      spec:
        restartPolicy: Never
        nodeSelector:
          example.com/pool: spot
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchExpressions:
                - key: nvidia.com/gpu.product
                  operator: In
                  values:
                  - NVIDIA-H100-80GB-HBM3
        containers:
        - name: main
          image: registry.example.com/ml/tune:1.4
          resources:
            limits:
              nvidia.com/gpu: 4
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-tune-7f3a1
    namespace: ml
    ownerReferences:
    - apiVersion: batch/v1
      kind: Job
      name: tune
      uid: 5d1c9a52-7e0b-4f6a-9c35-2b8e41f07a10
      controller: true
  spec:
    queueName: research
    podSets:
    - name: main
      count: 1
      template:
        spec:
          restartPolicy: Never
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                - matchExpressions:
                  - key: nvidia.com/gpu.product
                    operator: In
                    values:
                    - NVIDIA-H100-80GB-HBM3
          containers:
          - name: main
            image: registry.example.com/ml/tune:1.4
            resources:
              limits:
                nvidia.com/gpu: 4
  status:
    admission:
      clusterQueue: gpu
      podSetAssignments:
      - name: main
        flavors:
          nvidia.com/gpu: spot
        resourceUsage:
          nvidia.com/gpu: 4
    conditions:
    - type: QuotaReserved
      status: 'True'
      reason: QuotaReserved
    - type: Admitted
      status: 'True'
      reason: Admitted
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata:
    name: research
    namespace: ml
  spec:
    clusterQueue: gpu
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata:
    name: gpu
  spec:
    namespaceSelector: {}
    resourceGroups:
    - coveredResources:
      - nvidia.com/gpu
      flavors:
      - name: spot
        resources:
        - name: nvidia.com/gpu
          nominalQuota: 8
      - name: ondemand
        resources:
        - name: nvidia.com/gpu
          nominalQuota: 8
  status:
    flavorsReservation:
    - name: spot
      resources:
      - name: nvidia.com/gpu
        total: 4
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    name: spot
  spec:
    nodeLabels:
      example.com/pool: spot
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    name: ondemand
  spec:
    nodeLabels:
      example.com/pool: ondemand
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-1
    labels:
      kubernetes.io/hostname: cpu-1
  status:
    allocatable:
      cpu: '64'
      memory: 512Gi
      pods: '110'
    conditions:
    - type: Ready
      status: 'True'
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-2
    labels:
      kubernetes.io/hostname: cpu-2
  status:
    allocatable:
      cpu: '64'
      memory: 512Gi
      pods: '110'
    conditions:
    - type: Ready
      status: 'True'
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
    labels:
      kubernetes.io/hostname: h100-1
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
      example.com/pool: ondemand
  status:
    allocatable:
      cpu: '64'
      memory: 512Gi
      pods: '110'
      nvidia.com/gpu: '8'
    conditions:
    - type: Ready
      status: 'True'
- apiVersion: v1
  kind: Node
  metadata:
    name: a100-1
    labels:
      kubernetes.io/hostname: a100-1
      nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB
      example.com/pool: spot
  status:
    allocatable:
      cpu: '64'
      memory: 512Gi
      pods: '110'
      nvidia.com/gpu: '8'
    conditions:
    - type: Ready
      status: 'True'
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
