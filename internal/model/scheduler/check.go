// Package scheduler tells which nodes, real or imagined, pass the scheduler's filters for a pod, and why the others do not.
package scheduler

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Kind is the sort of a constraint.
type Kind int

// The kinds of constraints.
const (
	NodeName Kind = iota
	Selector
	Affinity
	Cordon
	Taint
	Resource
	Port
	Volume
	// Device is the reach of a device claim that is already allocated.
	Device
	Spread
	PodAffinity
	AntiAffinity
	// Repelled is another pod's anti-affinity.
	Repelled
)

// State is how a node stands to a constraint.
type State byte

// Busy is a failure that ends when other pods go.
const (
	Passes State = iota
	Busy
	Fails
)

// Constraint is one thing that a pod asks of a node.
type Constraint struct {
	Kind Kind
	// Text says what a node that passes has: "8 free GPUs", "zone=a".
	Text string
	// Field is where the pod asks for it, if it does.
	Field string
	// Requirement is set for a Selector, and for an Affinity expression that all terms share.
	Requirement corev1.NodeSelectorRequirement
	// Alternatives is set for the rest of an Affinity: what is left of each term.
	Alternatives []corev1.NodeSelectorTerm
	Taint        corev1.Taint
	Need         Amount
	// TopologyKey is set for a Spread, and Imbalance says why it leaves no node, if it does.
	TopologyKey, Imbalance string
	// Object is the claim, volume or class behind a Volume or Device constraint.
	Object cluster.Ref
	// Fault is set if no node can pass, whatever it is like: "claim data does not exist".
	Fault string

	spread *selfSpread
	test   func(*Node) State
	// blockers returns the pods that make a node Busy.
	blockers func(*Node) []*Resident
}

// Blockers returns the pods that stand in the way on a node, where the constraint has such.
func (c *Constraint) Blockers(node *Node) []*Resident {
	if c.blockers == nil {
		return nil
	}
	return c.blockers(node)
}

// Failure is a constraint that a node does not pass.
type Failure struct {
	*Constraint
	Busy bool
}

// Reason follows the node's name: "lacks zone=a", "has the taint gpu:NoSchedule".
func (f Failure) Reason() string {
	switch {
	case f.Fault != "":
		return "is no help: " + f.Fault
	case f.Kind == Cordon:
		return "is cordoned"
	case f.Kind == Taint:
		return "has the taint " + f.Taint.ToString()
	case f.Kind == Resource && f.Busy:
		return "is busy, without " + f.Text
	case f.Kind == Resource && f.Need.Value == 1:
		return "has no " + f.Need.Noun()
	case f.Kind == Resource:
		return "has less than " + f.Need.String() + " in all"
	case f.Kind == Spread && f.Busy:
		return "would skew the spread over " + f.TopologyKey
	case f.Kind == Spread:
		return "lacks the label " + f.TopologyKey
	case f.Kind == AntiAffinity || f.Kind == Repelled:
		return "has a " + strings.TrimPrefix(f.Text, "no ")
	case f.Requirement.Operator == corev1.NodeSelectorOpDoesNotExist:
		return "has the label " + f.Requirement.Key
	}
	return "lacks " + f.Text
}

// Query is a finished or stored pod, and how to look at it.
type Query struct {
	Pod *corev1.Pod
	// Stored says that the pod exists, and with it the claims of its ephemeral volumes.
	Stored bool
	// Gone, if set, picks the pods on nodes that do not count, such as the pod itself.
	Gone func(*Resident) bool
}

// Check is a pod's constraints, ready to be held against nodes.
type Check struct {
	Constraints []*Constraint
	// Unknown is what a constraint depends on and is not in view, so that a node may fail although
	// it passes here. A Ref without a name is a list.
	Unknown []cluster.Ref

	Query
	fleet   *Fleet
	nodes   []*Node
	tenants []*tenants
}

// Check names the constraints of a pod.
func (f *Fleet) Check(query Query) *Check {
	return (&Check{Query: query, fleet: f, nodes: f.Nodes, tenants: []*tenants{f.loaded()}}).build()
}

// Imagine holds a pod against a node that would join the fleet with the given finished pods on it.
// It also returns what was not in view, as Check.Unknown does.
func (f *Fleet) Imagine(query Query, node *corev1.Node, residents ...*corev1.Pod) ([]Failure, []cluster.Ref) {
	imagined, newcomers := newNode(node), newTenants()
	for _, pod := range residents {
		newcomers.add(pod, imagined)
	}
	check := &Check{Query: query, fleet: f, nodes: append(slices.Clip(f.Nodes), imagined), tenants: []*tenants{f.loaded(), newcomers}}
	return check.build().On(imagined), check.Unknown
}

func (c *Check) build() *Check {
	c.addLabels()
	c.addTaints()
	c.addResources()
	c.addPorts()
	// The kubelet, which alone checks a pod that names its node, knows nothing of the rest.
	if c.Pod.Spec.NodeName == "" {
		c.addVolumes()
		c.addDevices()
		c.addSpread()
		c.addPodAffinity()
		c.addAntiAffinity()
	}
	return c
}

func (c *Check) add(constraint Constraint) { c.Constraints = append(c.Constraints, &constraint) }

func (c *Check) notInView(ref cluster.Ref) {
	if !slices.Contains(c.Unknown, ref) {
		c.Unknown = append(c.Unknown, ref)
	}
}

func (c *Check) counts(resident *Resident) bool { return c.Gone == nil || !c.Gone(resident) }

func (c *Check) counted(residents []*Resident, also func(*Resident) bool) (kept []*Resident) {
	for _, resident := range residents {
		if also(resident) && c.counts(resident) {
			kept = append(kept, resident)
		}
	}
	return kept
}

func holds(ok bool) State {
	if ok {
		return Passes
	}
	return Fails
}

func vacant(ok bool) State {
	if ok {
		return Passes
	}
	return Busy
}

// On returns all the constraints that a node fails.
func (c *Check) On(node *Node) (failures []Failure) {
	for _, constraint := range c.Constraints {
		if state := constraint.test(node); state != Passes {
			failures = append(failures, Failure{constraint, state == Busy})
		}
	}
	return failures
}

// Group is the nodes that fail alike. Those that fit have no failures.
type Group struct {
	Failures []Failure
	Nodes    []*Node
}

// Groups holds every constraint against every node. The groups are in the order of their first nodes.
func (c *Check) Groups() (groups []*Group) {
	byStates := map[string]*Group{}
	states := make([]byte, len(c.Constraints))
	for _, node := range c.nodes {
		for i, constraint := range c.Constraints {
			states[i] = byte(constraint.test(node))
		}
		group := byStates[string(states)]
		if group == nil {
			group = &Group{Failures: c.On(node)}
			byStates[string(states)], groups = group, append(groups, group)
		}
		group.Nodes = append(group.Nodes, node)
	}
	return groups
}

// Fails reports whether the group fails a constraint.
func (g *Group) Fails(constraint *Constraint) bool {
	return slices.ContainsFunc(g.Failures, func(f Failure) bool { return f.Constraint == constraint })
}

// OnlyBusy reports whether the group would fit if other pods went.
func (g *Group) OnlyBusy() bool {
	return len(g.Failures) > 0 && !slices.ContainsFunc(g.Failures, func(f Failure) bool { return !f.Busy })
}
