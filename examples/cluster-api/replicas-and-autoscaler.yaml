# kubectl gpupolicy explain --local -f examples/cluster-api/replicas-and-autoscaler.yaml
# Group h100 sets replicas while its worker class hands the size to the autoscaler, so the Cluster is denied.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: prod
  namespace: ml
spec:
  topology:
    classRef: {name: gpu-fleet}
    version: v1.34.3
    workers:
      machineDeployments:
      - name: h100
        class: gpu
        replicas: 2
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: gpu-fleet
  namespace: ml
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3ClusterTemplate, name: fleet}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: fleet}
  workers:
    machineDeployments:
    - class: gpu
      metadata:
        annotations:
          cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "1"
          cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "8"
      bootstrap:
        templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: gpu}
      infrastructure:
        templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3MachineTemplate, name: gpu}
