// Package kueue models the admission of a ResourceFlavor, and what Kueue does with a queued workload.
package kueue

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	group  = "kueue.x-k8s.io"
	prefix = group + "/"

	queueLabel        = prefix + "queue-name"
	managedLabel      = prefix + "managed"
	maxTimeLabel      = prefix + "max-exec-time-seconds"
	podGroupLabel     = prefix + "pod-group-name"
	priorityLabel     = prefix + "priority-class"
	podSetLabel       = prefix + "podset"
	localQueueLabel   = prefix + "local-queue-name"
	clusterQueueLabel = prefix + "cluster-queue-name"

	groupSizeAnnotation      = prefix + "pod-group-total-count"
	parentAnnotation         = prefix + "pod-suspending-parent"
	roleHashAnnotation       = prefix + "role-hash"
	elasticAnnotation        = prefix + "elastic-job"
	workloadAnnotation       = prefix + "workload"
	requiredTopology         = prefix + "podset-required-topology"
	preferredTopology        = prefix + "podset-preferred-topology"
	unconstrainedTopology    = prefix + "podset-unconstrained-topology"
	sliceTopology            = prefix + "podset-slice-required-topology"
	sliceSize                = prefix + "podset-slice-size"
	sliceLayers              = prefix + "podset-slice-required-topology-constraints"
	setGroupAnnotation       = prefix + "podset-group-name"
	gatedByAnnotation        = prefix + "admission-gated-by"
	minParallelismAnnotation = prefix + "job-min-parallelism"

	admissionGate = prefix + "admission"
	topologyGate  = prefix + "topology"
	multiKueue    = prefix + "multikueue"
)

var (
	flavorKind       = schema.GroupKind{Group: group, Kind: "ResourceFlavor"}
	localQueueKind   = schema.GroupKind{Group: group, Kind: "LocalQueue"}
	clusterQueueKind = schema.GroupKind{Group: group, Kind: "ClusterQueue"}
	cohortKind       = schema.GroupKind{Group: group, Kind: "Cohort"}
	checkKind        = schema.GroupKind{Group: group, Kind: "AdmissionCheck"}
	topologyKind     = schema.GroupKind{Group: group, Kind: "Topology"}
	workloadKind     = schema.GroupKind{Group: group, Kind: "Workload"}
	priorityKind     = schema.GroupKind{Group: group, Kind: "WorkloadPriorityClass"}
	ownKinds         = []schema.GroupKind{flavorKind, localQueueKind, clusterQueueKind, workloadKind}
)

// System returns the rules.
func System() rules.System {
	return rules.System{
		Component: component,
		Keys: []string{
			queueLabel, managedLabel, maxTimeLabel, podGroupLabel, podSetLabel, localQueueLabel, clusterQueueLabel,
			groupSizeAnnotation, parentAnnotation, roleHashAnnotation, elasticAnnotation, workloadAnnotation,
			requiredTopology, preferredTopology, unconstrainedTopology, minParallelismAnnotation, priorityLabel,
			sliceTopology, sliceSize, sliceLayers, setGroupAnnotation, gatedByAnnotation,
		},
		Rules: []rules.Rule{
			fieldTypes, apiVersion,
			flavorDefaults, flavorFields, flavorDuplicateTaint, flavorSchema, flavorFrozen, flavorSyntax,
			flavorTopology, flavorPodToleration, flavorTaints, flavorNodes,
			defaultQueue, hold, dispatch, queueName, maxExecTime, podGroup, minParallelism, topologySyntax,
			rayDenials, rayStartParams, ignoredLabel, templateLabel,
			queueRule, flavorConflict, flavorSurprise, podOrigins, queueHealth,
		},
	}
}
