package quota

import (
	"cmp"
	"math/big"
)

// Strategy says when fair sharing lets a job take from another side of the tree.
type Strategy int

// The strategies.
const (
	// FinalShare: the job's side ends no higher than the other side without the victim.
	FinalShare Strategy = iota
	// InitialShare: the job's side ends lower than the other side is now.
	InitialShare
)

// UnitWeight is the weight of 1.
const UnitWeight = 1_000_000_000

// share is how much of its cohort's quota a node borrows, for its weight.
type share struct {
	// weightless is a borrower of weight 0, which is above all others.
	weightless bool
	value      *big.Rat
}

func (a share) compare(b share) int {
	return cmp.Or(trueFirst(b.weightless, a.weightless), a.value.Cmp(b.value))
}

func (n *Node) share() share {
	largest := new(big.Rat)
	borrowed := map[string]int64{}
	for slot := range n.quota {
		borrowed[slot.Resource] = Sum(borrowed[slot.Resource], n.Borrowed(slot))
	}
	for resource, amount := range borrowed {
		if amount == 0 || n.Parent.mostOf(resource) == 0 {
			continue
		}
		ratio := big.NewRat(amount, n.Parent.mostOf(resource))
		if ratio.Cmp(largest) > 0 {
			largest = ratio
		}
	}
	if n.Weight == 0 || largest.Sign() == 0 {
		return share{weightless: largest.Sign() > 0, value: largest}
	}
	return share{value: largest.Mul(largest, big.NewRat(UnitWeight, n.Weight))}
}

// mostOf is the most that the node could have of a resource, over all flavors.
func (n *Node) mostOf(resource string) int64 {
	if n.lendable == nil {
		n.lendable = map[string]int64{}
		for slot := range n.tree.Root.quota {
			n.lendable[slot.Resource] = Sum(n.lendable[slot.Resource], n.Most(slot))
		}
	}
	return n.lendable[resource]
}

// fairSearch runs while the job is counted in its queue's use.
type fairSearch struct {
	*need
	left    map[*Node][]*Workload
	victims []Victim
}

func (n *need) fairVictims(candidates []*Workload) []Victim {
	defer n.tree.Mark()()
	search := &fairSearch{need: n}
	n.count(1)
	setAside, fits := search.first(candidates)
	if !fits && len(n.tree.Strategies) > 1 {
		fits = search.second(setAside)
	}
	if !fits {
		return nil
	}
	n.count(-1)
	return n.spare(search.victims, false)
}

func (n *need) count(sign int64) {
	for slot, amount := range n.amounts {
		n.tree.Charge(n.Queue, slot, sign*amount)
	}
}

func (s *fairSearch) offer(candidates []*Workload) {
	s.left = map[*Node][]*Workload{}
	for _, w := range candidates {
		s.left[w.Queue] = append(s.left[w.Queue], w)
	}
}

func (s *fairSearch) pop(queue *Node) *Workload {
	next := s.left[queue][0]
	s.left[queue] = s.left[queue][1:]
	return next
}

// evict reports whether the job then fits.
func (s *fairSearch) evict(w *Workload, ground Ground) bool {
	s.tree.Remove(w)
	s.victims = append(s.victims, Victim{w, ground})
	defer s.tree.Mark()()
	s.count(-1)
	return s.fits(s.victims, false)
}

func (s *fairSearch) first(candidates []*Workload) (setAside []*Workload, fits bool) {
	s.offer(candidates)
	withinNominal := !s.Queue.borrowsAny(s.short)
	for !fits {
		queue := s.target(s.tree.Root)
		if queue == nil {
			break
		}
		switch {
		case queue == s.Queue:
			fits = s.evict(s.pop(queue), InQueue)
		case withinNominal:
			fits = s.evict(s.pop(queue), Reclaimed)
		default:
			taken, passed := s.firstAllowed(queue)
			setAside = append(setAside, passed...)
			fits = taken != nil && s.evict(taken, FairShare)
		}
	}
	return setAside, fits
}

func (s *fairSearch) firstAllowed(queue *Node) (taken *Workload, passed []*Workload) {
	for len(s.left[queue]) > 0 {
		next := s.pop(queue)
		if s.allows(s.tree.Strategies[0], next) {
			return next, passed
		}
		passed = append(passed, next)
	}
	return nil, passed
}

func (s *fairSearch) second(setAside []*Workload) (fits bool) {
	s.offer(setAside)
	for !fits {
		queue := s.target(s.tree.Root)
		if queue == nil {
			break
		}
		next := s.pop(queue)
		delete(s.left, queue)
		fits = s.allows(s.tree.Strategies[1], next) && s.evict(next, FairShare)
	}
	return fits
}

func (s *fairSearch) allows(strategy Strategy, w *Workload) bool {
	ours, theirs := s.Queue.sideOf(w.Queue).share(), w.Queue.sideOf(s.Queue)
	if strategy == InitialShare {
		return ours.compare(theirs.share()) < 0
	}
	defer s.tree.Mark()()
	s.tree.Remove(w)
	return ours.compare(theirs.share()) <= 0
}

// target steps down to the queue that loses next, or returns nil.
func (s *fairSearch) target(node *Node) *Node {
	if node.Policy != nil {
		if len(s.left[node]) == 0 {
			return nil
		}
		return node
	}
	var best, queue *Node
	var largest share
	for _, child := range node.Children {
		below := s.target(child)
		if below == nil {
			continue
		}
		own := child.share()
		if own.value.Sign() == 0 && !child.leadsTo(s.Queue) {
			continue
		}
		if best == nil || own.compare(largest) > 0 || (own.compare(largest) == 0 && s.winsTie(child, best)) {
			best, queue, largest = child, below, own
		}
	}
	return queue
}

func (s *fairSearch) winsTie(a, b *Node) bool {
	switch {
	case a.Policy != nil && b.Policy != nil:
		return s.order(s.left[a][0], s.left[b][0]) < 0
	case a.Policy == nil && b.Policy == nil:
		s.sawTie = true
		return s.backwards
	}
	return a.Policy == nil
}
