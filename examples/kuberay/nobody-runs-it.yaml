# kubectl gpupolicy explain --local -f examples/kuberay/nobody-runs-it.yaml
# Admitted, and then nothing happens: managedBy names MultiKueue, and the RayJob is in no queue.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rl
  namespace: ml
spec:
  managedBy: kueue.x-k8s.io/multikueue
  entrypoint: python train.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
          - name: ray
            image: registry.example.com/ml/ray:2.46.0
            resources:
              limits:
                cpu: 2
                memory: 8Gi
    workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          containers:
          - name: ray
            image: registry.example.com/ml/ray:2.46.0
            resources:
              limits:
                nvidia.com/gpu: 4
