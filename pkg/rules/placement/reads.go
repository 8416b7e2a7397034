package placement

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// under gives each field below each parent.
func under(parents []string, fields ...string) (paths []string) {
	for _, parent := range parents {
		for _, field := range fields {
			paths = append(paths, parent+"."+field)
		}
	}
	return paths
}

var (
	containerLists = []string{"spec.containers[*]", "spec.initContainers[*]"}
	statusLists    = []string{"status.containerStatuses[*]", "status.initContainerStatuses[*]"}
	claimFields    = []string{"spec.accessModes", "spec.resources", "spec.selector", "spec.storageClassName", "spec.volumeMode", "spec.volumeName", "spec.volumeAttributesClassName"}

	resourceRead     = rules.Read{Kind: kinds.Pod, Fields: append(under(containerLists, "name", "resources", "restartPolicy"), "spec.resources", "spec.overhead")}
	limitRangeRead   = rules.Read{Kind: kinds.LimitRange, Fields: []string{"spec.limits"}}
	runtimeClassRead = rules.Read{Kind: kinds.RuntimeClass, Fields: []string{"overhead", "scheduling"}}
)

var filterReads = []rules.Read{
	resourceRead, limitRangeRead, runtimeClassRead,
	{Kind: kinds.Node, Fields: []string{"spec.taints", "spec.unschedulable", "status.allocatable", "status.capacity"}},
	{Kind: kinds.Namespace, Everywhere: true},
	{Kind: kinds.Pod, Everywhere: true, Fields: slices.Concat(
		under([]string{"spec"}, "nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "hostNetwork",
			"restartPolicy", "runtimeClassName", "schedulerName", "schedulingGates", "resourceClaims", "priority", "priorityClassName", "preemptionPolicy"),
		under(containerLists, "ports"), under(statusLists, "name", "resources", "allocatedResources"),
		under([]string{"spec.volumes[*]"}, "name", "persistentVolumeClaim"),
		under([]string{"spec.volumes[*].ephemeral.volumeClaimTemplate"}, claimFields...),
		under([]string{"metadata.managedFields[*]"}, "manager", "fieldsV1.f:spec.f:affinity", "fieldsV1.f:spec.f:nodeSelector"),
		[]string{"status.phase", "status.nominatedNodeName", rules.AnnotationField(limitRangerAnnotation)},
	)},
	{Kind: kinds.VolumeClaim, Fields: slices.Concat(claimFields, []string{
		"status.phase", rules.AnnotationField("pv.kubernetes.io/bind-completed"),
		rules.AnnotationField("volume.kubernetes.io/selected-node"), rules.AnnotationField("volume.beta.kubernetes.io/storage-class"),
	})},
	{Kind: kinds.Volume, Fields: append(
		under([]string{"spec"}, "nodeAffinity", "accessModes", "capacity", "claimRef", "storageClassName", "volumeMode", "volumeAttributesClassName"),
		"status.phase", rules.AnnotationField("volume.beta.kubernetes.io/storage-class"),
	)},
	{Kind: kinds.StorageClass, Fields: []string{"provisioner", "volumeBindingMode", "allowedTopologies", rules.AnnotationField("storageclass.kubernetes.io/is-default-class")}},
}

// A claim's config is left out: it is the driver's own, and can hold anything.
var deviceReads = []rules.Read{
	{Kind: kinds.DeviceClaim, Everywhere: true, Fields: []string{
		"spec.devices.requests", "spec.devices.constraints", "status.allocation.nodeSelector", "status.allocation.devices.results", "status.reservedFor",
	}},
	{Kind: kinds.DeviceClaimTemplate, Fields: []string{"spec.spec.devices.requests", "spec.spec.devices.constraints"}},
	{Kind: kinds.DeviceClass, Fields: []string{"spec.selectors", "spec.extendedResourceName"}},
	{Kind: kinds.DeviceTaintRule, Fields: []string{"spec"}},
	{Kind: kinds.DeviceSlice, Fields: []string{"spec"}},
}

var rolloutReads = []rules.Read{
	{Kind: kinds.Deployment, Fields: []string{"spec.strategy", "spec.paused", "spec.template.spec.containers[*].image"}},
	{Kind: kinds.ReplicaSet, Fields: []string{rules.AnnotationField(revisionAnnotation)}},
	{Kind: kinds.StatefulSet, Fields: []string{"status.updateRevision"}},
	{Kind: kinds.DaemonSet, Fields: []string{rules.AnnotationField(appsv1.DeprecatedTemplateGeneration)}},
}

var statusReads = []rules.Read{events.Read, startFaultRead, {Kind: kinds.Node, Fields: []string{"status.conditions[*].lastHeartbeatTime"}}, {Kind: kinds.Pod, Fields: slices.Concat(
	workloads.ConditionFields,
	under(statusLists, "restartCount", "lastState.terminated.finishedAt"),
	under(statusLists, "state.waiting", "lastState.terminated.reason", "lastState.terminated.exitCode", "state.terminated.reason", "state.terminated.exitCode"),
	[]string{"status.reason", "status.message", "status.nominatedNodeName", "status.resourceClaimStatuses"},
)}}
