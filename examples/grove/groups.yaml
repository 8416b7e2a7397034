# kubectl gpupolicy explain --local -f examples/grove/groups.yaml
# The set's group reaches prefill, the scaling group names its own, and encoder opts out.
apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata:
  name: llm
  namespace: ml
  annotations:
    grove.io/mnnvl-group: prefill
spec:
  replicas: 2
  template:
    cliques:
    - name: prefill
      spec:
        roleName: prefill
        replicas: 2
        podSpec:
          containers:
          - name: main
            image: example.com/llm/prefill:1.4
            resources:
              limits: {nvidia.com/gpu: 4}
    - name: leader
      spec:
        roleName: leader
        replicas: 1
        podSpec:
          containers:
          - name: main
            image: example.com/llm/leader:1.4
            resources:
              limits: {nvidia.com/gpu: 4}
    - name: worker
      spec:
        roleName: worker
        replicas: 3
        podSpec:
          containers:
          - name: main
            image: example.com/llm/worker:1.4
            resources:
              limits: {nvidia.com/gpu: 4}
    - name: encoder
      annotations:
        grove.io/mnnvl-group: none
      spec:
        roleName: encoder
        replicas: 2
        podSpec:
          containers:
          - name: main
            image: example.com/llm/encoder:1.4
            resources:
              limits: {nvidia.com/gpu: 1}
    podCliqueScalingGroups:
    - name: decode
      cliqueNames: [leader, worker]
      annotations:
        grove.io/mnnvl-group: decode
