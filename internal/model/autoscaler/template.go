package autoscaler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// The taints by which the autoscaler marks a node that it removes, or may remove.
const (
	DeletionTaint  = "ToBeDeletedByClusterAutoscaler"
	CandidateTaint = "DeletionCandidateOfClusterAutoscaler"
)

// Template is the node on which the autoscaler tries pending pods for a group.
type Template struct {
	// Node is nil if the group has none to copy and too little is known to build one.
	Node *corev1.Node
	// CopyOf is the real node that Node is a copy of, or nil.
	CopyOf *scheduler.Node
	// Built is the node as it would be built from the group, or nil.
	Built    *corev1.Node
	Capacity Capacity
	Members  Members
}

// Template prefers a healthy node of the group, then a built one, then any node of the group.
func (c *Cluster) Template(g Group) Template {
	t := Template{Capacity: CapacityOf(g.Annotations, g.Infrastructure(), c.management), Members: c.members(g)}
	nodes := t.Members.Nodes
	if t.Capacity.ScalesFromZero() {
		t.Built = c.fresh(g, c.build(g, t.Capacity, nodes))
	}
	switch healthy := slices.IndexFunc(nodes, c.worthCopying); {
	case healthy >= 0:
		t.CopyOf = nodes[healthy]
	case t.Built == nil && len(nodes) > 0:
		t.CopyOf = nodes[max(slices.IndexFunc(nodes, func(node *scheduler.Node) bool { return !node.Spec.Unschedulable }), 0)]
	}
	t.Node = t.Built
	if t.CopyOf != nil {
		t.Node = c.fresh(g, t.CopyOf.Node)
	}
	return t
}

func (c *Cluster) worthCopying(node *scheduler.Node) bool {
	leaving := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == DeletionTaint })
	return c.ready(node) && !node.Spec.Unschedulable && node.DeletionTimestamp == nil && !leaving
}

// fresh copies a node as a new one of the group would start.
func (c *Cluster) fresh(g Group, node *corev1.Node) *corev1.Node {
	name := "template-node-for-" + g.GetName()
	labels := map[string]string{}
	maps.Copy(labels, node.Labels)
	labels[corev1.LabelHostname] = name
	made := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	made.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), c.isPassingTaint)
	made.Spec.Unschedulable = node.Spec.Unschedulable && !c.switchedOn(CordonedFlag)
	made.Status.Allocatable, made.Status.Capacity = node.Status.Allocatable, node.Status.Capacity
	if made.Status.Allocatable == nil {
		made.Status.Allocatable = node.Status.Capacity
	}
	return made
}

var conditionTaints = []string{
	DeletionTaint, CandidateTaint,
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeNetworkUnavailable,
	corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure,
	"node.cloudprovider.kubernetes.io/uninitialized", "node.cloudprovider.kubernetes.io/shutdown",
}

// isPassingTaint reports whether the autoscaler expects a new node to be without a taint.
func (s Settings) isPassingTaint(taint corev1.Taint) bool {
	ofStatus := strings.HasPrefix(taint.Key, "status-taint.cluster-autoscaler.kubernetes.io/") || slices.Contains(s.values(statusTaintFlag), taint.Key)
	return ofStatus || slices.Contains(conditionTaints, taint.Key) || s.isStartupTaint(taint)
}

func (s Settings) isStartupTaint(taint corev1.Taint) bool {
	prefixes := append(s.values(startupPrefixFlag), "startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/")
	named := slices.Contains(slices.Concat(s.values(startupTaintFlag), s.values(ignoreTaintFlag)), taint.Key)
	return named || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

func (s Settings) build(g Group, capacity Capacity, members []*scheduler.Node) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: s.builtLabels(g, capacity, members)},
		Spec:       corev1.NodeSpec{Taints: s.builtTaints(g)},
		Status:     corev1.NodeStatus{Allocatable: capacity.Resources, Capacity: capacity.Resources},
	}
}

// inheritedLabels are those that a built node takes from a real one of its group.
var inheritedLabels = []string{
	corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
	corev1.LabelInstanceType, corev1.LabelInstanceTypeStable,
	corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone,
}

var deprecatedLabels = map[string]string{
	corev1.LabelInstanceTypeStable: corev1.LabelInstanceType,
	corev1.LabelTopologyRegion:     corev1.LabelFailureDomainBetaRegion,
	corev1.LabelTopologyZone:       corev1.LabelFailureDomainBetaZone,
}

func (s Settings) builtLabels(g Group, capacity Capacity, members []*scheduler.Node) map[string]string {
	labels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: cmp.Or(s.environment[ArchVariable], "amd64")}
	if capacity.template != nil && !capacity.Unseen && s.since(readsNodeInfo) {
		labels[corev1.LabelOSStable] = fieldpath.String(capacity.template, "status.nodeInfo.operatingSystem")
		labels[corev1.LabelArchStable] = fieldpath.String(capacity.template, "status.nodeInfo.architecture")
	}
	for item := range strings.SplitSeq(g.Annotations[LabelsKey], ",") {
		if key, value, paired := strings.Cut(item, "="); paired {
			labels[key] = value
		}
	}
	for _, key := range inheritedLabels {
		if len(members) > 0 && members[0].Labels[key] != "" {
			labels[key] = members[0].Labels[key]
		}
	}
	for key, deprecated := range deprecatedLabels {
		if value, present := labels[key]; present {
			labels[deprecated] = value
		}
	}
	return labels
}

func (s Settings) builtTaints(g Group) (taints []corev1.Taint) {
	for _, entry := range fieldpath.List(g.Object, "spec.template.spec.taints") {
		taint := corev1.Taint{Key: fieldpath.String(entry, "key"), Value: fieldpath.String(entry, "value"), Effect: corev1.TaintEffect(fieldpath.String(entry, "effect"))}
		if s.since(readsTemplateTaints) {
			taints = append(taints, taint)
		}
	}
	for item := range strings.SplitSeq(g.Annotations[TaintsKey], ",") {
		pair, effect, _ := strings.Cut(item, ":")
		key, value, _ := strings.Cut(pair, "=")
		if strings.Count(item, ":") == 1 && len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0 {
			taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
			taints = append(slices.DeleteFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }), taint)
		}
	}
	return taints
}
