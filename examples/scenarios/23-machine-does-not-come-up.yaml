# Title: The group has grown, but its Machine does not come up
# Run: explain pod train -n ml
# First line has: no node will come | Machine h100-z9x4c | InsufficientInstanceCapacity
# Fix has: another instance type
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: train
    namespace: ml
  spec:
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Pending
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      message: "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachineDeployment
  metadata:
    name: h100
    namespace: ml
    annotations:
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "4"
      capacity.cluster-autoscaler.kubernetes.io/cpu: "96"
      capacity.cluster-autoscaler.kubernetes.io/memory: 1000Gi
      capacity.cluster-autoscaler.kubernetes.io/gpu-count: "8"
      capacity.cluster-autoscaler.kubernetes.io/gpu-type: nvidia.com/gpu
  spec:
    clusterName: prod
    replicas: 1
    selector:
      matchLabels: {pool: h100}
    template:
      metadata:
        labels: {pool: h100}
      spec:
        clusterName: prod
        bootstrap: {dataSecretName: h100}
        infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: h100}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachineSet
  metadata:
    name: h100-q2w8r
    namespace: ml
    ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, name: h100, uid: h100, controller: true}]
  spec: {clusterName: prod, replicas: 1}
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: Machine
  metadata:
    name: h100-z9x4c
    namespace: ml
    ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, name: h100-q2w8r, uid: h100-q2w8r, controller: true}]
  spec: {clusterName: prod}
  status:
    phase: Provisioning
    conditions:
    - {type: InfrastructureReady, status: "False", reason: InstanceProvisionFailed, message: InsufficientInstanceCapacity}
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-1
    annotations:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/cluster-namespace: ml
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: capi-controller-manager
    namespace: capi-system
    labels: {cluster.x-k8s.io/provider: cluster-api}
  spec:
    selector:
      matchLabels: {cluster.x-k8s.io/provider: cluster-api}
    template:
      metadata:
        labels: {cluster.x-k8s.io/provider: cluster-api}
      spec:
        containers:
        - name: manager
          image: example.com/cluster-api/cluster-api-controller:v1.14.0
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: cluster-autoscaler
    namespace: kube-system
    labels: {app: cluster-autoscaler}
  spec:
    selector:
      matchLabels: {app: cluster-autoscaler}
    template:
      metadata:
        labels: {app: cluster-autoscaler}
      spec:
        containers:
        - name: cluster-autoscaler
          image: example.com/autoscaling/cluster-autoscaler:v1.36.0
          args: [--cloud-provider=clusterapi]
