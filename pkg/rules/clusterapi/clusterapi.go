// Package clusterapi models how Cluster API admits clusters and worker groups, and
// who then owns a group's size: its author or the cluster autoscaler.
package clusterapi

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var (
	clusterKind = schema.GroupKind{Group: autoscaler.APIGroup, Kind: "Cluster"}
	classKind   = schema.GroupKind{Group: autoscaler.APIGroup, Kind: "ClusterClass"}

	onClusters = []schema.GroupKind{clusterKind}
	// withWorkers are the kinds that describe worker groups.
	withWorkers = append([]schema.GroupKind{clusterKind}, autoscaler.Kinds...)
	allKinds    = append([]schema.GroupKind{classKind}, withWorkers...)
)

// System returns the rules.
func System() rules.System {
	keys := []string{autoscaler.MinKey, autoscaler.MaxKey, autoscaler.GPUCountKey, autoscaler.GPUTypeKey, autoscaler.DriverKey, autoscaler.LabelsKey, autoscaler.TaintsKey}
	for _, suffix := range []string{"cpu", "memory", "ephemeral-disk", "maxPods", "csi-driver"} {
		keys = append(keys, autoscaler.CapacityPrefix+suffix)
	}
	return rules.System{Component: component, Keys: keys, Rules: []rules.Rule{
		fieldTypes, defaultReplicas,
		notInRelease, featureGate, negativeReplicas, classLookup, workerClassExists, exclusion, classUpdate,
		shrink, undoesAutoscaler, badBounds, outsideBounds, misplacedBounds, scaleFromZero, gpuCapacity, templateGap, acceleratorLabel,
		ignoredGroup, sizeOwner, templateNode,
	}}
}

func decide(outcome rules.Outcome, field, fix, format string, args ...any) rules.Decision {
	return rules.Decision{Outcome: outcome, Field: field, Summary: fmt.Sprintf(format, args...), Fix: fix}
}
