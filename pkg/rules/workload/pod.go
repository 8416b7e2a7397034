package workload

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var impossibleTerm = rules.Rule{
	ID:    "workload/impossible-term",
	Stage: rules.Validate,
	Kinds: []schema.GroupKind{kinds.Pod},
	Reads: []rules.Read{{Kind: kinds.Pod, Fields: []string{"spec.affinity", "spec.nodeSelector"}}},
	Doc: "A required node affinity term can match no node, whatever its labels. " +
		"It is empty, contradicts itself, or contradicts the nodeSelector.",
	Run: checkTerms,
}

func checkTerms(pass *rules.Pass) (decisions []rules.Decision) {
	all := terms.Read(pass.Get(rules.RequiredTermsField))
	if len(all) == 0 {
		return nil
	}
	selector := fieldpath.Strings(pass.Object.Object, "spec.nodeSelector")
	var selected []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		selected = append(selected, terms.In(key, selector[key]))
	}
	for i, term := range all {
		clash := terms.Contradiction(slices.Concat(term.MatchExpressions, selected))
		if slices.ContainsFunc(clash, malformed) || (clash == nil && !terms.Empty(term)) {
			continue
		}
		decision := rules.Decision{Outcome: rules.Warn, Field: fieldpath.Index(rules.RequiredTermsField, i)}
		decision.Summary, decision.Fix = whyImpossible(pass, clash)
		decision.Summary = fmt.Sprintf("Required term %d can never match: %s.", i+1, decision.Summary)
		decisions = append(decisions, decision)
	}
	if len(decisions) == len(all) && pass.Operation != rules.Stored {
		decisions[0].Headline = "can never be scheduled: no node can match its required node affinity"
	}
	return decisions
}

// malformed is true of an expression that the server's validation refuses, and that so needs no warning.
func malformed(e corev1.NodeSelectorRequirement) bool {
	switch e.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		return len(e.Values) == 0
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		return len(e.Values) > 0
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		return len(e.Values) != 1
	}
	return true
}

func whyImpossible(pass *rules.Pass, clash []corev1.NodeSelectorRequirement) (why, fix string) {
	if clash == nil {
		return "it is empty, and an empty term matches no node", "Remove the term, or give it an expression."
	}
	fix = "Keep one of these requirements, or put the alternatives into one expression's values."
	var parts []string
	for _, expression := range clash {
		part := terms.Describe(expression)
		if addition, added := pass.Result.AdditionOf(expression); added {
			part += " (added by " + addition.By + ")"
			if len(addition.Remedies) > 0 {
				fix = fmt.Sprintf("Change your own requirement, or %s %s.", addition.Remedies[0].Action, pass.Author())
			}
		}
		parts = append(parts, part)
	}
	if len(clash) == 1 {
		return parts[0] + " compares with something that is no integer", "Give a decimal integer."
	}
	return "no node has " + phrase.And(parts) + " at once", fix
}
