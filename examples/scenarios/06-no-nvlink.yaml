# Title: A PodCliqueSet runs without NVLink across nodes
# Run: explain podcliqueset/llm -n ml
# First line has: runs without multi-node NVLink | clique worker | grove.io/mnnvl-group | ignores grove.io/auto-mnnvl
# Fix has: grove.io/mnnvl-group | delete the set | outage
apiVersion: v1
kind: List
items:
- apiVersion: grove.io/v1alpha1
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
          replicas: 2
          podSpec:
            containers:
            - name: main
              image: example.com/llm/worker:1.4
              resources:
                limits: {nvidia.com/gpu: 4}
- apiVersion: grove.io/v1alpha1
  kind: PodClique
  metadata:
    name: llm-0-worker
    namespace: ml
    ownerReferences: [{apiVersion: grove.io/v1alpha1, kind: PodCliqueSet, name: llm, uid: llm, controller: true}]
  spec:
    roleName: worker
    replicas: 2
    podSpec:
      containers:
      - name: main
        image: example.com/llm/worker:1.4
        resources:
          limits: {nvidia.com/gpu: 4}
- apiVersion: v1
  kind: Pod
  metadata:
    name: llm-0-worker-7xk2p
    namespace: ml
    labels: {grove.io/podclique: llm-0-worker}
    ownerReferences: [{apiVersion: grove.io/v1alpha1, kind: PodClique, name: llm-0-worker, uid: llm-0-worker, controller: true}]
  spec:
    nodeName: gb200-1
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "4"}
        requests: {nvidia.com/gpu: "4"}
  status:
    phase: Running
- apiVersion: v1
  kind: Pod
  metadata:
    name: llm-0-worker-q9d4m
    namespace: ml
    labels: {grove.io/podclique: llm-0-worker}
    ownerReferences: [{apiVersion: grove.io/v1alpha1, kind: PodClique, name: llm-0-worker, uid: llm-0-worker, controller: true}]
  spec:
    nodeName: gb200-2
    containers:
    - name: main
      image: example.com/llm/worker:1.4
      resources:
        limits: {nvidia.com/gpu: "4"}
        requests: {nvidia.com/gpu: "4"}
  status:
    phase: Running
- apiVersion: v1
  kind: Node
  metadata:
    name: gb200-1
    labels: {nvidia.com/gpu.clique: 7f3c1e52.1}
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "4"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: gb200-2
    labels: {nvidia.com/gpu.clique: 7f3c1e52.1}
  status:
    allocatable: {cpu: "96", memory: 1000Gi, pods: "110", nvidia.com/gpu: "4"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: grove-operator
    namespace: grove-system
    labels: {app.kubernetes.io/name: grove-operator}
  spec:
    selector:
      matchLabels: {app.kubernetes.io/name: grove-operator}
    template:
      metadata:
        labels: {app.kubernetes.io/name: grove-operator}
      spec:
        containers:
        - name: grove-operator
          image: example.com/grove/grove-operator:v0.1.0-alpha.11
        volumes: [{name: operator-config, configMap: {name: grove-operator-cm-5d1c09ae}}]
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: grove-operator-cm-5d1c09ae
    namespace: grove-system
    labels: {app.kubernetes.io/name: grove-operator, app.kubernetes.io/component: operator-configmap}
  data:
    config.yaml: |
      network:
        autoMNNVLEnabled: true
- apiVersion: resource.nvidia.com/v1beta1
  kind: ComputeDomain
  metadata: {name: llm-0, namespace: ml}
  spec:
    numNodes: 0
    channel: {resourceClaimTemplate: {name: llm-0}}
