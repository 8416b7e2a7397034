// Package quota counts quota as Kueue does: a tree of cohorts and queues, the flavors that a job
// gets from it, and the workloads that it evicts.
package quota

import (
	"math/bits"
	"time"
)

// Limitless is the largest amount. Sums and products stop there, so none overflows.
const Limitless = 1<<62 - 1

// Sum adds two amounts.
func Sum(a, b int64) int64 { return min(a+b, Limitless) }

// Product multiplies two amounts that are not negative.
func Product(a, b int64) int64 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high > 0 || low > Limitless {
		return Limitless
	}
	return int64(low)
}

// Slot is what quota is counted for.
type Slot struct{ Flavor, Resource string }

// Amounts are in thousandths of CPU, and in units of all else.
type Amounts map[Slot]int64

// Limit is a node's own quota of one slot. A nil limit is none.
type Limit struct {
	Nominal            int64
	Borrowing, Lending *int64
}

// Node is a queue or a cohort.
type Node struct {
	Name     string
	Limits   map[Slot]Limit
	Children []*Node
	// Weight divides the node's share, and is in billionths.
	Weight int64
	// Policy is nil for a cohort.
	Policy *Policy
	// Parent is set by NewTree.
	Parent *Node

	tree       *Tree
	quota, use Amounts
	height     int
	listed     []*Workload
	lendable   map[string]int64
}

// Workload holds quota of a queue, from Add until Remove.
type Workload struct {
	Name, UID string
	Queue     *Node
	Priority  int64
	// Created orders it among waiting workloads, and Reserved among victims.
	Created, Reserved time.Time
	// Evicted says that it is on its way out already.
	Evicted bool
	Usage   Amounts

	listed, holds bool
}

// Tree is a root with all below it. It changes, and Mark takes the changes back.
type Tree struct {
	Root *Node
	// Strategies are those of fair sharing, which is off without any.
	Strategies []Strategy

	undo  []func()
	marks int
	// idle counts as if nobody used anything.
	idle bool
}

// NewTree links the nodes below a root, which may be a lone queue. Nothing is in use yet.
func NewTree(root *Node, strategies ...Strategy) *Tree {
	tree := &Tree{Root: root, Strategies: strategies}
	tree.link(root)
	return tree
}

func (t *Tree) link(node *Node) {
	node.tree, node.quota, node.use = t, Amounts{}, Amounts{}
	for slot, limit := range node.Limits {
		node.quota[slot] = limit.Nominal
	}
	for _, child := range node.Children {
		child.Parent = node
		t.link(child)
		node.height = max(node.height, child.height+1)
		for slot, amount := range child.quota {
			node.quota[slot] = Sum(node.quota[slot], amount-child.keeps(slot))
		}
	}
}

// Mark returns a function that takes back every change from now on.
func (t *Tree) Mark() (revert func()) {
	start := len(t.undo)
	t.marks++
	return func() {
		for i := len(t.undo) - 1; i >= start; i-- {
			t.undo[i]()
		}
		t.undo = t.undo[:start]
		t.marks--
	}
}

func (t *Tree) onRevert(undo func()) {
	if t.marks > 0 {
		t.undo = append(t.undo, undo)
	}
}

// Add lets a workload hold its quota, whether or not that is free.
func (t *Tree) Add(w *Workload) {
	if !w.listed {
		before := w.Queue.listed
		w.listed, w.Queue.listed = true, append(w.Queue.listed, w)
		t.onRevert(func() { w.listed, w.Queue.listed = false, before })
	}
	t.setHolding(w, true, 1)
}

// Remove frees the quota of a workload, if it holds any.
func (t *Tree) Remove(w *Workload) { t.setHolding(w, false, -1) }

func (t *Tree) setHolding(w *Workload, holds bool, sign int64) {
	if w.holds == holds {
		return
	}
	w.holds = holds
	t.onRevert(func() { w.holds = !holds })
	for slot, amount := range w.Usage {
		t.Charge(w.Queue, slot, sign*amount)
	}
}

// Charge changes a queue's use by an amount that belongs to no workload, and so cannot be preempted.
func (t *Tree) Charge(queue *Node, slot Slot, amount int64) {
	for node := queue; node != nil && amount != 0; node = node.Parent {
		before, keeps := node.use[slot], node.keeps(slot)
		after := max(Sum(before, amount), 0)
		node.use[slot] = after
		t.onRevert(func() { node.use[slot] = before })
		amount = max(after-keeps, 0) - max(before-keeps, 0)
	}
}

// Holders returns the workloads that hold quota of a queue.
func (n *Node) Holders() (holders []*Workload) {
	for _, w := range n.listed {
		if w.holds && !n.tree.idle {
			holders = append(holders, w)
		}
	}
	return holders
}

// Queues returns the queues at or below a node.
func (n *Node) Queues() (queues []*Node) {
	if n.Policy != nil {
		return []*Node{n}
	}
	for _, child := range n.Children {
		queues = append(queues, child.Queues()...)
	}
	return queues
}

// Quota is the node's own, with all that its children lend.
func (n *Node) Quota(slot Slot) int64 { return n.quota[slot] }

// Quotas has Quota for every slot. It is shared.
func (n *Node) Quotas() Amounts { return n.quota }

// Used is what a queue's workloads hold, or what a cohort's children draw on it.
func (n *Node) Used(slot Slot) int64 {
	if n.tree.idle {
		return 0
	}
	return n.use[slot]
}

// Borrowed is the use above the node's quota.
func (n *Node) Borrowed(slot Slot) int64 { return max(n.Used(slot)-n.quota[slot], 0) }

func (n *Node) keeps(slot Slot) int64 {
	if lending := n.Limits[slot].Lending; lending != nil {
		return max(n.quota[slot]-*lending, 0)
	}
	return 0
}

// Spare is the unused part of what the node does not lend.
func (n *Node) Spare(slot Slot) int64 { return max(n.keeps(slot)-n.Used(slot), 0) }

// Available is what the node can take now, its own and borrowed.
func (n *Node) Available(slot Slot) int64 { return max(n.free(slot), 0) }

// free is negative where more is in use than there is.
func (n *Node) free(slot Slot) int64 {
	unused := n.quota[slot] - n.Used(slot)
	if n.Parent == nil {
		return unused
	}
	free := Sum(n.Spare(slot), n.Parent.free(slot))
	if borrowing := n.Limits[slot].Borrowing; borrowing != nil {
		return min(free, Sum(unused, *borrowing))
	}
	return free
}

// Most is what would be available if nobody used anything.
func (n *Node) Most(slot Slot) int64 {
	defer n.tree.whileIdle()()
	return n.Available(slot)
}

func (t *Tree) whileIdle() (end func()) {
	before := t.idle
	t.idle = true
	return func() { t.idle = before }
}

// Within reports whether the node can take an amount more without borrowing.
func (n *Node) Within(slot Slot, amount int64) bool { return n.Used(slot)+amount <= n.quota[slot] }

// Lender returns the first node, from this one up, that an amount is within, or else the root.
func (n *Node) Lender(slot Slot, amount int64) *Node {
	for n.Parent != nil && !n.Within(slot, amount) {
		amount -= n.Spare(slot)
		n = n.Parent
	}
	return n
}

func (n *Node) borrowsAny(slots []Slot) bool {
	for _, slot := range slots {
		if n.Borrowed(slot) > 0 {
			return true
		}
	}
	return false
}

func (n *Node) hasFree(amounts Amounts) bool {
	for slot, amount := range amounts {
		if amount > n.Available(slot) {
			return false
		}
	}
	return true
}

func (n *Node) allWithin(amounts Amounts) bool {
	for slot, amount := range amounts {
		if !n.Within(slot, amount) {
			return false
		}
	}
	return true
}

// leadsTo reports whether another node is this one or below it.
func (n *Node) leadsTo(other *Node) bool {
	for other != nil && other != n {
		other = other.Parent
	}
	return other == n
}

// sideOf returns the highest node above or at this one that does not lead to another: a child of their common ancestor.
func (n *Node) sideOf(other *Node) *Node {
	for !n.Parent.leadsTo(other) {
		n = n.Parent
	}
	return n
}
