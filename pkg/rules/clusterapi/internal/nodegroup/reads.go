// Package nodegroup declares what is read of Cluster API's node groups, finds their autoscaler, and words what is wrong with one.
package nodegroup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
)

// DeploymentLabel and PoolLabel name the entry of a topology from which a group is made.
const (
	DeploymentLabel = "topology." + autoscaler.APIGroup + "/deployment-name"
	PoolLabel       = "topology." + autoscaler.APIGroup + "/pool-name"
)

// AnnotationFields returns the paths of the annotations that are read below a metadata field.
func AnnotationFields(metadata string) (fields []string) {
	for _, key := range []string{autoscaler.MinKey, autoscaler.MaxKey, autoscaler.PausedKey, autoscaler.ProvisionTimeKey, autoscaler.CapacityPrefix + "*"} {
		fields = append(fields, fieldpath.Key(metadata+".annotations", key))
	}
	return fields
}

// TemplateRead declares the read of the machine templates that refs finds.
func TemplateRead(refs func(*cluster.View) []cluster.Ref) rules.Read {
	follow := func(view *cluster.View) (queries []cluster.Query) {
		for _, ref := range refs(view) {
			query := cluster.Query{Kind: ref.Kind, Namespace: ref.Namespace, Fields: cluster.ByName(ref.Name)}
			if autoscaler.IsTemplate(ref) && !slices.Contains(queries, query) {
				queries = append(queries, query)
			}
		}
		return queries
	}
	return rules.Read{Kind: schema.GroupKind{Group: "infrastructure." + autoscaler.APIGroup}, Fields: []string{"status.capacity", "status.nodeInfo"}, Follow: follow}
}

// Reads declares what the model reads of groups, their machines and their nodes.
func Reads() []rules.Read {
	reads := []rules.Read{
		{Kind: autoscaler.Machine, Everywhere: true, Fields: slices.Concat(workloads.ConditionFields, []string{
			"spec.providerID", "status.nodeRef.name", "status.conditions[*].severity", "status.failureReason", "status.failureMessage",
			"status.deprecated.v1beta1.failureReason", "status.deprecated.v1beta1.failureMessage",
		})},
		{Kind: kinds.Node, Fields: []string{
			"spec.providerID", "spec.taints", "spec.unschedulable", "status.allocatable", "status.capacity",
			rules.AnnotationField(autoscaler.APIGroup + "/cluster-*"), rules.AnnotationField(autoscaler.APIGroup + "/owner-*"),
		}},
		{Kind: kinds.Pod, Everywhere: true, Fields: []string{rules.AnnotationField(corev1.MirrorPodAnnotationKey)}},
		{Kind: kinds.DaemonSet, Everywhere: true, Templates: []string{"spec.template"}},
		TemplateRead(func(view *cluster.View) (refs []cluster.Ref) {
			groups, _ := autoscaler.Groups(view)
			for _, group := range groups {
				refs = append(refs, group.Infrastructure())
			}
			return refs
		}),
	}
	for _, kind := range autoscaler.Kinds {
		reads = append(reads, rules.Read{Kind: kind, Everywhere: true, Fields: append(AnnotationFields("metadata"),
			"spec.replicas", "status.readyReplicas", "spec.clusterName", "spec.providerIDList", "spec.template.metadata.labels", "spec.template.spec.taints", autoscaler.InfrastructureField)})
	}
	return reads
}

// ProgramOf finds the autoscaler that watches some of one cluster's groups, or nil.
// A management cluster can hold one for each of its clusters.
func ProgramOf(pass *rules.Pass, groups []autoscaler.Group) *scaling.Program {
	for _, view := range []*cluster.View{pass.Cluster, pass.Management} {
		program := scaling.FindProgram(view, func(s autoscaler.Settings) bool { return s.OfClusterAPI() && slices.ContainsFunc(groups, s.Discovers) })
		if program != nil {
			return program
		}
	}
	return nil
}

// Watched returns the settings of a group's autoscaler, and the groups in its reach. Without one in view those are the defaults and the group's siblings.
func Watched(pass *rules.Pass, group autoscaler.Group) (autoscaler.Settings, []autoscaler.Group) {
	type key struct{ namespace, cluster string }
	type watched struct {
		settings autoscaler.Settings
		groups   []autoscaler.Group
	}
	found := rules.Memo(pass, key{group.GetNamespace(), group.ClusterName()}, func() watched {
		all, _ := autoscaler.Groups(pass.Management)
		siblings := slices.DeleteFunc(slices.Clone(all), func(g autoscaler.Group) bool {
			return g.GetNamespace() != group.GetNamespace() || g.ClusterName() != group.ClusterName()
		})
		if program := ProgramOf(pass, siblings); program != nil {
			return watched{program.Settings, all}
		}
		return watched{groups: siblings}
	})
	return found.settings, found.groups
}
