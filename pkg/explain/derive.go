package explain

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// derive admits what follows from an object: its stored pods if it has any, else what its controller would make.
func (r *run) derive(parent *rules.Pass) {
	result := parent.Result
	if parent.Operation == rules.Stored && parent.Kind != kinds.Pod && len(parent.Derived)+len(parent.PodSets) > 0 {
		var pods []*unstructured.Unstructured
		r.missed = append(r.missed, parent.Cluster.Watch(func() { pods, _ = parent.Owned(parent.Object, kinds.Pod) })...)
		for _, pod := range pods {
			pass := r.newPass(rules.Stored, pod)
			pass.Parent, pass.Trial = parent, parent.Trial
			r.admit(pass)
			result.Derived = append(result.Derived, pass.Result)
		}
	}
	running := len(result.Derived) > 0
	for _, derived := range parent.Derived {
		r.derived++
		if r.derived > rules.MaxDerived {
			r.refuseMore(parent)
			return
		}
		listed := len(r.passes)
		child := r.childPass(parent, derived, running)
		r.admit(child)
		// Beside stored pods, a new one matters only if it cannot be created.
		if running && !child.Result.Has(rules.Deny) {
			r.passes = r.passes[:listed]
			continue
		}
		result.Derived = append(result.Derived, child.Result)
	}
}

func (r *run) childPass(parent *rules.Pass, derived rules.Derived, trial bool) *rules.Pass {
	pass := r.newPass(rules.Create, derived.Object)
	pass.Parent, pass.From, pass.Trial = parent, derived, parent.Trial || trial
	result := pass.Result
	result.Source, result.Before = parent.Result.Source, nil
	if derived.Set != nil && derived.Set.Count != workloads.UnknownCount {
		result.Count = &derived.Set.Count
	}
	result.Additions = slices.Concat(parent.Result.Additions, derived.Additions)
	if derived.Before != nil {
		result.Before = derived.Before.Object
	}
	if template, exact := pass.RootField(""); exact {
		result.Template = template
	} else {
		result.Template, _ = pass.RootField("spec")
	}
	return pass
}

func (r *run) refuseMore(pass *rules.Pass) {
	root := pass.Root().Result
	if !slices.ContainsFunc(root.Decisions, func(d rules.Decision) bool { return d.Rule == limitRule }) {
		root.Decisions = append(root.Decisions, rules.Decision{
			Rule: limitRule, Outcome: rules.Unknown, Leads: true,
			Summary: fmt.Sprintf("More than %d objects derive from this one, which is the limit, so the rest were not checked.", rules.MaxDerived),
			Fix:     "Check it with fewer replicas or templates.",
		})
	}
}
