# Title: A device claim selects a GPU that no node has
# Run: explain pod train -n ml
# First line has: no gpu.nvidia.com device passes the selector | request gpu
# Fix has: Correct the selector | ResourceClaimTemplate big-gpu | NVIDIA H100 80GB HBM3
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: train
    namespace: ml
    uid: train
  spec:
    resourceClaims: [{name: gpu, resourceClaimTemplateName: big-gpu}]
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        claims: [{name: gpu}]
  status:
    phase: Pending
    conditions:
    - type: PodScheduled
      status: "False"
      reason: Unschedulable
      message: "0/2 nodes are available: 2 cannot allocate all claims."
    resourceClaimStatuses: [{name: gpu, resourceClaimName: train-gpu-k5j6h}]
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: big-gpu, namespace: ml}
  spec:
    spec: &claim
      devices:
        requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            allocationMode: ExactCount
            count: 1
            selectors:
            - cel: {expression: "device.attributes['gpu.nvidia.com'].productName == 'H100'"}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata:
    name: train-gpu-k5j6h
    namespace: ml
    ownerReferences: [{apiVersion: v1, kind: Pod, name: train, uid: train, controller: true}]
  spec: *claim
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: {name: gpu.nvidia.com}
  spec:
    selectors:
    - cel: {expression: "device.driver == 'gpu.nvidia.com'"}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: h100-1-gpus}
  spec:
    driver: gpu.nvidia.com
    nodeName: h100-1
    pool: {name: h100-1, generation: 1, resourceSliceCount: 1}
    devices:
    - {name: gpu-0, attributes: {productName: {string: NVIDIA H100 80GB HBM3}}}
    - {name: gpu-1, attributes: {productName: {string: NVIDIA H100 80GB HBM3}}}
- apiVersion: v1
  kind: Node
  metadata:
    name: cpu-1
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: h100-1
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110"}
    conditions: [{type: Ready, status: "True"}]
