package kueue

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// eachGrant runs a check on every pod set of a job that starts.
func eachGrant(check func(grant) (summary, fix string)) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) (decisions []rules.Decision) {
		state := pass.Result.Queue
		if state == nil || state.State != rules.Starts || state.Elsewhere() {
			return nil
		}
		q := clusterQueueOf(pass, queueOf(pass.Object))
		for _, d := range demandsOf(pass, pass.Object) {
			if summary, fix := check(grant{pass: pass, demand: d, assigned: state.Flavors[d.name], queue: q}); summary != "" {
				decisions = append(decisions, rules.Decision{Outcome: rules.Warn, Field: fieldpath.Child(d.path, "spec"), Summary: summary, Fix: fix})
			}
		}
		return decisions
	}
}

var flavorConflict = rules.Rule{
	ID: "kueue/flavor-conflict", Stage: rules.Queue, Kinds: heldKinds,
	Doc: "A pod set gets two flavors, from two resource groups, with different values for one node label. Either value may win.",
	Run: eachGrant(func(g grant) (summary, fix string) {
		flavors := g.assigned.flavors()
		for i, first := range flavors {
			for _, second := range flavors[i+1:] {
				if key := differingKey(flavorNamed(g.pass, first).Spec.NodeLabels, flavorNamed(g.pass, second).Spec.NodeLabels); key != "" {
					return fmt.Sprintf("The pod set %s gets the flavors %s and %s, which disagree on %s. Either value may end up in its node selector.", g.name, first, second, key),
						"An administrator should keep that label in one of the flavors, or cover both resources in one group."
				}
			}
		}
		return "", ""
	}),
}

var flavorSurprise = rules.Rule{
	ID: "kueue/empty-request", Stage: rules.Queue, Kinds: heldKinds,
	Doc: "A pod set that requests nothing gets no flavor, and so none of its labels or tolerations. One that requests 0 GPUs gets a GPU flavor, and its labels.",
	Run: eachGrant(func(g grant) (summary, fix string) {
		if len(g.assigned) == 0 && g.count > 0 {
			return fmt.Sprintf("The pod set %s requests nothing that the queue covers, so it gets no flavor, and no flavor's labels or tolerations.", g.name),
				"Give its containers resource requests."
		}
		for _, name := range slices.Sorted(maps.Keys(g.assigned)) {
			if !isGPU(name) || g.each[name] != 0 || g.needsFlavor(g.assigned[name]) {
				continue
			}
			if nodeLabels := flavorNamed(g.pass, g.assigned[name]).Spec.NodeLabels; len(nodeLabels) > 0 {
				return fmt.Sprintf("The pod set %s requests 0 of %s, so it gets flavor %s and is tied to nodes with %s.", g.name, name, g.assigned[name], labels.Set(nodeLabels)),
					"Remove " + name + " from its resources."
			}
		}
		return "", ""
	}),
}

// needsFlavor reports whether the pod set would get the flavor without its requests of zero.
func (g grant) needsFlavor(flavor string) bool {
	for name, assigned := range g.assigned {
		if assigned == flavor && g.amount(name) > 0 {
			return true
		}
	}
	return false
}
