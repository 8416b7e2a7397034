# Title: A mount waits for a FUSE pod that cannot start
# Run: explain pod train -n ml
# First line has: waits to mount dataset corpus | corpus-fuse-x7k2p | host port 9567
# Fix has: another host port
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: train, namespace: ml, uid: train}
  spec:
    nodeName: gpu-1
    containers: [{name: main, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: "1"}}, volumeMounts: [{name: data, mountPath: /data}]}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: corpus}}]
  status:
    phase: Pending
    conditions: [{type: PodScheduled, status: "True"}]
    containerStatuses: [{name: main, state: {waiting: {reason: ContainerCreating}}}]
- apiVersion: v1
  kind: Event
  metadata: {name: train.1, namespace: ml}
  involvedObject: {apiVersion: v1, kind: Pod, name: train, namespace: ml, uid: train}
  type: Warning
  reason: FailedMount
  message: 'MountVolume.SetUp failed for volume "ml-corpus" : rpc error: code = Internal desc = timeout waiting for FUSE mount point to be ready'
- apiVersion: v1
  kind: Pod
  metadata: {name: corpus-fuse-x7k2p, namespace: ml, labels: {app: juicefs, release: corpus, role: juicefs-fuse}, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: corpus-fuse, uid: corpus-fuse, controller: true}]}
  spec:
    hostNetwork: true
    nodeSelector: {fluid.io/f-ml-corpus: "true"}
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [gpu-1]}]}]}}}
    containers: [&fuse {name: juicefs-fuse, image: example.com/fuse:1, ports: [{name: metrics, containerPort: 9567, hostPort: 9567, protocol: TCP}]}]
  status:
    phase: Pending
    conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/1 nodes are available: 1 node(s) didn't have free ports for the requested pod ports."}]
- apiVersion: v1
  kind: Pod
  metadata: {name: photos-fuse-m3n4q, namespace: vision, labels: {app: juicefs, release: photos, role: juicefs-fuse}}
  spec: {nodeName: gpu-1, hostNetwork: true, containers: [*fuse]}
  status: {phase: Running, conditions: [{type: PodScheduled, status: "True"}, {type: Ready, status: "True"}]}
- apiVersion: data.fluid.io/v1alpha1
  kind: Dataset
  metadata: {name: corpus, namespace: ml}
  spec: {mounts: [{name: corpus, mountPoint: "juicefs:///"}]}
  status: {phase: Bound, runtimes: [{name: corpus, namespace: ml, category: Accelerate, type: juicefs}]}
- {apiVersion: data.fluid.io/v1alpha1, kind: JuiceFSRuntime, metadata: {name: corpus, namespace: ml}, spec: {replicas: 1}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: corpus, namespace: ml, labels: {fluid.io/s-ml-corpus: "true"}, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
  spec: {accessModes: [ReadOnlyMany], resources: {requests: {storage: 1Ti}}, storageClassName: fluid, volumeName: ml-corpus}
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: ml-corpus}
  spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1Ti}, storageClassName: fluid, csi: {driver: fuse.csi.fluid.io, volumeHandle: ml-corpus}}
  status: {phase: Bound}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: fluid-webhook, namespace: fluid-system}
  spec:
    selector: {matchLabels: {app: fluid-webhook}}
    template:
      metadata: {labels: {app: fluid-webhook}}
      spec: {containers: [{name: manager, image: "example.com/fluidcloudnative/fluid-webhook:v1.0.8"}]}
- apiVersion: v1
  kind: Node
  metadata: {name: gpu-1, labels: {kubernetes.io/hostname: gpu-1, fluid.io/f-ml-corpus: "true", fluid.io/f-vision-photos: "true"}}
  status: {allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}, conditions: [{type: Ready, status: "True"}]}
