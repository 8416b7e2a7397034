# kubectl gpupolicy diff --local -f examples/cluster-api/scale-from-zero.yaml
# Replicas default to min-size, and the autoscaler builds a node from the annotations.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: h100
  namespace: ml
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "4"
    capacity.cluster-autoscaler.kubernetes.io/cpu: "96"
    capacity.cluster-autoscaler.kubernetes.io/memory: "1000Gi"
    capacity.cluster-autoscaler.kubernetes.io/gpu-count: "8"
    capacity.cluster-autoscaler.kubernetes.io/gpu-type: "nvidia.com/gpu"
    capacity.cluster-autoscaler.kubernetes.io/labels: "nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3"
    capacity.cluster-autoscaler.kubernetes.io/taints: "nvidia.com/gpu:NoSchedule"
spec:
  clusterName: prod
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
