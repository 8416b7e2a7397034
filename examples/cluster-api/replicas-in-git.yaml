# kubectl gpupolicy diff -f examples/cluster-api/replicas-in-git.yaml --snapshot examples/scenarios/09-git-fights-autoscaler.yaml
# The autoscaler has grown the group to 6, and each apply sets it back to 2.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: h100
  namespace: ml
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "1"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "8"
spec:
  clusterName: prod
  replicas: 2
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
