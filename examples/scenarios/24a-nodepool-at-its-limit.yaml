# Title: Karpenter starts no node: the NodePool is at its limit
# Run: explain pod train -n ml
# First line has: no node will come | NodePool gpu | limit of 8
# Fix has: spec.limits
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
- apiVersion: v1
  kind: Pod
  metadata:
    name: pretrain
    namespace: ml
  spec:
    nodeName: gpu-1
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "8"}
        requests: {nvidia.com/gpu: "8"}
  status:
    phase: Running
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: gpu}
  spec:
    limits: {nvidia.com/gpu: "8"}
    template:
      spec:
        nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
        requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [p5]}]
  status:
    resources: {cpu: "96", nodes: "1", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu-1
    labels: {karpenter.sh/nodepool: gpu}
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
