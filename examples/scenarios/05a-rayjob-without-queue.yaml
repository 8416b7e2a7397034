# Title: Nobody runs a RayJob that is in no queue
# Run: explain rayjob/rl -n ml
# First line has: will never start | spec.managedBy | no MultiKueue queue
# Fix has: Remove spec.managedBy
apiVersion: v1
kind: List
items:
- apiVersion: ray.io/v1
  kind: RayJob
  metadata:
    name: rl
    namespace: ml
  spec:
    managedBy: kueue.x-k8s.io/multikueue
    entrypoint: python train.py
    shutdownAfterJobFinishes: true
    rayClusterSpec:
      headGroupSpec:
        rayStartParams: {}
        template:
          spec:
            containers:
            - name: ray
              image: registry.example.com/ml/ray:2.46.0
              resources:
                limits:
                  cpu: 2
                  memory: 8Gi
      workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
            - name: ray
              image: registry.example.com/ml/ray:2.46.0
              resources:
                limits:
                  nvidia.com/gpu: 4
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: kuberay-operator
    namespace: ray-system
  spec:
    selector:
      matchLabels: {app: kuberay-operator}
    template:
      metadata:
        labels: {app: kuberay-operator}
      spec:
        containers:
        - name: manager
          image: registry.example.com/kuberay/operator:v1.7.0
