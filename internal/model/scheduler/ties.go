package scheduler

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

// tie is pods that their affinity keeps within a few values of a node label.
type tie struct {
	key     string
	members sets.Set[*batch]
	// domains is the most values that they can use, and shapes are the different sets of pods of which one value takes one.
	domains int64
	shapes  [][]*batch
}

// ties returns ties that share no batch.
func (w *work) ties(batches []*batch) []*tie {
	var free []*batch
	exclusive := map[string][]*batch{}
	for _, each := range batches {
		if key := w.groups[each.group].ExclusiveKey; key != "" {
			exclusive[key] = append(exclusive[key], each)
		} else if each.class.check != nil {
			free = append(free, each)
		}
	}
	ties := w.affinityTies(free, batches)
	for _, key := range slices.Sorted(maps.Keys(exclusive)) {
		ties = append(ties, w.exclusiveTie(key, exclusive[key]))
	}
	return ties
}

// exclusiveTie gives each replica a domain of its own.
func (w *work) exclusiveTie(key string, batches []*batch) *tie {
	made := &tie{key: key, members: sets.New(batches...)}
	var order []string
	byReplica := map[string][]*batch{}
	for _, each := range batches {
		replica := each.class.pod.Labels[w.groups[each.group].ExclusiveLabel]
		if byReplica[replica] == nil {
			order = append(order, replica)
		}
		byReplica[replica] = append(byReplica[replica], each)
	}
	made.domains = int64(len(order))
	// New replicas of one group are alike. One with running pods has the only domain that it can use.
	seen := sets.New[int]()
	for _, replica := range order {
		first := byReplica[replica][0]
		group := &w.groups[first.group]
		if group.Running > 0 && len(order) > fewClasses {
			return &tie{key: key, members: made.members, domains: made.domains, shapes: [][]*batch{batches}}
		}
		if group.Running > 0 || !seen.Has(first.group) {
			made.shapes = append(made.shapes, byReplica[replica])
		}
		seen.Insert(first.group)
	}
	return made
}

// affinityTies finds the pods that share a term which no pod on a node meets yet.
func (w *work) affinityTies(candidates, all []*batch) (ties []*tie) {
	byTerm := map[string]*tie{}
	var firsts []*class
	for _, each := range candidates {
		affinity := First[*Affinity](each.class.check.Constraints)
		if affinity == nil || !affinity.alone() || affinity.all.unseen {
			continue
		}
		term := each.class.pod.Namespace + terms.PodAffinity(each.class.pod.Pod)[0].String()
		if byTerm[term] == nil {
			byTerm[term] = &tie{key: affinity.TopologyKey, members: sets.New[*batch](), shapes: make([][]*batch, 1)}
			ties, firsts = append(ties, byTerm[term]), append(firsts, each.class)
		}
		byTerm[term].members.Insert(each)
		byTerm[term].shapes[0] = append(byTerm[term].shapes[0], each)
	}
	// Each peer that is not tied itself can open a domain, and so can the first that is.
	for i, each := range ties {
		check := firsts[i].check
		term, leads := First[*Affinity](check.Constraints).PodTerm, false
		for _, other := range all {
			peer := check.selects(other.class.pod.Namespace, labels.Set(other.class.pod.Labels), term)
			leads = leads || (peer && each.members.Has(other))
			if peer && !each.members.Has(other) {
				each.domains += other.count
			}
		}
		each.domains += btoi(leads)
	}
	return ties
}

// boundInDomains gives a tie its roomiest domains.
func (w *work) boundInDomains(t *tie) (most int64) {
	rooms := map[string]int64{}
	for _, shape := range t.shapes {
		demands := w.demandsOf(shape)
		for domain, nodes := range w.domains(t.key) {
			rooms[domain] = max(rooms[domain], w.boundOn(nodes, demands))
		}
	}
	roomiest := slices.Sorted(maps.Values(rooms))
	for _, room := range roomiest[max(int64(len(roomiest))-t.domains, 0):] {
		most += room
	}
	wanted := int64(0)
	for each := range t.members {
		wanted += each.count
	}
	return min(most, wanted)
}
