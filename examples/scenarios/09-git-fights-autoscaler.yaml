# Title: Git fights the autoscaler
# Run: diff -f examples/cluster-api/replicas-in-git.yaml
# First line has: shrinks h100 from 6 to 2 | undoes the autoscaler
# Fix has: Remove replicas | both
apiVersion: v1
kind: List
items:
- apiVersion: cluster.x-k8s.io/v1beta2
  kind: MachineDeployment
  metadata:
    name: h100
    namespace: ml
    managedFields:
    - manager: cluster-autoscaler
      operation: Update
      subresource: scale
      apiVersion: cluster.x-k8s.io/v1beta2
      fieldsType: FieldsV1
      fieldsV1: {"f:spec": {"f:replicas": {}}}
    annotations:
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "1"
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "8"
  spec:
    clusterName: prod
    replicas: 6
    selector:
      matchLabels: {pool: h100}
    template:
      metadata:
        labels: {pool: h100}
      spec:
        clusterName: prod
        bootstrap:
          configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: h100}
        infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: Metal3MachineTemplate, name: h100}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: capi-controller-manager
    namespace: capi-system
    labels: {cluster.x-k8s.io/provider: cluster-api}
  spec:
    selector:
      matchLabels: {cluster.x-k8s.io/provider: cluster-api}
    template:
      metadata:
        labels: {cluster.x-k8s.io/provider: cluster-api}
      spec:
        containers:
        - name: manager
          image: example.com/cluster-api/cluster-api-controller:v1.14.0
