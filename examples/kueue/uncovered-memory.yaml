# kubectl gpupolicy explain --local -f examples/kueue/uncovered-memory.yaml
# The Job will never start: it requests memory, and the queue covers only GPUs.
apiVersion: batch/v1
kind: Job
metadata:
  name: tune
  namespace: ml
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: registry.example.com/ml/tune:1.4
        resources:
          limits:
            nvidia.com/gpu: 4
            memory: 64Gi
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: research
  namespace: ml
spec:
  clusterQueue: gpu
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: gpu
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources:
    - nvidia.com/gpu
    flavors:
    - name: h100
      resources:
      - name: nvidia.com/gpu
        nominalQuota: 24
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: h100
spec:
  nodeLabels:
    nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3
