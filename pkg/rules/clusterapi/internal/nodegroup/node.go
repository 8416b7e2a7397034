package nodegroup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Template is the node on which the autoscaler tries pending pods for a group.
type Template struct {
	// Node is nil if the group has none to copy and too little is known to build one.
	Node *corev1.Node
	// CopyOf names the real node that Node is a copy of.
	CopyOf string
	// Built is the node as it would be built from the group, or nil.
	Built    *corev1.Node
	Capacity Capacity
	// Members are the group's real nodes in view.
	Members []*corev1.Node
}

// Template prefers a healthy node of the group, then a built one, then any node of the group.
func (g Group) Template(pass *rules.Pass) Template {
	t := Template{Capacity: CapacityOf(g.Annotations, g.Infrastructure(), pass.Management), Members: g.members(pass)}
	if t.Capacity.Stuck() == "" {
		t.Built = g.build(t.Capacity, t.Members)
	}
	switch i := slices.IndexFunc(t.Members, healthy); {
	case i >= 0:
		t.Node, t.CopyOf = g.fresh(t.Members[i]), t.Members[i].Name
	case t.Built != nil:
		t.Node = t.Built
	case len(t.Members) > 0:
		t.Node, t.CopyOf = g.fresh(t.Members[0]), t.Members[0].Name
	}
	return t
}

func healthy(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && node.DeletionTimestamp == nil &&
		!slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "ToBeDeletedByClusterAutoscaler" }) &&
		!slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		})
}

// members finds the group's nodes by provider id, or by the owner that Cluster API notes on each.
func (g Group) members(pass *rules.Pass) (members []*corev1.Node) {
	nodes := pass.Scheduler().Nodes
	if len(nodes) == 0 {
		return nil
	}
	ids, owners := sets.New[string](), sets.New(g.GetKind()+"/"+g.GetName())
	for _, id := range fieldpath.List(g.Object, "spec.providerIDList") {
		text, _ := id.(string)
		ids.Insert(text)
	}
	machines, _ := pass.Management.Owned(g.Unstructured, machineKind, Set)
	for _, machine := range machines {
		ids.Insert(fieldpath.String(machine.Object, "spec.providerID"))
	}
	machineSets, _ := pass.Management.Owned(g.Unstructured, Set)
	for _, set := range machineSets {
		owners.Insert(Set.Kind + "/" + set.GetName())
	}
	ids.Delete("")
	for _, node := range nodes {
		owner := node.Annotations[APIGroup+"/owner-kind"] + "/" + node.Annotations[APIGroup+"/owner-name"]
		if ids.Has(node.Spec.ProviderID) || (owners.Has(owner) && g.Serves(node.Node)) {
			members = append(members, node.Node)
		}
	}
	return members
}

// Serves reports whether a node's annotations name the group's cluster.
func (g Group) Serves(node *corev1.Node) bool {
	return node.Annotations[ClusterNameKey] == g.ClusterName() && cmp.Or(node.Annotations[APIGroup+"/cluster-namespace"], g.GetNamespace()) == g.GetNamespace()
}

// fresh copies a node as a new one of the group would start.
func (g Group) fresh(node *corev1.Node) *corev1.Node {
	name := "template-node-for-" + g.GetName()
	labels := map[string]string{}
	maps.Copy(labels, node.Labels)
	labels[corev1.LabelHostname] = name
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: slices.DeleteFunc(slices.Clone(node.Spec.Taints), passing)},
		Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

// passing reports whether the autoscaler expects a new node to be without a taint.
func passing(taint corev1.Taint) bool {
	return slices.ContainsFunc([]string{
		"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler", "node.kubernetes.io/", "node.cloudprovider.kubernetes.io/",
		"ignore-taint.cluster-autoscaler.kubernetes.io/", "startup-taint.cluster-autoscaler.kubernetes.io/", "status-taint.cluster-autoscaler.kubernetes.io/",
	}, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

func (g Group) build(capacity Capacity, members []*corev1.Node) *corev1.Node {
	labels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	if capacity.template != nil && !capacity.Unseen {
		labels[corev1.LabelOSStable] = fieldpath.String(capacity.template, "status.nodeInfo.operatingSystem")
		labels[corev1.LabelArchStable] = fieldpath.String(capacity.template, "status.nodeInfo.architecture")
	}
	for item := range strings.SplitSeq(g.Annotations[LabelsKey], ",") {
		if key, value, paired := strings.Cut(item, "="); paired {
			labels[key] = value
		}
	}
	for _, key := range []string{
		corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelInstanceType, corev1.LabelInstanceTypeStable,
		corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone,
	} {
		if len(members) > 0 && members[0].Labels[key] != "" {
			labels[key] = members[0].Labels[key]
		}
	}
	return g.fresh(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.NodeSpec{Taints: g.taints()}, Status: corev1.NodeStatus{Allocatable: capacity.Resources},
	})
}

func (g Group) taints() (taints []corev1.Taint) {
	for _, entry := range fieldpath.List(g.Object, "spec.template.spec.taints") {
		taints = append(taints, corev1.Taint{
			Key: fieldpath.String(entry, "key"), Value: fieldpath.String(entry, "value"), Effect: corev1.TaintEffect(fieldpath.String(entry, "effect")),
		})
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

// Origin says where the node comes from.
func (t Template) Origin() string {
	if t.CopyOf != "" {
		return "a copy of node " + t.CopyOf
	}
	return "built from its annotations and machine template"
}

// Evidence describes the node.
func (t Template) Evidence() []rules.Evidence {
	var amounts, labels, taints []string
	for _, amount := range scheduler.AmountsOf(t.Node.Status.Allocatable) {
		amounts = append(amounts, string(amount.Resource)+"="+amount.Quantity())
	}
	for _, key := range slices.Sorted(maps.Keys(t.Node.Labels)) {
		if key != corev1.LabelHostname {
			labels = append(labels, key+"="+t.Node.Labels[key])
		}
	}
	for _, taint := range t.Node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	ref := cluster.Ref{Name: t.Node.Name}
	ref.Kind.Kind = "Node"
	return []rules.Evidence{
		rules.Fact(ref, "offers "+strings.Join(amounts, ", ")),
		rules.Fact(ref, "has labels: "+cmp.Or(strings.Join(labels, ", "), "none")),
		rules.Fact(ref, "has taints: "+cmp.Or(strings.Join(taints, ", "), "none")),
	}
}
