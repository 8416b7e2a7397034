package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

type offeredKey struct{}

// offered returns the extended resources that some node has.
func (s *subject) offered() []string {
	return rules.Memo(s, offeredKey{}, func() []string {
		names := sets.New[string]()
		for _, node := range s.state.Nodes {
			for _, amount := range node.Allocatable {
				if scheduler.IsExtended(amount.Resource) {
					names.Insert(string(amount.Resource))
				}
			}
		}
		return sets.List(names)
	})
}

// nearResource returns the resource that was meant by one which no node offers.
func (s *subject) nearResource(name corev1.ResourceName) (string, bool) {
	const mostSlips = 3
	nearest, distance := suggest.Nearest(string(name), s.offered())
	return nearest, nearest != "" && scheduler.IsExtended(name) && nearest != string(name) && distance <= min(mostSlips, len(name)/4)
}

// misspelt returns the label key or resource that the pod surely has wrong, or "". It is stricter than
// the names that a fix suggests, since a pool that stands at zero may have a name near to another's.
func (s *subject) misspelt(conflict []scheduler.Constraint) string {
	for _, constraint := range conflict {
		switch c := constraint.(type) {
		case *scheduler.Resource:
			if scheduler.IsExtended(c.Need.Resource) && suggest.Slip(string(c.Need.Resource), s.offered()) {
				return string(c.Need.Resource)
			}
		case *scheduler.Label:
			if s.mistypesLabel(c.NodeSelectorRequirement) {
				return c.Key
			}
		}
	}
	return ""
}

func (s *subject) mistypesLabel(written corev1.NodeSelectorRequirement) bool {
	known := s.state.LabelValues(written.Key)
	switch {
	case written.Operator != corev1.NodeSelectorOpIn && written.Operator != corev1.NodeSelectorOpExists:
		return false
	case len(known) == 0:
		return suggest.Slip(written.Key, labelKeys(s.state.Nodes))
	}
	// A product's name always starts with its maker.
	ofProduct := strings.HasSuffix(written.Key, "/gpu.product")
	return len(written.Values) > 0 && !slices.ContainsFunc(written.Values, func(value string) bool {
		return !suggest.Slip(value, known) && (!ofProduct || !suggest.Shortened(value, known))
	})
}

func labelKeys(nodes []*scheduler.Node) []string {
	keys := sets.New[string]()
	for _, node := range nodes {
		for key := range node.Labels {
			keys.Insert(key)
		}
	}
	return sets.List(keys)
}

// corrections writes the near name that some nodes have, in place of one that no node has.
func (s *subject) corrections(draft *source, constraint scheduler.Constraint, nodes []*scheduler.Node) []rules.Remedy {
	switch c := constraint.(type) {
	case *scheduler.Resource:
		if meant, near := s.nearResource(c.Need.Resource); near {
			return []rules.Remedy{renamedResource(draft, string(c.Need.Resource), meant)}
		}
	case *scheduler.Label:
		if meant, near := s.nearLabel(c.NodeSelectorRequirement, nodes); near {
			return []rules.Remedy{rewrittenLabel(draft, c, meant)}
		}
	}
	return nil
}

// otherCut asks for a node's GPUs as they are on offer, if no node has them as the pod asks: whole, shared or in MIG parts.
func (s *subject) otherCut(draft *source, constraint scheduler.Constraint, node *scheduler.Node) (remedies []rules.Remedy) {
	written := string(needOf(constraint).Resource)
	if !fleet.IsCutOfGPU(written) || slices.Contains(s.offered(), written) {
		return nil
	}
	// The names of larger parts sort last.
	for _, name := range slices.Backward(s.offered()) {
		if fleet.IsCutOfGPU(name) && node.Allocatable.Of(corev1.ResourceName(name)) > 0 {
			remedy := renamedResource(draft, written, name)
			remedy.Action = fmt.Sprintf("if that will do, ask for %s instead of %s in", name, written)
			remedies = append(remedies, remedy)
		}
	}
	return remedies
}

// offeredAlike leaves out the GPUs where another sort of device is wanted, such as a network card.
func (s *subject) offeredAlike(name corev1.ResourceName) []string {
	if _, misspelt := s.nearResource(name); misspelt || fleet.IsAccelerator(name) || strings.Contains(string(name), "nvidia") {
		return s.offered()
	}
	return slices.DeleteFunc(slices.Clone(s.offered()), func(other string) bool { return fleet.IsAccelerator(corev1.ResourceName(other)) })
}

func renamedResource(draft *source, written, meant string) rules.Remedy {
	remedy := rules.Remedy{Action: fmt.Sprintf("write %s instead of %s in", meant, written)}
	for _, list := range []string{"spec.initContainers", "spec.containers"} {
		containers, _ := draft.get(list).([]any)
		for i := range containers {
			for _, part := range []string{".resources.requests", ".resources.limits"} {
				amounts := fieldpath.Index(list, i) + part
				if amount := draft.get(fieldpath.Key(amounts, written)); amount != nil {
					remedy.Edits = append(remedy.Edits, rules.Edit{Field: fieldpath.Key(amounts, written)}, rules.Edit{Field: fieldpath.Key(amounts, meant), Value: amount})
				}
			}
		}
	}
	return remedy
}

// nearLabel mends a key that no node has, and a value that none has for the key.
func (s *subject) nearLabel(written corev1.NodeSelectorRequirement, nodes []*scheduler.Node) (meant corev1.NodeSelectorRequirement, near bool) {
	meant = written
	if written.Operator != corev1.NodeSelectorOpIn && written.Operator != corev1.NodeSelectorOpExists {
		return meant, false
	}
	if len(s.state.LabelValues(written.Key)) == 0 {
		meant.Key, near = suggest.Meant(written.Key, labelKeys(nodes))
		if !near {
			return meant, false
		}
	}
	known := s.state.LabelValues(meant.Key)
	if len(written.Values) == 0 || slices.ContainsFunc(written.Values, func(value string) bool { return slices.Contains(known, value) }) {
		return meant, near
	}
	here := sets.New[string]()
	for _, node := range nodes {
		here.Insert(node.Labels[meant.Key])
	}
	for _, value := range written.Values {
		if corrected, near := suggest.Meant(value, sets.List(here.Delete(""))); near {
			meant.Values = []string{corrected}
			return meant, true
		}
	}
	return meant, false
}

func rewrittenLabel(draft *source, written *scheduler.Label, meant corev1.NodeSelectorRequirement) rules.Remedy {
	was := strings.Join(written.Values, ", ")
	if meant.Key != written.Key {
		was = written.Key
	}
	remedy := rules.Remedy{Action: fmt.Sprintf("write %s instead of %s in", words.Wants(&scheduler.Label{NodeSelectorRequirement: meant}), was)}
	if !written.InAffinity {
		remedy.Edits = []rules.Edit{{Field: written.Field()}, {Field: fieldpath.Key("spec.nodeSelector", meant.Key), Value: meant.Values[0]}}
		return remedy
	}
	all := terms.Read(draft.get(rules.RequiredTermsField))
	for _, term := range all {
		for i, expression := range term.MatchExpressions {
			if terms.Equal(expression, written.NodeSelectorRequirement) {
				term.MatchExpressions[i] = meant
			}
		}
	}
	remedy.Edits = []rules.Edit{{Field: rules.RequiredTermsField, Value: terms.Write(all)}}
	return remedy
}
