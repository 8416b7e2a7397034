package fluid

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const cachedDatasetsKey = "fluid.io/dataset-num"

var noCache = corev1.NodeSelectorRequirement{Key: cachedDatasetsKey, Operator: corev1.NodeSelectorOpDoesNotExist}

// requirement is one term that a plugin requires for one dataset.
type requirement struct {
	rule  string
	mount *mount
	term  corev1.NodeSelectorTerm
	// meaning is what a node then has.
	meaning string
}

func schedLabel(claim string) string { return "fluid.io/dataset." + claim + ".sched" }

func termOf(expressions ...corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: expressions}
}

func (c *call) avoidCacheNodes() next {
	if len(c.mounts) == 0 {
		c.prefer(100, rules.Addition{Requirement: noCache, Meaning: "no cache of any dataset", Cause: "the pod mounting no dataset"})
		c.decide(ruleAvoidCache, rules.Decision{
			Outcome: rules.Changed, Field: affinityField,
			Summary: "The pod mounts no dataset, so it is made to prefer nodes that hold no cache.",
		})
	}
	return stop
}

func (c *call) prefer(weight int64, addition rules.Addition) {
	term := map[string]any{"weight": weight, "preference": terms.WriteTerm(termOf(addition.Requirement))}
	c.set(rules.PreferredTermsField, append(slices.Clip(fieldpath.List(c.pod, rules.PreferredTermsField)), term))
	addition.Part, addition.By = rules.PreferredAffinity, c.webhook()
	c.additions = append(c.additions, addition)
}

// require merges one plugin's terms in one step.
func (c *call) require(all []requirement) next {
	var added []corev1.NodeSelectorTerm
	for _, r := range all {
		added = append(added, r.term)
		for _, expression := range r.term.MatchExpressions {
			c.additions = append(c.additions, c.additionFor(r, expression))
		}
	}
	c.requirements = append(c.requirements, all...)
	own := terms.Read(fieldpath.Get(c.pod, rules.RequiredTermsField))
	switch {
	case len(added) == 0:
	case len(own) == 0:
		c.set(rules.RequiredTermsField, terms.Write(added))
	case (len(own) == 1 && len(added) == 1) || !c.pass.Has(crossesTerms):
		c.set(fieldpath.Index(rules.RequiredTermsField, 0), terms.WriteTerm(extendFirst(own, added)[0]))
	case len(own)*len(added) > rules.MaxTerms:
		c.decide(all[0].rule, rules.Decision{
			Outcome: rules.Unknown, Field: rules.RequiredTermsField,
			Summary: fmt.Sprintf("Fluid would give the pod %d required terms, and the limit of what is checked is %d.", len(own)*len(added), rules.MaxTerms),
			Fix:     "Use fewer terms of your own, or require fewer datasets.",
		})
		return stop
	default:
		c.set(rules.RequiredTermsField, terms.Write(crossProduct(own, added)))
	}
	return goOn
}

func (c *call) additionFor(r requirement, expression corev1.NodeSelectorRequirement) rules.Addition {
	addition := rules.Addition{Part: rules.RequiredAffinity, Requirement: expression, By: c.webhook()}
	if len(r.term.MatchExpressions) == 1 {
		addition.Meaning = r.meaning
	}
	if r.rule == ruleRequireFuse {
		action, edits := c.withoutFluid()
		addition.Cause = "the fuse selector of " + r.mount.runtimeRef().String()
		addition.AdminFix = "widen " + addition.Cause
		// Without the webhook the pod is placed, but its mount still needs the FUSE client.
		if expression.Key == r.mount.key(c.pass, cacheKeyPrefix) {
			addition.Remedies = []rules.Remedy{{Action: action, Edits: edits}}
		}
		return addition
	}
	label := schedLabel(r.mount.claim)
	addition.Cause = "the label " + label + "=required"
	addition.Remedies = []rules.Remedy{{Action: "remove the label " + label + " from", Edits: []rules.Edit{{Field: rules.LabelField(label)}}}}
	addition.AdminFix = "run cache workers of dataset " + r.mount.ref.Name + " on those nodes"
	return addition
}

func (c *call) fuseRequirement(m *mount) (requirement, bool) {
	r := requirement{rule: ruleRequireFuse, mount: m}
	if m.engine.hadGlobalSwitch && !fieldpath.Bool(m.runtime.Object, "spec.fuse.global") && !c.pass.Has(fuseAlwaysGlobal) {
		r.term, r.meaning = termOf(terms.In(m.key(c.pass, cacheKeyPrefix), "true")), cacheMeaning(m)
	} else if m.engine.fuseSelector != "" {
		selector := fieldpath.Strings(m.runtime.Object, m.engine.fuseSelector)
		for _, key := range slices.Sorted(maps.Keys(selector)) {
			r.term.MatchExpressions = append(r.term.MatchExpressions, terms.In(key, selector[key]))
		}
	}
	return r, !terms.Empty(r.term)
}

func (c *call) requireFuse() next {
	var all []requirement
	for _, m := range c.mounts {
		if r, needed := c.fuseRequirement(m); needed {
			all = append(all, r)
			c.decide(ruleRequireFuse, rules.Decision{
				Outcome: rules.Changed, Field: affinityField,
				Summary: fmt.Sprintf("The pod is required to run where the FUSE client of dataset %s may start: %s.", m.ref.Name, terms.DescribeTerm(r.term)),
				Because: []rules.Evidence{rules.Fact(m.runtimeRef(), "confines its FUSE client to those nodes")},
			})
		}
	}
	return c.require(all)
}

func cacheMeaning(m *mount) string { return "a cache of dataset " + m.ref.Name }

// tierMatch is one expression that a dataset yields for one tier.
type tierMatch struct {
	tier       string
	expression corev1.NodeSelectorRequirement
	meaning    string
}

func (c *call) tierMatches(m *mount, listed func(tier string) bool) (matches []tierMatch) {
	if listed(nodeTier) {
		matches = append(matches, tierMatch{nodeTier, terms.In(m.key(c.pass, cacheKeyPrefix), "true"), cacheMeaning(m)})
	}
	if listed(fuseTier) {
		matches = append(matches, tierMatch{fuseTier, terms.In(m.key(c.pass, fuseKeyPrefix), "true"), "a FUSE client of dataset " + m.ref.Name})
	}
	if m.runtime == nil {
		return matches
	}
	for _, term := range terms.Read(fieldpath.Get(m.runtime.Object, "status.cacheAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms")) {
		for _, expression := range term.MatchExpressions {
			if listed(expression.Key) {
				matches = append(matches, tierMatch{tier: expression.Key, expression: expression})
			}
		}
	}
	return matches
}

func (c *call) isRequired(m *mount) bool { return c.labels[schedLabel(m.claim)] == "required" }

func (c *call) addCacheAffinity() next {
	if c.cancelled() {
		return goOn
	}
	var all []requirement
	for _, m := range c.mounts {
		if c.isRequired(m) {
			all = append(all, c.requireCache(m)...)
		} else {
			c.preferCache(m)
		}
	}
	return c.require(all)
}

func (c *call) requireCache(m *mount) (all []requirement) {
	label := schedLabel(m.claim)
	matches := c.tierMatches(m, func(tier string) bool { return slices.Contains(c.profile.required, tier) })
	if len(matches) == 0 {
		c.decide(ruleSchedLabel, rules.Decision{
			Outcome: rules.Warn, Field: rules.LabelField(label),
			Summary: fmt.Sprintf("Dataset %s is required, but gets no affinity at all: none of the profile's required tiers applies to it.", m.ref.Name),
			Fix:     fmt.Sprintf("Remove the label %s to get the preferences, or ask an administrator to add %s to the required tiers in %s.", label, nodeTier, c.profile.ref),
		})
		return nil
	}
	for _, match := range matches {
		all = append(all, requirement{rule: ruleCacheAffinity, mount: m, term: termOf(match.expression), meaning: match.meaning})
		c.checkKey(m, match)
	}
	c.decide(ruleCacheAffinity, rules.Decision{
		Outcome: rules.Changed, Field: affinityField,
		Summary: fmt.Sprintf("The label %s=required ties the pod to the cache of dataset %s.", label, m.ref.Name),
	})
	if m.engine.name == thin && matches[0].tier == nodeTier {
		c.decide(ruleNoCacheNodes, rules.Decision{
			Outcome: rules.Warn, Field: rules.LabelField(label), Edits: []rules.Edit{{Field: rules.LabelField(label)}},
			Summary: fmt.Sprintf("No node will ever have %s: dataset %s has a ThinRuntime, as a reference dataset does, and that labels no nodes.", matches[0].expression.Key, m.ref.Name),
			Fix:     fmt.Sprintf("Remove the label %s from %s.", label, c.podInGit()),
		})
	}
	return all
}

func (c *call) preferCache(m *mount) {
	matches := c.tierMatches(m, func(tier string) bool { _, listed := c.profile.preferred[tier]; return listed })
	for _, match := range matches {
		weight := c.profile.preferred[match.tier]
		c.prefer(weight, rules.Addition{Requirement: match.expression, Meaning: match.meaning, Cause: "the claim " + m.claim})
		c.checkKey(m, match)
		if weight < 1 || weight > 100 {
			c.decide(ruleProfile, rules.Decision{
				Outcome: rules.Deny, Field: rules.PreferredTermsField,
				Summary: fmt.Sprintf("The API server refuses the pod, because Fluid gives it a preference of weight %d for the tier %s.", weight, match.tier),
				Fix:     fmt.Sprintf("Ask an administrator to give that tier a weight from 1 to 100 in %s, and to restart the webhook.", c.profile.ref),
			})
		}
	}
	if len(matches) == 0 {
		c.decide(ruleCacheAffinity, rules.Decision{Outcome: rules.Note, Summary: fmt.Sprintf("Dataset %s gets no affinity: none of the profile's preferred tiers applies to it.", m.ref.Name)})
		return
	}
	decision := rules.Decision{
		Outcome: rules.Changed, Field: affinityField,
		Summary: fmt.Sprintf("The pod is made to prefer the cache of dataset %s, but may run elsewhere. The label %s=required would insist on it.", m.ref.Name, schedLabel(m.claim)),
	}
	if fieldpath.Get(m.dataset.Object, "spec.nodeAffinity") != nil {
		decision.Because = []rules.Evidence{rules.Fact(m.ref, "has a nodeAffinity, which places its cache workers and not this pod")}
	}
	c.decide(ruleCacheAffinity, decision)
}

// checkKey covers the releases that use a long key as it is.
func (c *call) checkKey(m *mount, match tierMatch) {
	if key := match.expression.Key; len(key) > longestKey && !c.pass.Has(shortensKeys) && len(validation.IsQualifiedName(key)) > 0 {
		c.decide(ruleCacheAffinity, rules.Decision{
			Outcome: rules.Deny, Field: affinityField,
			Summary: fmt.Sprintf("The API server refuses the pod, because the node key of dataset %s is too long for a label.", m.ref.Name),
			Fix:     "Give the Dataset a shorter name, or upgrade Fluid to v1.0.5 or later.",
		})
	}
}
