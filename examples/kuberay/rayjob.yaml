# kubectl gpupolicy explain --local -f examples/kuberay/rayjob.yaml
# This cluster's operator runs the RayJob; its head, worker and submitter pods are derived.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rl
  namespace: ml
spec:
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
