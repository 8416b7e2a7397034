package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// evaluation is one template held against every node. Pods with the same constraints share it.
type evaluation struct {
	*scheduler.Check
	fitting  []*scheduler.Node
	feasible []string
	// rejected has the nearest miss first.
	rejected []*scheduler.Group
	reported []rules.RejectedNodes
	// findings are by author, since they name it.
	findings map[findingKey]rules.Decision
}

// absence picks pods on nodes that do not count. Its name tells one choice from another.
type absence struct {
	name string
	gone func(*scheduler.Resident) bool
}

type evaluationKey struct{ signature, absence string }

func (s *shared) evaluate(query scheduler.Query, without absence) *evaluation {
	query.Gone = without.gone
	key := evaluationKey{s.fleet.Signature(query), without.name}
	if known := s.evaluations[key]; known != nil {
		return known
	}
	made := &evaluation{Check: s.fleet.Check(query), feasible: []string{}, findings: map[findingKey]rules.Decision{}}
	for _, group := range made.Groups() {
		if len(group.Failures) == 0 {
			made.fitting, made.feasible = group.Nodes, names(group.Nodes)
		} else {
			made.rejected = append(made.rejected, group)
		}
	}
	slices.SortStableFunc(made.rejected, func(a, b *scheduler.Group) int {
		return cmp.Or(distance(a)-distance(b), len(b.Nodes)-len(a.Nodes))
	})
	s.evaluations[key] = made
	return made
}

// distance is how far nodes are from fitting. What a node is built of is hardest to change.
func distance(group *scheduler.Group) (sum int) {
	for _, failure := range group.Failures {
		switch {
		case failure.Busy:
			sum += 2
		case failure.Kind == scheduler.Resource:
			sum += 7
		default:
			sum += 3
		}
	}
	return sum
}

func names(nodes []*scheduler.Node) []string {
	all := make([]string, len(nodes))
	for i, node := range nodes {
		all[i] = node.Name
	}
	return all
}

func nodesOf(groups []*scheduler.Group) (nodes []*scheduler.Node) {
	for _, group := range groups {
		nodes = append(nodes, group.Nodes...)
	}
	slices.SortFunc(nodes, func(a, b *scheduler.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

func (e *evaluation) groups(keep func(*scheduler.Group) bool) []*scheduler.Group {
	return slices.DeleteFunc(slices.Clone(e.rejected), func(g *scheduler.Group) bool { return !keep(g) })
}

func (e *evaluation) rejectedNodes() []rules.RejectedNodes {
	if e.reported == nil {
		for _, group := range e.rejected {
			entry := rules.RejectedNodes{Nodes: names(group.Nodes)}
			for _, failure := range group.Failures {
				entry.Reasons = append(entry.Reasons, failure.Reason())
			}
			e.reported = append(e.reported, entry)
		}
	}
	return e.reported
}

const mostTaintSteps = 3

// funnel takes what others added last, so that it shows what the author's own constraints leave.
func (e *evaluation) funnel(total int, originOf func(*scheduler.Constraint) origin) (steps []rules.FunnelStep) {
	remaining, taints := slices.Clone(e.rejected), 0
	for _, added := range []bool{false, true} {
		for _, constraint := range e.Constraints {
			fails := func(g *scheduler.Group) bool { return g.Fails(constraint) }
			if !slices.ContainsFunc(e.rejected, fails) {
				continue
			}
			if from := originOf(constraint); (from.addition != nil) == added {
				for _, group := range remaining {
					if fails(group) {
						total -= len(group.Nodes)
					}
				}
				remaining = slices.DeleteFunc(remaining, fails)
				step := rules.FunnelStep{Constraint: constraint.Text, SetBy: from.by, Left: total}
				if constraint.Kind == scheduler.Taint {
					// Taints follow each other, and a large cluster has many.
					if taints++; taints > mostTaintSteps {
						steps, step.Constraint = steps[:len(steps)-1], fmt.Sprintf("none of %d more taints", taints-mostTaintSteps+1)
					}
				}
				steps = append(steps, step)
			}
		}
	}
	return steps
}

// conflict returns a smallest set of constraints that together leave no node.
// With lasting, a node that is merely busy passes.
func (e *evaluation) conflict(lasting bool) []*scheduler.Constraint {
	leavesNone := func(set ...*scheduler.Constraint) bool {
		return !slices.ContainsFunc(e.rejected, func(g *scheduler.Group) bool {
			return !slices.ContainsFunc(g.Failures, func(f scheduler.Failure) bool { return (!lasting || !f.Busy) && slices.Contains(set, f.Constraint) })
		})
	}
	all := slices.DeleteFunc(slices.Clone(e.Constraints), func(c *scheduler.Constraint) bool {
		return !slices.ContainsFunc(e.rejected, func(g *scheduler.Group) bool { return g.Fails(c) })
	})
	for _, constraint := range all {
		if leavesNone(constraint) {
			return []*scheduler.Constraint{constraint}
		}
	}
	for i := range all {
		for _, second := range all[i+1:] {
			if leavesNone(all[i], second) {
				return []*scheduler.Constraint{all[i], second}
			}
		}
	}
	// Beyond pairs, a set from which nothing can be dropped will do.
	for i := len(all) - 1; i >= 0; i-- {
		if fewer := slices.Delete(slices.Clone(all), i, i+1); leavesNone(fewer...) {
			all = fewer
		}
	}
	return all
}

func change(before, after []string) *rules.NodeChange {
	beyond := func(some, others []string) []string {
		return slices.DeleteFunc(slices.Clone(some), func(name string) bool {
			_, found := slices.BinarySearch(others, name)
			return found
		})
	}
	if slices.Equal(before, after) {
		return nil
	}
	return &rules.NodeChange{Gained: beyond(after, before), Lost: beyond(before, after)}
}
