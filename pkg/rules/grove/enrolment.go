package grove

import (
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var enrolment = rules.Rule{
	ID: "grove/mnnvl", Stage: rules.Derive, Kinds: onSets, Run: onSet(explainEnrolment),
	Doc: "Says for each clique whether it gets multi-node NVLink, which annotation decides, and with whom it shares a ComputeDomain. " +
		"A clique's own annotation wins over its scaling group's, and that over the set's. Each replica of the set has its own domains.\n\n" +
		"From v0.1.0-alpha.9, " + groupKey + ": NAME enrols and none opts out. Under pr-559, " + autoKey +
		": enabled enrols too. From alpha.6 to alpha.8 that annotation on the set decides alone.",
}

func explainEnrolment(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	if s.replicas == 0 || !s.hasGPUs() || len(overlong(pass, s)) > 0 {
		return nil
	}
	samples := s.samples()
	var enrolled, unasked []*clique
	var unaskedPods int64
	for _, p := range samples {
		decision := rules.Decision{Outcome: rules.Note, Field: p.clique.path}
		if p.claims() && slices.ContainsFunc(s.domains(), p.sameGroup) {
			enrolled = append(enrolled, p.clique)
			decision.Field, decision.Summary = p.from.field(p.key), joins(s, p, samples)
			decision.Grants = "multi-node NVLink for clique " + p.clique.name
		} else if decision.Summary = fmt.Sprintf("Clique %s gets no multi-node NVLink: %s.", p.clique.name, whyNot(s, p)); p.template.gpus > 0 && p.from == nil {
			unasked, unaskedPods = append(unasked, p.clique), unaskedPods+p.pods()
		}
		decisions = append(decisions, decision)
	}
	if len(enrolled) > 0 {
		decisions[slices.Index(s.cliques, enrolled[0])].Headline = "has multi-node NVLink for " + cliqueNames(enrolled)
	}
	warned := slices.ContainsFunc(pass.Result.Decisions, func(d rules.Decision) bool { return d.Rule == ignoredAnnotation.ID && d.Headline != "" })
	if unaskedPods > 1 && !warned {
		first := &decisions[slices.Index(s.cliques, unasked[0])]
		first.Fix = howToOptIn(pass, s)
		if len(enrolled) == 0 && pass.Operation == rules.Stored {
			first.Headline = withoutNVLink(pass, s, unasked, nobodyAsks(s))
		}
	}
	return decisions
}

func joins(s *set, p podClique, samples []podClique) string {
	var others []*clique
	for _, other := range samples {
		if other.clique != p.clique && other.claims() && p.sameGroup(other.choice) {
			others = append(others, other.clique)
		}
	}
	how := "inherits " + p.choice.String()
	if p.from == &p.clique.level {
		how = fmt.Sprintf("has %s: %s", p.key, p.from.annotations[p.key])
	}
	domain := "ComputeDomain " + s.domainName(0, p.group)
	if s.replicas > 1 {
		domain = fmt.Sprintf("their replica's ComputeDomain (%s to %s)", s.domainName(0, p.group), s.domainName(s.replicas-1, p.group))
	}
	sharing := "with no other clique"
	if len(others) > 0 {
		sharing = "with " + cliqueNames(others)
	}
	pods := p.pods() * s.replicas
	return fmt.Sprintf("Clique %s gets multi-node NVLink: it %s. Its %s %s %s %s, and %s.", p.clique.name, how, phrase.Count(pods, "pod"),
		phrase.Plural(pods, "shares", "share"), domain, sharing, phrase.Plural(pods, "takes its node's only channel", "need a node each"))
}

func whyNot(s *set, p podClique) string {
	switch {
	case p.template.gpus == 0 && p.template != p.clique:
		return "it is built from clique " + p.template.name + ", which asks for no " + gpuResource
	case p.template.gpus == 0:
		return "it asks for no " + gpuResource
	case p.claims():
		return "its pods claim a ComputeDomain that is not made"
	case p.enrolled:
		return "its own claim " + claimName + " keeps Grove's out"
	case p.from != nil:
		return p.choice.String() + " opts it out"
	case s.domainChoice(p.clique).enrolled:
		return fmt.Sprintf("ComputeDomain %s is made for it, but its pods get no claim on it", s.domainName(0, s.domainChoice(p.clique).group))
	}
	return nobodyAsks(s)
}

func nobodyAsks(s *set) string {
	return map[generation]string{
		beforeMNNVL: "this release has none",
		automatic:   "the set lacks " + autoKey + ", which Grove adds only on create and with its switch on",
		optIn:       "neither " + autoKey + ": enabled nor a " + groupKey + " applies",
		grouped:     "no " + groupKey + " applies",
	}[s.generation]
}

func howToOptIn(pass *rules.Pass, s *set) string {
	const goal = "For NVLink between nodes, "
	switch s.generation {
	case beforeMNNVL:
		return goal + "have an administrator upgrade Grove."
	case automatic:
		return switchFirst(pass, inPlace(pass, goal+"the set needs "+autoKey+": enabled, which Grove adds to a new one"))
	case optIn:
		return switchFirst(pass, inPlace(pass, goal+"add the annotation "+autoKey+": enabled to the set or a clique"))
	}
	return switchFirst(pass, inPlace(pass, goal+"add the annotation "+groupKey+": NAME to the set or a clique"))
}
