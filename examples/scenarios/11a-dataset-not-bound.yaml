# Title: No pod is created while a Dataset is not bound
# Run: explain deployment/train -n ml
# First line has: has 0 of 1 pods | Fluid | imagenet | not bound
# Fix has: imagenet
apiVersion: v1
kind: List
items:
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
  status:
    conditions:
    - type: ReplicaFailure
      status: "True"
      reason: FailedCreate
      message: >-
        admission webhook "fuse.serverful.fluid.io" denied the request: failed to collect runtime infos from
        PVCs [imagenet]: dataset "ml/imagenet" not bound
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
    phase: NotBound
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
    name: h100-1
    labels:
      kubernetes.io/hostname: h100-1
      nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
  status:
    allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
