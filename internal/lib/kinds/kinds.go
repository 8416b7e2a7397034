// Package kinds names the Kubernetes kinds that several packages refer to, and knows their scope.
package kinds

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The built-in kinds.
var (
	ConfigMap             = schema.GroupKind{Kind: "ConfigMap"}
	Event                 = schema.GroupKind{Kind: "Event"}
	LimitRange            = schema.GroupKind{Kind: "LimitRange"}
	Namespace             = schema.GroupKind{Kind: "Namespace"}
	Node                  = schema.GroupKind{Kind: "Node"}
	Pod                   = schema.GroupKind{Kind: "Pod"}
	Secret                = schema.GroupKind{Kind: "Secret"}
	ServiceAccount        = schema.GroupKind{Kind: "ServiceAccount"}
	ReplicationController = schema.GroupKind{Kind: "ReplicationController"}
	ResourceQuota         = schema.GroupKind{Kind: "ResourceQuota"}
	Volume                = schema.GroupKind{Kind: "PersistentVolume"}
	VolumeClaim           = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	DaemonSet             = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Deployment            = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	ReplicaSet            = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	StatefulSet           = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	CronJob               = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	Job                   = schema.GroupKind{Group: "batch", Kind: "Job"}
	RuntimeClass          = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	PriorityClass         = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	DisruptionBudget      = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}
	DeviceClaim           = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaim"}
	DeviceClaimTemplate   = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}
	DeviceClass           = schema.GroupKind{Group: "resource.k8s.io", Kind: "DeviceClass"}
	DeviceSlice           = schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceSlice"}
	DeviceTaintRule       = schema.GroupKind{Group: "resource.k8s.io", Kind: "DeviceTaintRule"}
	StorageClass          = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	CRD                   = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	MutatingWebhooks      = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}
	ValidatingWebhooks    = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}
)

// The custom workload kinds that belong to none of the modelled systems.
var (
	JobSet          = schema.GroupKind{Group: "jobset.x-k8s.io", Kind: "JobSet"}
	LeaderWorkerSet = schema.GroupKind{Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"}
	MPIJob          = schema.GroupKind{Group: "kubeflow.org", Kind: "MPIJob"}
	PyTorchJob      = schema.GroupKind{Group: "kubeflow.org", Kind: "PyTorchJob"}
	VolcanoJob      = schema.GroupKind{Group: "batch.volcano.sh", Kind: "Job"}
)

// The kinds of the schedulers Volcano and KAI.
var (
	VolcanoGroup = schema.GroupKind{Group: "scheduling.volcano.sh", Kind: "PodGroup"}
	VolcanoQueue = schema.GroupKind{Group: "scheduling.volcano.sh", Kind: "Queue"}
	KAIGroup     = schema.GroupKind{Group: "scheduling.run.ai", Kind: "PodGroup"}
	KAIQueue     = schema.GroupKind{Group: "scheduling.run.ai", Kind: "Queue"}
)

var clusterScoped = sets.New(strings.Fields(`
	Namespace Node PersistentVolume
	RuntimeClass.node.k8s.io PriorityClass.scheduling.k8s.io IngressClass.networking.k8s.io
	IPAddress.networking.k8s.io ServiceCIDR.networking.k8s.io APIService.apiregistration.k8s.io
	StorageClass.storage.k8s.io CSIDriver.storage.k8s.io CSINode.storage.k8s.io
	VolumeAttachment.storage.k8s.io VolumeAttributesClass.storage.k8s.io
	ClusterRole.rbac.authorization.k8s.io ClusterRoleBinding.rbac.authorization.k8s.io
	CertificateSigningRequest.certificates.k8s.io ClusterTrustBundle.certificates.k8s.io
	CustomResourceDefinition.apiextensions.k8s.io
	DeviceClass.resource.k8s.io ResourceSlice.resource.k8s.io DeviceTaintRule.resource.k8s.io
	ResourceFlavor.kueue.x-k8s.io ClusterQueue.kueue.x-k8s.io Cohort.kueue.x-k8s.io
	AdmissionCheck.kueue.x-k8s.io Topology.kueue.x-k8s.io WorkloadPriorityClass.kueue.x-k8s.io
	MultiKueueCluster.kueue.x-k8s.io MultiKueueConfig.kueue.x-k8s.io ProvisioningRequestConfig.kueue.x-k8s.io
	NodePool.karpenter.sh NodeClaim.karpenter.sh
	Queue.scheduling.volcano.sh Queue.scheduling.run.ai
	ClusterTrainingRuntime.trainer.kubeflow.org ClusterServingRuntime.serving.kserve.io
	ClusterTopology.grove.io ClusterTopologyBinding.grove.io`)...)

// ClusterScoped reports whether a built-in or modelled kind has no namespace.
func ClusterScoped(kind schema.GroupKind) bool {
	return kind.Group == "admissionregistration.k8s.io" || kind.Group == "flowcontrol.apiserver.k8s.io" ||
		clusterScoped.Has(kind.String())
}
