package nvlink

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var partitions = rules.Rule{
	ID: "nvlink/partitions", Stage: rules.Place,
	Run: func(pass *rules.Pass) []rules.Decision {
		if pass.Kind == kinds.Pod {
			return inCluster(checkPartitions)(pass)
		}
		return checkKeptInOne(pass)
	},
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
	default:
		domain := s.newDomain()
		if domain.first != s.Pass || domain.pods < 2 || len(nodes) == 0 {
			return nil
		}
		nodes = domain.nodes()
		if tooSmall := s.checkPartitionSize(domain.pods, nodes); tooSmall != nil {
			return tooSmall
		}
	}
	byPartition := s.partitionsOf(nodes)
	if len(nodes) > 1 && len(byPartition[""]) > 0 && !s.knowsPartitions(byPartition[""]) {
		return s.partitionsUnknown()
	}
	outside := byPartition[""]
	decision := rules.Decision{
		Outcome: rules.Warn, Field: s.field,
		Fix: fmt.Sprintf("Give the pods of %s a required pod affinity to each other with the topologyKey %s.", s.Author(), partitionLabel),
	}
	steerable := s.Operation != rules.Stored && len(outside) < len(nodes)
	switch {
	case len(nodes) < 2 || (len(byPartition) < 2 && outside == nil) || (steerable && len(s.partitionAffinity()) > 0):
		return nil
	case steerable && s.hasTopologyConstraint():
		decision.Outcome = rules.Unknown
		decision.Summary = "Whether the pods of its ComputeDomain share an NVLink partition is unknown: that is left to a topologyConstraint, which is not modelled."
		decision.Fix = "See that the constraint's level is no wider than " + partitionLabel + ". A required pod affinity with that topologyKey would settle it."
	case len(byPartition) == 1:
		decision.Summary = fmt.Sprintf("The pods of its ComputeDomain %s only on nodes outside any NVLink partition, where the claim succeeds but brings no channel: %s.",
			verb, phrase.Few(outside))
		decision.Fix = "Run them on nodes that have the label " + partitionLabel + ", or do without multi-node NVLink."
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

// newDomain is the new pods of one workload that claim the channels of one ComputeDomain.
type newDomain struct {
	// first speaks for all. It is nil if an alike domain has spoken, as that of another replica.
	first  *rules.Pass
	passes []*rules.Pass
	pods   int64
}

func (s *subject) newDomain() *newDomain {
	type key struct{}
	domains := rules.Once(s.Root(), key{}, func() map[string]*newDomain {
		byTemplate, spoken := map[string]*newDomain{}, sets.New[string]()
		for i, pod := range s.Schedule.Pods {
			for _, each := range requests(pod) {
				domain := cmp.Or(byTemplate[each.template], &newDomain{first: pod})
				if byTemplate[each.template] == nil && spoken.Has(pod.Result.Template) {
					domain.first = nil
				}
				count := s.Schedule.Groups[i].Count
				if pod.Result.Count != nil {
					count = *pod.Result.Count
				}
				domain.passes, domain.pods = append(domain.passes, pod), domain.pods+count
				byTemplate[each.template] = domain
			}
			spoken.Insert(pod.Result.Template)
		}
		return byTemplate
	})
	return cmp.Or(domains[s.template], &newDomain{})
}

// nodes returns those on which any of the domain's pods can land, since each clique has its own constraints.
func (d *newDomain) nodes() []string {
	nodes := sets.New[string]()
	for _, pod := range d.passes {
		if pod.Decoded {
			nodes.Insert(pod.Scheduler().Evaluate(pod.Candidate()).Feasible...)
		}
	}
	return sets.List(nodes)
}

// checkPartitionSize finds a domain that the cluster has channels for, but no one partition has.
// With an affinity for the partition, the count of the whole workload says so.
func (s *subject) checkPartitionSize(need int64, free []string) []rules.Decision {
	largest := 0
	for partition, nodes := range s.partitionsOf(free) {
		if partition != "" {
			largest = max(largest, len(nodes))
		}
	}
	if largest == 0 || need <= int64(largest) || need > int64(len(free)) || len(s.partitionAffinity()) > 0 {
		return nil
	}
	cause := fmt.Sprintf("the %d pods of its ComputeDomain need a node each, and the largest NVLink partition has %d with a free channel", need, largest)
	return []rules.Decision{{
		Outcome: rules.Warn, Field: s.field, Summary: "Not all pods can reach each other over NVLink: " + cause + ".",
		Fix: fmt.Sprintf("Use at most %s for each ComputeDomain of %s, or add nodes to a partition.", phrase.Count(largest, "such pod"), s.Author()),
	}}
}

// checkKeptInOne words a shortfall that an affinity for the partition causes.
func checkKeptInOne(root *rules.Pass) []rules.Decision {
	general := shortfallOf(root)
	if general == nil {
		return nil
	}
	plan := root.Schedule.Plan
	affinity := scheduler.First[*scheduler.Affinity](plan.Stop.Conflict)
	if affinity == nil || affinity.TopologyKey != partitionLabel || root.Schedule.Groups[plan.Stop.Group].ExclusiveKey != "" {
		return nil
	}
	cause := fmt.Sprintf("their affinity keeps them in one NVLink partition, which leaves room for at most %d of %d", plan.Most, plan.Wanted)
	return refinedShortfall(root, general, cause, fmt.Sprintf("Use fewer pods in %s, or add nodes to a partition.", root.Author()))
}

func (s *subject) partitionsOf(nodes []string) map[string][]string {
	state := s.Scheduler()
	byPartition := map[string][]string{}
	for _, name := range nodes {
		partition, told := s.toldPartition(name)
		if node := state.Node(name); !told && node != nil {
			partition, told = node.Labels[partitionLabel], true
		}
		if told {
			byPartition[partition] = append(byPartition[partition], name)
		}
	}
	return byPartition
}

// toldPartition returns what the driver has found on a node of a stored pod's domain. It is empty outside any partition.
func (s *subject) toldPartition(node string) (partition string, told bool) {
	if s.Operation != rules.Stored || s.domain == nil || !cluster.Optional(s.Cluster, func() bool { return s.Cluster.Holds(cluster.RefOf(s.domain), "status.nodes[*].cliqueID") }) {
		return "", false
	}
	entry := fieldpath.Map(s.domain.Object, fieldpath.Key("status.nodes", node))
	return fieldpath.String(entry, "cliqueID"), entry != nil
}

// knowsPartitions reports whether some nodes are known to be outside any partition. The label comes from
// GPU Feature Discovery, which the driver does without, so its absence says nothing where no node has it.
func (s *subject) knowsPartitions(outside []string) bool {
	untold := func(node string) bool {
		_, told := s.toldPartition(node)
		return !told
	}
	return len(s.Scheduler().LabelValues(partitionLabel)) > 0 || !slices.ContainsFunc(outside, untold)
}

func (s *subject) partitionsUnknown() []rules.Decision {
	return []rules.Decision{{
		Outcome: rules.Unknown, Field: s.field,
		Summary: "Whether the pods of its ComputeDomain share an NVLink partition is unknown: no node has the label " + partitionLabel + ", and no domain says.",
		Fix:     "Have an administrator run GPU Feature Discovery, which sets that label.",
	}}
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

// hasTopologyConstraint looks at the pod's set, its clique and that one's scaling group.
func (s *subject) hasTopologyConstraint() bool {
	template := s.Root().Get("spec.template")
	levels := []any{template}
	if s.Parent != nil && s.Parent.From.Paths[""] != "" {
		clique := s.Root().Get(s.Parent.From.Paths[""])
		levels = append(levels, clique)
		for _, group := range fieldpath.List(template, "podCliqueScalingGroups") {
			if slices.Contains(fieldpath.List(group, "cliqueNames"), any(fieldpath.String(clique, "name"))) {
				levels = append(levels, group)
			}
		}
	}
	return slices.ContainsFunc(levels, func(level any) bool { return fieldpath.Get(level, "topologyConstraint") != nil })
}
