package quota

import (
	"cmp"
	"slices"
)

// need is what a job preempts for: one resource, or all that it asks.
type need struct {
	*Job
	tree    *Tree
	amounts Amounts
	short   []Slot
	// grants are nil where the topology does not count.
	grants []Grant
	// backwards breaks the ties whose order is not known the other way, and sawTie says that there was one.
	backwards, sawTie bool
}

// certainVictims also reports whether they depend on a tie.
func (n *need) certainVictims() (victims []Victim, tied bool) {
	victims = n.victims()
	if !n.sawTie || len(victims) == 0 {
		return victims, false
	}
	n.backwards = true
	others := n.victims()
	spared := func(victim Victim) bool {
		return !slices.ContainsFunc(others, func(other Victim) bool { return other.Workload == victim.Workload })
	}
	return victims, len(others) != len(victims) || slices.ContainsFunc(victims, spared)
}

func (n *need) victims() []Victim {
	candidates := n.candidates()
	switch {
	case len(candidates) == 0:
		return nil
	case len(n.tree.Strategies) > 0:
		return n.fairVictims(candidates)
	}
	return n.classicVictims(candidates)
}

// candidates returns, in order, the workloads that hold something short and that the job's policy reaches.
func (n *need) candidates() (all []*Workload) {
	queues := []*Node{n.Queue}
	if n.Queue.Policy.Reclaim != Never {
		queues = n.tree.Root.Queues()
	}
	for _, queue := range queues {
		reach := n.Queue.Policy.Reclaim
		if queue == n.Queue {
			reach = n.Queue.Policy.Within
		}
		if reach == Never || (queue != n.Queue && !queue.borrowsAny(n.short)) {
			continue
		}
		for _, w := range queue.Holders() {
			if reach.covers(n.Job, w) && w.names(n.short) {
				all = append(all, w)
			}
		}
	}
	slices.SortFunc(all, n.order)
	return all
}

func (w *Workload) names(slots []Slot) bool {
	return slices.ContainsFunc(slots, func(slot Slot) bool {
		_, named := w.Usage[slot]
		return named
	})
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (n *need) order(a, b *Workload) int {
	known := cmp.Or(
		trueFirst(a.Evicted, b.Evicted), trueFirst(a.Queue != n.Queue, b.Queue != n.Queue),
		cmp.Compare(a.Priority, b.Priority), b.Reserved.Compare(a.Reserved),
	)
	switch {
	case known != 0:
		return known
	case a.UID != "" && b.UID != "":
		return cmp.Compare(a.UID, b.UID)
	}
	n.sawTie = true
	if n.backwards {
		return cmp.Compare(b.Name, a.Name)
	}
	return cmp.Compare(a.Name, b.Name)
}

// fits holds the need against the tree, from which the victims have been removed.
func (n *need) fits(victims []Victim, modest bool) bool {
	if !n.Queue.hasFree(n.amounts) || (modest && !n.Queue.allWithin(n.amounts)) {
		return false
	}
	if n.Room == nil || !slices.ContainsFunc(n.grants, n.Room.Places) {
		return true
	}
	gone := make([]*Workload, len(victims))
	for i, victim := range victims {
		gone[i] = victim.Workload
	}
	return n.Room.Fits(n.grants, gone)
}

// spare goes back from the last victim but one, and keeps each without which the job still fits.
func (n *need) spare(victims []Victim, modest bool) []Victim {
	for i := len(victims) - 2; i >= 0; i-- {
		fewer := slices.Delete(slices.Clone(victims), i, i+1)
		n.tree.Add(victims[i].Workload)
		if n.fits(fewer, modest) {
			victims = fewer
		} else {
			n.tree.Remove(victims[i].Workload)
		}
	}
	return victims
}

// standing is a candidate's claim to what it holds, weakest first.
type standing int

const (
	owed standing = iota
	rival
	own
)

type candidate struct {
	*Workload
	standing standing
}

func (n *need) classicVictims(workloads []*Workload) []Victim {
	var candidates []candidate
	owedBelow := n.owedBelow()
	for _, w := range workloads {
		switch {
		case w.Queue == n.Queue:
			candidates = append(candidates, candidate{w, own})
		case !n.valid(w):
		case owedBelow != nil && !owedBelow.leadsTo(w.Queue):
			candidates = append(candidates, candidate{w, owed})
		default:
			candidates = append(candidates, candidate{w, rival})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(trueFirst(a.Evicted, b.Evicted), cmp.Compare(a.standing, b.standing))
	})
	for _, modest := range n.passes(candidates) {
		if victims := n.pass(candidates, modest); victims != nil {
			return victims
		}
	}
	return nil
}

// owedBelow returns the lowest node that the whole job is within, or nil. Borrowers outside it owe the job their quota.
func (n *need) owedBelow() *Node {
	rest := n.amounts
	for node := n.Queue; node != nil; node = node.Parent {
		if node.allWithin(rest) {
			return node
		}
		above := Amounts{}
		for slot, amount := range rest {
			above[slot] = max(amount-node.Spare(slot), 0)
		}
		rest = above
	}
	return nil
}

// valid reports whether another queue borrows, and every cohort above it that does not lead to the job's.
func (n *need) valid(w *Workload) bool {
	for node := w.Queue; !node.leadsTo(n.Queue); node = node.Parent {
		if !node.borrowsAny(n.short) {
			return false
		}
	}
	return true
}

// passes says for each pass whether it is a modest one.
func (n *need) passes(candidates []candidate) []bool {
	has := func(wanted standing) bool {
		return slices.ContainsFunc(candidates, func(c candidate) bool { return c.standing == wanted })
	}
	atNominal := slices.ContainsFunc(n.short, func(slot Slot) bool { return n.Queue.Used(slot) >= n.Queue.Quota(slot) })
	toBorrow := n.Queue.Policy.PreemptsToBorrow
	switch {
	case !has(owed) && !has(rival), !toBorrow && atNominal:
		return []bool{false}
	case !toBorrow && !has(owed):
		return []bool{true, false}
	}
	return []bool{false, true}
}

func (n *need) outranks(w *Workload) bool {
	policy := n.Queue.Policy
	return policy.PreemptsToBorrow && w.Priority < n.Priority && (policy.Threshold == nil || w.Priority <= *policy.Threshold)
}

func (n *need) pass(candidates []candidate, modest bool) (victims []Victim) {
	defer n.tree.Mark()()
	for _, c := range candidates {
		ground := Reclaimed
		switch {
		case c.standing == own:
			ground = InQueue
		case !n.valid(c.Workload):
			continue
		case c.standing == rival && n.outranks(c.Workload):
			ground = WhileBorrowing
		case c.standing == rival && !modest:
			continue
		}
		n.tree.Remove(c.Workload)
		victims = append(victims, Victim{c.Workload, ground})
		if n.fits(victims, modest) {
			return n.spare(victims, modest)
		}
	}
	return nil
}
