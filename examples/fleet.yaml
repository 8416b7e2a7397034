# A small fleet for: kubectl gpupolicy explain nodes --snapshot examples/fleet.yaml
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: h100-1, labels: {cloud.google.com/gke-nodepool: h100, nvidia.com/gpu.product: NVIDIA-H100}}
  status:
    capacity: {nvidia.com/gpu: "8"}
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
- apiVersion: v1
  kind: Node
  metadata: {name: h100-2, labels: {cloud.google.com/gke-nodepool: h100, nvidia.com/gpu.product: NVIDIA-H100}}
  status:
    capacity: {nvidia.com/gpu: "8"}
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
- apiVersion: v1
  kind: Node
  metadata: {name: h100-3, labels: {cloud.google.com/gke-nodepool: h100, nvidia.com/gpu.product: NVIDIA-H100}}
  status:
    capacity: {nvidia.com/gpu: "8"}
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
- apiVersion: v1
  kind: Node
  metadata: {name: h100-4, labels: {cloud.google.com/gke-nodepool: h100, nvidia.com/gpu.product: NVIDIA-H100}}
  status:
    capacity: {nvidia.com/gpu: "8"}
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "7"}
- apiVersion: v1
  kind: Node
  metadata: {name: l4-1, labels: {cloud.google.com/gke-nodepool: l4, nvidia.com/gpu.product: NVIDIA-L4}}
  status:
    capacity: {nvidia.com/gpu: "4"}
    allocatable: {cpu: "48", memory: 192Gi, pods: "110", nvidia.com/gpu: "4"}
- apiVersion: v1
  kind: Node
  metadata: {name: l4-2, labels: {cloud.google.com/gke-nodepool: l4, nvidia.com/gpu.product: NVIDIA-L4}}
  status:
    capacity: {nvidia.com/gpu: "4"}
    allocatable: {cpu: "48", memory: 192Gi, pods: "110", nvidia.com/gpu: "4"}
- apiVersion: v1
  kind: Node
  metadata: {name: l4-3, labels: {cloud.google.com/gke-nodepool: l4, nvidia.com/gpu.product: NVIDIA-L4}}
  spec: {unschedulable: true}
  status:
    capacity: {nvidia.com/gpu: "4"}
    allocatable: {cpu: "48", memory: 192Gi, pods: "110", nvidia.com/gpu: "4"}
- apiVersion: v1
  kind: Node
  metadata: {name: a100-1, labels: {cloud.google.com/gke-nodepool: lab, nvidia.com/gpu.product: NVIDIA-A100}}
  status:
    capacity: {nvidia.com/mig-1g.10gb: "7"}
    allocatable: {cpu: "12", memory: 85Gi, pods: "110", nvidia.com/mig-1g.10gb: "7"}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-0, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]}
  spec: {nodeName: h100-1, containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: "64", nvidia.com/gpu: "8"}}}]}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-1, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]}
  spec: {nodeName: h100-2, containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: "64", nvidia.com/gpu: "8"}}}]}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-2, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]}
  spec: {nodeName: h100-3, containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: "64", nvidia.com/gpu: "8"}}}]}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: pretrain-3, namespace: ml, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: pretrain, controller: true}]}
  spec: {containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: "64", nvidia.com/gpu: "8"}}}]}
  status: {phase: Pending}
- apiVersion: v1
  kind: Pod
  metadata: {name: asr-0, namespace: speech, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: asr, controller: true}]}
  spec: {nodeName: l4-1, containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: "4", nvidia.com/gpu: "2"}}}]}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: tts-0, namespace: speech, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: tts, controller: true}]}
  spec: {nodeName: l4-1, containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: "4", nvidia.com/gpu: "1"}}}]}
  status:
    phase: Running
    conditions: [{type: Ready, status: "False"}]
    containerStatuses: [{name: main, restartCount: 4, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: etl-0, namespace: data, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: etl, controller: true}]}
  spec: {nodeName: l4-2, containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: "48"}}}]}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: notebook-0, namespace: lab, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: notebook, controller: true}]}
  spec: {nodeName: a100-1, containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: "1", nvidia.com/mig-1g.10gb: "2"}}}]}
  status: {phase: Running}
