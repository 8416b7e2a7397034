# A trainer that may use H100 or A100 nodes, and needs its dataset cached there.
#   kubectl gpupolicy explain --local -f examples/fluid/train.yaml
# With --assume fluid=v1.0.8, the pod can escape through its second term.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: train
  namespace: ml
spec:
  replicas: 2
  selector:
    matchLabels:
      app: train
  template:
    metadata:
      labels:
        app: train
        fuse.serverful.fluid.io/inject: "true"
        fluid.io/dataset.imagenet.sched: required
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: nvidia.com/gpu.product
                operator: In
                values: [NVIDIA-H100-80GB-HBM3]
            - matchExpressions:
              - key: nvidia.com/gpu.product
                operator: In
                values: [NVIDIA-A100-SXM4-80GB]
      containers:
      - name: trainer
        image: registry.example.com/ml/trainer:2.4
        args: [--data, /data]
        resources:
          limits:
            nvidia.com/gpu: 4
        volumeMounts:
        - name: data
          mountPath: /data
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: imagenet
---
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata:
  name: imagenet
  namespace: ml
spec:
  mounts:
  - name: imagenet
    mountPoint: s3://datasets/imagenet
---
apiVersion: data.fluid.io/v1alpha1
kind: AlluxioRuntime
metadata:
  name: imagenet
  namespace: ml
spec:
  replicas: 2
  tieredstore:
    levels:
    - mediumtype: SSD
      path: /var/lib/alluxio
      quota: 500Gi
