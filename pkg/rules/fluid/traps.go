package fluid

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func (c *call) schedLabels() (labels []string) {
	for key := range c.labels {
		if strings.HasPrefix(key, "fluid.io/dataset.") && strings.HasSuffix(key, ".sched") {
			labels = append(labels, key)
		}
	}
	slices.Sort(labels)
	return labels
}

func (c *call) warnOfSchedLabels() {
	for _, label := range c.schedLabels() {
		field, value := rules.LabelField(label), c.labels[label]
		decision := rules.Decision{Outcome: rules.Warn, Field: field, Fix: "Remove the label.", Edits: []rules.Edit{{Field: field}}}
		byClaim := slices.IndexFunc(c.mounts, func(m *mount) bool { return schedLabel(m.claim) == label })
		byDataset := slices.IndexFunc(c.mounts, func(m *mount) bool { return schedLabel(m.ref.Name) == label })
		switch {
		case !slices.Contains(c.profile.chain(c.serverless(), true), pluginCache):
			decision.Summary = fmt.Sprintf("The label %s does nothing: Fluid's profile adds no cache affinity to such a pod, as is stock for a serverless one.", label)
		case byClaim >= 0 && (value == "required" || value == "preferred"), byClaim < 0 && c.has(rules.Unknown):
			continue
		case byClaim >= 0:
			decision.Summary = fmt.Sprintf("The label %s has the value %q, so the cache is merely preferred.", label, value)
			decision.Fix, decision.Edits[0].Value = "Set it to required.", "required"
		case byDataset >= 0:
			meant := schedLabel(c.mounts[byDataset].claim)
			decision.Summary = fmt.Sprintf("The label %s does nothing: it must name the claim, not the Dataset.", label)
			decision.Fix, decision.Edits = "Rename it to "+meant+".", append(decision.Edits, rules.Edit{Field: rules.LabelField(meant), Value: "required"})
		default:
			decision.Summary = fmt.Sprintf("The label %s does nothing: the pod mounts no dataset claim of that name.", label)
			decision.Fix = "Name a claim that the pod mounts, or remove the label."
		}
		c.decide(ruleSchedLabel, decision)
	}
}

// implies reports whether a term holds all that a requirement asks for.
func implies(term corev1.NodeSelectorTerm, r requirement) bool {
	return !slices.ContainsFunc(r.term.MatchExpressions, func(wanted corev1.NodeSelectorRequirement) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool { return terms.Equal(e, wanted) })
	})
}

// unmet returns a requirement for each dataset and plugin of which no alternative holds.
func unmet(all []requirement, holds func(requirement) bool) (missed []requirement) {
	for _, r := range all {
		same := func(other requirement) bool { return other.rule == r.rule && other.mount.ref == r.mount.ref }
		if !slices.ContainsFunc(missed, same) && !slices.ContainsFunc(all, func(other requirement) bool { return same(other) && holds(other) }) {
			missed = append(missed, r)
		}
	}
	return missed
}

func describeAll(all []requirement) string {
	var parts []string
	for _, r := range all {
		parts = append(parts, cmp.Or(r.meaning, terms.DescribeTerm(r.term)))
	}
	return phrase.And(parts)
}

// warnOfTerms finds the terms through which a pod gets around what Fluid required.
func (c *call) warnOfTerms() {
	if len(c.requirements) == 0 || c.has(rules.Unknown) {
		return
	}
	merged, own := terms.Read(fieldpath.Get(c.pod, rules.RequiredTermsField)), terms.Read(fieldpath.Get(c.written, rules.RequiredTermsField))
	var open []int
	var missed []requirement
	for i, term := range merged {
		if lacks := unmet(c.requirements, func(r requirement) bool { return implies(term, r) }); len(lacks) > 0 && !terms.Empty(term) {
			if open = append(open, i); missed == nil {
				missed = lacks
			}
		}
	}
	switch {
	case len(open) == 0:
		c.warnOfTiers(merged)
	case len(own) > 1 && !c.pass.Has(crossesTerms):
		c.warnOfOpenTerms(own, open, missed)
	default:
		c.warnOfAlternatives(missed)
	}
}

func (c *call) warnOfOpenTerms(own []corev1.NodeSelectorTerm, open []int, missed []requirement) {
	var numbers []string
	for _, i := range open {
		numbers = append(numbers, strconv.Itoa(i+1))
	}
	decision := rules.Decision{
		Outcome: rules.Warn, Field: fieldpath.Index(rules.RequiredTermsField, open[0]),
		Summary: fmt.Sprintf("This Fluid release adds its requirement to the first term only, so through %s %s the pod can land on a node without %s.",
			phrase.Plural(len(open), "term", "terms"), phrase.Few(numbers), describeAll(missed)),
	}
	if terms.Empty(own[0]) {
		decision.Summary += " The empty first term becomes a branch that ignores the pod's own constraints."
	}
	for _, r := range missed {
		if r.rule == ruleRequireFuse {
			decision.Because = append(decision.Because, c.volumeEvidence(r)...)
		}
	}
	decision.Fix, decision.Edits = c.closeTerms(own)
	c.decide(ruleUnconstrained, decision)
}

// volumeEvidence says whether the dataset's volume closes the gap in a fuse selector, as it normally does.
func (c *call) volumeEvidence(r requirement) []rules.Evidence {
	ref := volumeRef(r.mount)
	volume, presence := c.pass.Cluster.Get(ref)
	if presence != cluster.Found {
		return []rules.Evidence{rules.Fact(ref, "normally repeats the fuse selector and so keeps the pod off such nodes, but it "+c.pass.Cluster.Missing(ref))}
	}
	own := terms.Read(fieldpath.Get(volume.Object, "spec.nodeAffinity.required.nodeSelectorTerms"))
	if len(own) > 0 && !slices.ContainsFunc(own, func(term corev1.NodeSelectorTerm) bool { return !implies(term, r) }) {
		return []rules.Evidence{rules.Fact(ref, "repeats the fuse selector, so the scheduler still keeps the pod off nodes outside it")}
	}
	return []rules.Evidence{rules.Fact(ref, "does not repeat the fuse selector, so on such a node the pod hangs in ContainerCreating")}
}

func volumeRef(m *mount) cluster.Ref {
	return cluster.Ref{Kind: kinds.Volume, Name: m.ref.Namespace + "-" + m.ref.Name}
}

// closeTerms returns the change to a pod's own terms after which none is open.
func (c *call) closeTerms(own []corev1.NodeSelectorTerm) (fix string, edits []rules.Edit) {
	own = slices.DeleteFunc(slices.Clone(own), terms.Empty)
	if len(own) == 1 {
		return "Remove the empty term.", []rules.Edit{{Field: rules.RequiredTermsField, Value: terms.Write(own)}}
	}
	if one, joined, ok := joinTerms(own); ok {
		return fmt.Sprintf("Use one term in %s, with %s.", c.pass.Author(), terms.Describe(joined)),
			[]rules.Edit{{Field: rules.RequiredTermsField, Value: terms.Write([]corev1.NodeSelectorTerm{one})}}
	}
	var added []corev1.NodeSelectorRequirement
	for _, r := range c.requirements {
		added = append(added, r.term.MatchExpressions...)
	}
	return fmt.Sprintf("Repeat %s in each term of %s, or upgrade to a Fluid built from main.", terms.DescribeTerm(termOf(added...)), c.pass.Author()),
		[]rules.Edit{{Field: rules.RequiredTermsField, Value: terms.Write(crossProduct(own, []corev1.NodeSelectorTerm{termOf(added...)}))}}
}

// joinTerms makes one term of several that differ only in the values of one In expression.
func joinTerms(all []corev1.NodeSelectorTerm) (one corev1.NodeSelectorTerm, joined corev1.NodeSelectorRequirement, ok bool) {
	for i, candidate := range all[0].MatchExpressions {
		one, joined, ok = *all[0].DeepCopy(), *candidate.DeepCopy(), candidate.Operator == corev1.NodeSelectorOpIn
		for _, other := range all[1:] {
			if ok = ok && len(other.MatchExpressions) == len(one.MatchExpressions); !ok {
				break
			}
			values := other.MatchExpressions[i].Values
			one.MatchExpressions[i].Values = values
			ok = terms.DescribeTerm(one) == terms.DescribeTerm(other)
			joined.Values = append(joined.Values, slices.DeleteFunc(slices.Clone(values), func(v string) bool { return slices.Contains(joined.Values, v) })...)
		}
		if ok {
			one.MatchExpressions[i] = joined
			return one, joined, true
		}
	}
	return one, joined, false
}

func (c *call) warnOfAlternatives(missed []requirement) {
	c.decide(ruleAlternatives, rules.Decision{
		Outcome: rules.Warn, Field: affinityField,
		Summary: fmt.Sprintf("Fluid makes the requirements of several datasets alternatives, so the pod can land on a node without %s.", describeAll(missed)),
		Fix:     fmt.Sprintf("Write what must hold together into one required term of %s: %s.", c.pass.Author(), terms.DescribeTerm(c.allTogether())),
	})
}

// warnOfTiers finds a required cache that a wider tier, such as its zone, can stand in for.
func (c *call) warnOfTiers(merged []corev1.NodeSelectorTerm) {
	for _, r := range c.requirements {
		if r.meaning != cacheMeaning(r.mount) || !c.lacksOwnCacheTerm(r.mount) {
			continue
		}
		if i := slices.IndexFunc(merged, func(term corev1.NodeSelectorTerm) bool { return !terms.Empty(term) && !implies(term, r) }); i >= 0 {
			c.decide(ruleAlternatives, rules.Decision{
				Outcome: rules.Warn, Field: affinityField,
				Summary: fmt.Sprintf("Fluid makes the profile's required tiers alternatives, so through %s the pod can land on a node without %s.", terms.DescribeTerm(merged[i]), r.meaning),
				Fix:     fmt.Sprintf("If being near the cache is not enough, add %s to the nodeSelector of %s.", terms.DescribeTerm(r.term), c.podInGit()),
				Edits:   []rules.Edit{{Field: fieldpath.Key("spec.nodeSelector", r.mount.key(c.pass, cacheKeyPrefix)), Value: "true"}},
			})
		}
	}
}

// allTogether is one requirement of each dataset and plugin, in one term.
func (c *call) allTogether() (term corev1.NodeSelectorTerm) {
	for _, r := range unmet(c.requirements, func(requirement) bool { return false }) {
		if !implies(term, r) {
			term.MatchExpressions = append(term.MatchExpressions, r.term.MatchExpressions...)
		}
	}
	return term
}
