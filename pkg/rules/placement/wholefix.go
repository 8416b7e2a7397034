package placement

import (
	"reflect"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// extendToSiblings makes a proposal's edits also in the workload's other templates that have the same values and no node.
func (s *subject) extendToSiblings(p *proposal) {
	if s.stored || s.Parent == nil {
		return
	}
	own, written, seen := slices.Clone(p.edits), s.source().object.Object, map[string]bool{s.Result.Template: true}
	for _, sibling := range s.Schedule.Pods {
		template := sibling.Result.Template
		if seen[template] || !sibling.Decoded {
			continue
		}
		seen[template] = true
		edits := sameEdits(own, written, s.Result.Template, template)
		if edits != nil && len(s.state.Evaluate(sibling.Candidate()).Fitting) == 0 {
			p.object, p.edits = rules.Apply(p.object, edits...), append(p.edits, edits...)
			p.templates++
		}
	}
}

// sameEdits moves edits from one template to another. It returns nil unless the two agree in all that is edited.
func sameEdits(edits []rules.Edit, object map[string]any, from, to string) (moved []rules.Edit) {
	for _, edit := range edits {
		rest, within := fieldpath.Within(edit.Field, from)
		field := fieldpath.Child(to, rest)
		if !within || !reflect.DeepEqual(fieldpath.Get(object, edit.Field), fieldpath.Get(object, field)) {
			return nil
		}
		moved = append(moved, rules.Edit{Field: field, Value: edit.Value})
	}
	return moved
}

// openMoreNodes adds to the fix of a shortfall a change with which all of the workload runs, if there is one.
func (w *whole) openMoreNodes(decision *rules.Decision) {
	// Each trial places the whole workload anew.
	const mostTried = 2
	s := newSubject(w.Pods[w.Plan.Stop.Group])
	found := s.state.Evaluate(s.Candidate())
	all := s.proposals(found, found.Rejected)
	for _, each := range all[:min(len(all), mostTried)] {
		if s.try(each, false) && each.obstacle == nil {
			decision.Fix += " Or " + s.wordProposal(each)
			decision.Edits, decision.Target, decision.Tried = each.edits, rules.SubjectOf(s.source().object), true
			return
		}
	}
}
