// Package workload models what Kubernetes and the common workload controllers do
// with an object: check its shape, and make pods from its templates.
package workload

import (
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// System returns the rules.
func System() rules.System {
	return rules.System{
		PodSets: workloads.Table,
		Rules: []rules.Rule{
			fieldTypes, jobDefaults, unknownFields, impossibleTerm, nameLength, controllerFaults, derivePods, otherKind,
		},
	}
}
