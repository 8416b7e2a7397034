package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// PodTerm selects pods, and names the node label whose values are its domains.
type PodTerm struct {
	TopologyKey string
	Selector    labels.Selector
	namespaces  []string
	// byLabels selects more namespaces, or is nil.
	byLabels labels.Selector
}

func newPodTerm(term corev1.PodAffinityTerm, namespace string) PodTerm {
	made := PodTerm{TopologyKey: term.TopologyKey, Selector: selectorOf(term.LabelSelector), namespaces: term.Namespaces}
	if term.NamespaceSelector != nil {
		made.byLabels = selectorOf(term.NamespaceSelector)
	} else if len(term.Namespaces) == 0 {
		made.namespaces = []string{namespace}
	}
	return made
}

func selectorOf(written *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func (c *Check) reaches(term PodTerm, namespace string) bool {
	switch {
	case slices.Contains(term.namespaces, namespace):
		return true
	case term.byLabels == nil || term.byLabels.Empty():
		return term.byLabels != nil
	}
	found, known := c.state.view.NamespaceLabels(namespace)
	if !known {
		c.notInView(cluster.Ref{Kind: kinds.Namespace})
	}
	return known && term.byLabels.Matches(labels.Set(found))
}

// selects reports whether all the terms select a pod.
func (c *Check) selects(namespace string, own labels.Labels, all ...PodTerm) bool {
	return !slices.ContainsFunc(all, func(term PodTerm) bool { return !term.Selector.Matches(own) || !c.reaches(term, namespace) })
}

func (c *Check) selectsItself(all ...PodTerm) bool {
	return !c.Pod.anonymous && c.selects(c.Pod.Namespace, labels.Set(c.Pod.Labels), all...)
}

// watch passes on to a follower the pods that all of some terms select.
type watch struct {
	check *Check
	terms []PodTerm
	to    follower
	// The copies of one pod come in a row, so the answer for the latest cohort is kept.
	latest   *cohort
	selected bool
}

func (w *watch) follow(resident *Resident, present bool) {
	if resident.cohort != w.latest {
		w.latest = resident.cohort
		w.selected = w.check.selects(resident.Namespace, resident.cohort.labels, w.terms...)
	}
	if w.selected {
		w.to.follow(resident, present)
	}
}

// count tells a follower of the pods that all the terms select: of those on nodes now, and of later ones after Follow.
func (c *Check) count(to follower, all ...PodTerm) {
	c.followers = append(c.followers, &watch{check: c, terms: all, to: to})
	cohorts := c.state.residents.cohorts
	for _, namespace := range slices.Sorted(maps.Keys(cohorts)) {
		if slices.ContainsFunc(all, func(term PodTerm) bool { return !c.reaches(term, namespace) }) {
			continue
		}
		for _, peers := range *cohorts[namespace] {
			if !c.selects(namespace, peers.labels, all...) {
				continue
			}
			for _, resident := range peers.members {
				if resident.present {
					to.follow(resident, true)
				}
			}
		}
	}
}

// occupancy holds pods by the value of one label of their nodes.
type occupancy struct {
	key      string
	byDomain map[string][]*Resident
	total    int
}

func newOccupancy(key string) *occupancy {
	return &occupancy{key: key, byDomain: map[string][]*Resident{}}
}

func (o *occupancy) follow(resident *Resident, present bool) {
	domain, keyed := resident.Node.Labels[o.key]
	if !keyed {
		return
	}
	o.total -= len(o.byDomain[domain])
	o.byDomain[domain] = withOrWithout(o.byDomain[domain], resident, present)
	o.total += len(o.byDomain[domain])
}

// around returns the pods in a node's domain.
func (o *occupancy) around(node *Node) []*Resident {
	domain, keyed := node.Labels[o.key]
	if !keyed {
		return nil
	}
	return o.byDomain[domain]
}
