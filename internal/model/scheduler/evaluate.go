package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Evaluation is one pod held against every node. Pods with the same constraints share it.
type Evaluation struct {
	*Check
	Fitting []*Node
	// Feasible are the names of Fitting.
	Feasible []string
	// Rejected has the nearest miss first.
	Rejected []*Rejection

	misses []cluster.Miss
}

// Rejection is the nodes that fail alike.
type Rejection struct {
	Failures []Failure
	Nodes    []*Node
}

// Evaluate holds every constraint of a pod against every node.
func (s *State) Evaluate(pod *Pod) *Evaluation {
	key := s.signature(pod)
	known := s.evaluations[key]
	if known == nil {
		misses := s.view.Watch(func() { known = s.Check(pod).Evaluate() })
		known.misses = misses
		if s.evaluations == nil {
			s.evaluations = map[signature]*Evaluation{}
		}
		s.evaluations[key] = known
	}
	s.view.Depend(known.misses...)
	return known
}

// Evaluate is State.Evaluate for a check that has followed the state to where it is.
func (c *Check) Evaluate() *Evaluation {
	e := &Evaluation{Check: c}
	byStandings := map[string]*Rejection{}
	var standings []byte
	for _, node := range c.state.Nodes {
		standings = c.standings(node, standings[:0])
		if slices.Max(standings) == byte(Passes) {
			e.Fitting = append(e.Fitting, node)
			continue
		}
		alike := byStandings[string(standings)]
		if alike == nil {
			alike = &Rejection{Failures: c.On(node)}
			byStandings[string(standings)] = alike
			e.Rejected = append(e.Rejected, alike)
		}
		alike.Nodes = append(alike.Nodes, node)
	}
	if fault := e.allocationError(); fault != nil {
		c.add(fault)
		return c.Evaluate()
	}
	e.Feasible = Names(e.Fitting)
	slices.SortStableFunc(e.Rejected, func(a, b *Rejection) int { return cmp.Or(a.distance()-b.distance(), len(b.Nodes)-len(a.Nodes)) })
	return e
}

// distance is how far nodes are from fitting. What a node is built of is hardest to change.
func (r *Rejection) distance() (sum int) {
	for _, failure := range r.Failures {
		switch {
		case failure.Busy:
			sum += 2
		case Is[*Resource](failure.Constraint), Is[*Devices](failure.Constraint):
			sum += 7
		default:
			sum += 3
		}
	}
	return sum
}

// Fails reports whether the nodes fail a constraint.
func (r *Rejection) Fails(constraint Constraint) bool {
	return slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Constraint == constraint })
}

// OnlyBusy reports whether the nodes would fit if other pods went.
func (r *Rejection) OnlyBusy() bool {
	return !slices.ContainsFunc(r.Failures, func(f Failure) bool { return !f.Busy })
}

// Where returns the rejections that keep holds of.
func (e *Evaluation) Where(keep func(*Rejection) bool) []*Rejection {
	return slices.DeleteFunc(slices.Clone(e.Rejected), func(r *Rejection) bool { return !keep(r) })
}

// Names returns the names of nodes.
func Names(nodes []*Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// NodesOf returns the nodes of several rejections, in the state's order.
func NodesOf(rejections []*Rejection) (nodes []*Node) {
	for _, rejection := range rejections {
		nodes = append(nodes, rejection.Nodes...)
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return a.position - b.position })
	return nodes
}

// Conflict returns a smallest set of constraints that together reject all the nodes that are rejected.
// With lasting, a node that is merely busy passes.
func (e *Evaluation) Conflict(lasting bool) []Constraint {
	if fault := e.Unusable(); fault != nil {
		return []Constraint{fault}
	}
	leavesNone := func(set ...Constraint) bool {
		counts := func(f Failure) bool { return (!lasting || !f.Busy) && slices.Contains(set, f.Constraint) }
		return !slices.ContainsFunc(e.Rejected, func(r *Rejection) bool { return !slices.ContainsFunc(r.Failures, counts) })
	}
	all := slices.DeleteFunc(slices.Clone(e.Constraints), func(c Constraint) bool {
		return !slices.ContainsFunc(e.Rejected, func(r *Rejection) bool { return r.Fails(c) })
	})
	for _, constraint := range all {
		if leavesNone(constraint) {
			return []Constraint{constraint}
		}
	}
	for i := range all {
		for _, second := range all[i+1:] {
			if leavesNone(all[i], second) {
				return []Constraint{all[i], second}
			}
		}
	}
	// Beyond pairs, a set from which nothing can be dropped will do.
	for i := len(all) - 1; i >= 0; i-- {
		fewer := slices.Delete(slices.Clone(all), i, i+1)
		if leavesNone(fewer...) {
			all = fewer
		}
	}
	return all
}

// FeasibleWithout returns the nodes that fit once one pod has left, such as the evaluated pod itself.
func (e *Evaluation) FeasibleWithout(resident *Resident) []string {
	defer e.state.Mark()()
	e.Follow()
	e.state.Remove(resident)
	if !e.actsAcross(resident.Node) {
		i, fits := slices.BinarySearch(e.Feasible, resident.Node.Name)
		if fits || !e.Passes(resident.Node) {
			return e.Feasible
		}
		return slices.Insert(slices.Clone(e.Feasible), i, resident.Node.Name)
	}
	return Names(slices.DeleteFunc(slices.Clone(e.state.Nodes), func(node *Node) bool { return !e.Passes(node) }))
}

// actsAcross reports whether a pod on one node can make a difference to other nodes.
func (c *Check) actsAcross(node *Node) bool {
	shared := func(key string) bool { return len(c.state.domains(key)[node.Labels[key]]) > 1 }
	return slices.ContainsFunc(c.Constraints, func(constraint Constraint) bool {
		switch constraint := constraint.(type) {
		case *Spread, *Affinity, *SoleUser:
			return true
		case *AntiAffinity:
			return shared(constraint.TopologyKey)
		case *Repelled:
			return slices.ContainsFunc(constraint.by, func(r *repeller) bool { return shared(r.term.TopologyKey) })
		}
		return false
	})
}

// LabelValues returns the values that nodes have for a label, in order.
func (s *State) LabelValues(key string) []string { return slices.Sorted(maps.Keys(s.domains(key))) }

type domainsKey struct {
	state *State
	key   string
}

// domains returns the nodes that have a label, by its value.
func (s *State) domains(key string) map[string][]*Node {
	if len(s.Nodes) > s.read {
		return byDomain(s.Nodes, key)
	}
	return cluster.Memo(s.view, domainsKey{s, key}, func() map[string][]*Node { return byDomain(s.Nodes, key) })
}

func byDomain(nodes []*Node, key string) map[string][]*Node {
	domains := map[string][]*Node{}
	for _, node := range nodes {
		if value, keyed := node.Labels[key]; keyed {
			domains[value] = append(domains[value], node)
		}
	}
	return domains
}
