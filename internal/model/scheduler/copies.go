package scheduler

import (
	"math"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

// Copies returns an upper bound of the copies of the pod that fit at once.
func (c *Check) Copies() (total int64) {
	// A node that is only ahead in the spread opens up as copies land elsewhere.
	lasting := func(f Failure) bool { return !f.Busy || f.spread == nil }
	rooms := map[*Node]int64{}
	for _, node := range c.nodes {
		if !slices.ContainsFunc(c.On(node), lasting) {
			rooms[node] = c.room(node)
			total += rooms[node]
		}
	}
	for _, term := range terms.PodAntiAffinity(c.Pod) {
		if c.selectsItself(newPodTerm(term, c.Pod.Namespace)) {
			domains, unkeyed := byDomain(rooms, term.TopologyKey)
			total = min(total, int64(len(domains))+unkeyed)
		}
	}
	for _, constraint := range c.Constraints {
		if constraint.spread != nil {
			domains, _ := byDomain(rooms, constraint.TopologyKey)
			total = min(total, constraint.spread.copies(domains))
		}
	}
	return total
}

// room returns the most copies of the pod that a node has resources and ports for.
func (c *Check) room(node *Node) int64 {
	room := int64(math.MaxInt32)
	for _, constraint := range c.Constraints {
		switch constraint.Kind {
		case Resource:
			room = min(room, c.Free(node, constraint.Need.Resource)/constraint.Need.Value)
		case Port:
			room = min(room, 1)
		}
	}
	return room
}

func byDomain(rooms map[*Node]int64, key string) (domains map[string]int64, unkeyed int64) {
	domains = map[string]int64{}
	for node, room := range rooms {
		if value, keyed := node.Labels[key]; keyed {
			domains[value] += room
		} else {
			unkeyed += room
		}
	}
	return domains, unkeyed
}

// selfSpread is a spread constraint that counts the pod's own copies.
type selfSpread struct {
	counts  map[string]int
	maxSkew int64
	// tooFew is set if there are fewer domains than minDomains, so that the lowest count stays 0.
	tooFew bool
}

// copies fills each domain up to maxSkew above the one that runs out of room first.
func (s *selfSpread) copies(rooms map[string]int64) (total int64) {
	lowest := int64(math.MaxInt32)
	if s.tooFew {
		lowest = 0
	}
	for domain, count := range s.counts {
		lowest = min(lowest, int64(count)+rooms[domain])
	}
	for domain, count := range s.counts {
		total += min(rooms[domain], max(lowest+s.maxSkew-int64(count), 0))
	}
	return total
}
