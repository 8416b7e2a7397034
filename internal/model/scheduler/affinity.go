package scheduler

import (
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	affinityField     = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution"
	antiAffinityField = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution"
)

// Affinity is one term of a pod's required affinity. A peer is a pod that all of its terms select.
type Affinity struct {
	at
	PodTerm
	peers *occupancy
	all   *affinities
}

// affinities is what the terms of one pod have in common.
type affinities struct {
	terms []*Affinity
	// leads says that the pod is its own peer, and so may be the first. Unseen says that a peer could be anywhere.
	leads, unseen bool
}

// Anywhere reports whether any node with the label will do.
func (c *Affinity) Anywhere() bool { return c.all.unseen || (c.all.leads && c.alone()) }

// alone reports whether no peer is on a node yet.
func (c *Affinity) alone() bool {
	return !slices.ContainsFunc(c.all.terms, func(term *Affinity) bool { return term.peers.total > 0 })
}

func (c *Affinity) test(node *Node) Standing {
	_, keyed := node.Labels[c.TopologyKey]
	return holds(keyed && (len(c.peers.around(node)) > 0 || c.Anywhere()))
}

func filterAffinity(c *Check) {
	var podTerms []PodTerm
	for _, term := range terms.PodAffinity(c.Pod.Pod) {
		podTerms = append(podTerms, newPodTerm(term, c.Pod.Namespace))
	}
	all := &affinities{leads: c.selectsItself(podTerms...)}
	for i, term := range podTerms {
		constraint := &Affinity{at(fieldpath.Index(affinityField, i)), term, newOccupancy(term.TopologyKey), all}
		c.count(constraint.peers, podTerms...)
		all.terms = append(all.terms, constraint)
		c.add(constraint)
	}
	all.unseen = !c.state.residents.complete || slices.Contains(c.Unknown, cluster.Ref{Kind: kinds.Namespace})
}

// AntiAffinity is one term of a pod's required anti-affinity.
type AntiAffinity struct {
	at
	PodTerm
	others *occupancy
}

func (c *AntiAffinity) test(node *Node) Standing { return vacant(len(c.others.around(node)) == 0) }

func (c *AntiAffinity) blockers(node *Node) []*Resident { return slices.Clone(c.others.around(node)) }

// Repelled is the anti-affinity of other pods that selects this one.
type Repelled struct {
	at
	check *Check
	by    []*repeller
	// asked are the repellers that have been held against the pod since the check was made.
	asked map[*repeller]bool
}

func (c *Repelled) test(node *Node) Standing {
	return vacant(!slices.ContainsFunc(c.by, func(r *repeller) bool { return len(r.occupied.around(node)) > 0 }))
}

func (c *Repelled) blockers(node *Node) (found []*Resident) {
	for _, others := range c.by {
		found = append(found, others.occupied.around(node)...)
	}
	return found
}

func (c *Repelled) follow(resident *Resident, _ bool) {
	for _, others := range resident.repels {
		if !c.asked[others] {
			c.asked[others] = true
			c.consider(others)
		}
	}
}

func (c *Repelled) consider(others *repeller) {
	if c.check.selectsItself(others.term) && !slices.Contains(c.by, others) {
		c.by = append(c.by, others)
	}
}

func filterAntiAffinity(c *Check) {
	for i, written := range terms.PodAntiAffinity(c.Pod.Pod) {
		term := newPodTerm(written, c.Pod.Namespace)
		constraint := &AntiAffinity{at(fieldpath.Index(antiAffinityField, i)), term, newOccupancy(term.TopologyKey)}
		c.count(constraint.others, term)
		c.add(constraint)
	}
	repelled := &Repelled{at: "metadata.labels", check: c, asked: map[*repeller]bool{}}
	for _, others := range c.state.residents.repellers {
		repelled.consider(others)
	}
	c.followers = append(c.followers, repelled)
	c.add(repelled)
}
