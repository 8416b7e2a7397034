# kubectl gpupolicy check --local --deny grove/mnnvl-without-gpu -f examples/grove/without-gpu.yaml
# The group stands on the clique without GPUs. Grove admits that; --deny rejects it.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: llm
  namespace: ml
spec:
  replicas: 1
  template:
    cliques:
    - name: router
      annotations:
        grove.io/mnnvl-group: workers
      spec:
        roleName: router
        replicas: 1
        podSpec:
          containers:
          - name: main
            image: example.com/llm/router:1.4
            resources:
              limits: {cpu: "2"}
    - name: worker
      spec:
        roleName: worker
        replicas: 2
        podSpec:
          containers:
          - name: main
            image: example.com/llm/worker:1.4
            resources:
              limits: {nvidia.com/gpu: 4}
