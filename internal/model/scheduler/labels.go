package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

const requiredField = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"

// NodeName is the node that a pod names.
type NodeName struct {
	at
	Name string
}

func (c *NodeName) test(node *Node) Standing { return holds(node.Name == c.Name) }

// Label is an entry of the nodeSelector, or an expression that all terms of the required node affinity share.
type Label struct {
	at
	corev1.NodeSelectorRequirement
	InAffinity bool
	matches    func(*Node) bool
}

func (c *Label) test(node *Node) Standing { return holds(c.matches(node)) }

// Terms is the rest of the required node affinity: what is left of each term.
type Terms struct {
	at
	Alternatives []corev1.NodeSelectorTerm
	matches      func(*Node) bool
}

func (c *Terms) test(node *Node) Standing { return holds(c.matches(node)) }

// Steers reports whether a constraint is one by which a pod chooses its nodes.
func Steers(c Constraint) bool { return Is[*NodeName](c) || Is[*Label](c) || Is[*Terms](c) }

// RequiredTerms returns a pod's required node affinity.
func RequiredTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

func filterLabels(c *Check) {
	spec := &c.Pod.Spec
	if spec.NodeName != "" {
		c.add(&NodeName{"spec.nodeName", spec.NodeName})
	}
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		wanted := spec.NodeSelector[key]
		matches := func(node *Node) bool {
			value, present := node.Labels[key]
			return present && value == wanted
		}
		c.add(&Label{at: at(fieldpath.Key("spec.nodeSelector", key)), NodeSelectorRequirement: terms.In(key, wanted), matches: matches})
	}
	if required := RequiredTerms(c.Pod.Pod); len(required) > 0 {
		c.addNodeAffinity(required)
	}
}

// addNodeAffinity makes a constraint of each expression that all terms share, and one of the rest.
func (c *Check) addNodeAffinity(required []corev1.NodeSelectorTerm) {
	rest := slices.DeleteFunc(slices.Clone(required), terms.Empty)
	if len(rest) == 0 {
		c.add(&Unusable{at: requiredField, Problem: EmptyTerms})
		return
	}
	for _, expression := range rest[0].MatchExpressions {
		same := func(e corev1.NodeSelectorRequirement) bool { return terms.Equal(e, expression) }
		if slices.ContainsFunc(rest, func(t corev1.NodeSelectorTerm) bool { return !slices.ContainsFunc(t.MatchExpressions, same) }) {
			continue
		}
		alone := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{expression}}}
		c.add(&Label{at: requiredField, NodeSelectorRequirement: expression, InAffinity: true, matches: matcher(alone)})
		for i := range rest {
			rest[i].MatchExpressions = slices.DeleteFunc(slices.Clone(rest[i].MatchExpressions), same)
		}
	}
	if !slices.ContainsFunc(rest, terms.Empty) {
		c.add(&Terms{at: requiredField, Alternatives: rest, matches: matcher(rest)})
	}
}

func matcher(alternatives []corev1.NodeSelectorTerm) func(*Node) bool {
	selector := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: alternatives})
	return func(node *Node) bool {
		matches, _ := selector.Match(node.Node) // A term that does not parse matches nothing.
		return matches
	}
}
