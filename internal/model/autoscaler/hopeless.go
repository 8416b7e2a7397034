package autoscaler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// cacheLabels start the labels that Fluid puts on a node once a cache worker runs there.
const cacheLabels = "fluid.io/"

// NeedsCache reports whether a constraint asks for a label of a cache, which a new node never has.
func NeedsCache(constraint scheduler.Constraint) bool {
	return requires(constraint, func(e corev1.NodeSelectorRequirement) bool {
		return strings.HasPrefix(e.Key, cacheLabels) && (e.Operator == corev1.NodeSelectorOpIn || e.Operator == corev1.NodeSelectorOpExists)
	})
}

func namesNodes(constraint scheduler.Constraint) bool {
	return scheduler.Is[*scheduler.NodeName](constraint) || requires(constraint, func(e corev1.NodeSelectorRequirement) bool {
		return (e.Key == corev1.LabelHostname || e.Key == "metadata.name") && e.Operator == corev1.NodeSelectorOpIn
	})
}

// requires reports whether each way to meet a constraint has a requirement of some sort.
func requires(constraint scheduler.Constraint, ofSort func(corev1.NodeSelectorRequirement) bool) bool {
	alternatives := scheduler.Alternatives(constraint)
	return len(alternatives) > 0 && !slices.ContainsFunc(alternatives, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), ofSort)
	})
}

// BeyondNewNodes returns a constraint that no new node passes, whatever it is like, or nil.
func BeyondNewNodes(found *scheduler.Evaluation) scheduler.Constraint {
	for _, constraint := range found.Constraints {
		failsEverywhere := len(found.Fitting) == 0 && len(found.Rejected) > 0 &&
			!slices.ContainsFunc(found.Rejected, func(r *scheduler.Rejection) bool { return !r.Fails(constraint) })
		hopeless := namesNodes(constraint) || NeedsCache(constraint)
		switch c := constraint.(type) {
		case *scheduler.Unusable:
			hopeless = true
		case *scheduler.SoleUser:
			hopeless = failsEverywhere
		case *scheduler.Affinity:
			hopeless = !c.Anywhere() && (failsEverywhere || c.TopologyKey == corev1.LabelHostname)
		}
		if hopeless {
			return constraint
		}
	}
	return nil
}
