package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// assignment maps the resources of one pod set to their flavors.
type assignment map[string]string

func (a assignment) flavors() []string { return slices.Compact(slices.Sorted(maps.Values(a))) }

// refusal is why one flavor is not for a pod set: it is unsuited, or short of a resource.
type refusal struct {
	slot
	unsuited string
	// needs includes what earlier pod sets took.
	needs, earlier float64
}

// attempt is one round of choosing flavors.
type attempt struct {
	assigned []assignment
	taken    map[slot]float64
	// failed is the pod set that found no flavor, if any, and refusals are its reasons.
	failed   *demand
	refusals []refusal
	// passedOver is set if a flavor that is merely busy was skipped, and several if a pod set had a choice.
	passedOver, several bool
}

type search struct {
	pass *rules.Pass
	*queue
	ledger  ledger
	demands []demand
	// held is quota that the subject's other pods take.
	held map[slot]float64
}

// cursor is a pod set and a resource group, by index.
type cursor [2]int

// mostRounds ends a search in which the pod sets never reach their last flavors together.
const mostRounds = 1000

// run tries again as Kueue does. If no round succeeds, it returns the first, which saw every flavor.
func (s search) run() attempt {
	first, next := s.round(nil)
	for i := 0; first.failed != nil && len(next) > 0 && i < mostRounds; i++ {
		var again attempt
		if again, next = s.round(next); again.failed == nil {
			return again
		}
	}
	return first
}

// round also returns where each pod set that has a later flavor would search on.
func (s search) round(from map[cursor]int) (attempt, map[cursor]int) {
	result, next := attempt{taken: map[slot]float64{}}, map[cursor]int{}
	maps.Copy(result.taken, s.held)
	for i, d := range s.demands {
		assigned := assignment{}
		for g, group := range s.Spec.ResourceGroups {
			named := d.named(group)
			if len(named) == 0 {
				continue
			}
			chosen := s.choose(&result, d, group, from[cursor{i, g}])
			if chosen < 0 {
				result.failed = &s.demands[i]
				maps.DeleteFunc(next, func(at cursor, _ int) bool { return at[0] == i })
				return result, next
			}
			if chosen+1 < len(group.Flavors) {
				next[cursor{i, g}] = chosen + 1
			}
			for _, name := range named {
				assigned[name] = group.Flavors[chosen].Name
				result.taken[slot{assigned[name], name}] += d.amount(name)
			}
		}
		result.assigned = append(result.assigned, assigned)
	}
	return result, next
}

// choose returns the index of the flavor that wins, or -1.
func (s search) choose(result *attempt, d demand, group resourceGroup, from int) int {
	result.refusals = nil
	chosen, settled, suited := -1, false, 0
	for i := from; i < len(group.Flavors); i++ {
		name := group.Flavors[i].Name
		if why := s.unsuited(d, group, name); why != "" {
			result.refusals = append(result.refusals, refusal{slot: slot{flavor: name}, unsuited: why})
			continue
		}
		if suited++; settled {
			continue
		}
		short, borrows := s.measure(d, group, name, result.taken)
		if short != nil {
			result.refusals = append(result.refusals, *short)
			result.passedOver = result.passedOver || short.needs <= s.ledger.most(short.slot)
		} else if settled = !borrows || s.Spec.FlavorFungibility.WhenCanBorrow != "TryNextFlavor"; settled || chosen < 0 {
			chosen = i
		}
	}
	result.several = result.several || suited > 1
	return chosen
}

// measure returns the resource that a flavor is short of; one that can never fit comes first.
func (s search) measure(d demand, group resourceGroup, flavor string, taken map[slot]float64) (short *refusal, borrows bool) {
	for _, name := range d.named(group) {
		at := slot{flavor, name}
		needs := d.amount(name) + taken[at]
		if needs > s.ledger.most(at) {
			return &refusal{slot: at, needs: needs, earlier: taken[at]}, false
		}
		if short == nil && needs > s.ledger.free(at) {
			short = &refusal{slot: at, needs: needs, earlier: taken[at]}
		}
		borrows = borrows || s.ledger.borrows(at, needs)
	}
	return short, borrows
}

// unsuited says, as a clause after the flavor's name, why a pod set cannot use it whatever the quota.
func (s search) unsuited(d demand, group resourceGroup, name string) string {
	if why := s.wrongTopology(d, name); why != "" {
		return why
	}
	spec := s.flavors[name].Spec
	if taint, found := untolerated(spec.NodeTaints, slices.Concat(d.pod.Spec.Tolerations, spec.Tolerations)); found {
		return "has the taint " + taint.ToString() + ", which the pods do not tolerate"
	}
	keys := spec.NodeLabels
	if len(group.Flavors) > 1 && !s.pass.Has(matchesOwnKeys) {
		keys = map[string]string{}
		for _, sibling := range group.Flavors {
			maps.Copy(keys, s.flavors[sibling.Name].Spec.NodeLabels)
		}
	}
	if matchesOn(keys, d.pod, spec.NodeLabels) {
		return ""
	}
	return fmt.Sprintf("has %s, which the pods' node selector or affinity rules out", cmp.Or(labels.Set(spec.NodeLabels).String(), "no labels"))
}

// matchesOn holds a pod's requirements on the given keys against a node that has exactly nodeLabels.
func matchesOn(keys map[string]string, pod *corev1.Pod, nodeLabels map[string]string) bool {
	foreign := func(key string) bool {
		_, known := keys[key]
		return !known
	}
	selector := maps.Clone(pod.Spec.NodeSelector)
	maps.DeleteFunc(selector, func(key, _ string) bool { return foreign(key) })
	var kept []corev1.NodeSelectorTerm
	for _, term := range scheduler.RequiredTerms(pod) {
		expressions := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(e corev1.NodeSelectorRequirement) bool { return foreign(e.Key) })
		if len(expressions) == 0 {
			kept = nil
			break
		}
		kept = append(kept, corev1.NodeSelectorTerm{MatchExpressions: expressions})
	}
	reduced := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: selector}}
	if kept != nil {
		reduced.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: kept}}}
	}
	matches, err := nodeaffinity.GetRequiredNodeAffinity(reduced).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: nodeLabels}})
	return matches && err == nil
}

func (s search) wrongTopology(d demand, flavor string) string {
	level := cmp.Or(d.pod.Annotations[requiredTopology], d.pod.Annotations[preferredTopology])
	_, unconstrained := d.pod.Annotations[unconstrainedTopology]
	asks, has := (level != "" || unconstrained) && topologyOn(s.pass), s.topologies[flavor]
	switch {
	case asks && has == nil:
		return "has no topology, which the pods ask for"
	case !asks && has != nil && len(s.topologies) < len(s.flavors):
		return "is only for pods that ask for a topology"
	case !asks || level == "":
		return ""
	}
	for _, candidate := range has.Spec.Levels {
		if candidate.NodeLabel == level {
			return ""
		}
	}
	return "has a topology without the level " + level
}
