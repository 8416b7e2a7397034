# kubectl gpupolicy check --local -f examples/kueue/flavor-faults.yaml
# All three faults at once: a label value with spaces, a misspelt effect, and an empty value beside Exists.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: h100
spec:
  nodeLabels:
    nvidia.com/gpu.product: NVIDIA H100
  nodeTaints:
  - key: example.com/reserved
    effect: noschedule
  tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
    value: ''
