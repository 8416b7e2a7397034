//go:build e2e

package e2e

// lab has Fluid v1.0.8, a bound dataset that two nodes without GPUs cache, two GPU nodes, and a Secret.
const lab = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: cpu-1, labels: {fluid.io/s-ml-imagenet: "true"}}, status: &cpu {allocatable: {cpu: "32", memory: 128Gi, pods: "110"}}}
- {apiVersion: v1, kind: Node, metadata: {name: cpu-2, labels: {fluid.io/s-ml-imagenet: "true"}}, status: *cpu}
- {apiVersion: v1, kind: Node, metadata: {name: h100-1}, status: &gpu {allocatable: {cpu: "96", memory: 1Ti, pods: "110", nvidia.com/gpu: "8"}}}
- {apiVersion: v1, kind: Node, metadata: {name: a100-1}, status: *gpu}
- {apiVersion: v1, kind: Secret, metadata: {name: s3, namespace: ml}, stringData: {key: secret-in-secret}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: ml}, data: {password: secret-in-configmap}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: fluid-webhook, namespace: fluid-system, labels: &fluid {control-plane: fluid-webhook}}
  spec:
    selector: {matchLabels: *fluid}
    template:
      metadata: {labels: *fluid}
      spec: {containers: [{name: manager, image: "fluidcloudnative/fluid-webhook:v1.0.8-6533239"}]}
- apiVersion: data.fluid.io/v1alpha1
  kind: Dataset
  metadata: {name: imagenet, namespace: ml}
  spec: {mounts: [{mountPoint: "s3://user:secret-in-url@datasets/imagenet", options: {aws.secretKey: secret-in-options}}]}
  status: {phase: Bound, runtimes: [{type: alluxio}]}
- {apiVersion: data.fluid.io/v1alpha1, kind: AlluxioRuntime, metadata: {name: imagenet, namespace: ml}, spec: {replicas: 2}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: ml-imagenet}
  spec:
    accessModes: [ReadOnlyMany]
    capacity: {storage: 100Gi}
    csi: {driver: fuse.csi.fluid.io, volumeHandle: ml-imagenet, volumeAttributes: {token: secret-in-attributes}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: imagenet, namespace: ml, labels: {fluid.io/s-ml-imagenet: "true"}, annotations: {pv.kubernetes.io/bind-completed: "yes"}}
  spec: {accessModes: [ReadOnlyMany], resources: {requests: {storage: 100Gi}}, volumeName: ml-imagenet}
  status: {phase: Bound}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: train, namespace: ml, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"metadata":{"annotations":{"a":"secret-in-last-applied"}}}'}}
  spec: &workload
    selector: {matchLabels: {app: train}}
    template:
      metadata: {labels: &labels {app: train, fuse.serverful.fluid.io/inject: "true", fluid.io/dataset.imagenet.sched: required}}
      spec: &pod
        containers:
        - name: trainer
          image: trainer:1
          args: [--token=secret-in-args]
          env: [{name: TOKEN, value: secret-in-env}]
          resources: {limits: {nvidia.com/gpu: 4}}
          volumeMounts: [{name: data, mountPath: /data}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: imagenet}}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: train-5d9, namespace: ml, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: train, controller: true}]}
  spec: *workload
- apiVersion: v1
  kind: Pod
  metadata:
    name: train-0
    namespace: ml
    labels: *labels
    annotations: {fluid.io/datasets-in-use: imagenet, example.com/token: secret-in-annotation}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: train-5d9, controller: true}]
  spec:
    <<: *pod
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: fluid.io/s-ml-imagenet, operator: In, values: ["true"]}]}]
  status:
    phase: Pending
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      message: "0/4 nodes are available: 2 Insufficient nvidia.com/gpu, 2 node(s) didn't match Pod's node affinity/selector."
`

// serve is a new Deployment that uses the lab's dataset.
const serve = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve, namespace: ml}
spec:
  selector: {matchLabels: {app: serve}}
  template:
    metadata: {labels: {app: serve, fuse.serverful.fluid.io/inject: "true", fluid.io/dataset.imagenet.sched: required}}
    spec:
      containers: [{name: server, image: "server:1", resources: {limits: {nvidia.com/gpu: 1}}, volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: imagenet}}]
`

// namespaceRights stands for the stock edit role, which only the controller manager would fill.
const namespaceRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: dev, namespace: ml}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:aggregate-to-view"}
subjects: [{kind: User, name: dev}]
`
