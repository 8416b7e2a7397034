# Title: A Job names a LocalQueue that does not exist
# Run: explain job/tune -n ml
# First line has: will never start | LocalQueue research | research-gpu
# Fix has: research-gpu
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
      reason: Inadmissible
      message: LocalQueue research is missing
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata:
    name: research-gpu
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
