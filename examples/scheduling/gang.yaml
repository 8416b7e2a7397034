# The workers start only together, and the fleet has no room for all of them.
#   kubectl gpupolicy explain -f examples/scheduling/gang.yaml --snapshot examples/fleet.yaml
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: finetune
  namespace: ml
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 6
      template:
        spec:
          containers:
          - name: pytorch
            image: registry.example.com/ml/finetune:3.1
            resources:
              limits:
                nvidia.com/gpu: 4
