package workload

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var podBasics = rules.Rule{
	ID:    "workload/invalid-pod",
	Stage: rules.Validate,
	Kinds: []schema.GroupKind{kinds.Pod},
	Reads: []rules.Read{{Kind: kinds.Pod, Fields: []string{"spec.affinity", "spec.containers[*].name"}}},
	Doc: "The API server refuses a pod without containers, or with a malformed node affinity. " +
		"This is a small part of its validation of pods.",
	Run: checkPod,
}

func checkPod(pass *rules.Pass) (decisions []rules.Decision) {
	if containers, _ := pass.Get("spec.containers").([]any); len(containers) == 0 {
		decisions = append(decisions, rules.Decision{
			Outcome: rules.Deny, Field: "spec.containers", Summary: "The pod has no container.", Fix: "Add one, or check the indentation of containers.",
		})
	}
	const required = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"
	all := terms.Read(pass.Get(rules.RequiredTermsField))
	if len(all) == 0 && pass.Get(required) != nil {
		decisions = append(decisions, rules.Decision{
			Outcome: rules.Deny, Field: rules.RequiredTermsField,
			Summary: "The required node affinity has no term.", Fix: "Add a term, or remove the required node affinity.",
			Edits: []rules.Edit{{Field: required}},
		})
	}
	for i, term := range all {
		for j, expression := range term.MatchExpressions {
			// Who adds an expression answers for it.
			if _, added := pass.Result.AdditionOf(expression); added {
				continue
			}
			if fault, fix := malformed(expression); fault != "" {
				decisions = append(decisions, rules.Decision{
					Outcome: rules.Deny, Field: fieldpath.Index(fieldpath.Index(rules.RequiredTermsField, i)+".matchExpressions", j),
					Summary: fmt.Sprintf("The node affinity on %s %s.", expression.Key, fault), Fix: fix,
				})
			}
		}
	}
	return decisions
}

func malformed(e corev1.NodeSelectorRequirement) (fault, fix string) {
	switch e.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if len(e.Values) == 0 {
			return "has no values", "List at least one value."
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(e.Values) > 0 {
			return "has values beside the operator " + string(e.Operator), "Remove the values, or use In."
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if len(e.Values) != 1 {
			return "needs exactly one value for the operator " + string(e.Operator), "Give one integer, in quotes."
		}
	default:
		return fmt.Sprintf("has the unknown operator %q", e.Operator), "Use In, NotIn, Exists, DoesNotExist, Gt or Lt."
	}
	if len(validation.IsQualifiedName(e.Key)) > 0 {
		return "is not on a valid label key", "Use an optional DNS prefix and a name of at most 63 characters."
	}
	return "", ""
}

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
		refused := slices.ContainsFunc(clash, func(e corev1.NodeSelectorRequirement) bool { fault, _ := malformed(e); return fault != "" })
		if refused || (clash == nil && !terms.Empty(term)) {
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
