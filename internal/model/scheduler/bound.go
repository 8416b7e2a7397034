package scheduler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// demand is a number of pods of one family.
type demand struct {
	family *family
	count  int64
	// byClass is nil if there are too many classes to look at each.
	byClass map[*class]int64
	// relaxed are, for each class, checks under which a greedy packing is sure to be the best.
	relaxed map[*class][]*Check
	needs   Amounts
}

// bound returns a number of the batches' pods that no choice of nodes can pass.
func (w *work) bound(batches []*batch) int64 {
	batches = w.created(batches)
	most := w.boundOn(w.Nodes, w.demandsOf(batches))
	byTies, untied := int64(0), batches
	for _, each := range w.ties(batches) {
		byTies += w.boundInDomains(each)
		untied = slices.DeleteFunc(slices.Clone(untied), func(b *batch) bool { return each.members.Has(b) })
	}
	if len(untied) == len(batches) {
		return most
	}
	return min(most, byTies+w.boundOn(w.Nodes, w.demandsOf(untied)))
}

// created leaves out the pods that are barred, and those that wait in order behind one that no node can take.
func (w *work) created(batches []*batch) []*batch {
	stopped := map[int]bool{}
	return slices.DeleteFunc(slices.Clone(batches), func(each *batch) bool {
		if w.groups[each.group].Ordered && each.class.check != nil {
			steady := each.class.pod.without(func(_ string, loosens bool) bool { return loosens })
			stopped[each.group] = stopped[each.group] || len(w.Evaluate(steady).Fitting) == 0
		}
		return each.barred || stopped[each.group]
	})
}

func (w *work) demandsOf(batches []*batch) (demands []*demand) {
	byFamily := map[*family]*demand{}
	for _, each := range batches {
		kin := each.class.family
		if byFamily[kin] == nil {
			byFamily[kin] = &demand{family: kin, byClass: map[*class]int64{}, relaxed: map[*class][]*Check{}, needs: kin.common.needs()}
			demands = append(demands, byFamily[kin])
		}
		if !each.barred {
			byFamily[kin].count += each.count
			byFamily[kin].byClass[each.class] += each.count
		}
	}
	for _, each := range demands {
		if len(each.byClass) > fewClasses {
			each.byClass = nil
		}
		for pods := range each.byClass {
			each.relaxed[pods] = w.relax(pods.pod, pods)
		}
		each.relaxed[nil] = w.relax(each.family.common.Pod, nil)
	}
	return demands
}

// relax drops terms of a pod until a greedy packing of its copies is the best: of the terms that act across
// nodes it keeps one key at a time, and none whose domain the first copy picks or another class can open up.
func (w *work) relax(pod *Pod, own *class) (checks []*Check) {
	full := w.Evaluate(pod).Check
	keys, open := []string{""}, sets.New[string]()
	for _, constraint := range full.Constraints {
		switch constraint := constraint.(type) {
		case *AntiAffinity:
			keys = append(keys, constraint.TopologyKey)
		case *Spread:
			keys = append(keys, constraint.TopologyKey)
			if w.selectsOthers(full, constraint.PodTerm, own) || len(hardSpreads(pod.Pod)) > 1 && !w.keyedEverywhere(pod) {
				open.Insert(constraint.TopologyKey)
			}
		case *Affinity:
			keys = append(keys, constraint.TopologyKey)
			if constraint.alone() || len(constraint.all.terms) > 1 || w.selectsOthers(full, constraint.PodTerm, own) {
				open.Insert(constraint.TopologyKey)
			}
		}
	}
	for _, kept := range sets.List(sets.New(keys...)) {
		relaxed := pod.without(func(key string, loosens bool) bool {
			if loosens {
				return key != kept || open.Has(key)
			}
			return key != kept && w.isWide(key)
		})
		if full.binds {
			relaxed.Spec.Volumes, relaxed.Spec.ResourceClaims = nil, nil
		}
		checks = append(checks, w.Evaluate(relaxed).Check)
	}
	return checks
}

// keyedEverywhere reports whether all nodes have the keys of all a pod's spreads, so that dropping one leaves the others' counts alone.
func (w *work) keyedEverywhere(pod *Pod) bool {
	return !slices.ContainsFunc(hardSpreads(pod.Pod), func(spread corev1.TopologySpreadConstraint) bool {
		return slices.ContainsFunc(w.Nodes, func(node *Node) bool { return !labels.Set(node.Labels).Has(spread.TopologyKey) })
	})
}

func (w *work) selectsOthers(check *Check, term PodTerm, own *class) bool {
	return slices.ContainsFunc(w.classes, func(other *class) bool {
		return other != own && check.selects(other.pod.Namespace, labels.Set(other.pod.Labels), term)
	})
}

// boundOn takes the lower of two bounds: what each family gets if it has the nodes to itself, and what their resources hold.
func (w *work) boundOn(nodes []*Node, demands []*demand) (most int64) {
	for _, each := range demands {
		alone := w.alone(nodes, each.relaxed[nil], each.count)
		if each.byClass != nil {
			apart := int64(0)
			for pods, count := range each.byClass {
				apart += w.alone(nodes, each.relaxed[pods], count)
			}
			alone = min(alone, apart)
		}
		most += alone
	}
	if len(demands) > 1 {
		most = min(most, w.packed(nodes, demands))
	}
	return most
}

func (w *work) alone(nodes []*Node, checks []*Check, count int64) int64 {
	for _, check := range checks {
		revert := w.Mark()
		check.Follow()
		common := check
		if First[*Spread](check.Constraints) != nil {
			common = w.Check(check.Pod.without(func(_ string, loosens bool) bool { return loosens }))
			common.Follow()
		}
		count = newSupply(nodes, common, false).fill(check, count)
		revert()
	}
	return count
}

// devicePrefix makes a resource of the devices of a class.
const devicePrefix = "devices/"

// needs returns what a pod takes of a node for certain, devices included.
func (c *Check) needs() (needs Amounts) {
	for _, constraint := range c.Constraints {
		if resource, ok := constraint.(*Resource); ok && resource.Class == "" {
			needs = append(needs, resource.Need)
		}
	}
	wanted := First[*Devices](c.Constraints)
	if wanted == nil || wanted.inventory.features.ConsumableCapacity {
		return needs
	}
	for _, request := range wanted.Requests {
		claim, choice := wanted.claims[request.claim], request.Choices[0]
		if len(request.Choices) == 1 && !choice.Admin && !claim.shared && claim.resource == "" {
			needs = needs.plus(Amount{corev1.ResourceName(devicePrefix + choice.Class), max(choice.Count, 1)})
		}
	}
	return needs
}

// offers returns what a node has free of all that a pod needs.
func (c *Check) offers(node *Node, needs Amounts, into map[corev1.ResourceName]int64) {
	for _, need := range needs {
		into[need.Resource] = node.Free(need.Resource)
	}
	wanted := First[*Devices](c.Constraints)
	if wanted == nil {
		return
	}
	for _, request := range wanted.Requests {
		choice, free := request.Choices[0], int64(0)
		for _, device := range c.state.DevicesOn(node) {
			free += btoi(!c.state.held(device) && judgeAll(choice.ofClass, device) != rejected)
		}
		into[corev1.ResourceName(devicePrefix+choice.Class)] = free
	}
}

// packed bounds the count by each resource, node by node and in all.
func (w *work) packed(nodes []*Node, demands []*demand) int64 {
	byNode, inAll := int64(0), map[corev1.ResourceName]int64{}
	for _, node := range nodes {
		var here []*demand
		free := map[corev1.ResourceName]int64{}
		for _, each := range demands {
			if each.family.common.Passes(node) {
				here = append(here, each)
				each.family.common.offers(node, each.needs, free)
			}
		}
		byNode += smallestFirst(here, free)
		for name, amount := range free {
			inAll[name] += amount
		}
	}
	return min(byNode, smallestFirst(demands, inAll))
}

// smallestFirst returns the most pods that each resource has room for.
func smallestFirst(demands []*demand, free map[corev1.ResourceName]int64) (most int64) {
	for _, each := range demands {
		most += each.count
	}
	demands = slices.Clone(demands)
	for name, left := range free {
		slices.SortFunc(demands, func(a, b *demand) int { return cmp.Compare(a.needs.Of(name), b.needs.Of(name)) })
		pods := int64(0)
		for _, each := range demands {
			need, fit := each.needs.Of(name), each.count
			if need > 0 {
				fit = min(fit, left/need)
			}
			pods += fit
			left -= fit * need
		}
		most = min(most, pods)
	}
	return most
}
