// Package mask takes out of a result the environment values and arguments that come from the
// cluster. It works after evaluation, so rules and policies see the real ones.
package mask

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Mask knows which settings are the user's own, and which were read from the cluster.
// The rest are made by the modelled systems, and are shown.
type Mask struct {
	inputs []*manifest.Object
	// own is filled from the inputs when it is first needed.
	own     map[setting]bool
	stored  map[setting]bool
	fetched map[cluster.Ref]map[string]any
	// public are the strings that stand elsewhere in the objects, such as names.
	public map[string]bool
}

// New returns the mask for a report on the given inputs.
func New(inputs []*manifest.Object) *Mask {
	return &Mask{inputs: inputs, stored: map[setting]bool{}, fetched: map[cluster.Ref]map[string]any{}, public: map[string]bool{}}
}

// Watch returns a source that shows the mask each object that is looked up by name.
// Those are the ones that an input is merged with, or takes a template from.
func (m *Mask) Watch(source cluster.Source) cluster.Source { return watched{source, m} }

type watched struct {
	cluster.Source
	mask *Mask
}

func (w watched) Get(ref cluster.Ref, version string) (*unstructured.Unstructured, cluster.Presence) {
	object, presence := w.Source.Get(ref, version)
	if presence == cluster.Found && w.mask.fetched[ref] == nil {
		w.mask.fetched[ref] = object.Object
		w.mask.learn(object.Object)
	}
	return object, presence
}

func (m *Mask) learn(object map[string]any) {
	settings(object, func(s setting) string {
		m.stored[s] = true
		return s.value
	}, func(text string) { m.public[text] = true })
}

func (m *Mask) hides(s setting) bool {
	if !m.stored[s] || s.value == "" {
		return false
	}
	if m.own == nil {
		m.own = map[setting]bool{}
		for _, input := range m.inputs {
			settings(input.Object, func(s setting) string {
				m.own[s], m.public[s.value] = true, true
				return s.value
			}, func(text string) { m.public[text] = true })
		}
	}
	return !m.own[s]
}

// Apply masks a result, and all that derives from it.
func (m *Mask) Apply(root *rules.Result) {
	for result := range root.All() {
		if result.Operation == rules.Stored || (result == root && root.Source == nil) {
			m.learn(result.Before)
		}
		if result.Server != nil {
			// The server's answer has what unmodelled webhooks add, which may be a credential.
			m.learnAdded(result.Server.Object, result.Server.Predicted)
		}
	}
	hidden := map[string]bool{}
	hide := func(object map[string]any) map[string]any {
		if len(m.stored) == 0 {
			return object
		}
		return settings(object, func(s setting) string {
			if m.hides(s) {
				hidden[s.value] = true
				return redact.Mask
			}
			return s.value
		}, nil)
	}
	// A message may quote the stored version, even of what the input replaces.
	if len(m.fetched) > 0 {
		hide(m.fetched[cluster.RefOf(&unstructured.Unstructured{Object: root.Object})])
	}
	eachObject(root, hide)
	maps.DeleteFunc(hidden, func(value string, _ bool) bool { return m.public[value] })
	quotations := newQuotations(slices.Collect(maps.Keys(hidden)))
	if len(m.fetched)+len(m.stored)+len(m.public) > 0 {
		eachObject(root, quotations.inObject)
	}
	eachText(root, quotations.inMessage)
}

func (m *Mask) learnAdded(answered, predicted map[string]any) {
	known := map[setting]bool{}
	settings(predicted, func(s setting) string {
		known[s] = true
		return s.value
	}, nil)
	settings(answered, func(s setting) string {
		m.stored[s] = m.stored[s] || !known[s]
		return s.value
	}, nil)
}

func eachObject(root *rules.Result, change func(map[string]any) map[string]any) {
	for result := range root.All() {
		objects := []*map[string]any{&result.Object, &result.Before, &result.Released}
		if result.Server != nil {
			objects = append(objects, &result.Server.Object, &result.Server.Predicted)
		}
		for _, object := range objects {
			if *object != nil {
				*object = change(*object)
			}
		}
	}
}

func eachText(root *rules.Result, change func(string) string) {
	for result := range root.All() {
		result.Summary = change(result.Summary)
		for i := range result.Decisions {
			decision := &result.Decisions[i]
			decision.Summary, decision.Headline, decision.Fix = change(decision.Summary), change(decision.Headline), change(decision.Fix)
			decision.Because = eachFact(decision.Because, change)
			decision.Gist, decision.Chain = change(decision.Gist), slices.Clone(decision.Chain)
			for j := range decision.Chain {
				link := &decision.Chain[j]
				link.Fact, link.Summary, link.Because = change(link.Fact), change(link.Summary), eachFact(link.Because, change)
			}
		}
	}
}

func eachFact(shared []rules.Evidence, change func(string) string) []rules.Evidence {
	changed := slices.Clone(shared)
	for i := range changed {
		changed[i].Fact = change(changed[i].Fact)
	}
	return changed
}
