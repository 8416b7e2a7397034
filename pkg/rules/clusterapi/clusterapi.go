// Package clusterapi models how Cluster API admits clusters and worker groups, and
// who then owns a group's size: its author or the cluster autoscaler.
package clusterapi

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

var (
	clusterKind = schema.GroupKind{Group: nodegroup.APIGroup, Kind: "Cluster"}
	classKind   = schema.GroupKind{Group: nodegroup.APIGroup, Kind: "ClusterClass"}

	onClusters = []schema.GroupKind{clusterKind}
	// withWorkers are the kinds that describe worker groups.
	withWorkers = append([]schema.GroupKind{clusterKind}, nodegroup.Kinds...)
	allKinds    = append([]schema.GroupKind{classKind}, withWorkers...)
)

// System returns the rules.
func System() rules.System {
	keys := []string{nodegroup.MinKey, nodegroup.MaxKey, nodegroup.GPUCountKey, nodegroup.GPUTypeKey, nodegroup.DriverKey, nodegroup.LabelsKey, nodegroup.TaintsKey}
	for _, suffix := range []string{"cpu", "memory", "ephemeral-disk", "maxPods", "csi-driver"} {
		keys = append(keys, nodegroup.CapacityPrefix+suffix)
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
