# All that kubectl gpupolicy reads. make docs writes this file from the rules' declared reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpupolicy-reader
rules:
- apiGroups: [""]
  resources:
  - events
  - limitranges
  - namespaces
  - nodes
  - persistentvolumeclaims
  - persistentvolumes
  - pods
  - replicationcontrollers
  - resourcequotas
  - serviceaccounts
  verbs: [get, list]
- apiGroups: ["admissionregistration.k8s.io"]
  resources:
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  - mutatingwebhookconfigurations
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  - validatingwebhookconfigurations
  verbs: [get, list]
- apiGroups: ["apiextensions.k8s.io"]
  resources:
  - customresourcedefinitions
  verbs: [get, list]
- apiGroups: ["apps"]
  resources:
  - daemonsets
  - deployments
  - replicasets
  - statefulsets
  verbs: [get, list]
- apiGroups: ["autoscaling.x-k8s.io"]
  resources:
  - provisioningrequests
  verbs: [get, list]
- apiGroups: ["batch"]
  resources:
  - cronjobs
  - jobs
  verbs: [get, list]
- apiGroups: ["batch.volcano.sh"]
  resources:
  - jobs
  verbs: [get, list]
- apiGroups: ["cluster.x-k8s.io"]
  resources:
  - clusterclasses
  - clusters
  - machinedeployments
  - machinepools
  - machines
  - machinesets
  verbs: [get, list]
- apiGroups: ["clusterctl.cluster.x-k8s.io"]
  resources:
  - providers
  verbs: [get, list]
- apiGroups: ["data.fluid.io"]
  resources:
  - alluxioruntimes
  - cacheruntimes
  - datasets
  - efcruntimes
  - goosefsruntimes
  - jindoruntimes
  - juicefsruntimes
  - thinruntimes
  - vineyardruntimes
  verbs: [get, list]
- apiGroups: ["grove.io"]
  resources:
  - podcliques
  - podcliquescalinggroups
  - podcliquesets
  verbs: [get, list]
- apiGroups: ["infrastructure.cluster.x-k8s.io"]
  resources:
  - "*"
  verbs: [get, list]
- apiGroups: ["jobset.x-k8s.io"]
  resources:
  - jobsets
  verbs: [get, list]
- apiGroups: ["karpenter.sh"]
  resources:
  - nodeclaims
  - nodepools
  verbs: [get, list]
- apiGroups: ["kubeflow.org"]
  resources:
  - jaxjobs
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  verbs: [get, list]
- apiGroups: ["kueue.x-k8s.io"]
  resources:
  - admissionchecks
  - clusterqueues
  - cohorts
  - localqueues
  - multikueueclusters
  - multikueueconfigs
  - provisioningrequestconfigs
  - resourceflavors
  - topologies
  - workloadpriorityclasses
  - workloads
  verbs: [get, list]
- apiGroups: ["leaderworkerset.x-k8s.io"]
  resources:
  - leaderworkersets
  verbs: [get, list]
- apiGroups: ["node.k8s.io"]
  resources:
  - runtimeclasses
  verbs: [get, list]
- apiGroups: ["nvidia.com"]
  resources:
  - dynamocomponentdeployments
  - dynamographdeployments
  verbs: [get, list]
- apiGroups: ["policy"]
  resources:
  - poddisruptionbudgets
  verbs: [get, list]
- apiGroups: ["ray.io"]
  resources:
  - rayclusters
  - raycronjobs
  - rayjobs
  - rayservices
  verbs: [get, list]
- apiGroups: ["resource.k8s.io"]
  resources:
  - deviceclasses
  - devicetaintrules
  - resourceclaims
  - resourceclaimtemplates
  - resourceslices
  verbs: [get, list]
- apiGroups: ["resource.nvidia.com"]
  resources:
  - computedomains
  verbs: [get, list]
- apiGroups: ["scheduling.k8s.io"]
  resources:
  - priorityclasses
  verbs: [get, list]
- apiGroups: ["scheduling.run.ai"]
  resources:
  - podgroups
  - queues
  verbs: [get, list]
- apiGroups: ["scheduling.volcano.sh"]
  resources:
  - podgroups
  - queues
  verbs: [get, list]
- apiGroups: ["serving.knative.dev"]
  resources:
  - configurations
  - revisions
  - services
  verbs: [get, list]
- apiGroups: ["serving.kserve.io"]
  resources:
  - clusterservingruntimes
  - inferenceservices
  - llminferenceserviceconfigs
  - llminferenceservices
  - servingruntimes
  verbs: [get, list]
- apiGroups: ["storage.k8s.io"]
  resources:
  - storageclasses
  verbs: [get, list]
- apiGroups: ["trainer.kubeflow.org"]
  resources:
  - clustertrainingruntimes
  - trainingruntimes
  - trainjobs
  verbs: [get, list]
- apiGroups: ["workload.codeflare.dev"]
  resources:
  - appwrappers
  verbs: [get, list]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status, inferenceservice-config, kueue-manager-config, webhook-plugins]
  verbs: [get, list]
# Grove's configuration has a hash in its name, and a policy's parameter can have any name.
# Without this last rule, Grove's switch is assumed to be on and such a policy is unknown.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list]
