package demand

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type partsKey struct{}

// Parts returns the owners between a stored workload and its pods. It leaves out those below
// another workload, which answers for them. The kinds that are modelled come first.
func Parts(pass *rules.Pass) []*unstructured.Unstructured {
	return rules.Once(pass, partsKey{}, func() []*unstructured.Unstructured {
		var described, others []*unstructured.Unstructured
		for _, kind := range partKinds(pass) {
			owned, _ := pass.Owned(pass.Object, kind)
			for _, part := range owned {
				switch {
				case belowWorkload(pass, part):
				case pass.KindOf(part).PodSets != nil:
					described = append(described, part)
				default:
					others = append(others, part)
				}
			}
		}
		return append(described, others...)
	})
}

func partKinds(pass *rules.Pass) []schema.GroupKind {
	kind := pass.KindOf(pass.Object)
	if !kind.Unmodelled {
		return slices.DeleteFunc(slices.Clone(kind.Between), func(between schema.GroupKind) bool { return between == kinds.Pod })
	}
	var all []schema.GroupKind
	for _, system := range pass.Systems() {
		all = append(all, workloads.KindsOf(system.PodSets)...)
	}
	return all
}

func belowWorkload(pass *rules.Pass, part *unstructured.Unstructured) bool {
	subject := cluster.RefOf(pass.Object)
	for _, owner := range pass.Cluster.Owners(part) {
		ref := cluster.RefOf(owner)
		// A leader's StatefulSet knows nothing of the one that the leader owns.
		if ref == subject || (ref.Kind == kinds.Pod && pass.Kind == kinds.LeaderWorkerSet) {
			return false
		}
		if pass.KindOf(owner).PodSets != nil {
			return true
		}
	}
	return false
}
