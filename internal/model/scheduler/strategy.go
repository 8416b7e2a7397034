package scheduler

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// strategy is one way in which the scheduler might take the pods and choose their nodes.
type strategy struct {
	order order
	// harmful takes first the nodes that leave least room for later pods, and not those that leave most.
	harmful bool
	// scatter moves on to the next node after each pod, and does not fill one node first.
	scatter bool
}

// order is that of the batches.
type order int

const (
	byGang order = iota
	smallFirst
	largeFirst
)

// strategies returns the helpful one first.
func (w *work) strategies() []strategy {
	switch {
	case w.choiceFree():
		return []strategy{{}}
	case len(w.classes) > fewClasses:
		return []strategy{{}, {harmful: true, scatter: true}}
	}
	orders := []order{byGang}
	if len(w.classes) > 1 {
		orders = append(orders, smallFirst, largeFirst)
	}
	var all []strategy
	for _, each := range orders {
		all = append(all, strategy{each, false, false}, strategy{each, false, true}, strategy{each, true, false}, strategy{each, true, true})
	}
	return all
}

// choiceFree reports whether every choice of nodes gives the same count.
func (w *work) choiceFree() bool {
	if len(w.classes) != 1 {
		return len(w.classes) == 0
	}
	only := w.classes[0]
	if only.family.pinned != nil {
		// If not all daemons are created, it is open for which nodes they are.
		return !slices.ContainsFunc(w.batches, func(each *batch) bool { return each.barred && each.count > 0 })
	}
	return w.wanted-w.running == 1 || (w.exact() && !only.check.binds && w.leadingKey() == "")
}

// exact reports whether the strategies are sure to find the best choice. That is so for alike pods whose
// terms do not cross: only the first pod's choice can matter then, and the strategies try both extremes.
func (w *work) exact() bool {
	if len(w.classes) != 1 {
		return len(w.classes) == 0
	}
	check := w.classes[0].check
	wide, spreads := sets.New[string](), 0
	for _, constraint := range check.Constraints {
		switch constraint := constraint.(type) {
		case *Spread:
			spreads++
			wide.Insert(constraint.TopologyKey)
		case *Affinity:
			if constraint.Anywhere() {
				wide.Insert(constraint.TopologyKey)
			}
		case *AntiAffinity:
			if w.isWide(constraint.TopologyKey) && check.selectsItself(constraint.PodTerm) {
				wide.Insert(constraint.TopologyKey)
			}
		}
	}
	return w.wanted-w.running == 1 || (len(wide) <= 1 && spreads <= 1)
}

// isWide reports whether some value of a node label is on several nodes.
func (s *State) isWide(key string) bool {
	for _, nodes := range s.domains(key) {
		if len(nodes) > 1 {
			return true
		}
	}
	return false
}

// leadingKey returns the label of which the first pod picks a value for others, or "".
func (w *work) leadingKey() string {
	for _, each := range w.classes[:min(len(w.classes), fewClasses)] {
		if affinity := First[*Affinity](each.check.Constraints); affinity != nil && affinity.alone() {
			return affinity.TopologyKey
		}
	}
	return ""
}

// ordered returns the indexes of the batches in the order in which a strategy takes them.
func (w *work) ordered(by order) []int {
	indexes := make([]int, len(w.batches))
	position := map[gang]int{}
	for i, each := range w.batches {
		indexes[i] = i
		if _, seen := position[each.gang]; !seen {
			position[each.gang] = len(position)
		}
	}
	weights := map[*family]float64{}
	for _, each := range w.families {
		weights[each] = each.weight()
	}
	slices.SortStableFunc(indexes, func(i, j int) int {
		a, b := w.batches[i], w.batches[j]
		larger := cmp.Compare(weights[b.class.family], weights[a.class.family])
		switch {
		case by == smallFirst:
			return -larger
		case by == largeFirst || (!a.essential && !b.essential):
			return larger
		case a.essential != b.essential:
			return cmp.Compare(btoi(b.essential), btoi(a.essential))
		}
		return cmp.Or(position[a.gang]-position[b.gang], larger)
	})
	return indexes
}

func btoi(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// weight is the part of all the room for a family that one of its pods takes.
func (f *family) weight() float64 {
	room := int64(1)
	for _, node := range f.common.Fitting {
		room += f.common.roomOn(node)
	}
	return 1 / float64(room)
}

// roomOn returns the copies of the pod for which a node has the resources.
func (c *Check) roomOn(node *Node) int64 {
	room := int64(math.MaxInt32)
	for _, constraint := range c.Constraints {
		if resource, ok := constraint.(*Resource); ok && resource.Class == "" {
			room = min(room, node.Free(resource.Need.Resource)/resource.Need.Value)
		}
	}
	return room
}

// preferred returns a family's nodes in the order in which a strategy tries them.
func (w *work) preferred(f *family, by strategy, rivals []int64) []*Node {
	nodes := f.common.Fitting
	if w.choiceFree() {
		return w.interleaved(f, nodes)
	}
	type ranked struct {
		*Node
		domainRoom, rivals, room int64
		domain                   string
	}
	key := w.leadingKey()
	rooms := w.domainRooms(key)
	ranking := make([]ranked, len(nodes))
	for i, node := range nodes {
		ranking[i] = ranked{node, rooms[node.Labels[key]], rivals[node.position], f.common.roomOn(node), node.Labels[key]}
	}
	slices.SortStableFunc(ranking, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.domainRoom, a.domainRoom), cmp.Compare(a.domain, b.domain), cmp.Compare(a.rivals, b.rivals), cmp.Compare(b.room, a.room))
	})
	nodes = make([]*Node, len(ranking))
	for i, each := range ranking {
		nodes[i] = each.Node
	}
	if by.harmful {
		slices.Reverse(nodes)
	}
	if key != "" {
		return nodes
	}
	return w.interleaved(f, nodes)
}

// rivals counts for each node the families that can use it.
func (w *work) rivals() []int64 {
	counts := make([]int64, len(w.Nodes))
	for _, each := range w.families {
		for _, node := range each.common.Fitting {
			counts[node.position]++
		}
	}
	return counts
}

// domainRooms returns how many of the pods each value of a node label can take at most.
func (w *work) domainRooms(key string) map[string]int64 {
	if key != "" && w.rooms[key] == nil {
		w.rooms[key] = map[string]int64{}
		demands := w.demandsOf(w.batches)
		for domain, nodes := range w.domains(key) {
			w.rooms[key][domain] = w.boundOn(nodes, demands)
		}
	}
	return w.rooms[key]
}

// interleaved takes a node of each domain in turn if the pods are spread, so that the next one that passes is near.
func (w *work) interleaved(f *family, nodes []*Node) []*Node {
	spreads := hardSpreads(f.classes[0].pod.Pod)
	i := slices.IndexFunc(spreads, func(s corev1.TopologySpreadConstraint) bool { return w.isWide(s.TopologyKey) })
	if i < 0 {
		return nodes
	}
	turn, taken := make([]int, len(w.Nodes)), map[string]int{}
	for _, node := range nodes {
		domain := node.Labels[spreads[i].TopologyKey]
		turn[node.position] = taken[domain]
		taken[domain]++
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *Node) int { return turn[a.position] - turn[b.position] })
}
