// Package kuberay models who runs a Ray object, and which pods the KubeRay operator makes for it.
package kuberay

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

const (
	group        = "ray.io"
	operatorRepo = "kuberay/operator"

	// The two values of managedBy.
	byOperator   = "ray.io/kuberay-operator"
	byMultiKueue = "kueue.x-k8s.io/multikueue"
)

var component = &rules.Component{
	Name: "kuberay", Title: "KubeRay",
	Releases: []string{"v1.2.0", "v1.2.2", "v1.3.2", "v1.5.2", "v1.6.2", "v1.7.0"},
	Detect:   operator.DetectByImage(operatorRepo),
	Groups:   []string{group},
}

var (
	hasManagedBy        = &rules.Trait{Component: component, About: "RayClusters and RayJobs have managedBy", From: "v1.3.0"}
	serviceHasManagedBy = &rules.Trait{Component: component, About: "a RayService has its own managedBy", From: "v1.6.0"}
	hasCronJobs         = &rules.Trait{Component: component, About: "the kind RayCronJob exists", From: "v1.6.0"}
	alphaDeprecated     = &rules.Trait{Component: component, About: "ray.io/v1alpha1 is deprecated", From: "v1.7.0"}
	checksBasics        = &rules.Trait{Component: component, About: "the operator refuses bad names and options", From: "v1.5.0"}
	checksGroups        = &rules.Trait{Component: component, About: "the operator refuses groups that contradict themselves", From: "v1.7.0"}
	recreatesPods       = &rules.Trait{Component: component, About: "a RayCluster has an upgradeStrategy", From: "v1.6.0"}
)

var (
	rayCluster = schema.GroupKind{Group: group, Kind: "RayCluster"}
	rayJob     = schema.GroupKind{Group: group, Kind: "RayJob"}
	rayService = schema.GroupKind{Group: group, Kind: "RayService"}
	rayCronJob = schema.GroupKind{Group: group, Kind: "RayCronJob"}
	allKinds   = []schema.GroupKind{rayCluster, rayJob, rayService, rayCronJob}
)

// layout says where a kind keeps the spec that is reconciled, and the spec of its Ray cluster.
type layout struct {
	own, cluster string
	submits      bool
	// longestName is the operator's limit, or 0 if none is known.
	longestName int
}

var layouts = map[schema.GroupKind]layout{
	rayCluster: {own: "spec", cluster: "spec", longestName: 53},
	rayJob:     {own: "spec", cluster: "spec.rayClusterSpec", submits: true, longestName: 47},
	rayService: {own: "spec", cluster: "spec.rayClusterConfig", longestName: 47},
	rayCronJob: {own: "spec.jobTemplate", cluster: "spec.jobTemplate.rayClusterSpec", submits: true},
}

// managedByFields returns the object's own field, then that of an embedded cluster spec.
func (l layout) managedByFields() []string {
	return slices.Compact([]string{l.own + ".managedBy", l.cluster + ".managedBy"})
}

// System returns the rules.
func System() rules.System {
	return rules.System{
		Component: component, PodSets: table(),
		Keys: []string{clusterLabel, nodeTypeLabel, groupLabel},
		Rules: []rules.Rule{
			fieldTypes, dropNull, apiVersion, managedByUnknown, managedByValue, managedByImmutable, managedByHandover,
			autoscaledSize, reconciler, cronGate, refused, staleTemplate, derivePods, secondCluster,
		},
	}
}
