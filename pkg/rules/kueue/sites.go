package kueue

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/topology"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// site is the nodes of a flavor with a topology, and the Workloads that are placed on them.
// All subjects share it, so whoever changes it reverts that.
type site struct {
	*topology.Site
	nodes map[string]*corev1.Node
	// unready are the flavor's nodes that are not Ready, or are cordoned.
	unready []string
	// shares are by the Workload's namespace and name.
	shares map[string][]topology.Share
}

// siteKey with bare set is for the site without any pod.
type siteKey struct {
	flavor string
	bare   bool
}

func (q *queue) siteOf(pass *rules.Pass, key siteKey) *site {
	return rules.Memo(pass, key, func() *site {
		s := &site{nodes: map[string]*corev1.Node{}, shares: map[string][]topology.Share{}}
		selector := labels.SelectorFromValidatedSet(q.flavors[key.flavor].Spec.NodeLabels)
		placed, state := placedPods(pass), pass.Scheduler()
		// The nodes have their residents only once the pods are read.
		state.AllPods()
		var hosts []topology.Host
		for _, node := range state.Nodes {
			switch {
			case !selector.Matches(labels.Set(node.Labels)):
			case node.Spec.Unschedulable || !isReady(node.Node):
				s.unready = append(s.unready, node.Name)
			default:
				s.nodes[node.Name] = node.Node
				hosts = append(hosts, hostOf(node, func(pod podName) bool { return !key.bare && !placed[pod] }))
			}
		}
		s.Site = topology.NewSite(q.levels[key.flavor], hosts)
		if !key.bare {
			for _, w := range censusOf(pass).holders {
				s.enter(pass, w)
			}
		}
		return s
	})
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

type podName struct{ namespace, name string }

func hostOf(node *scheduler.Node, counts func(podName) bool) topology.Host {
	host := topology.Host{Name: node.Name, Labels: node.Labels, Free: topology.Amounts{}}
	for _, amount := range node.Allocatable {
		host.Free[string(amount.Resource)] = amount.Value
	}
	for _, resident := range node.Residents {
		if !counts(podName{resident.Namespace, resident.Name}) {
			continue
		}
		for _, amount := range resident.Requests {
			host.Free[string(amount.Resource)] -= amount.Value
		}
	}
	return host
}

type placedKey struct{}

// placedPods are the bound pods that ask for a topology. Kueue counts them through their Workloads.
func placedPods(pass *rules.Pass) map[podName]bool {
	return rules.Memo(pass, placedKey{}, func() map[podName]bool {
		placed := map[podName]bool{}
		pass.Cluster.EachPod(func(pod *corev1.Pod) {
			if pod.Spec.NodeName != "" && asksForTopology(pod.Annotations) {
				placed[podName{pod.Namespace, pod.Name}] = true
			}
		})
		return placed
	})
}

// unseenSites is the answer if the room on nodes is not known, or nil.
func unseenSites(pass *rules.Pass) *answer {
	state := pass.Scheduler()
	allPods := state.AllPods()
	switch {
	case pass.Cluster.Local() && len(state.Nodes) > 0:
		return nil
	case !state.AllNodes:
		return unseen(pass, cluster.Ref{Kind: kinds.Node})
	case !allPods:
		return unseen(pass, cluster.Ref{Kind: kinds.Pod})
	case !censusOf(pass).complete:
		return unseen(pass, cluster.Ref{Kind: workloadKind})
	case !holds(pass.Cluster, cluster.Ref{Kind: kinds.Pod}, placedFields...):
		return notKept("the topology annotations of all pods")
	}
	return nil
}

// enter lets a Workload take the room of its assignment, with or without pods.
func (s *site) enter(pass *rules.Pass, w *workload) {
	if !slices.ContainsFunc(w.assignments(), func(a setAssignment) bool { return a.Topology != nil }) {
		return
	}
	for _, d := range othersDemands(pass, w) {
		for _, assigned := range w.assignments() {
			if assigned.Name != d.name || assigned.Topology == nil {
				continue
			}
			for _, entry := range assigned.Topology.entries() {
				if domain := s.Find(assigned.Topology.Levels, entry.Values); domain != nil {
					s.shares[w.key()] = append(s.shares[w.key()], topology.Share{Domain: domain, Count: entry.Count, Each: d.onNode()})
				}
			}
		}
	}
	s.Add(s.shares[w.key()]...)
}

// onNode is what one pod takes of a node.
func (d demand) onNode() topology.Amounts {
	each := topology.Amounts{quota.Pods: 1}
	maps.Copy(each, d.raw)
	return each
}

type (
	// topologyAssignment has domains in v1beta1, and slices in v1beta2.
	topologyAssignment struct {
		Levels  []string          `json:"levels"`
		Domains []assignedDomain  `json:"domains"`
		Slices  []assignmentSlice `json:"slices"`
	}
	assignedDomain struct {
		Values []string `json:"values"`
		Count  int64    `json:"count"`
	}
	assignmentSlice struct {
		Values []struct {
			Universal  string `json:"universal"`
			Individual struct {
				Prefix string   `json:"prefix"`
				Suffix string   `json:"suffix"`
				Roots  []string `json:"roots"`
			} `json:"individual"`
		} `json:"valuesPerLevel"`
		Counts struct {
			Universal  int64   `json:"universal"`
			Individual []int64 `json:"individual"`
		} `json:"podCounts"`
	}
)

func (a *topologyAssignment) entries() []assignedDomain {
	all := slices.Clone(a.Domains)
	for _, slice := range a.Slices {
		size := 1
		for _, level := range slice.Values {
			size = max(size, len(level.Individual.Roots))
		}
		for i := range size {
			all = append(all, slice.entry(i))
		}
	}
	return all
}

func (s assignmentSlice) entry(i int) assignedDomain {
	entry := assignedDomain{Count: s.Counts.Universal}
	if i < len(s.Counts.Individual) {
		entry.Count = s.Counts.Individual[i]
	}
	for _, level := range s.Values {
		value := level.Universal
		if each := level.Individual; i < len(each.Roots) {
			value = cmp.Or(value, each.Prefix+each.Roots[i]+each.Suffix)
		}
		entry.Values = append(entry.Values, value)
	}
	return entry
}
