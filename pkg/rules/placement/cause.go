package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// findingKey tells apart the pods that share an evaluation but not the words for it.
type findingKey struct {
	author              *rules.Pass
	owner               cluster.Ref
	template, additions string
}

// noFit explains why no node fits. The pods of one owner share the answer.
func (s *subject) noFit(found *evaluation) rules.Decision {
	key := findingKey{author: s.Pass}
	if owner, owned := cluster.OwnerOf(s.Object); owned && s.stored && !s.Trial {
		key = findingKey{owner: owner, template: s.source().template, additions: fmt.Sprint(s.Result.Additions)}
	}
	decision, known := found.findings[key]
	if !known {
		decision = s.explainNoFit(found)
	}
	if key.author == nil {
		found.findings[key] = decision
	}
	decision.Because = slices.Clip(decision.Because)
	return decision
}

func (s *subject) explainNoFit(found *evaluation) rules.Decision {
	decision := rules.Decision{Rule: noNodeRule, Outcome: rules.Block}
	busy := found.groups((*scheduler.Group).OnlyBusy)
	// A node that other pods fill says more than one that is only ahead in a spread.
	if i := slices.IndexFunc(busy, func(g *scheduler.Group) bool { return g.Failures[0].Kind != scheduler.Spread }); i > 0 {
		busy[0], busy[i] = busy[i], busy[0]
	}
	conflict := found.conflict(len(busy) == 0)
	if i := slices.IndexFunc(found.Constraints, func(c *scheduler.Constraint) bool { return c.Fault != "" }); i >= 0 {
		conflict = found.Constraints[i : i+1]
	}
	cause := s.wordConflict(conflict)
	var more []string
	if len(busy) > 0 {
		decision.Rule = busyRule
		cause, decision.Because = s.wordBusy(found, busy, conflict, cause)
	} else if len(conflict) > 1 {
		more = append(more, eachAlone(found, conflict))
	}
	decision.Field = conflict[len(conflict)-1].Field
	for _, c := range conflict {
		if from := s.originOf(c); from.addition != nil && from.addition.Cause != "" {
			more = append(more, fmt.Sprintf("%s requires %s because of %s.", phrase.Capital(from.by), c.Text, from.addition.Cause))
		} else if from.own {
			decision.Field = c.Field
		}
	}
	decision.Headline = s.state() + ": " + cause
	decision.Summary = strings.TrimSpace(phrase.Capital(cause) + ". " + strings.Join(more, " "))
	if !s.fleet.AllNodes {
		decision.Outcome, decision.Fix = rules.Unknown, s.HowToSupply()
		decision.Headline = "fits none of the nodes in view: " + cause
		decision.Summary += " There may be other nodes: " + s.missing(cluster.Ref{Kind: kinds.Node}) + "."
		return decision
	}
	decision.Fix, decision.Edits = s.fix(found, conflict, busy)
	if len(busy) > 0 && s.mayPreempt(busy) {
		decision.Outcome, decision.Headline = rules.Unknown, "starts only if it preempts other pods: "+cause
		decision.Summary += " Its priority may let it preempt them, which is not modelled."
	}
	return decision
}

func (s *subject) state() string {
	switch {
	case s.stored:
		return "is Pending"
	case s.pod.Spec.NodeName != "":
		return "will not start"
	}
	return "will be Pending"
}

// wordConflict gives "no node has both 8 free GPUs and a cache of dataset imagenet".
func (s *subject) wordConflict(conflict []*scheduler.Constraint) string {
	if only := conflict[0]; len(conflict) == 1 && only.Fault != "" {
		return only.Fault
	} else if len(conflict) == 1 && only.Kind == scheduler.Resource {
		if size := s.wordSize(only); size != "" {
			return size
		}
	}
	var needs, others, taints, barriers []string
	for _, c := range conflict {
		switch c.Kind {
		case scheduler.Taint:
			taints = append(taints, c.Taint.ToString())
		case scheduler.Cordon:
			barriers = append(barriers, "is cordoned")
		case scheduler.Resource:
			needs = append(needs, s.wordConstraint(c, conflict))
		default:
			others = append(others, s.wordConstraint(c, conflict))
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

// wordConstraint names origins when two parties steer the pod apart.
func (s *subject) wordConstraint(c *scheduler.Constraint, conflict []*scheduler.Constraint) string {
	from := s.originOf(c)
	if from.addition != nil && from.addition.Meaning != "" && c.Alternatives == nil {
		return from.addition.Meaning
	}
	contested := c.Kind != scheduler.Resource && slices.ContainsFunc(conflict, func(other *scheduler.Constraint) bool {
		return other.Kind <= scheduler.Affinity && s.originOf(other).by != from.by
	})
	if contested || (!from.own && c.Kind != scheduler.Repelled && c.Need.Resource != corev1.ResourcePods) {
		return c.Text + " (from " + from.by + ")"
	}
	return c.Text
}

// wordSize is empty if some node is large enough.
func (s *subject) wordSize(c *scheduler.Constraint) string {
	need, source := c.Need, ""
	if from := s.originOf(c); !from.own && need.Resource != corev1.ResourcePods {
		source = " (from " + from.by + ")"
	}
	largest := scheduler.Amount{Resource: need.Resource}
	var offered []string
	for _, node := range s.fleet.Nodes {
		largest.Value = max(largest.Value, node.Allocatable.Of(need.Resource))
		for _, amount := range node.Allocatable {
			if name := string(amount.Resource); scheduler.IsExtended(amount.Resource) && !slices.Contains(offered, name) {
				offered = append(offered, name)
			}
		}
	}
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
func (s *subject) closeLabel(conflict []*scheduler.Constraint) string {
	wanted := conflict[0].Requirement
	if len(conflict) > 1 || wanted.Operator != corev1.NodeSelectorOpIn || len(wanted.Values) == 0 {
		return ""
	}
	var values []string
	for _, node := range s.fleet.Nodes {
		if value, present := node.Labels[wanted.Key]; present {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	if meant, near := suggest.Close(wanted.Values[0], slices.Compact(slices.Clone(values))); near {
		return ", though some have " + meant
	} else if len(values) > 0 {
		return ", only " + phrase.Few(slices.Compact(values))
	}
	return ""
}

func eachAlone(found *evaluation, conflict []*scheduler.Constraint) string {
	var parts []string
	for _, c := range conflict {
		if c.Kind != scheduler.Taint && c.Kind != scheduler.Cordon {
			passing := names(nodesOf(found.groups(func(g *scheduler.Group) bool { return !g.Fails(c) })))
			parts = append(parts, fmt.Sprintf("%s %s %s", cmp.Or(phrase.Few(passing), "no node"), phrase.Plural(max(len(passing), 1), "has", "have"), c.Text))
		}
	}
	if len(parts) == 1 {
		return "Of the nodes, " + parts[0] + "."
	} else if len(parts) == 0 {
		return ""
	}
	return "Taken one at a time, " + strings.Join(parts, "; ") + "."
}
