# kubectl gpupolicy check --local -f examples/kuberay/empty-managed-by.yaml
# An unset Helm value has left managedBy empty, which the CRD refuses.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rl
  namespace: ml
spec:
  entrypoint: python train.py
  shutdownAfterJobFinishes: true
  managedBy: ''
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
