package grove

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func warning(field, fix, format string, args ...any) rules.Decision {
	decision := refusal(field, fix, format, args...)
	decision.Outcome = rules.Warn
	return decision
}

// inPlace completes a fix that changes an immutable annotation.
func inPlace(pass *rules.Pass, fix string) string {
	if pass.Operation == rules.Create {
		return fix + "."
	}
	return fix + ". An update cannot do that, so " + recreate + "."
}

func cliqueNames(cliques []*clique) string {
	var names []string
	for _, c := range cliques {
		names = append(names, c.name)
	}
	return phrase.Plural(len(names), "clique ", "cliques ") + phrase.Few(names)
}

// below returns the cliques that a level's annotations can reach.
func (s *set) below(at *level) []*clique {
	return slices.DeleteFunc(slices.Clone(s.cliques), func(c *clique) bool { return at != &s.level && at != c.scalingGroup && at != &c.level })
}

// undecided returns the GPU cliques below a level for which no annotation decides.
func (s *set) undecided(at *level) []*clique {
	return slices.DeleteFunc(s.below(at), func(c *clique) bool { return c.gpus == 0 || s.domainChoice(c).from != nil })
}

// withoutNVLink is the first line for GPU cliques that nothing enrols.
func withoutNVLink(pass *rules.Pass, s *set, cliques []*clique, why string) string {
	runs := "will run"
	if pass.Operation == rules.Stored {
		runs = "runs"
	}
	if len(s.domains()) > 0 {
		runs += " partly"
	}
	return fmt.Sprintf("%s without multi-node NVLink for %s: %s", runs, cliqueNames(cliques), why)
}

var ignoredAnnotation = rules.Rule{
	ID: "grove/ignored-annotation", Stage: rules.Validate, Kinds: onSets, Run: onSet(checkIgnored),
	Doc: "The set has an NVLink annotation that this release of Grove does not act on. From v0.1.0-alpha.9, " + autoKey +
		" is ignored. Up to alpha.8 only that annotation counts, and only on the set. Up to alpha.5 there is no multi-node NVLink.\n\n" +
		"An upgrade to alpha.9 or later so takes NVLink from every set that alpha.8 enrolled. There is no error or event, " +
		"the old ComputeDomain stays, and only new pods lack the claim.",
}

func checkIgnored(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	for _, at := range s.levels() {
		for _, key := range []string{autoKey, groupKey} {
			switch {
			case !at.has(key):
			case s.generation == beforeMNNVL:
				decisions = append(decisions, warning(at.field(key), "Have an administrator upgrade Grove, or remove the annotation.",
					"The annotation %s on %s does nothing: this release has no multi-node NVLink.", key, at))
			case s.generation == automatic && (at != &s.level || key == groupKey) && !meansOff(at.annotations[key]):
				decisions = append(decisions, warning(at.field(key), inPlace(pass, "Remove it, unless it is there for an upgrade of Grove"),
					"The annotation %s on %s has no effect: this release goes by %s on the set alone.", key, at, autoKey))
			case s.generation == grouped && key == autoKey:
				decisions = append(decisions, ignoredAuto(pass, s, at))
			}
		}
	}
	return decisions
}

func ignoredAuto(pass *rules.Pass, s *set, at *level) rules.Decision {
	decision := warning(at.field(autoKey), "Remove it.", "This release ignores %s on %s: only %s counts.", autoKey, at, groupKey)
	off := meansOff(at.annotations[autoKey])
	enrolled := slices.DeleteFunc(s.below(at), func(c *clique) bool { return c.gpus == 0 || !s.domainChoice(c).enrolled })
	if lost := s.undecided(at); !off && len(lost) > 0 {
		decision.Summary = fmt.Sprintf("This release ignores %s on %s, so the pods of %s get no multi-node NVLink. Only %s enrols.", autoKey, at, cliqueNames(lost), groupKey)
		if pass.Operation != rules.Create {
			decision.Summary += " Pods from before an upgrade keep their claim until they are replaced."
		}
		decision.Headline = withoutNVLink(pass, s, lost, fmt.Sprintf("no %s applies, and this release ignores %s", groupKey, autoKey))
		decision.Fix = switchFirst(pass, inPlace(pass, fmt.Sprintf("Add the annotation %s: NAME to %s", groupKey, at)))
	} else if off && len(enrolled) > 0 {
		decision.Summary += fmt.Sprintf(" It does not opt %s out.", cliqueNames(enrolled))
		decision.Fix = inPlace(pass, fmt.Sprintf("To opt out, write %s: none", groupKey))
	}
	return decision
}

// request returns the key with which a level asks for NVLink, or "".
func (s *set) request(at *level) string {
	for _, key := range []string{groupKey, autoKey} {
		if s.generation != beforeMNNVL && s.asks(at, key) && (s.generation != automatic || key == autoKey) {
			return key
		}
	}
	return ""
}

// reach tells whether a level's request takes effect on a GPU clique and, if not, whether GPU cliques override all of it.
func (s *set) reach(at *level) (effective, overridden bool) {
	own, heirs, gpuCliques := s.resolve(at), 0, 0
	for _, c := range s.below(at) {
		chosen := s.domainChoice(c)
		if c.gpus > 0 && (s.generation == automatic || own.sameGroup(chosen)) {
			return true, false
		}
		if chosen.from == at {
			heirs++
		}
		if c.gpus > 0 {
			gpuCliques++
		}
	}
	return false, heirs == 0 && gpuCliques > 0
}

var withoutGPU = rules.Rule{
	ID: "grove/mnnvl-without-gpu", Stage: rules.Validate, Kinds: onSets, Run: onSet(checkWithoutGPU),
	Doc: "Multi-node NVLink is asked for where no clique has GPUs, so the request does nothing. " +
		"Only nvidia.com/gpu counts: not MIG, shared GPUs, other vendors or resource claims. A clique without GPUs that merely inherits a group is normal.\n\n" +
		"Grove admits such a set, although its user guide says otherwise. Pass --deny grove/mnnvl-without-gpu to reject it.",
}

func checkWithoutGPU(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	for _, at := range s.levels() {
		key := s.request(at)
		if key == "" {
			continue
		}
		if effective, overridden := s.reach(at); effective || overridden {
			continue
		}
		why := "no clique that inherits it asks for " + gpuResource
		if at.noun == "clique" {
			why = "that clique asks for no " + gpuResource
		}
		decision := warning(at.field(key), "Ask for "+gpuResource+" in a container. "+inPlace(pass, "Or remove the annotation"),
			"The annotation %s on %s gives no pod multi-node NVLink: %s.", key, at, why)
		if slices.ContainsFunc(s.below(at), hasOtherGPUs) {
			decision.Summary += " MIG devices, shared GPUs, other vendors' GPUs and resource claims do not count."
		}
		if pass.Operation == rules.Create {
			decision.Edits = []rules.Edit{{Field: at.field(key)}}
		}
		decisions = append(decisions, decision)
	}
	return decisions
}

func hasOtherGPUs(c *clique) bool {
	for _, container := range fieldpath.List(c.podSpec, "containers") {
		for name := range fieldpath.Map(container, "resources.limits") {
			if name != gpuResource && (strings.Contains(name, "gpu") || strings.HasPrefix(name, "nvidia.com/")) {
				return true
			}
		}
	}
	return len(fieldpath.List(c.podSpec, "resourceClaims")) > 0
}

var overriddenRequest = rules.Rule{
	ID: "grove/overridden-request", Stage: rules.Validate, Kinds: onSets,
	Doc: "A set or scaling group asks for multi-node NVLink, but each of its GPU cliques makes another choice, so the request does nothing.",
	Run: onSet(func(pass *rules.Pass, s *set) (decisions []rules.Decision) {
		for _, at := range s.levels() {
			if key := s.request(at); key != "" {
				claimed := slices.ContainsFunc(s.samples(), func(p podClique) bool { return p.claims() && p.from == at })
				if _, overridden := s.reach(at); overridden && !claimed {
					decisions = append(decisions, warning(at.field(key), inPlace(pass, "Remove it, or the annotations that override it"),
						"The annotation %s on %s does nothing: every GPU clique below it makes another choice.", key, at))
				}
			}
		}
		return decisions
	}),
}

var failedOptOut = rules.Rule{
	ID: "grove/failed-opt-out", Stage: rules.Validate, Kinds: onSets, Run: onSet(checkOptOuts),
	Doc: "An annotation reads like an opt-out, but the pods are enrolled in multi-node NVLink all the same. " +
		"Up to v0.1.0-alpha.8 only " + autoKey + ": disabled on the set opts out. Under pr-559, disabled does not undo a parent's request, " +
		"and none is an ordinary group. From alpha.9 only the group none opts out, and disabled or false are ordinary groups.",
}

func checkOptOuts(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	fixes := map[generation]string{
		automatic: "Write " + autoKey + ": disabled on the set, which opts all of it out",
		optIn:     "Remove it, and ask for NVLink only on the cliques that need it",
		grouped:   "Write " + groupKey + ": none",
	}
	for _, at := range s.levels() {
		for _, key := range []string{autoKey, groupKey} {
			if !meansOff(at.annotations[key]) || (s.generation == grouped && key == autoKey) {
				continue
			}
			for _, c := range s.below(at) {
				// A more specific level may ask for NVLink on purpose.
				if p := s.podClique(c, 0, 0); p.claims() && (p.from == at || p.from == &s.level || at == &c.level) {
					decisions = append(decisions, warning(at.field(key), inPlace(pass, fixes[s.generation]),
						"The annotation %s: %s on %s is no opt-out in this release: clique %s still joins ComputeDomain %s.",
						key, at.annotations[key], at, c.name, s.domainName(0, p.group)))
					break
				}
			}
		}
	}
	return decisions
}

var misplacedKey = rules.Rule{
	ID: "grove/label-not-annotation", Stage: rules.Validate, Kinds: onSets,
	Doc: "One of Grove's NVLink keys stands among the labels, where it means nothing.",
	Run: onSet(func(pass *rules.Pass, s *set) (decisions []rules.Decision) {
		for _, at := range s.levels() {
			for _, key := range []string{autoKey, groupKey} {
				if fieldpath.Map(at.content, "labels")[key] != nil && !at.has(key) {
					decisions = append(decisions, warning(fieldpath.Key(at.path+".labels", key), inPlace(pass, "Move it to the annotations"),
						"The label %s on %s means nothing: Grove reads the annotation.", key, at))
				}
			}
		}
		return decisions
	}),
}
