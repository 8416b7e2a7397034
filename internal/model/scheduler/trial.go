package scheduler

import "cmp"

// trial is one strategy carried out.
type trial struct {
	*work
	strategy
	// placed is by batch.
	placed   []int64
	total    int64
	checks   map[*class]*Check
	supplies map[*family]*supply
}

// try runs a strategy and reverts it.
func (w *work) try(by strategy) *trial {
	defer w.Mark()()
	return w.run(by)
}

func (w *work) run(by strategy) *trial {
	t := &trial{work: w, strategy: by, placed: make([]int64, len(w.batches)), checks: map[*class]*Check{}, supplies: map[*family]*supply{}}
	rivals := w.rivals()
	for _, each := range w.families {
		t.supplies[each] = newSupply(w.preferred(each, by, rivals), each.common.Check, by.scatter)
	}
	indexes := w.ordered(by.order)
	// A pod that has failed may pass once others are placed.
	for before := int64(-1); t.total > before && t.total < w.wanted-w.running; {
		before = t.total
		t.round(indexes)
	}
	return t
}

// patience is the number of batches in a row that get no node, after which those of the same group that follow are not tried.
const patience = 8

func (t *trial) round(indexes []int) {
	failures := make([]int, len(t.groups))
	for _, i := range indexes {
		each := t.batches[i]
		group := &t.groups[each.group]
		givenUp := failures[each.group] >= patience && len(group.Pod.NewClaims) == 0
		if each.barred || t.placed[i] == each.count || givenUp || (group.Ordered && failures[each.group] > 0) {
			continue
		}
		placed := t.place(each.class, each.count-t.placed[i])
		t.placed[i] += placed
		t.total += placed
		switch {
		case t.placed[i] == each.count:
			failures[each.group] = 0
		case placed == 0 || group.Ordered:
			failures[each.group]++
		}
	}
}

func (t *trial) place(pods *class, count int64) (placed int64) {
	check := t.checkOf(pods)
	if pods.family.pinned == nil {
		return t.supplies[pods.family].fill(check, count)
	}
	for _, node := range pods.family.pinned {
		// At worst, the pods that cannot run are created first.
		count -= btoi(t.harmful && !check.Passes(node))
	}
	for _, node := range pods.family.pinned {
		if placed < count && check.Passes(node) {
			check.Place(node)
			placed++
		}
	}
	// Each node has had its turn.
	t.checks[pods] = &Check{Constraints: []Constraint{&Unusable{}}, Pod: pods.pod, state: t.State}
	return placed
}

func (t *trial) checkOf(pods *class) *Check {
	check := cmp.Or(t.checks[pods], pods.check)
	if check == nil {
		check = t.Check(pods.pod)
		check.Follow()
		t.checks[pods] = check
	}
	return check
}

func (t *trial) waiting() (waiting []Waiting) {
	for i, each := range t.batches {
		left := each.count - t.placed[i]
		last := len(waiting) - 1
		switch {
		case each.barred || left == 0:
		case last >= 0 && waiting[last].Group == each.group && waiting[last].Pod == each.class.pod:
			waiting[last].Count += left
		default:
			waiting = append(waiting, Waiting{each.group, each.class.pod, left})
		}
	}
	return waiting
}

// stop looks at the first pod that is left. The trial must not have been reverted.
func (t *trial) stop() *Stop {
	next := t.waiting()[0]
	found := t.Evaluate(next.Pod)
	if t.groups[next.Group].EveryNode {
		return &Stop{Group: next.Group}
	}
	return &Stop{next.Group, found.Conflict(false)}
}

// supply is a ring of the nodes that may still take a family's pods.
type supply struct {
	nodes []*Node
	// common is what a node has to pass to stay in the ring.
	common  *Check
	scatter bool
	// next links the ring. The node after last is the one to try.
	next       []int
	last, size int
}

func newSupply(nodes []*Node, common *Check, scatter bool) *supply {
	s := &supply{nodes: nodes, common: common, scatter: scatter, next: make([]int, len(nodes)), last: len(nodes) - 1, size: len(nodes)}
	for i := range nodes {
		s.next[i] = (i + 1) % len(nodes)
	}
	return s
}

// fill places up to count copies of a pod. A node that is full leaves the ring, so each is looked at only a few times.
func (s *supply) fill(check *Check, count int64) (placed int64) {
	for skipped := 0; placed < count && skipped < s.size; {
		at := s.next[s.last]
		node := s.nodes[at]
		switch {
		case check.Passes(node):
			check.Place(node)
			placed++
			skipped = 0
			if s.scatter {
				s.last = at
			}
		case check == s.common || !s.common.Passes(node):
			s.next[s.last] = s.next[at]
			s.size--
		default:
			s.last = at
			skipped++
		}
	}
	return placed
}
