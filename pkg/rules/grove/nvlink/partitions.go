package nvlink

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var partitions = rules.Rule{
	ID: "nvlink/partitions", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkPartitions),
	Reads: []rules.Read{{Kind: kinds.Pod, Fields: []string{"spec.affinity"}}},
	Doc: "The pods of one ComputeDomain can land, or have landed, in different NVLink partitions or outside any. " +
		"Only nodes with the same " + partitionLabel + " label reach each other over NVLink, and enrolment adds no affinity for it. " +
		"A domain can also have more pods than the largest partition has free channels.",
}

func checkPartitions(s *subject) []rules.Decision {
	nodes, verb := s.feasible(), "can land"
	switch {
	case s.template == "":
		return nil
	case s.Operation == rules.Stored:
		nodes, verb = s.nodesOfDomain(), "are"
	case s.demand().inDomain < 2 || len(nodes) == 0:
		return nil
	default:
		if tooSmall := s.checkPartitionSize(); tooSmall != nil {
			return tooSmall
		}
		nodes = s.withPeers(nodes)
	}
	byPartition := s.partitionsOf(nodes)
	outside := byPartition[""]
	decision := rules.Decision{
		Outcome: rules.Warn, Field: s.field,
		Fix: fmt.Sprintf("Give the pods of %s a required pod affinity to each other with the topologyKey %s.", s.Author(), partitionLabel),
	}
	switch {
	case len(nodes) < 2 || (len(byPartition) < 2 && outside == nil) || (s.Operation != rules.Stored && s.keptTogether() && len(outside) < len(nodes)):
		return nil
	case len(byPartition) == 1:
		decision.Summary = fmt.Sprintf("The pods of its ComputeDomain %s only on nodes outside any NVLink partition, where the claim succeeds but brings no channel. None of %s has the label %s.",
			verb, phrase.Few(outside), partitionLabel)
		decision.Fix = "Run them on nodes that have that label, or do without multi-node NVLink."
	default:
		var parts []string
		for _, partition := range slices.Sorted(maps.Keys(byPartition)) {
			parts = append(parts, fmt.Sprintf("%s (%s)", cmp.Or(partition, "no partition"), phrase.Few(byPartition[partition])))
		}
		decision.Summary = fmt.Sprintf("The pods of its ComputeDomain %s in different NVLink partitions, between which there is no NVLink: %s.", verb, phrase.Few(parts))
	}
	if s.placed() {
		decision.Headline = "has no NVLink to some of its peers: they are not in one " + partitionLabel + " partition"
	}
	return []rules.Decision{decision}
}

// checkPartitionSize finds a domain that the cluster has channels for, but no one partition has.
func (s *subject) checkPartitionSize() []rules.Decision {
	need, free := s.demand().inDomain, s.nodesWithFreeChannel()
	largest := 0
	for partition, nodes := range s.partitionsOf(free) {
		if partition != "" {
			largest = max(largest, len(nodes))
		}
	}
	if !s.channels().allSlices || largest == 0 || need <= int64(largest) || need > int64(len(free)) {
		return nil
	}
	cause := fmt.Sprintf("the %d pods of its ComputeDomain need a node each, and the largest NVLink partition has %d with a free channel", need, largest)
	decision := rules.Decision{
		Outcome: rules.Warn, Field: s.field, Summary: "Not all pods can reach each other over NVLink: " + cause + ".",
		Fix: fmt.Sprintf("Use at most %s for each ComputeDomain of %s, or add nodes to a partition.", phrase.Count(largest, "such pod"), s.Author()),
	}
	// The affinity of one clique need not select the pods of the others.
	if slices.ContainsFunc(s.partitionAffinity(), s.selectsItself) && *cmp.Or(s.Result.Count, new(int64(1))) > int64(largest) {
		decision.Outcome, decision.Headline = rules.Block, "cannot start with all its peers: "+cause
		decision.Summary = "Not all pods can start, as their affinity keeps them in one partition: " + cause + "."
	}
	return []rules.Decision{decision}
}

// withPeers adds the nodes on which the domain's earlier pods can land, since each clique has its own constraints.
func (s *subject) withPeers(nodes []string) []string {
	type key string
	peers := rules.Once(s.Root(), key(s.template), func() sets.Set[string] { return sets.New[string]() })
	return sets.List(peers.Insert(nodes...))
}

func (s *subject) partitionsOf(nodes []string) map[string][]string {
	fleet := scheduler.FleetOf(s.Cluster)
	byPartition := map[string][]string{}
	for _, name := range nodes {
		if node := fleet.Node(name); node != nil {
			byPartition[node.Labels[partitionLabel]] = append(byPartition[node.Labels[partitionLabel]], name)
		}
	}
	return byPartition
}

// nodesOfDomain returns the nodes of the placed pods that share the pod's claim template.
func (s *subject) nodesOfDomain() []string {
	type key string
	namespace := s.Object.GetNamespace()
	return rules.Memo(s, key(namespace), func() map[string][]string {
		byTemplate := map[string][]string{}
		pods := s.Cluster.All(cluster.Query{Kind: kinds.Pod, Namespace: namespace})
		for _, pod := range pods {
			node, phase := fieldpath.String(pod.Object, "spec.nodeName"), fieldpath.String(pod.Object, "status.phase")
			for _, entry := range fieldpath.List(pod.Object, claimsField) {
				if template := fieldpath.String(entry, "resourceClaimTemplateName"); node != "" && phase != "Succeeded" && phase != "Failed" {
					byTemplate[template] = append(byTemplate[template], node)
				}
			}
		}
		return byTemplate
	})[s.template]
}

func (s *subject) partitionAffinity() []corev1.PodAffinityTerm {
	affinity := s.Pod().Spec.Affinity
	if affinity == nil || affinity.PodAffinity == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution),
		func(t corev1.PodAffinityTerm) bool { return t.TopologyKey != partitionLabel })
}

func (s *subject) selectsItself(term corev1.PodAffinityTerm) bool {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	return err == nil && selector.Matches(labels.Set(s.Pod().Labels))
}

// hasTopologyConstraint looks at the pod's set, its clique and that one's scaling group.
func (s *subject) hasTopologyConstraint() bool {
	template := s.Root().Get("spec.template")
	levels := []any{template}
	if s.Parent != nil && s.Parent.Paths[""] != "" {
		clique := s.Root().Get(s.Parent.Paths[""])
		levels = append(levels, clique)
		for _, group := range fieldpath.List(template, "podCliqueScalingGroups") {
			if slices.Contains(fieldpath.List(group, "cliqueNames"), any(fieldpath.String(clique, "name"))) {
				levels = append(levels, group)
			}
		}
	}
	return slices.ContainsFunc(levels, func(level any) bool { return fieldpath.Get(level, "topologyConstraint") != nil })
}

// keptTogether reports whether the pod has an affinity for the partition, or its set leaves that to a topology-aware scheduler.
func (s *subject) keptTogether() bool {
	if len(s.partitionAffinity()) > 0 {
		return true
	}
	if !s.hasTopologyConstraint() {
		return false
	}
	s.Assume("A PodCliqueSet's topologyConstraint is not modelled, and is taken to keep its pods in one NVLink partition.")
	return true
}
