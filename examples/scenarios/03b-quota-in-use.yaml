# Title: A Job waits for quota that other Workloads hold
# Run: explain job/tune -n ml
# First line has: is waiting | 16 GPUs of flavor h100 | 8 of 24 are free | job-pretrain-c41d2
# Fix has: parallelism to 2
apiVersion: v1
kind: List
items:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: tune
    namespace: ml
    labels:
      kueue.x-k8s.io/queue-name: research
  spec:
    parallelism: 4
    completions: 4
    suspend: true
    template:
      spec:
        restartPolicy: Never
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
      count: 4
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: main
            image: registry.example.com/ml/tune:1.4
            resources:
              limits:
                nvidia.com/gpu: 4
  status:
    conditions:
    - type: QuotaReserved
      status: 'False'
      reason: Pending
      message: not enough quota for nvidia.com/gpu in flavor h100
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-pretrain-c41d2
    namespace: ml
  spec:
    queueName: research
    podSets:
    - name: main
      count: 3
      template:
        spec:
          restartPolicy: Never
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
          nvidia.com/gpu: h100
        resourceUsage:
          nvidia.com/gpu: 12
    conditions:
    - type: QuotaReserved
      status: 'True'
      reason: QuotaReserved
    - type: Admitted
      status: 'True'
      reason: Admitted
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: job-eval-09be7
    namespace: ml
  spec:
    queueName: research
    podSets:
    - name: main
      count: 1
      template:
        spec:
          restartPolicy: Never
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
          nvidia.com/gpu: h100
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
      - name: h100
        resources:
        - name: nvidia.com/gpu
          nominalQuota: 24
  status:
    flavorsReservation:
    - name: h100
      resources:
      - name: nvidia.com/gpu
        total: 16
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    name: h100
  spec:
    nodeLabels:
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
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
