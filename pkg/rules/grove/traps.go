package grove

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var suffixClique = rules.Rule{
	ID: "grove/clique-name-suffix", Stage: rules.Validate, Kinds: onSets,
	Doc: "Grove builds a PodClique from the first clique whose name ends the PodClique's name. " +
		"With worker listed before gpu-worker, both run the pods of worker.",
	Run: onSet(func(_ *rules.Pass, s *set) (decisions []rules.Decision) {
		for _, p := range s.samples() {
			if p.template.name != p.clique.name && p.template.name != "" {
				decision := warning(p.clique.path+".name", fmt.Sprintf("List %s before %s, or rename one of them.", p.clique.name, p.template.name),
					"Clique %s runs the pods of clique %s, not its own. Grove takes the first clique whose name ends %s.", p.clique.name, p.template.name, p.name)
				decision.Headline = fmt.Sprintf("runs the pods of clique %s in place of those of %s, whose name ends the same", p.template.name, p.clique.name)
				decisions = append(decisions, decision)
			}
		}
		return decisions
	}),
}

var ownClaim = rules.Rule{
	ID: "grove/own-claim", Stage: rules.Validate, Kinds: onSets,
	Doc: "An enrolled clique has a pod claim of its own named " + claimName + ". Grove then injects nothing, and makes the ComputeDomain for nothing.",
	Run: onSet(func(_ *rules.Pass, s *set) (decisions []rules.Decision) {
		for _, c := range s.cliques {
			if chosen := s.domainChoice(c); chosen.enrolled && c.gpus > 0 && c.hasOwnClaim() {
				decisions = append(decisions, warning(c.path+".spec.podSpec.resourceClaims["+claimName+"]", "Remove that claim, or rename it if it is no NVLink channel.",
					"Clique %s has its own claim named %s, so Grove does not add the one for ComputeDomain %s.", c.name, claimName, s.domainName(0, chosen.group)))
			}
		}
		return decisions
	}),
}

var smallPods = rules.Rule{
	ID: "grove/small-pods", Stage: rules.Validate, Kinds: onSets,
	Doc: "Several pods of one GPU each are enrolled in multi-node NVLink. A node has one channel, so each such pod takes a node, however many GPUs are free there.",
	Run: onSet(func(pass *rules.Pass, s *set) (decisions []rules.Decision) {
		fixes := map[generation]string{
			automatic: "opt the set out with " + autoKey + ": disabled", optIn: "do not ask for it on this clique or above", grouped: "opt the clique out with " + groupKey + ": none",
		}
		for _, p := range s.samples() {
			if pods := p.pods() * s.replicas; p.claims() && p.template.gpus == 1 && pods > 1 {
				decisions = append(decisions, warning(p.clique.path+".spec.replicas", "Use fewer, larger pods. "+inPlace(pass, "If they do not need NVLink, "+fixes[s.generation]),
					"The %d one-GPU pods of clique %s need %d nodes, because a node has one NVLink channel.", pods, p.clique.name, pods))
			}
		}
		return decisions
	}),
}

var noReplicas = rules.Rule{
	ID: "grove/no-replicas", Stage: rules.Validate, Kinds: onSets,
	Doc: "A set without spec.replicas has none, not one. From pr-559 on, scaling a set to zero leaves its ComputeDomains behind.",
	Run: onSet(func(pass *rules.Pass, s *set) []rules.Decision {
		const field = "spec.replicas"
		switch {
		case s.replicas > 0:
			return nil
		case pass.Get(field) == nil:
			decision := warning(field, "Set spec.replicas to 1 or more, or to 0 if that is meant.", "The set makes no pods: spec.replicas is left out, and its default is 0.")
			decision.Headline, decision.Edits = "makes no pods: spec.replicas is left out, and its default is 0", []rules.Edit{{Field: field, Value: int64(1)}}
			return []rules.Decision{decision}
		case pass.Old != nil && fieldpath.IntOr(pass.Old.Object, field, 0) > 0 && s.generation >= optIn && len(s.domains()) > 0:
			return []rules.Decision{warning(field, "Delete the set if it is not coming back.", "Scaling to zero leaves the set's ComputeDomains behind.")}
		}
		return []rules.Decision{{Outcome: rules.Note, Field: field, Summary: "The set has no replicas, so nothing is made of it."}}
	}),
}

// makesDomains reports whether the set has domains and the operator makes them.
func makesDomains(pass *rules.Pass, s *set) bool {
	return s.replicas > 0 && len(s.domains()) > 0 && switchOf(pass).state != switchOff
}

// overlong returns the groups whose domain in the last replica cannot be stored.
func overlong(pass *rules.Pass, s *set) []choice {
	if !makesDomains(pass, s) {
		return nil
	}
	return slices.DeleteFunc(s.domains(), func(c choice) bool { return len(s.domainName(s.replicas-1, c.group)) <= validation.LabelValueMaxLength })
}

var domainName = rules.Rule{
	ID: "grove/domain-name-too-long", Stage: rules.Derive, Kinds: onSets,
	Doc: "A ComputeDomain's name is also a label value, so one of more than 63 characters cannot be stored. " +
		"The set is admitted, but Grove makes no PodClique at all. The cluster shows ERR_SYNC_COMPUTEDOMAIN in the set's status.lastErrors.",
	Run: onSet(func(pass *rules.Pass, s *set) (decisions []rules.Decision) {
		for _, chosen := range overlong(pass, s) {
			name := s.domainName(s.replicas-1, chosen.group)
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Block, Field: chosen.from.field(chosen.key),
				Summary: fmt.Sprintf("The ComputeDomain name %s has %d characters and the limit is 63, so Grove makes no PodClique at all.", name, len(name)),
				Fix:     inPlace(pass, "Shorten the name of the group or the set by "+phrase.Count(len(name)-validation.LabelValueMaxLength, "character")),
			})
		}
		return decisions
	}),
}

var claimWithoutDomain = rules.Rule{
	ID: "grove/claim-without-domain", Stage: rules.Derive, Kinds: onSets, Run: onSet(checkClaimsHaveDomains),
	Reads: []rules.Read{{Kind: domainKind}},
	Doc: "Grove gives pods a claim on a ComputeDomain that it does not make, so they stay Pending. That happens once the operator's switch " +
		"is turned off, when a clique is built from another's template, and under pr-559 when a scaling group is enabled below a set's group.",
}

func checkClaimsHaveDomains(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	made := s.domains()
	for _, p := range s.samples() {
		switch {
		case !p.claims() || s.replicas == 0:
		case switchOf(pass).state == switchOff:
			return []rules.Decision{switchedOff(pass, s, p)}
		case !slices.ContainsFunc(made, p.sameGroup):
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Block, Field: p.from.field(p.key),
				Summary: fmt.Sprintf("The pods of clique %s claim ComputeDomain %s, which Grove does not make. The claim follows %s, and the domains follow other annotations.",
					p.clique.name, s.domainName(0, p.group), p.choice),
				Fix: inPlace(pass, fmt.Sprintf("Name the group on clique %s itself, with %s", p.clique.name, groupKey)),
			})
		}
	}
	return decisions
}

func switchedOff(pass *rules.Pass, s *set, p podClique) rules.Decision {
	decision := warning(p.from.field(p.key), "To keep NVLink, "+switchOnFix+". Otherwise remove the annotation: "+recreate+".",
		"Grove still injects its claim but makes no more ComputeDomains, because multi-node NVLink is switched off. The pods of a new replica would stay Pending.")
	decision.Because = switchOf(pass).because
	last := pass.Ref(domainKind, s.domainName(s.replicas-1, p.group))
	if _, presence := pass.Cluster.Get(last); presence != cluster.Found && pass.Old != nil && s.replicas > fieldpath.IntOr(pass.Old.Object, "spec.replicas", 0) {
		decision.Outcome = rules.Block
		decision.Summary = fmt.Sprintf("The new pods claim ComputeDomain %s, which Grove does not make while multi-node NVLink is switched off.", last.Name)
	}
	return decision
}
