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
	// The check is not used again, so it stops following: a caller may fill thousands of nodes one by one.
	defer func(before int) { s.followers = s.followers[:before] }(len(s.followers))
	s.followers, check.following = append(s.followers, check.followers...), true
	for before := int64(-1); placed > before && placed < count; {
		before = placed
		placed += newSupply(nodes, check, false).fill(check, count-placed)
	}
	return placed
}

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
