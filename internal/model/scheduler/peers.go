package scheduler

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	podAffinityField  = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution"
	antiAffinityField = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution"
)

type podTerm struct {
	key        string
	pods       labels.Selector
	namespaces []string
	// byLabels selects more namespaces, or is nil.
	byLabels labels.Selector
}

func newPodTerm(term corev1.PodAffinityTerm, namespace string) podTerm {
	made := podTerm{key: term.TopologyKey, pods: selectorOf(term.LabelSelector), namespaces: term.Namespaces}
	if term.NamespaceSelector != nil {
		made.byLabels = selectorOf(term.NamespaceSelector)
	} else if len(term.Namespaces) == 0 {
		made.namespaces = []string{namespace}
	}
	return made
}

func selectorOf(written *metav1.LabelSelector) labels.Selector {
	if selector, err := metav1.LabelSelectorAsSelector(written); err == nil {
		return selector
	}
	return labels.Nothing()
}

func (t podTerm) String() string {
	if text := t.pods.String(); text != "" {
		return "pod with " + text
	}
	return "selected pod"
}

func (t podTerm) where() string {
	if t.key == corev1.LabelHostname {
		return " on it"
	}
	return " in its " + t.key
}

func (c *Check) reaches(term podTerm, namespace string) bool {
	switch {
	case slices.Contains(term.namespaces, namespace):
		return true
	case term.byLabels == nil || term.byLabels.Empty():
		return term.byLabels != nil
	}
	found, known := c.fleet.view.NamespaceLabels(namespace)
	if !known {
		c.notInView(cluster.Ref{Kind: kinds.Namespace})
	}
	return known && term.byLabels.Matches(labels.Set(found))
}

func (c *Check) selectsItself(term podTerm) bool {
	return term.pods.Matches(labels.Set(c.Pod.Labels)) && c.reaches(term, c.Pod.Namespace)
}

// matching returns the pods on nodes that all the terms select.
func (c *Check) matching(all ...podTerm) (found []*Resident) {
	for _, index := range c.tenants {
		for _, namespace := range slices.Sorted(maps.Keys(index.cohorts)) {
			if slices.ContainsFunc(all, func(t podTerm) bool { return !c.reaches(t, namespace) }) {
				continue
			}
			for _, peers := range index.cohorts[namespace] {
				if !slices.ContainsFunc(all, func(t podTerm) bool { return !t.pods.Matches(peers.labels) }) {
					found = append(found, c.counted(peers.members, anyResident)...)
				}
			}
		}
	}
	return found
}

func anyResident(*Resident) bool { return true }

// domains holds pods by the key and value of a label of their nodes.
type domains map[string]map[string][]*Resident

func (d domains) add(key string, residents []*Resident) domains {
	for _, resident := range residents {
		if value, present := resident.Node.Labels[key]; present {
			if d[key] == nil {
				d[key] = map[string][]*Resident{}
			}
			d[key][value] = append(d[key][value], resident)
		}
	}
	return d
}

func (d domains) around(node *Node) (found []*Resident) {
	for _, key := range slices.Sorted(maps.Keys(d)) {
		if value, present := node.Labels[key]; present {
			found = append(found, d[key][value]...)
		}
	}
	return found
}

func (d domains) reach(node *Node) bool {
	for key, byValue := range d {
		if value, present := node.Labels[key]; present && len(byValue[value]) > 0 {
			return true
		}
	}
	return false
}

func (c *Check) addPodAffinity() {
	var all []podTerm
	for _, term := range terms.PodAffinity(c.Pod) {
		all = append(all, newPodTerm(term, c.Pod.Namespace))
	}
	if len(all) == 0 {
		return
	}
	peers := c.matching(all...)
	first := !slices.ContainsFunc(all, func(t podTerm) bool { return !c.selectsItself(t) || len(domains{}.add(t.key, peers)) > 0 })
	// A peer that is not in view could be anywhere.
	anywhere := first || !c.fleet.AllPods() || slices.Contains(c.Unknown, cluster.Ref{Kind: kinds.Namespace})
	for i, term := range all {
		occupied := domains{}.add(term.key, peers)
		constraint := Constraint{Kind: PodAffinity, Text: "a " + term.String() + term.where(), Field: fieldpath.Index(podAffinityField, i)}
		if anywhere {
			constraint.Text = "the label " + term.key
		}
		constraint.test = func(n *Node) State {
			_, keyed := n.Labels[term.key]
			return holds(keyed && (anywhere || occupied.reach(n)))
		}
		c.add(constraint)
	}
}

func (c *Check) addAntiAffinity() {
	avoid := func(kind Kind, text, field string, occupied domains) {
		c.add(Constraint{Kind: kind, Text: text, Field: field, blockers: occupied.around, test: func(n *Node) State { return vacant(!occupied.reach(n)) }})
	}
	for i, written := range terms.PodAntiAffinity(c.Pod) {
		term := newPodTerm(written, c.Pod.Namespace)
		avoid(AntiAffinity, "no "+term.String()+term.where(), fieldpath.Index(antiAffinityField, i), domains{}.add(term.key, c.matching(term)))
	}
	repelled := domains{}
	for _, index := range c.tenants {
		for _, others := range index.repellers {
			if c.selectsItself(others.podTerm) {
				repelled.add(others.key, c.counted(others.members, anyResident))
			}
		}
	}
	if len(repelled) > 0 {
		avoid(Repelled, "no pod whose anti-affinity repels this one", "metadata.labels", repelled)
	}
}

func (c *Check) addSpread() {
	var keys []string
	for _, spread := range c.Pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			keys = append(keys, spread.TopologyKey)
		}
	}
	for i, spread := range c.Pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		term := podTerm{key: spread.TopologyKey, pods: selectorOf(spread.LabelSelector), namespaces: []string{c.Pod.Namespace}}
		counts, allowed := c.spreadCounts(spread, term, keys), int(spread.MaxSkew)
		constraint := Constraint{
			Kind: Spread, Text: fmt.Sprintf("a skew of at most %d over %s", spread.MaxSkew, term.key),
			Field: fieldpath.Index("spec.topologySpreadConstraints", i), TopologyKey: term.key,
		}
		tooFew := spread.MinDomains != nil && len(counts) < int(*spread.MinDomains)
		if tooFew {
			constraint.Imbalance = fmt.Sprintf("minDomains asks for %d values of %s, and the nodes have %d", *spread.MinDomains, term.key, len(counts))
		} else if len(counts) > 0 {
			emptiest := slices.MinFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
			allowed += counts[emptiest]
			constraint.Imbalance = fmt.Sprintf("%s=%s is furthest behind, with %s, and has no node that fits", term.key, emptiest, phrase.Count(counts[emptiest], "pod"))
		}
		if c.selectsItself(term) {
			allowed--
			if !term.pods.Empty() {
				constraint.spread = &selfSpread{counts, int64(spread.MaxSkew), tooFew}
			}
		}
		constraint.test = func(n *Node) State {
			if domain, keyed := n.Labels[term.key]; keyed {
				return vacant(counts[domain] <= allowed)
			}
			return Fails
		}
		c.add(constraint)
	}
}

// spreadCounts counts the selected pods in each domain that has an eligible node.
func (c *Check) spreadCounts(spread corev1.TopologySpreadConstraint, term podTerm, keys []string) map[string]int {
	affinity := nodeaffinity.GetRequiredNodeAffinity(c.Pod)
	byAffinity := spread.NodeAffinityPolicy == nil || *spread.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor
	byTaints := spread.NodeTaintsPolicy != nil && *spread.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
	counts, eligible := map[string]int{}, map[*Node]bool{}
	for _, node := range c.nodes {
		matches, _ := affinity.Match(node.Node)
		if (matches || !byAffinity) && !slices.ContainsFunc(keys, func(key string) bool { return !labels.Set(node.Labels).Has(key) }) &&
			(!byTaints || !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return c.repels(&t) })) {
			eligible[node], counts[node.Labels[term.key]] = true, 0
		}
	}
	if term.pods.Empty() {
		return counts
	}
	for _, resident := range c.matching(term) {
		if eligible[resident.Node] && !resident.Terminating {
			counts[resident.Node.Labels[term.key]]++
		}
	}
	return counts
}
