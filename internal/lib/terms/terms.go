// Package terms reads node affinity terms, and writes them as formulas that people can read.
package terms

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// In returns the expression key=value.
func In(key, value string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

// Equal reports whether two expressions are the same.
func Equal(a, b corev1.NodeSelectorRequirement) bool {
	return a.Key == b.Key && a.Operator == b.Operator && slices.Equal(a.Values, b.Values)
}

// Empty reports whether a term has no requirement, and so matches no node.
func Empty(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions)+len(term.MatchFields) == 0
}

// Read returns the terms of a decoded list.
func Read(list any) []corev1.NodeSelectorTerm {
	items, _ := list.([]any)
	read := make([]corev1.NodeSelectorTerm, len(items))
	for i, item := range items {
		read[i] = ReadTerm(item)
	}
	return read
}

// ReadTerm returns one decoded term.
func ReadTerm(item any) corev1.NodeSelectorTerm {
	fields, _ := item.(map[string]any)
	return corev1.NodeSelectorTerm{MatchExpressions: readExpressions(fields["matchExpressions"]), MatchFields: readExpressions(fields["matchFields"])}
}

func readExpressions(list any) (read []corev1.NodeSelectorRequirement) {
	items, _ := list.([]any)
	for _, item := range items {
		expression := corev1.NodeSelectorRequirement{Key: fieldpath.String(item, "key"), Operator: corev1.NodeSelectorOperator(fieldpath.String(item, "operator"))}
		for _, value := range fieldpath.List(item, "values") {
			text, _ := value.(string)
			expression.Values = append(expression.Values, text)
		}
		read = append(read, expression)
	}
	return read
}

// Write is the reverse of Read.
func Write(all []corev1.NodeSelectorTerm) []any {
	written := make([]any, len(all))
	for i, term := range all {
		written[i] = WriteTerm(term)
	}
	return written
}

// WriteTerm is the reverse of ReadTerm. It leaves empty lists out.
func WriteTerm(term corev1.NodeSelectorTerm) map[string]any {
	written := map[string]any{}
	if len(term.MatchExpressions) > 0 {
		written["matchExpressions"] = writeExpressions(term.MatchExpressions)
	}
	if len(term.MatchFields) > 0 {
		written["matchFields"] = writeExpressions(term.MatchFields)
	}
	return written
}

func writeExpressions(expressions []corev1.NodeSelectorRequirement) []any {
	written := make([]any, len(expressions))
	for i, expression := range expressions {
		item := map[string]any{"key": expression.Key, "operator": string(expression.Operator)}
		if len(expression.Values) > 0 {
			values := make([]any, len(expression.Values))
			for j, value := range expression.Values {
				values[j] = value
			}
			item["values"] = values
		}
		written[i] = item
	}
	return written
}

// Describe gives "zone=a", "zone in (a, b)", "has gpu", "memory > 40" and so on.
func Describe(e corev1.NodeSelectorRequirement) string {
	values := strings.Join(e.Values, ", ")
	switch single := len(e.Values) == 1; {
	case e.Operator == corev1.NodeSelectorOpIn && single:
		return e.Key + "=" + values
	case e.Operator == corev1.NodeSelectorOpIn:
		return e.Key + " in (" + values + ")"
	case e.Operator == corev1.NodeSelectorOpNotIn && single:
		return e.Key + "!=" + values
	case e.Operator == corev1.NodeSelectorOpNotIn:
		return e.Key + " not in (" + values + ")"
	case e.Operator == corev1.NodeSelectorOpExists:
		return "has " + e.Key
	case e.Operator == corev1.NodeSelectorOpDoesNotExist:
		return "lacks " + e.Key
	case e.Operator == corev1.NodeSelectorOpGt:
		return e.Key + " > " + values
	case e.Operator == corev1.NodeSelectorOpLt:
		return e.Key + " < " + values
	}
	return e.Key + " " + string(e.Operator) + " (" + values + ")"
}

// DescribeTerm joins a term's expressions with AND.
func DescribeTerm(term corev1.NodeSelectorTerm) string {
	if Empty(term) {
		return "no node (an empty term)"
	}
	var parts []string
	for _, expression := range slices.Concat(term.MatchExpressions, term.MatchFields) {
		parts = append(parts, Describe(expression))
	}
	return strings.Join(parts, " AND ")
}

// Contradiction returns expressions on one key that no node can meet together, or nil.
func Contradiction(expressions []corev1.NodeSelectorRequirement) []corev1.NodeSelectorRequirement {
	byKey := map[string][]corev1.NodeSelectorRequirement{}
	for _, expression := range expressions {
		byKey[expression.Key] = append(byKey[expression.Key], expression)
	}
	for _, expression := range expressions {
		if same := byKey[expression.Key]; same != nil && !satisfiable(same) {
			return same
		}
		delete(byKey, expression.Key)
	}
	return nil
}

// satisfiable tries every label value that could make a difference: none, those named, and their neighbours.
func satisfiable(same []corev1.NodeSelectorRequirement) bool {
	if all(same, func(e corev1.NodeSelectorRequirement) bool {
		return e.Operator == corev1.NodeSelectorOpNotIn || e.Operator == corev1.NodeSelectorOpDoesNotExist
	}) {
		return true
	}
	candidates := []string{"any other value"}
	for _, expression := range same {
		for _, value := range expression.Values {
			candidates = append(candidates, value)
			if n, err := strconv.ParseInt(value, 10, 64); err == nil {
				candidates = append(candidates, strconv.FormatInt(n+1, 10), strconv.FormatInt(n-1, 10))
			}
		}
	}
	return slices.ContainsFunc(candidates, func(value string) bool {
		return all(same, func(e corev1.NodeSelectorRequirement) bool { return accepts(e, value) })
	})
}

func all(expressions []corev1.NodeSelectorRequirement, holds func(corev1.NodeSelectorRequirement) bool) bool {
	return !slices.ContainsFunc(expressions, func(e corev1.NodeSelectorRequirement) bool { return !holds(e) })
}

func accepts(e corev1.NodeSelectorRequirement, value string) bool {
	switch e.Operator {
	case corev1.NodeSelectorOpIn:
		return slices.Contains(e.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !slices.Contains(e.Values, value)
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		n, err := strconv.ParseInt(value, 10, 64)
		bound, boundErr := strconv.ParseInt(strings.Join(e.Values, ","), 10, 64)
		return err == nil && boundErr == nil && n != bound && (n > bound) == (e.Operator == corev1.NodeSelectorOpGt)
	default:
		return e.Operator != corev1.NodeSelectorOpDoesNotExist
	}
}

// PodAffinity returns the required terms that draw a pod to others.
func PodAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		return a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// PodAntiAffinity returns the required terms that keep a pod from others.
func PodAntiAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}
