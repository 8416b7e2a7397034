# Title: No node is added: the group is at its maximum
# Run: explain pod train -n ml
# First line has: no node will come | h100 would fit the pod | maximum, 4 of 4
# Fix has: max-size | Cluster ml/prod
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
      message: "0/4 nodes are available: 4 Insufficient nvidia.com/gpu."
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachineDeployment
  metadata:
    name: h100
    namespace: ml
    labels: {cluster.x-k8s.io/cluster-name: prod, topology.cluster.x-k8s.io/deployment-name: h100}
    annotations:
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "1"
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "4"
  spec:
    clusterName: prod
    replicas: 4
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
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachineSet
  metadata:
    name: h100-x7k2p
    namespace: ml
    ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, name: h100, uid: h100, controller: true}]
  spec: {clusterName: prod, replicas: 4}
- apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
  kind: Metal3MachineTemplate
  metadata: {name: h100, namespace: ml}
  spec: {}
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
    labels: {cluster-api/accelerator: h100}
    annotations:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/cluster-namespace: ml
      cluster.x-k8s.io/owner-kind: MachineSet
      cluster.x-k8s.io/owner-name: h100-x7k2p
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-2
    labels: {cluster-api/accelerator: h100}
    annotations:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/cluster-namespace: ml
      cluster.x-k8s.io/owner-kind: MachineSet
      cluster.x-k8s.io/owner-name: h100-x7k2p
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-3
    labels: {cluster-api/accelerator: h100}
    annotations:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/cluster-namespace: ml
      cluster.x-k8s.io/owner-kind: MachineSet
      cluster.x-k8s.io/owner-name: h100-x7k2p
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-4
    labels: {cluster-api/accelerator: h100}
    annotations:
      cluster.x-k8s.io/cluster-name: prod
      cluster.x-k8s.io/cluster-namespace: ml
      cluster.x-k8s.io/owner-kind: MachineSet
      cluster.x-k8s.io/owner-name: h100-x7k2p
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: pretrain-1
    namespace: ml
  spec:
    nodeName: h100-1
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Running
- apiVersion: v1
  kind: Pod
  metadata:
    name: pretrain-2
    namespace: ml
  spec:
    nodeName: h100-2
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Running
- apiVersion: v1
  kind: Pod
  metadata:
    name: pretrain-3
    namespace: ml
  spec:
    nodeName: h100-3
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Running
- apiVersion: v1
  kind: Pod
  metadata:
    name: pretrain-4
    namespace: ml
  spec:
    nodeName: h100-4
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Running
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
