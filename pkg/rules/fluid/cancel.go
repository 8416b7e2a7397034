package fluid

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// cancelled reports whether a tier's key in the pod switches cache affinity off.
func (c *call) cancelled() bool {
	key, field := c.findTierKey()
	if key == "" {
		return false
	}
	var names []string
	var cacheTerm corev1.NodeSelectorTerm
	for _, m := range c.mounts {
		names = append(names, m.ref.Name)
		cacheTerm.MatchExpressions = append(cacheTerm.MatchExpressions, terms.In(m.key(c.pass, cacheKeyPrefix), "true"))
	}
	source, fix := "the pod selects on "+key, fmt.Sprintf("Remove %s from %s, or write the cache's term yourself: %s.", key, c.podInGit(), terms.DescribeTerm(cacheTerm))
	for _, addition := range slices.Concat(c.pass.Result.Additions, c.additions) {
		if addition.Requirement.Key == key && addition.Part != rules.Toleration {
			source = fmt.Sprintf("%s is in the pod, from %s", key, cmp.Or(addition.Cause, addition.By))
			fix = fmt.Sprintf("Write the cache's term yourself in %s: %s.", c.podInGit(), terms.DescribeTerm(cacheTerm))
		}
	}
	lost := "adds no cache affinity"
	if slices.ContainsFunc(c.mounts, c.isRequired) {
		lost += ", not even the required one,"
	}
	decision := rules.Decision{
		Outcome: rules.Warn, Field: field, Fix: fix,
		Summary: fmt.Sprintf("Fluid %s for %s %s, because %s, which is one of its tiers.", lost, phrase.Plural(len(names), "dataset", "datasets"), phrase.And(names), source),
	}
	if !slices.ContainsFunc(c.mounts, c.lacksOwnCacheTerm) {
		decision.Outcome, decision.Fix = rules.Note, ""
		decision.Summary += " The pod has its own cache affinity."
	}
	c.decide(ruleCancelled, decision)
	return true
}

// lacksOwnCacheTerm reports whether the author has not asked for the cache nodes as firmly as the sched label does.
func (c *call) lacksOwnCacheTerm(m *mount) bool {
	key := m.key(c.pass, cacheKeyPrefix)
	asks := func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return terms.Equal(e, terms.In(key, "true")) || (e.Key == key && e.Operator == corev1.NodeSelectorOpExists)
		})
	}
	own := requiredTerms(c.written)
	open := len(own) == 0 || slices.ContainsFunc(own, func(term corev1.NodeSelectorTerm) bool { return !asks(term) })
	if !open || fieldpath.Strings(c.written, "spec.nodeSelector")[key] == "true" {
		return false
	}
	return c.isRequired(m) || !slices.ContainsFunc(preferredTerms(c.written), asks)
}

func (c *call) findTierKey() (key, field string) {
	for _, list := range []struct{ field, term string }{{rules.PreferredTermsField, "preference"}, {rules.RequiredTermsField, ""}} {
		for i, term := range fieldpath.List(c.pod, list.field) {
			for j, expression := range fieldpath.List(term, fieldpath.Child(list.term, "matchExpressions")) {
				if key := fieldpath.String(expression, "key"); c.profile.isTier(key) {
					return key, fieldpath.Index(fieldpath.Child(fieldpath.Index(list.field, i), list.term)+".matchExpressions", j)
				}
			}
		}
	}
	// Upstream returns before it looks at the selector of a pod whose node affinity requires nothing.
	if affinity := fieldpath.Map(c.pod, affinityField); affinity != nil && affinity["requiredDuringSchedulingIgnoredDuringExecution"] == nil {
		return "", ""
	}
	for _, key := range slices.Sorted(maps.Keys(fieldpath.Map(c.pod, "spec.nodeSelector"))) {
		if c.profile.isTier(key) {
			return key, fieldpath.Key("spec.nodeSelector", key)
		}
	}
	return "", ""
}
