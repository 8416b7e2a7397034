# Title: A Volcano Job is larger than its queue
# Run: explain job.batch.volcano.sh/finetune -n ml
# First line has: has 0 of 2 pods | Queue vision | capability of 12 GPUs
# Fix has: raise the capability
apiVersion: v1
kind: List
items:
- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  metadata: {name: finetune, namespace: ml, uid: finetune}
  spec:
    queue: vision
    tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: example.com/app:1, resources: {requests: {nvidia.com/gpu: "8"}, limits: {nvidia.com/gpu: "8"}}}]
  status: {state: {phase: Pending}}
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: PodGroup
  metadata:
    name: finetune-7c
    namespace: ml
    ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: finetune, uid: finetune, controller: true}]
  spec: {queue: vision, minMember: 2, minResources: {nvidia.com/gpu: "16"}}
  status: {phase: Pending}
- apiVersion: v1
  kind: Event
  metadata: {name: finetune-7c.1, namespace: ml}
  involvedObject: {apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, name: finetune-7c, namespace: ml}
  type: Normal
  reason: Unschedulable
  message: "queue resource quota insufficient: insufficient nvidia.com/gpu"
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: Queue
  metadata: {name: vision}
  spec: {capability: {nvidia.com/gpu: "12"}}
  status: {state: Open}
- apiVersion: v1
  kind: Node
  metadata: {name: h100-1, labels: {kubernetes.io/hostname: h100-1}}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata: {name: h100-2, labels: {kubernetes.io/hostname: h100-2}}
  status:
    allocatable: {cpu: "96", memory: 900Gi, pods: "110", nvidia.com/gpu: "8"}
    conditions: [{type: Ready, status: "True"}]
