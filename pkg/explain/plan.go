package explain

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// plan is the rules that apply to one kind, by stage.
type plan struct {
	stages  [rules.Scale + 1][]step
	checked []string
}

type step struct {
	*rules.Rule
	by string
}

func (e *Engine) plan(kind schema.GroupKind) *plan {
	if known := e.plans[kind]; known != nil {
		return known
	}
	made := &plan{}
	for _, system := range e.systems {
		for i := range system.Rules {
			rule := &system.Rules[i]
			if len(rule.Kinds) > 0 && !slices.Contains(rule.Kinds, kind) {
				continue
			}
			by := ""
			if system.Component != nil {
				if e.release(system.Component).Name == rules.None {
					continue
				}
				by = e.named(system.Component)
			}
			made.stages[rule.Stage] = append(made.stages[rule.Stage], step{rule, by})
			if checker := cmp.Or(by, "Kubernetes"); len(rule.Kinds) > 0 && !slices.Contains(made.checked, checker) {
				made.checked = append(made.checked, checker)
			}
		}
	}
	e.plans[kind] = made
	return made
}
