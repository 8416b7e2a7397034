# Title: No node is added: the group is at zero, and imagined without GPUs
# Run: explain pod train -n ml
# First line has: no node will come | h100 is at zero | gpu-type | without GPUs
# Fix has: capacity.cluster-autoscaler.kubernetes.io/gpu-type: nvidia.com/gpu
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
      capacity.cluster-autoscaler.kubernetes.io/memory: "1000Gi"
      capacity.cluster-autoscaler.kubernetes.io/gpu-count: "8"
  spec:
    clusterName: prod
    replicas: 0
    selector:
      matchLabels: {pool: h100}
    template:
      metadata:
        labels: {pool: h100}
      spec:
        clusterName: prod
        bootstrap:
          configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: h100}
        infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Metal3MachineTemplate, name: h100}
- apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
  kind: Metal3MachineTemplate
  metadata: {name: h100, namespace: ml}
  spec: {}
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-1
    labels: {pool: cpu}
    annotations:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/cluster-namespace: ml
      cluster.x-k8s.io/owner-kind: MachineSet
      cluster.x-k8s.io/owner-name: cpu-b4n8w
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
