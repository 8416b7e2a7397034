package fluid

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

// Both merges take a pod's own required terms, of which there is at least one, and a plugin's new ones.

// extendFirst ANDs all new expressions into the first term, and leaves the others as they are.
func extendFirst(own, added []corev1.NodeSelectorTerm) []corev1.NodeSelectorTerm {
	merged := slices.Clone(own)
	for _, term := range added {
		merged[0].MatchExpressions = slices.Concat(merged[0].MatchExpressions, term.MatchExpressions)
	}
	return merged
}

// crossProduct pairs each of the pod's terms that is not empty with each new one.
func crossProduct(own, added []corev1.NodeSelectorTerm) (merged []corev1.NodeSelectorTerm) {
	for _, term := range own {
		if terms.Empty(term) {
			continue
		}
		for _, other := range added {
			merged = append(merged, corev1.NodeSelectorTerm{
				MatchExpressions: slices.Concat(term.MatchExpressions, other.MatchExpressions), MatchFields: term.MatchFields,
			})
		}
	}
	if merged == nil {
		return added
	}
	return merged
}
