package fluid

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func matches(node *corev1.Node, term corev1.NodeSelectorTerm) bool {
	// An error means no match.
	matched, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}).Match(node)
	return matched
}

// findEscape reports a pod that was placed through a term which lacks one of Fluid's requirements.
func (s *storedPod) findEscape() bool {
	stored, name := requiredTerms(s.pod), fieldpath.String(s.pod, "spec.nodeName")
	if name == "" || len(stored) < 2 || len(s.requirements) == 0 {
		return false
	}
	object, presence := s.pass.Cluster.Get(cluster.Ref{Kind: kinds.Node, Name: name})
	if presence != cluster.Found {
		return false
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: object.GetLabels()}}
	missed := unmet(s.requirements, func(r requirement) bool { return matches(node, r.term) })
	through := slices.IndexFunc(stored, func(term corev1.NodeSelectorTerm) bool { return matches(node, term) })
	if len(missed) == 0 || through < 0 {
		return false
	}
	decision := rules.Decision{Outcome: rules.Warn, Field: fieldpath.Index(rules.RequiredTermsField, through), Leads: true}
	why := "Fluid made its requirements alternatives"
	decision.Fix = fmt.Sprintf("Write what must hold together into one required term of %s: %s.", s.pass.Author(), terms.DescribeTerm(s.allTogether()))
	if own := requiredTerms(s.authored()); len(own) > 1 && implies(stored[0], missed[0]) && len(own) == len(stored) {
		why = "Fluid constrained term 1 only"
		var edits []rules.Edit
		decision.Fix, edits = s.closeTerms(own)
		decision.Fix += s.tried(edits)
	}
	decision.Headline = fmt.Sprintf("%s without %s: %s, and the node matches term %d", s.state(), describeAll(missed), why, through+1)
	decision.Summary = fmt.Sprintf("The pod escaped its requirement of %s. %s, and node %s matches term %d: %s.",
		describeAll(missed), why, name, through+1, terms.DescribeTerm(stored[through]))
	for _, r := range missed {
		if r.rule == ruleRequireFuse {
			decision.Because = append(decision.Because, s.volumeEvidence(r)...)
		}
	}
	s.decide(ruleEscaped, decision)
	return true
}

// tried says where a pod fits once the edits are made to the object in git.
func (s *storedPod) tried(edits []rules.Edit) string {
	if s.pass.Trial || len(s.templates) == 0 {
		return ""
	}
	inGit := s.templates[len(s.templates)-1]
	template := inGit.Template
	for _, edit := range edits {
		template = fieldpath.With(template, edit.Field, edit.Value)
	}
	pod := rules.Apply(s.pass.Object, rules.Edit{Field: "spec", Value: template["spec"]}, rules.Edit{Field: "status"})
	placement := s.pass.Try(pod, nil).Placement
	switch {
	case placement == nil:
		return ""
	case len(placement.Feasible) == 0:
		return " That leaves no node today, so first run cache workers on nodes that the pod can use."
	}
	return " Its pods are then replaced, and fit on " + phrase.Few(placement.Feasible) + "."
}
