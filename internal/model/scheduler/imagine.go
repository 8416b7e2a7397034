package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// Fill puts up to count copies of a pod on some nodes, each node as full as it gets, and returns how many.
func (s *State) Fill(pod *Pod, nodes []*Node, count int64) (placed int64) {
	if count <= 0 || len(nodes) == 0 {
		return 0
	}
	check := s.Check(pod)
	defer check.followBriefly()()
	for before := int64(-1); placed > before && placed < count; {
		before = placed
		placed += newSupply(nodes, check, false).fill(check, count-placed)
	}
	return placed
}

// followBriefly is Follow for a check that is not used after stop. Thousands of such may come and go under one Mark.
func (c *Check) followBriefly() (stop func()) {
	s, before := c.state, len(c.state.followers)
	s.followers, c.following = append(s.followers, c.followers...), true
	return func() { s.followers = s.followers[:before] }
}

// Expansion is the nodes that were added for copies of a pod.
type Expansion struct {
	Nodes  []*Node
	Placed int64
	// Cut says that one more node would have taken a pod that is left.
	Cut bool
}

// Expand adds alike nodes one by one and fills each, until count copies of a pod are placed, a node takes none, or most are added.
func (s *State) Expand(pod *Pod, count, most int64, add func() *Node) (e Expansion) {
	var check *Check
	for e.Placed < count {
		revert := s.Mark()
		node := add()
		if check == nil {
			check = s.Check(pod)
			defer check.followBriefly()()
		} else {
			check.admit(node)
		}
		takes := check.Passes(node)
		if !takes || int64(len(e.Nodes)) >= most {
			revert()
			e.Cut = takes
			break
		}
		// The node stays, and its undo is left to the Mark outside.
		s.marks--
		e.Nodes = append(e.Nodes, node)
		e.Placed += newSupply([]*Node{node}, check, false).fill(check, count-e.Placed)
	}
	return e
}

// admit tells a check of a node that was added after it was made. The node has no taint that the others lack.
func (c *Check) admit(node *Node) {
	for _, constraint := range c.Constraints {
		if spread, ok := constraint.(*Spread); ok {
			spread.admit(node)
		}
	}
	for _, each := range c.followers {
		counter, _ := each.(*watch)
		if counter == nil {
			continue
		}
		if _, ofSpread := counter.to.(*Spread); ofSpread {
			for _, resident := range node.Residents {
				counter.follow(resident, true)
			}
		}
	}
}

// Alike reports whether two pods have the same constraints.
func (s *State) Alike(a, b *Pod) bool { return s.signature(a) == s.signature(b) }

// Selects reports whether a DaemonSet makes its pod for a node: the node passes its labels and taints.
func (s *State) Selects(pod *Pod, node *Node) bool {
	check := &Check{Pod: pod, state: s}
	filterLabels(check)
	filterTaints(check)
	return !slices.ContainsFunc(check.Constraints, func(c Constraint) bool { return c.test(node) != Passes })
}

// Imitate gives an added node the devices of another, and a copy of each of its pods that stays. Only those hold devices there.
func (s *State) Imitate(added, original *Node, stays func(*Resident) bool) {
	var kept []*Resident
	for _, resident := range original.Residents {
		if stays(resident) {
			copied := *resident
			copied.Node, copied.New, copied.present = added, true, false
			s.enrol(&copied)
			s.Restore(&copied)
			kept = append(kept, resident)
		}
	}
	setEntry(s, &s.devices.imitated, added, &imitation{original: original, kept: kept})
}

// imitation is the devices of an added node. They are copied when first needed, since few pods claim any.
type imitation struct {
	original *Node
	kept     []*Resident
	slices   []*slice
}

func (m *imitation) slicesOf(inv *inventory, added *Node) []*slice {
	if m == nil {
		return nil
	}
	for _, each := range inv.byNode[m.original.Name][len(m.slices):] {
		copied := *each
		copied.ResourceSlice = &resourcev1.ResourceSlice{ObjectMeta: each.ObjectMeta, Spec: each.Spec}
		copied.Spec.NodeName, copied.Spec.Pool.Name = &added.Name, each.Spec.Pool.Name+"-"+added.Name
		copied.devices = nil
		for _, device := range each.devices {
			copied.devices = append(copied.devices, &Device{Device: device.Device, slice: &copied, holdings: m.keptOf(device.holdings)})
		}
		m.slices = append(m.slices, &copied)
	}
	return m.slices
}

func (m *imitation) keptOf(holdings []*Holding) []*Holding {
	return slices.DeleteFunc(slices.Clone(holdings), func(h *Holding) bool {
		return !slices.ContainsFunc(m.kept, func(r *Resident) bool { return r.Ref() == h.Pod })
	})
}

// Alternatives returns the terms of which a node has to match one, for a constraint on its labels, and else nil.
func Alternatives(constraint Constraint) []corev1.NodeSelectorTerm {
	switch c := constraint.(type) {
	case *Label:
		return []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{c.NodeSelectorRequirement}}}
	case *Terms:
		return c.Alternatives
	case *Reach:
		return c.Alternatives
	}
	return nil
}
