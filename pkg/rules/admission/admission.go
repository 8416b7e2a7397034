// Package admission words what the API server's own validation and admission plugins do to an object.
package admission

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var pods = []schema.GroupKind{kinds.Pod}

var (
	resourceRead = rules.Read{Kind: kinds.Pod, Fields: []string{
		"spec.containers[*].name", "spec.containers[*].resources", "spec.initContainers[*].name", "spec.initContainers[*].resources",
		"spec.initContainers[*].restartPolicy", "spec.resources", "spec.overhead",
	}}
	limitRangeRead   = rules.Read{Kind: kinds.LimitRange, Fields: []string{"spec.limits"}}
	runtimeClassRead = rules.Read{Kind: kinds.RuntimeClass, Fields: []string{"overhead", "scheduling"}}
	priorityReads    = []rules.Read{{Kind: kinds.PriorityClass, Fields: []string{"value", "preemptionPolicy", "globalDefault"}}}
)

// System returns the rules.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{invalidResources, limitRange, runtimeClass, priorityClass, resourceQuota}}
}
