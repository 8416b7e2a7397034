package nvlink

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/fit"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// demand counts the enrolled pods that come with a new one. It is zero for all but the first of those alike.
type demand struct {
	// alike have its template, inDomain its domain, and total are all of its workload.
	alike, inDomain, total int64
	// firstAlike and first mark the one pod that speaks for those alike, and for all.
	firstAlike, first bool
}

func (s *subject) demand() demand {
	if s.Parent == nil || s.Parent.Parent == nil || !injected(s.Result.Additions) {
		count := *cmp.Or(s.Result.Count, new(int64(1)))
		return demand{count, count, count, true, true}
	}
	var d demand
	for _, sibling := range s.Parent.Parent.Derived {
		if !injected(sibling.Additions) {
			continue
		}
		pods, alike := fieldpath.IntOr(sibling.Object.Object, "spec.replicas", 1), sibling.Paths[""] == s.Parent.Paths[""]
		if sibling.Object == s.Parent.Written {
			d.first, d.firstAlike = d.total == 0, true
		} else if alike && !d.firstAlike {
			return demand{}
		}
		if d.total += pods; alike {
			d.alike += pods
		}
		if fieldpath.String(sibling.Object.Object, "spec.podSpec.resourceClaims["+groveClaim+"].resourceClaimTemplateName") == s.template {
			d.inDomain += pods
		}
	}
	return d
}

var tooFewNodes = rules.Rule{
	ID: "nvlink/too-few-nodes", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkEnoughNodes),
	Doc: "A workload has more pods that claim an NVLink channel than there are nodes with a free one. Each such pod needs a node of its own.",
}

func checkEnoughNodes(s *subject) []rules.Decision {
	if s.Operation == rules.Stored || s.template == "" || len(s.feasible()) == 0 || !s.channels().allSlices {
		return nil
	}
	d := s.demand()
	need, nodes, which := d.alike, s.feasible(), "that fit"
	if !d.firstAlike {
		return nil
	}
	if need <= int64(len(nodes)) && d.first {
		need, which = d.total, "in the cluster"
		nodes = slices.DeleteFunc(slices.Sorted(maps.Keys(s.channels().byNode)), func(node string) bool { return !s.hasFreeChannel(node) })
	}
	if need <= int64(len(nodes)) {
		return nil
	}
	cause := fmt.Sprintf("%d pods each need a node's only NVLink channel, and of the nodes %s only %d %s a free one", need, which, len(nodes), phrase.Plural(len(nodes), "has", "have"))
	return []rules.Decision{{
		Outcome: rules.Block, Field: s.field, Headline: "cannot start with all its peers: " + cause,
		Summary: fmt.Sprintf("Not all pods can start: %s (%s).", cause, phrase.Few(nodes)),
		Fix:     fmt.Sprintf("Use at most %s in %s, with more GPUs each, or add nodes that run NVIDIA's DRA driver.", phrase.Count(len(nodes), "such pod"), s.Author()),
	}}
}

var partitions = rules.Rule{
	ID: "nvlink/partitions", Stage: rules.Place, Kinds: onPods, Run: inCluster(checkPartitions),
	Reads: []rules.Read{{Kind: kinds.Pod, Fields: []string{"spec.affinity"}}},
	Doc: "The pods of one ComputeDomain can land, or have landed, in different NVLink partitions or outside any. " +
		"Only nodes with the same " + partitionLabel + " label reach each other over NVLink, and enrolment adds no affinity for it.",
}

func checkPartitions(s *subject) []rules.Decision {
	nodes, verb := s.feasible(), "can land"
	switch {
	case s.template == "":
		return nil
	case s.Operation == rules.Stored:
		nodes, verb = s.nodesOfDomain(), "are"
	case s.demand().inDomain < 2:
		return nil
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

func (s *subject) partitionsOf(nodes []string) map[string][]string {
	fleet := rules.Memo(s, fit.Key{}, func() *fit.Fleet { return fit.NewFleet(s.Cluster) })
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
		pods, _ := s.Cluster.List(cluster.Query{Kind: kinds.Pod, Namespace: namespace})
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

// keptTogether reports whether the pod has an affinity for the partition, or its set leaves that to a topology-aware scheduler.
func (s *subject) keptTogether() bool {
	if affinity := s.Pod().Spec.Affinity; affinity != nil && affinity.PodAffinity != nil &&
		slices.ContainsFunc(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(t corev1.PodAffinityTerm) bool { return t.TopologyKey == partitionLabel }) {
		return true
	}
	if s.Root().Get("spec.template.topologyConstraint") == nil {
		return false
	}
	s.Assume("A PodCliqueSet's topologyConstraint is not modelled, and is taken to keep its pods in one NVLink partition.")
	return true
}
