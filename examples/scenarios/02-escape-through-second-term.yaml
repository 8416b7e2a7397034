# Title: A pod escapes Fluid's requirement through its second term
# Run: explain pod train-6d5f7-x2k4p -n ml
# First line has: is Running on a100-1 without a cache of dataset imagenet | term 1 only | matches term 2
# Fix has: one term | Deployment train | leaves no node
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: train-6d5f7-x2k4p
    namespace: ml
    labels:
      app: train
      fuse.serverful.fluid.io/inject: "true"
      fluid.io/dataset.imagenet.sched: required
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: train-6d5f7, uid: train-6d5f7, controller: true}
  spec:
    containers:
    - name: main
      image: registry.example.com/train:1.4
      resources:
        limits: {nvidia.com/gpu: "4"}
        requests: {nvidia.com/gpu: "4"}
      volumeMounts:
      - {name: data, mountPath: /data}
    volumes:
    - name: data
      persistentVolumeClaim: {claimName: imagenet}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-H100-80GB-HBM3]}
            - {key: fluid.io/s-ml-imagenet, operator: In, values: ["true"]}
          - matchExpressions:
            - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-A100-SXM4-80GB]}
    nodeName: a100-1
  status:
    phase: Running
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: train-6d5f7
    namespace: ml
    uid: train-6d5f7
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: train, uid: train, controller: true}
  spec:
    replicas: 1
    selector:
      matchLabels: {app: train}
    template:
      metadata:
        labels:
          app: train
          fuse.serverful.fluid.io/inject: "true"
          fluid.io/dataset.imagenet.sched: required
      spec:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchExpressions:
                - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-H100-80GB-HBM3]}
              - matchExpressions:
                - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-A100-SXM4-80GB]}
        containers:
        - name: main
          image: registry.example.com/train:1.4
          resources:
            limits: {nvidia.com/gpu: "4"}
            requests: {nvidia.com/gpu: "4"}
          volumeMounts:
          - {name: data, mountPath: /data}
        volumes:
        - name: data
          persistentVolumeClaim: {claimName: imagenet}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: train
    namespace: ml
    uid: train
  spec:
    replicas: 1
    selector:
      matchLabels: {app: train}
    template:
      metadata:
        labels:
          app: train
          fuse.serverful.fluid.io/inject: "true"
          fluid.io/dataset.imagenet.sched: required
      spec:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
              - matchExpressions:
                - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-H100-80GB-HBM3]}
              - matchExpressions:
                - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-A100-SXM4-80GB]}
        containers:
        - name: main
          image: registry.example.com/train:1.4
          resources:
            limits: {nvidia.com/gpu: "4"}
            requests: {nvidia.com/gpu: "4"}
          volumeMounts:
          - {name: data, mountPath: /data}
        volumes:
        - name: data
          persistentVolumeClaim: {claimName: imagenet}
- apiVersion: v1
  kind: Namespace
  metadata: {name: ml}
- apiVersion: data.fluid.io/v1alpha1
  kind: Dataset
  metadata: {name: imagenet, namespace: ml}
  spec:
    mounts:
    - {name: data, mountPoint: "s3://corpora/imagenet"}
  status:
    phase: Bound
    runtimes:
    - {name: imagenet, namespace: ml, category: Accelerate, type: alluxio}
- apiVersion: data.fluid.io/v1alpha1
  kind: AlluxioRuntime
  metadata: {name: imagenet, namespace: ml}
  spec: {replicas: 2}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: imagenet
    namespace: ml
    labels: {fluid.io/s-ml-imagenet: "true"}
    annotations: {pv.kubernetes.io/bind-completed: "yes"}
  spec:
    accessModes: [ReadOnlyMany]
    resources: {requests: {storage: 100Gi}}
    storageClassName: fluid
    volumeName: ml-imagenet
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: ml-imagenet}
  spec:
    accessModes: [ReadOnlyMany]
    capacity: {storage: 100Gi}
    storageClassName: fluid
    csi: {driver: fuse.csi.fluid.io, volumeHandle: ml-imagenet}
  status: {phase: Bound}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: fluid-webhook, namespace: fluid-system}
  spec:
    selector:
      matchLabels: {control-plane: fluid-webhook}
    template:
      metadata:
        labels: {control-plane: fluid-webhook}
      spec:
        containers:
        - {name: manager, image: "fluidcloudnative/fluid-webhook:v1.0.8"}
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-1
    labels:
      kubernetes.io/hostname: cpu-1
      fluid.io/s-ml-imagenet: "true"
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-2
    labels:
      kubernetes.io/hostname: cpu-2
      fluid.io/s-ml-imagenet: "true"
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
    labels:
      kubernetes.io/hostname: h100-1
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
- apiVersion: v1
  kind: Node
  metadata:
    name: a100-1
    labels:
      kubernetes.io/hostname: a100-1
      nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
