# Title: Another pod holds the node's NVLink channel
# Run: explain pod llm-b -n ml
# First line has: is Pending | channel on h100-1 | pod llm-a
# Fix has: one such pod on each node
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: llm-b
    namespace: ml
  spec:
    resourceClaims: [{name: mnnvl-claim, resourceClaimTemplateName: llm-0-workers}]
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "4"}
        requests: {nvidia.com/gpu: "4"}
        claims: [{name: mnnvl-claim}]
  status:
    phase: Pending
    resourceClaimStatuses: [{name: mnnvl-claim, resourceClaimName: llm-b-channel}]
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      message: "0/1 nodes are available: 1 cannot allocate all claims."
- apiVersion: v1
  kind: Pod
  metadata:
    name: llm-a
    namespace: ml
  spec:
    nodeName: h100-1
    resourceClaims: [{name: mnnvl-claim, resourceClaimTemplateName: llm-0-workers}]
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "4"}
        requests: {nvidia.com/gpu: "4"}
        claims: [{name: mnnvl-claim}]
  status:
    phase: Running
    resourceClaimStatuses: [{name: mnnvl-claim, resourceClaimName: llm-a-channel}]
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: llm-a-channel, namespace: ml}
  spec:
    devices:
      requests: [{name: channel, exactly: {deviceClassName: compute-domain-default-channel.nvidia.com}}]
  status:
    allocation:
      devices:
        results: [{request: channel, driver: compute-domain.nvidia.com, pool: h100-1, device: channel-0}]
    reservedFor: [{resource: pods, name: llm-a, uid: llm-a}]
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: llm-b-channel, namespace: ml}
  spec:
    devices:
      requests: [{name: channel, exactly: {deviceClassName: compute-domain-default-channel.nvidia.com}}]
- apiVersion: resource.nvidia.com/v1beta1
  kind: ComputeDomain
  metadata: {name: llm-0-workers, namespace: ml}
  spec:
    numNodes: 0
    channel: {resourceClaimTemplate: {name: llm-0-workers}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: llm-0-workers, namespace: ml}
  spec:
    spec:
      devices:
        requests: [{name: channel, exactly: {deviceClassName: compute-domain-default-channel.nvidia.com}}]
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
    labels: {nvidia.com/gpu.clique: 7f3c1e52.1}
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: compute-domain-default-channel.nvidia.com}
  spec:
    selectors: [{cel: {expression: "device.attributes['compute-domain.nvidia.com'].type == 'channel'"}}]
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: h100-1-compute-domain}
  spec:
    driver: compute-domain.nvidia.com
    nodeName: h100-1
    pool: {name: h100-1, generation: 1, resourceSliceCount: 1}
    devices:
    - {name: channel-0, attributes: {type: {string: channel}}}
    - {name: daemon-0, attributes: {type: {string: daemon}}}
