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
	limitRangeRead = rules.Read{Kind: kinds.LimitRange, Fields: []string{"spec.limits"}}
)

// Versions returns the rule on API versions. It comes before all others, to which a removed version is merely unknown.
func Versions() rules.System { return rules.System{Rules: []rules.Rule{apiVersion}} }

// System returns the rules, in the order in which the server would refuse an object.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{
		namespace, serviceAccount, priorityClass, toleration, runtimeClass,
		objectName, validation, limitRange, podSecurity, resourceQuota, workloadQuota, references, adminAccess,
	}}
}
