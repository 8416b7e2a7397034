package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// Spread is one topology spread constraint that the scheduler enforces.
type Spread struct {
	at
	PodTerm
	MaxSkew, MinDomains int

	// counts are the selected pods in each domain that has an eligible node.
	counts map[string]int
	// domainsWith is the number of domains by their count, which keeps lowest up to date at no cost.
	domainsWith map[int]int
	lowest      int
	// eligible is by the position of the node.
	eligible   []bool
	isEligible func(*Node) bool
	// itself is 1 if the pod counts.
	itself int
	// ownNode says that the only eligible node is the one that is tested, as for a daemon. Each node is then a domain.
	ownNode bool
}

func (c *Spread) domainOf(node *Node) string {
	if c.ownNode {
		return node.Name
	}
	return node.Labels[c.TopologyKey]
}

// Domains is the number of domains that have an eligible node.
func (c *Spread) Domains() int {
	if c.ownNode {
		return 1
	}
	return len(c.counts)
}

// Emptiest returns the domain that is furthest behind, and its count.
func (c *Spread) Emptiest() (domain string, pods int) {
	for _, domain := range slices.Sorted(maps.Keys(c.counts)) {
		if c.counts[domain] == c.lowest {
			return domain, c.lowest
		}
	}
	return "", 0
}

func (c *Spread) test(node *Node) Standing {
	if !labels.Set(node.Labels).Has(c.TopologyKey) {
		return Fails
	}
	count, lowest := c.counts[c.domainOf(node)], c.lowest
	switch {
	case c.Domains() < c.MinDomains:
		lowest = 0
	case c.ownNode:
		lowest = count
	}
	return vacant(count+c.itself-lowest <= c.MaxSkew)
}

func (c *Spread) follow(resident *Resident, present bool) {
	if resident.Terminating || resident.Node.position >= len(c.eligible) || !c.eligible[resident.Node.position] {
		return
	}
	domain := c.domainOf(resident.Node)
	before, after := c.counts[domain], c.counts[domain]-1
	if present {
		after = before + 1
	}
	c.counts[domain] = after
	c.domainsWith[before]--
	c.domainsWith[after]++
	if after < c.lowest || c.domainsWith[c.lowest] == 0 {
		c.lowest = after
	}
}

// admit takes in the next node of the state, without its pods.
func (c *Spread) admit(node *Node) {
	eligible, domain := c.isEligible(node), c.domainOf(node)
	c.eligible = append(c.eligible, eligible)
	if _, known := c.counts[domain]; eligible && !known {
		c.counts[domain], c.lowest = 0, 0
		c.domainsWith[0]++
	}
}

func hardSpreads(pod *corev1.Pod) []corev1.TopologySpreadConstraint {
	return slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), isSoft)
}

func isSoft(spread corev1.TopologySpreadConstraint) bool {
	return spread.WhenUnsatisfiable != corev1.DoNotSchedule
}

func honorsAffinity(spread corev1.TopologySpreadConstraint) bool {
	return ptr.Deref(spread.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor
}

func filterSpread(c *Check) {
	for i, written := range c.Pod.Spec.TopologySpreadConstraints {
		if isSoft(written) {
			continue
		}
		term := PodTerm{TopologyKey: written.TopologyKey, Selector: selectorOf(written.LabelSelector), namespaces: []string{c.Pod.Namespace}}
		spread := &Spread{
			at: at(fieldpath.Index("spec.topologySpreadConstraints", i)), PodTerm: term,
			MaxSkew: int(written.MaxSkew), MinDomains: int(ptr.Deref(written.MinDomains, 0)),
			counts: map[string]int{}, domainsWith: map[int]int{}, isEligible: c.eligibility(written),
			ownNode: c.Pod.Daemon && honorsAffinity(written),
		}
		for _, node := range c.state.Nodes {
			spread.admit(node)
		}
		if c.selectsItself(term) {
			spread.itself = 1
		}
		// An empty selector counts no pod.
		if !term.Selector.Empty() {
			c.count(spread, term)
		}
		c.add(spread)
	}
}

func (c *Check) eligibility(spread corev1.TopologySpreadConstraint) func(*Node) bool {
	affinity, all := nodeaffinity.GetRequiredNodeAffinity(c.Pod.Pod), hardSpreads(c.Pod.Pod)
	byAffinity := honorsAffinity(spread)
	byTaints := ptr.Deref(spread.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor
	return func(node *Node) bool {
		selected, _ := affinity.Match(node.Node)
		unkeyed := slices.ContainsFunc(all, func(s corev1.TopologySpreadConstraint) bool { return !labels.Set(node.Labels).Has(s.TopologyKey) })
		tainted := byTaints && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return c.repels(&t) })
		return (selected || !byAffinity) && !unkeyed && !tainted
	}
}
