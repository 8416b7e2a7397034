# kubectl gpupolicy diff --local --assume grove=pr-559 -f examples/grove/opt-in.yaml
# One clique opts in to multi-node NVLink, and only its pods get the claim.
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
      annotations:
        grove.io/auto-mnnvl: enabled
      spec:
        roleName: worker
        replicas: 2
        podSpec:
          containers:
          - name: main
            image: example.com/llm/worker:1.4
            resources:
              limits: {nvidia.com/gpu: 4}
