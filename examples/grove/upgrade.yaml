# kubectl gpupolicy diff --local --assume grove=v0.1.0-alpha.8 --upgrade grove=v0.1.0-alpha.11 -f examples/grove/upgrade.yaml
# The later release ignores the annotation, so the set loses NVLink without any error.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: llm
  namespace: ml
  annotations:
    grove.io/auto-mnnvl: enabled
spec:
  replicas: 1
  template:
    cliques:
    - name: worker
      spec:
        roleName: worker
        replicas: 4
        podSpec:
          containers:
          - name: main
            image: example.com/llm/worker:1.4
            resources:
              limits: {nvidia.com/gpu: 4}
