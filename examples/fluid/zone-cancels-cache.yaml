# A zone selector silently cancels all cache affinity, the required one too.
#   kubectl gpupolicy explain --local -f examples/fluid/zone-cancels-cache.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  namespace: ml
spec:
  template:
    metadata:
      labels:
        fuse.serverful.fluid.io/inject: "true"
        fluid.io/dataset.coco.sched: required
    spec:
      restartPolicy: Never
      nodeSelector:
        topology.kubernetes.io/zone: eu-west-1a
      containers:
      - name: evaluate
        image: registry.example.com/ml/evaluate:1.2
        resources:
          limits:
            nvidia.com/gpu: 1
        volumeMounts:
        - name: data
          mountPath: /data
      volumes:
      - name: data
        persistentVolumeClaim:
          claimName: coco
---
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata:
  name: coco
  namespace: ml
spec:
  mounts:
  - name: coco
    mountPoint: juicefs:///coco
---
apiVersion: data.fluid.io/v1alpha1
kind: JuiceFSRuntime
metadata:
  name: coco
  namespace: ml
spec:
  replicas: 2
