# Title: Nobody runs a RayJob whose queue has no MultiKueue check
# Run: explain rayjob/rl -n ml
# First line has: will never start | spec.managedBy | no MultiKueue queue
# Fix has: Remove spec.managedBy
apiVersion: v1
kind: List
items:
- apiVersion: ray.io/v1
  kind: RayJob
  metadata:
    name: rl
    namespace: ml
    labels:
      kueue.x-k8s.io/queue-name: research
  spec:
    managedBy: kueue.x-k8s.io/multikueue
    entrypoint: python train.py
    shutdownAfterJobFinishes: true
    rayClusterSpec:
      headGroupSpec:
        rayStartParams: {}
        template:
          spec:
            containers:
            - name: ray
              image: registry.example.com/ml/ray:2.46.0
              resources:
                limits:
                  cpu: 2
                  memory: 8Gi
      workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
            - name: ray
              image: registry.example.com/ml/ray:2.46.0
              resources:
                limits:
                  nvidia.com/gpu: 4
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata:
    name: rayjob-rl-3b9e4
    namespace: ml
    ownerReferences:
    - apiVersion: ray.io/v1
      kind: RayJob
      name: rl
      uid: 5d1c9a52-7e0b-4f6a-9c35-2b8e41f07a10
      controller: true
  spec:
    queueName: research
    podSets:
    - name: head
      count: 1
      template:
        spec:
          containers:
          - name: ray
            image: registry.example.com/ml/ray:2.46.0
            resources:
              limits:
                cpu: 2
                memory: 8Gi
    - name: gpu
      count: 2
      template:
        spec:
          containers:
          - name: ray
            image: registry.example.com/ml/ray:2.46.0
            resources:
              limits:
                nvidia.com/gpu: 4
    - name: submitter
      count: 1
      template:
        spec:
          containers:
          - name: ray-job-submitter
            resources:
              requests:
                cpu: 500m
                memory: 200Mi
  status:
    admission:
      clusterQueue: gpu
      podSetAssignments:
      - name: head
        flavors:
          cpu: general
          memory: general
      - name: gpu
        flavors:
          nvidia.com/gpu: h100
        resourceUsage:
          nvidia.com/gpu: 8
      - name: submitter
        flavors:
          cpu: general
          memory: general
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
    - coveredResources:
      - cpu
      - memory
      flavors:
      - name: general
        resources:
        - name: cpu
          nominalQuota: 64
        - name: memory
          nominalQuota: 256Gi
  status:
    flavorsReservation:
    - name: h100
      resources:
      - name: nvidia.com/gpu
        total: 8
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    name: h100
  spec:
    nodeLabels:
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata:
    name: general
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: kuberay-operator
    namespace: ray-system
  spec:
    selector:
      matchLabels: {app: kuberay-operator}
    template:
      metadata:
        labels: {app: kuberay-operator}
      spec:
        containers:
        - name: manager
          image: registry.example.com/kuberay/operator:v1.7.0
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
