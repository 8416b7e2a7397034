package placement

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// findingKey is equal for the pods that share both an evaluation and the words for it.
type findingKey struct {
	found               *scheduler.Evaluation
	owner               cluster.Ref
	outdated            bool
	template, additions string
}

// noFit explains why no node fits. Alike pods are judged once.
func (s *subject) noFit(found *scheduler.Evaluation) (decision rules.Decision) {
	explain := func() rules.Decision { return s.explainNoFit(found) }
	owner, owned := cluster.OwnerOf(s.Object)
	key := findingKey{found, owner, s.source().outdated, s.source().template, fmt.Sprint(s.Result.Additions)}
	switch {
	case s.stored && owned && !s.Trial:
		decision = rules.Memo(s, key, explain)
	case s.stored:
		decision = explain()
	default:
		decision = rules.Once(s.Root(), key, explain)
	}
	decision.Because = slices.Clip(decision.Because)
	return decision
}

// impasse is why a pod has no node.
type impasse struct {
	*scheduler.Evaluation
	// busy are the nodes that would fit if other pods went.
	busy     []*scheduler.Rejection
	conflict []scheduler.Constraint
	// siblings says that only its own workload fills those.
	siblings bool
	// lasting are the workloads that keep the busy nodes so for good.
	lasting []cluster.Ref
	// cause is a clause.
	cause string
}

func (s *subject) impasseOf(found *scheduler.Evaluation) *impasse {
	at := &impasse{Evaluation: found, busy: found.Where((*scheduler.Rejection).OnlyBusy)}
	// A node that other pods fill says more than one that is only ahead in a spread.
	if i := slices.IndexFunc(at.busy, isFilled); i > 0 {
		at.busy[0], at.busy[i] = at.busy[i], at.busy[0]
	}
	at.conflict = found.Conflict(len(at.busy) == 0)
	at.cause = s.wordConflict(at.conflict)
	return at
}

func isFilled(r *scheduler.Rejection) bool {
	return !scheduler.Is[*scheduler.Spread](r.Failures[0].Constraint)
}

func (s *subject) explainNoFit(found *scheduler.Evaluation) rules.Decision {
	at := s.impasseOf(found)
	decision := rules.Decision{Rule: noNodeRule, Outcome: rules.Block, Cause: rules.NoNode, Field: at.conflict[len(at.conflict)-1].Field()}
	decision.Misspelt = s.misspelt(at.conflict)
	var more []string
	detail := ""
	switch fault := found.Unusable(); {
	case fault != nil:
		decision.Cause = rules.MissingObject
		more = append(more, faultDetail(fault))
	case len(at.busy) > 0:
		decision.Rule, decision.Cause = busyRule, rules.Busy
		at.siblings = s.inItsOwnWay(at.busy)
		if isFilled(at.busy[0]) && (!at.siblings || s.takesTurns()) {
			at.lasting = s.lastingHolders(at)
			decision.WaitingHelps = len(at.lasting) == 0
		}
		detail, decision.Because = s.wordBusy(at)
	case len(at.conflict) > 1:
		more = append(more, eachAlone(at), s.deviceDetail(at))
	}
	for _, c := range at.conflict {
		from := s.originOf(c)
		if from.addition != nil && from.addition.Cause != "" {
			more = append(more, fmt.Sprintf("%s requires %s because of %s.", phrase.Capital(from.by), words.Wants(c), from.addition.Cause))
		} else if from.own {
			decision.Field = c.Field()
		}
	}
	more = slices.DeleteFunc(append(more, s.whyNoPreemption(at)), func(sentence string) bool { return sentence == "" })
	decision.Gist = s.pending() + ": " + at.cause
	if detail != "" {
		at.cause += "; " + detail
	}
	decision.Headline = s.pending() + ": " + at.cause
	if detail == "" && len(decision.Headline) > longHeadline {
		decision.Headline = s.pending() + ": " + s.wordConflictWith(at.conflict, s.wordBriefly)
	}
	decision.Summary = strings.Join(append([]string{phrase.Capital(at.cause) + "."}, more...), " ")
	if !s.doubt(at, &decision) {
		s.fix(at, &decision)
		s.quoteProvisioner(found.Unusable(), &decision)
		s.waitFor(at, &decision)
	}
	return decision
}

// doubt makes a block an unknown if it rests on something that is not in view, and reports whether it did.
func (s *subject) doubt(at *impasse, decision *rules.Decision) bool {
	finished := s.Finished()
	switch {
	case !s.state.AllNodes && (s.Cluster.Local() || decision.Cause != rules.MissingObject):
		decision.Headline, decision.Fix = "fits none of the nodes in view: "+at.cause, s.HowToSupply()
		decision.Summary += " There may be other nodes: " + words.Missing(cluster.Ref{Kind: kinds.Node}, s.Cluster) + "."
	case len(finished.MaybeTolerated) > 0 && len(s.state.Evaluate(tolerant(s.Pass)).Fitting) > 0:
		decision.Headline, decision.Fix = "gets a node only if the API server adds a toleration: "+at.cause, rules.SettleToleration
		decision.Summary += " " + mayBeTolerated(finished)
	case len(at.busy) > 0 && finished.PriorityUnknown:
		decision.Headline, decision.Fix = "starts only if it preempts other pods: "+at.cause, s.HowToSupply()
		decision.Summary += " Whether it may preempt them depends on its PriorityClass, which is not in view."
	default:
		return false
	}
	decision.Outcome, decision.Gist = rules.Unknown, ""
	return true
}

// tolerant returns a pod as it is if the plugin ExtendedResourceToleration is on.
func tolerant(pass *rules.Pass) *scheduler.Pod {
	pod := *pass.Finished().Pod
	pod.Spec.Tolerations = slices.Concat(pod.Spec.Tolerations, pass.Finished().MaybeTolerated)
	return pass.CandidateOf(&pod)
}

func mayBeTolerated(finished *apiserver.Finished) string {
	return fmt.Sprintf("The admission plugin ExtendedResourceToleration would add a toleration of %s, and nothing in view shows whether it is on.",
		finished.MaybeTolerated[0].Key)
}

func (s *subject) pending() string {
	switch {
	case s.stored && len(s.pod.Spec.SchedulingGates) > 0:
		return "will stay Pending once its gates are lifted"
	case !s.stored && s.pod.Spec.NodeName != "":
		return "will not start"
	}
	return words.Pending(s.Pass)
}

// wordConflict gives "no node has both 8 free GPUs and a cache of dataset imagenet".
func (s *subject) wordConflict(conflict []scheduler.Constraint) string {
	return s.wordConflictWith(conflict, s.wordConstraint)
}

func (s *subject) wordConflictWith(conflict []scheduler.Constraint, word func(scheduler.Constraint) string) string {
	if len(conflict) == 1 {
		if alone := s.wordAlone(conflict[0]); alone != "" {
			return alone
		}
	}
	var needs, others, taints, barriers []string
	for _, c := range conflict {
		switch c := c.(type) {
		case *scheduler.Taint:
			if c.IsCordon() {
				barriers = append(barriers, "is cordoned")
			} else {
				taints = append(taints, c.ToString())
			}
		case *scheduler.AntiAffinity, *scheduler.Repelled:
			barriers = append(barriers, cmp.Or(s.originOf(c).meaning, words.Reason(scheduler.Failure{Constraint: c}, s.Cluster)))
		case *scheduler.Resource:
			needs = append(needs, word(c))
		default:
			others = append(others, word(c))
		}
	}
	if len(taints) > 0 {
		barriers = append(barriers, phrase.Plural(len(taints), "has the untolerated taint ", "has one of the untolerated taints ")+phrase.Few(taints))
	}
	wants := slices.Concat(needs, others)
	switch {
	case len(wants) == 0:
		return "every node " + phrase.Or(barriers)
	case len(barriers) > 0:
		return "every node with " + phrase.And(wants) + " " + phrase.Or(barriers)
	case len(wants) == 2:
		return "no node has both " + phrase.And(wants)
	}
	return "no node has " + phrase.And(wants) + s.closeLabel(conflict)
}

// wordAlone has better words for some constraints that leave no node by themselves, and else none.
func (s *subject) wordAlone(constraint scheduler.Constraint) string {
	switch c := constraint.(type) {
	case *scheduler.Unusable:
		return words.Fault(c, s.Cluster)
	case *scheduler.Resource:
		return s.wordSize(c)
	case *scheduler.Devices:
		return wordShortage(c, s.state.Nodes)
	case *scheduler.SoleUser:
		if users := scheduler.Blockers(c, nil); len(users) > 0 {
			return "claim " + c.Claim.Name + " is ReadWriteOncePod, and pod " + users[0].Name + " uses it"
		}
	}
	return ""
}

// wordConstraint names the origin of what the author did not write.
func (s *subject) wordConstraint(c scheduler.Constraint) string {
	from := s.originOf(c)
	switch {
	case from.meaning != "":
		return from.meaning
	case from.plain || (from.own && from.addition == nil):
		return words.Wants(c)
	}
	return words.Wants(c) + " (from " + from.by + ")"
}

// longHeadline is the length from which a first line names labels without their domain.
const longHeadline = 130

// wordBriefly is wordConstraint without the domain of a label.
func (s *subject) wordBriefly(c scheduler.Constraint) string {
	label, isLabel := c.(*scheduler.Label)
	if !isLabel {
		return s.wordConstraint(c)
	}
	return strings.Replace(s.wordConstraint(c), label.Key, path.Base(label.Key), 1)
}

// wordSize is empty if some node is large enough.
func (s *subject) wordSize(c *scheduler.Resource) string {
	need, source := c.Need, ""
	if from := s.originOf(c); !from.own && !from.plain {
		source = " (from " + from.by + ")"
	}
	largest := scheduler.Amount{Resource: need.Resource}
	for _, node := range s.state.Nodes {
		largest.Value = max(largest.Value, node.Allocatable.Of(need.Resource))
	}
	offered := s.offeredAlike(need.Resource)
	switch {
	case largest.Value >= need.Value:
		return ""
	case largest.Value > 0:
		return fmt.Sprintf("no node is that large: it needs %s%s, and the largest has %s", need, source, largest.Quantity())
	case len(offered) > 0 && scheduler.IsExtended(need.Resource):
		return fmt.Sprintf("no node offers %s%s, only %s", need.Resource, source, phrase.Few(offered))
	}
	return "no node offers " + string(need.Resource) + source
}

// closeLabel names the values that nodes do have for a label that none matches.
func (s *subject) closeLabel(conflict []scheduler.Constraint) string {
	wanted := scheduler.First[*scheduler.Label](conflict)
	if len(conflict) > 1 || wanted == nil || wanted.Operator != corev1.NodeSelectorOpIn || len(wanted.Values) == 0 {
		return ""
	}
	values := s.state.LabelValues(wanted.Key)
	if meant, near := suggest.Meant(wanted.Values[0], values); near {
		return ", though some have " + meant
	} else if len(values) > 0 {
		return ", only " + phrase.Few(values)
	}
	return ""
}

func eachAlone(at *impasse) string {
	var parts []string
	for _, c := range at.conflict {
		if !scheduler.Is[*scheduler.Taint](c) {
			passing := scheduler.NodesOf(at.Where(func(r *scheduler.Rejection) bool { return !r.Fails(c) }))
			parts = append(parts, fmt.Sprintf("%s %s %s", cmp.Or(words.Nodes(passing), "no node"), phrase.Plural(max(len(passing), 1), "has", "have"), words.Wants(c)))
		}
	}
	switch len(parts) {
	case 0:
		return ""
	case 1:
		return "Of the nodes, " + parts[0] + "."
	}
	return "Taken one at a time, " + strings.Join(parts, "; ") + "."
}
