// Package scheduler tells which nodes pass the scheduler's filters for a pod, how many pods of a
// workload get a node, and whom they would evict. It works on a State that can be changed and reverted.
package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Options are what a State needs to know of the API server.
type Options struct {
	// Finish applies the server's defaults to an input pod that names its node. It may be nil.
	Finish func(*corev1.Pod) *corev1.Pod
	// SkipsIncompletePools says that the release takes no device from a pool that lacks a slice.
	SkipsIncompletePools bool
}

// State is the nodes in view and what is on them. The pods, volumes and devices are read when first needed.
type State struct {
	// Nodes are in the order of their names, and then those that AddNode has added.
	Nodes []*Node
	// AllNodes says that there are no others.
	AllNodes bool

	view    *cluster.View
	options Options
	byName  map[string]*Node
	// read is the number of nodes that are in view.
	read int
	// taints are those of all nodes, each once.
	taints    []corev1.Taint
	residents *residents
	volumes   volumes
	devices   devices

	// undo is the log of the changes since the outermost Mark.
	undo      []func()
	marks     int
	followers []follower
	// evaluations hold for the state as it is. A change drops them, and its revert brings them back.
	evaluations map[signature]*Evaluation
}

// follower is a constraint that counts pods, and so has to hear of each that comes or goes.
type follower interface {
	follow(resident *Resident, present bool)
}

// Node is a node with the pods on it. Those are there once the State has been asked anything about pods.
type Node struct {
	*corev1.Node
	Allocatable Amounts
	Residents   []*Resident
	// Nominees are the pending pods for which the scheduler is making room here.
	Nominees []*Pod
	held     Amounts
	position int
}

// Free returns how much of a resource is left.
func (n *Node) Free(name corev1.ResourceName) int64 { return n.Allocatable.Of(name) - n.held.Of(name) }

// NewState reads the nodes of a view.
func NewState(view *cluster.View, options Options) *State {
	nodes, complete := view.Nodes()
	s := &State{AllNodes: complete, view: view, options: options, read: len(nodes), byName: make(map[string]*Node, len(nodes))}
	for _, node := range nodes {
		s.join(node)
	}
	return s
}

// Node returns the node of a name, or nil.
func (s *State) Node(name string) *Node { return s.byName[name] }

func (s *State) join(node *corev1.Node) *Node {
	allocatable := node.Status.Allocatable
	if allocatable == nil {
		allocatable = node.Status.Capacity
	}
	joined := &Node{Node: node, Allocatable: AmountsOf(allocatable), position: len(s.Nodes)}
	s.Nodes = append(s.Nodes, joined)
	s.byName[node.Name] = joined
	for _, taint := range taintsOf(node) {
		taint.TimeAdded = nil
		if !slices.Contains(s.taints, taint) {
			s.taints = append(s.taints, taint)
		}
	}
	return joined
}

// Mark returns a function that undoes all changes from now on. Marks nest, and are reverted innermost first.
func (s *State) Mark() (revert func()) {
	if s.evaluations == nil {
		s.evaluations = map[signature]*Evaluation{}
	}
	start, evaluations := len(s.undo), s.evaluations
	s.marks++
	return func() {
		for _, undo := range slices.Backward(s.undo[start:]) {
			undo()
		}
		s.undo, s.evaluations = s.undo[:start], evaluations
		s.marks--
	}
}

// onRevert logs how a step is undone.
func (s *State) onRevert(undo func()) {
	if s.marks > 0 {
		s.undo = append(s.undo, undo)
	}
}

// changed is onRevert for a step that can change an answer.
func (s *State) changed(undo func()) {
	s.evaluations = nil
	s.onRevert(undo)
}

// AddNode adds an empty node, whose name must be new. A Check that was made before does not know it.
func (s *State) AddNode(node *corev1.Node) *Node {
	s.AllPods()
	taints := len(s.taints)
	added := s.join(node)
	s.changed(func() {
		delete(s.byName, node.Name)
		s.Nodes, s.taints = s.Nodes[:added.position], s.taints[:taints]
	})
	return added
}

// ChangeNode gives a node another description, with no new taint, and leaves its pods on it. A Check that was made before does not know.
func (s *State) ChangeNode(node *Node, changed *corev1.Node) {
	before, allocatable := node.Node, node.Allocatable
	node.Node, node.Allocatable = changed, AmountsOf(changed.Status.Allocatable)
	s.changed(func() { node.Node, node.Allocatable = before, allocatable })
}

// Add puts a copy of a pod on a node, whether or not it fits. Check.Place also gives it its volumes and devices.
func (s *State) Add(pod *Pod, node *Node) *Resident {
	s.AllPods()
	if pod.resident == nil {
		pod.resident = s.describe(pod.Pod)
		s.onRevert(func() { pod.resident = nil })
	}
	resident := *pod.resident
	resident.Node, resident.New = node, true
	s.enrol(&resident)
	s.Restore(&resident)
	return &resident
}

// Remove takes a pod off its node, as the scheduler imagines an eviction: its devices stay held.
func (s *State) Remove(resident *Resident) { s.move(resident, false) }

// Restore puts back a pod that was removed.
func (s *State) Restore(resident *Resident) {
	s.move(resident, true)
	if len(s.devices.retired) > 0 && !resident.New {
		setEntry(s, &s.devices.retired, resident.Ref(), false)
	}
}

// Retire removes a pod for good, and frees the devices that are its alone.
func (s *State) Retire(resident *Resident) {
	s.Remove(resident)
	setEntry(s, &s.devices.retired, resident.Ref(), true)
}

func (s *State) move(resident *Resident, present bool) {
	if resident.present != present {
		s.seat(resident, present)
		s.changed(func() { s.seat(resident, !present) })
	}
}

func (s *State) seat(resident *Resident, present bool) {
	node, sign := resident.Node, int64(-1)
	if present {
		sign = 1
	}
	resident.present = present
	node.Residents = withOrWithout(node.Residents, resident, present)
	for _, amount := range resident.Requests {
		node.held = node.held.plus(Amount{amount.Resource, sign * amount.Value})
	}
	for _, repeller := range resident.repels {
		repeller.occupied.follow(resident, present)
	}
	for _, follower := range s.followers {
		follower.follow(resident, present)
	}
}

// withOrWithout searches from the end, where the latest additions are.
func withOrWithout(list []*Resident, resident *Resident, with bool) []*Resident {
	if with {
		return append(list, resident)
	}
	for i, each := range slices.Backward(list) {
		if each == resident {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}

// setEntry changes an entry of one of the state's maps until the next revert.
func setEntry[K comparable, V any](s *State, entries *map[K]V, key K, value V) {
	if *entries == nil {
		*entries = map[K]V{}
	}
	before, had := (*entries)[key]
	(*entries)[key] = value
	s.changed(func() {
		delete(*entries, key)
		if had {
			(*entries)[key] = before
		}
	})
}

// push appends to one of the state's lists until the next revert.
func push[T any](s *State, list *[]T, item T) {
	*list = append(*list, item)
	if s.marks > 0 {
		s.onRevert(func() { *list = (*list)[:len(*list)-1] })
	}
}
