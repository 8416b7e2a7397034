package explain

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// derive admits what follows from an object: its stored pods if it has any, else what its controller would make.
func (r *run) derive(parent *rules.Pass) {
	result := parent.Result
	mayHavePods := len(parent.Derived)+len(parent.PodSets) > 0 || parent.KindOf(parent.Object).Indirect()
	if parent.Operation == rules.Stored && parent.Kind != kinds.Pod && mayHavePods {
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
	pass.NewTemplates = maps.Clone(parent.From.ClaimTemplates)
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

// softened makes a warning of a denial or a block that rests on a pod which is not well known.
func softened(pass *rules.Pass, stage rules.Stage, decision rules.Decision) rules.Decision {
	if decision.Outcome.Severity() < rules.Block.Severity() {
		return decision
	}
	known := pass.Knowledge()
	if stage >= rules.Place && pass.Operation != rules.Stored && pass.KindOf(pass.Object).Unmodelled {
		known = rules.Guessed
	}
	doubt := " Its controller is not modelled, and may change the pod."
	switch {
	case known == rules.Guessed:
	case known == rules.Partial && decision.Outcome == rules.Deny:
		doubt = " What its controller adds is not in view, and may mend that."
	default:
		return decision
	}
	decision.Headline = "may not run: " + phrase.FirstSentence(decision.Summary)
	decision.Outcome, decision.Leads, decision.Waits = rules.Warn, false, nil
	decision.Summary += doubt
	return decision
}
