package fluid

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var storedReads = []rules.Read{{Kind: kinds.Pod, Fields: []string{"spec.nodeName", "status.phase"}}, {Kind: kinds.Node}}

// storedPod explains a pod that met the webhook when it was created.
type storedPod struct {
	*call
	// templates are its owners', nearest first. Without one, what looks like Fluid's probably is.
	templates []rules.OwnerTemplate
	// fresh is the webhook's call on the pod as its author wrote it.
	fresh *call
}

func explainStored(pass *rules.Pass) []rules.Decision {
	s := &storedPod{call: newCall(pass, pass.Object.Object)}
	if why, _ := s.switchedOff(); !s.optedIn() || (why != "" && !s.serverless()) {
		s.keepTraps(callWebhook(pass, s.pod))
		return s.decisions
	}
	if pass.Revision() != rules.EarlierRevision {
		s.templates = pass.OwnerTemplates()
	}
	s.profile = loadProfile(pass)
	candidates := s.candidates()
	s.attribute(candidates)
	s.fresh = callWebhook(pass, s.authored())
	pass.Result.Additions = append(pass.Result.Additions, s.additions...)
	s.describeOrigins()
	if phase := fieldpath.String(s.pod, "status.phase"); phase != string(corev1.PodSucceeded) && phase != string(corev1.PodFailed) {
		if !s.findEscape() {
			s.keepTraps(s.fresh)
		}
		s.compareWithFresh()
	}
	return s.decisions
}

// keepTraps passes on what a new pod would be warned of. For a pod that exists, only a lost requirement is worth a warning.
func (s *storedPod) keepTraps(fresh *call) {
	for _, decision := range fresh.decisions {
		if decision.Outcome != rules.Warn && decision.Rule != ruleOptIn {
			continue
		}
		if len(s.schedLabels()) == 0 || !slices.Contains([]string{ruleOptIn, ruleCancelled, ruleSchedLabel, ruleNoCacheNodes, rulePluginError}, decision.Rule) {
			decision.Outcome, decision.Headline = rules.Note, ""
		}
		s.decisions = append(s.decisions, decision)
	}
}

// candidates returns all that Fluid could require of this pod. The node key follows from names alone,
// so it is known even where the Dataset cannot be read.
func (s *storedPod) candidates() (all []requirement) {
	for _, use := range s.claims() {
		m := s.lookUp(use.name)
		if m.ref.Name == "" {
			m = &mount{claim: use.name, ref: s.pass.Ref(datasetKind, use.name)}
		}
		if m.runtime != nil {
			if r, needed := s.fuseRequirement(m); needed {
				all = append(all, r)
			}
		}
		for _, match := range s.tierMatches(m, func(tier string) bool { return tier == nodeTier || tier == fuseTier || s.profile.isTier(tier) }) {
			all = append(all, requirement{rule: ruleCacheAffinity, mount: m, term: termOf(match.expression), meaning: match.meaning})
		}
	}
	return all
}

func preferredTerms(pod map[string]any) (all []corev1.NodeSelectorTerm) {
	for _, term := range fieldpath.List(pod, rules.PreferredTermsField) {
		all = append(all, terms.ReadTerm(fieldpath.Get(term, "preference")))
	}
	return all
}

func requiredTerms(pod map[string]any) []corev1.NodeSelectorTerm {
	return terms.Read(fieldpath.Get(pod, rules.RequiredTermsField))
}

func expressionsOf(all []corev1.NodeSelectorTerm) (expressions []corev1.NodeSelectorRequirement) {
	for _, term := range all {
		for _, expression := range term.MatchExpressions {
			if !contains(expressions, expression) {
				expressions = append(expressions, expression)
			}
		}
	}
	return expressions
}

func contains(expressions []corev1.NodeSelectorRequirement, wanted corev1.NodeSelectorRequirement) bool {
	return slices.ContainsFunc(expressions, func(e corev1.NodeSelectorRequirement) bool { return terms.Equal(e, wanted) })
}

func (s *storedPod) template() map[string]any {
	if len(s.templates) == 0 {
		return nil
	}
	return s.templates[0].Template
}

func (s *storedPod) attribute(candidates []requirement) {
	probably := s.template() == nil
	isFluidKey := func(key string) bool {
		return key == cachedDatasetsKey || strings.HasPrefix(key, cacheKeyPrefix) || strings.HasPrefix(key, fuseKeyPrefix)
	}
	authors := expressionsOf(requiredTerms(s.template()))
	for _, expression := range expressionsOf(requiredTerms(s.pod)) {
		i := slices.IndexFunc(candidates, func(r requirement) bool {
			return contains(r.term.MatchExpressions, expression) && (r.rule == ruleRequireFuse || s.isRequired(r.mount))
		})
		addition := rules.Addition{Part: rules.RequiredAffinity, Requirement: expression, By: s.webhook(), Probably: true}
		switch {
		case contains(authors, expression), i < 0 && (probably || !isFluidKey(expression.Key)):
			continue
		case i >= 0:
			addition, s.requirements = s.additionFor(candidates[i], expression), append(s.requirements, candidates[i])
			addition.Probably = probably
		}
		s.additions = append(s.additions, addition)
	}
	authors = expressionsOf(preferredTerms(s.template()))
	for _, expression := range expressionsOf(preferredTerms(s.pod)) {
		yielded := slices.ContainsFunc(candidates, func(r requirement) bool {
			return r.rule == ruleCacheAffinity && contains(r.term.MatchExpressions, expression)
		})
		if !contains(authors, expression) && (yielded || isFluidKey(expression.Key)) {
			s.additions = append(s.additions, rules.Addition{Part: rules.PreferredAffinity, Requirement: expression, By: s.webhook(), Probably: probably})
		}
	}
}

// without returns terms less Fluid's expressions, and less the terms that this empties or repeats.
func (s *storedPod) without(part rules.PodPart, all []corev1.NodeSelectorTerm) (own []corev1.NodeSelectorTerm) {
	for _, term := range all {
		term.MatchExpressions = slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(e corev1.NodeSelectorRequirement) bool {
			return slices.ContainsFunc(s.additions, func(a rules.Addition) bool { return a.Part == part && terms.Equal(a.Requirement, e) })
		})
		if !terms.Empty(term) && !slices.ContainsFunc(own, func(other corev1.NodeSelectorTerm) bool { return terms.DescribeTerm(other) == terms.DescribeTerm(term) }) {
			own = append(own, term)
		}
	}
	return own
}

// authored returns the pod as it came to the webhook, as far as that can be told.
func (s *storedPod) authored() map[string]any {
	if template := s.template(); template != nil {
		return fieldpath.With(template, "metadata.labels", fieldpath.Get(fieldpath.With(s.pod, rules.LabelField(doneLabel), nil), "metadata.labels"))
	}
	pod := fieldpath.With(s.pod, affinityField, nil)
	if own := s.without(rules.RequiredAffinity, requiredTerms(s.pod)); len(own) > 0 {
		pod = fieldpath.With(pod, rules.RequiredTermsField, terms.Write(own))
	}
	var preferred []any
	for _, term := range s.without(rules.PreferredAffinity, preferredTerms(s.pod)) {
		preferred = append(preferred, map[string]any{"preference": terms.WriteTerm(term)})
	}
	if preferred != nil {
		pod = fieldpath.With(pod, rules.PreferredTermsField, preferred)
	}
	return pod
}

func (s *storedPod) describeOrigins() {
	if s.labels[doneLabel] == "true" {
		s.decide(ruleOrigin, rules.Decision{Outcome: rules.Note, Summary: "Fluid gave the pod its FUSE sidecar when it was created."})
	}
	if len(s.additions) == 0 {
		return
	}
	var added []string
	for _, addition := range s.additions {
		verb := map[rules.PodPart]string{rules.RequiredAffinity: "requires ", rules.PreferredAffinity: "prefers "}[addition.Part]
		text := verb + terms.Describe(addition.Requirement)
		if addition.Cause != "" {
			text += " because of " + addition.Cause
		}
		added = append(added, text)
	}
	var own []string
	for _, term := range s.without(rules.RequiredAffinity, requiredTerms(s.pod)) {
		own = append(own, terms.DescribeTerm(term))
	}
	decision := rules.Decision{Outcome: rules.Note, Field: affinityField}
	if len(s.templates) == 0 {
		decision.Summary = fmt.Sprintf("This is probably Fluid's, added at creation: the pod %s. No owner's template is in view to settle it.", phrase.And(added))
	} else {
		decision.Summary = fmt.Sprintf("This is Fluid's, added at creation and not in the template of %s: the pod %s.", s.pass.Author(), phrase.And(added))
	}
	if len(own) > 0 {
		decision.Summary += " Its own required terms are: " + strings.Join(own, " OR ") + "."
	}
	s.decide(ruleOrigin, decision)
}

// compareWithFresh ignores order and repeats, which upstream leaves open, and what other webhooks added.
func (s *storedPod) compareWithFresh() {
	if i := slices.IndexFunc(s.fresh.decisions, func(d rules.Decision) bool { return d.Outcome == rules.Deny }); i >= 0 {
		denial := s.fresh.decisions[i]
		s.decide(ruleDrift, rules.Decision{
			Outcome: rules.Warn, Fix: denial.Fix, Summary: "A pod that replaced this one would be denied. " + denial.Summary,
			Headline: s.state() + ", but a pod that replaced it would be denied by Fluid",
		})
		return
	}
	if s.template() == nil || s.fresh.has(rules.Unknown) || s.pass.Release(component).Origin == rules.Default {
		return
	}
	if now, then := s.affinityOf(s.fresh.pod), s.affinityOf(s.pod); now != then {
		s.decide(ruleDrift, rules.Decision{
			Outcome: rules.Warn, Field: affinityField, Headline: s.state() + ", but a new pod would get another affinity from Fluid",
			Summary: fmt.Sprintf("A new pod would get another affinity, because Fluid or a dataset has changed. This one %s. A new one %s.", then, now),
			Fix:     "Check that the new affinity still leaves nodes before the pod is replaced: run diff -f on " + s.pass.Author() + ".",
		})
	}
}

func (s *storedPod) affinityOf(pod map[string]any) string {
	known := slices.Concat(expressionsOf(requiredTerms(s.fresh.pod)), expressionsOf(preferredTerms(s.fresh.pod)))
	for _, addition := range s.additions {
		known = append(known, addition.Requirement)
	}
	canonical := func(all []corev1.NodeSelectorTerm, separator string) string {
		var texts []string
		for _, term := range all {
			var parts []string
			for _, expression := range expressionsOf([]corev1.NodeSelectorTerm{term}) {
				if contains(known, expression) {
					parts = append(parts, terms.Describe(expression))
				}
			}
			if slices.Sort(parts); len(parts) > 0 {
				texts = append(texts, strings.Join(parts, " AND "))
			}
		}
		slices.Sort(texts)
		return cmp.Or(strings.Join(slices.Compact(texts), separator), "nothing")
	}
	return "requires " + canonical(requiredTerms(pod), " OR ") + " and prefers " + canonical(preferredTerms(pod), ", ")
}

// state words the pod's phase for a first line.
func (s *storedPod) state() string {
	state := "is " + cmp.Or(fieldpath.String(s.pod, "status.phase"), string(corev1.PodPending))
	if node := fieldpath.String(s.pod, "spec.nodeName"); node != "" {
		state += " on " + node
	}
	return state
}
