// Package nodegroup reads Cluster API's objects as the cluster autoscaler does:
// the bounds of a group, and the node that it imagines for it.
package nodegroup

import (
	"fmt"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// The API group and the keys that size a group.
const (
	APIGroup       = "cluster.x-k8s.io"
	MinKey         = APIGroup + "/cluster-api-autoscaler-node-group-min-size"
	MaxKey         = APIGroup + "/cluster-api-autoscaler-node-group-max-size"
	PausedKey      = APIGroup + "/paused"
	ClusterNameKey = APIGroup + "/cluster-name"
	CapacityPrefix = "capacity.cluster-autoscaler.kubernetes.io/"
	// DeploymentLabel and PoolLabel name the entry of a topology from which a group is made.
	DeploymentLabel = "topology." + APIGroup + "/deployment-name"
	PoolLabel       = "topology." + APIGroup + "/pool-name"

	infrastructureField = "spec.template.spec.infrastructureRef"
)

// The kinds that can be node groups.
var (
	Deployment = schema.GroupKind{Group: APIGroup, Kind: "MachineDeployment"}
	Set        = schema.GroupKind{Group: APIGroup, Kind: "MachineSet"}
	Pool       = schema.GroupKind{Group: APIGroup, Kind: "MachinePool"}
	Kinds      = []schema.GroupKind{Deployment, Pool, Set}

	machineKind = schema.GroupKind{Group: APIGroup, Kind: "Machine"}
)

// Group is a MachineDeployment, MachinePool or MachineSet.
type Group struct {
	*unstructured.Unstructured
	Annotations map[string]string
	Replicas    int64
}

// Of reads an object as a group.
func Of(object *unstructured.Unstructured) Group {
	group := Group{Unstructured: object, Annotations: fieldpath.Strings(object.Object, "metadata.annotations")}
	unset, _ := strconv.ParseInt(group.Annotations[MinKey], 10, 32)
	if _, both := group.Annotations[MaxKey]; !both {
		unset = 1
	}
	group.Replicas = fieldpath.IntOr(object.Object, "spec.replicas", unset)
	return group
}

// List returns the groups of all namespaces, and the kind that could not be listed, if any.
func List(view *cluster.View) (groups []Group, unread *cluster.Ref) {
	for _, kind := range Kinds {
		objects, complete := view.List(cluster.Query{Kind: kind})
		if !complete && unread == nil {
			unread = &cluster.Ref{Kind: kind}
		}
		for _, object := range objects {
			if group := Of(object); !group.InDeployment() {
				groups = append(groups, group)
			}
		}
	}
	return groups, unread
}

// InDeployment reports whether this is a MachineSet that a MachineDeployment sizes.
func (g Group) InDeployment() bool {
	owner, owned := cluster.OwnerOf(g)
	return owned && owner.Kind == Deployment
}

// ClusterName is the cluster that the group's nodes join.
func (g Group) ClusterName() string { return fieldpath.String(g.Object, "spec.clusterName") }

// Home names the place where the group's annotations are edited.
func (g Group) Home() string {
	labels := g.GetLabels()
	if entry := labels[DeploymentLabel] + labels[PoolLabel]; entry != "" {
		return fmt.Sprintf("entry %s in the topology of Cluster %s/%s", entry, g.GetNamespace(), g.ClusterName())
	}
	return cluster.RefOf(g.Unstructured).String()
}

// BoundsFix is the remedy for the group's bad bounds.
func (g Group) BoundsFix() string {
	return "Set both size annotations on " + g.Home() + " to integers, with 0 <= min-size <= max-size."
}

// SizeKeys returns the size annotations that are present.
func SizeKeys(annotations map[string]string) []string {
	return slices.DeleteFunc([]string{MinKey, MaxKey}, func(key string) bool {
		_, present := annotations[key]
		return !present
	})
}

// Short gives "min-size" or "max-size".
func Short(key string) string { return key[len(key)-len("min-size"):] }

// Bounds are the sizes between which the autoscaler moves a group.
type Bounds struct {
	Min, Max int64
	// Fault, a clause, is set if the autoscaler rejects them. Key is the annotation to mend.
	Fault, Key string
}

// BoundsOf reads the size annotations. An absent one counts as 0.
func BoundsOf(annotations map[string]string) Bounds {
	sizes := map[string]int64{}
	for _, key := range SizeKeys(annotations) {
		size, err := strconv.ParseInt(annotations[key], 10, 64)
		if err != nil || size < 0 {
			return Bounds{Key: key, Fault: fmt.Sprintf("%s is %.40q, which is no integer from 0 up", Short(key), annotations[key])}
		}
		sizes[key] = size
	}
	bounds := Bounds{Min: sizes[MinKey], Max: sizes[MaxKey]}
	if _, hasMax := sizes[MaxKey]; bounds.Min > bounds.Max && hasMax {
		bounds.Key, bounds.Fault = MinKey, fmt.Sprintf("min-size %d is above max-size %d", bounds.Min, bounds.Max)
	} else if bounds.Min > bounds.Max {
		bounds.Key, bounds.Fault = MinKey, fmt.Sprintf("min-size is %d, and the absent max-size counts as 0", bounds.Min)
	}
	return bounds
}

// Autoscaled reports whether the bounds make a node group.
func (b Bounds) Autoscaled() bool { return b.Fault == "" && b.Max > 0 }

// Reference reads a reference to a template in either API version.
func Reference(reference map[string]any, namespace string) cluster.Ref {
	kind := schema.FromAPIVersionAndKind(fieldpath.String(reference, "apiVersion"), fieldpath.String(reference, "kind")).GroupKind()
	if group := fieldpath.String(reference, "apiGroup"); group != "" {
		kind.Group = group
	}
	return cluster.Ref{Kind: kind, Namespace: namespace, Name: fieldpath.String(reference, "name")}
}

// Infrastructure names the group's machine template.
func (g Group) Infrastructure() cluster.Ref {
	return Reference(fieldpath.Map(g.Object, infrastructureField), g.GetNamespace())
}

// AnnotationFields returns the paths of the annotations that are read below a metadata field.
func AnnotationFields(metadata string) (fields []string) {
	for _, key := range []string{MinKey, MaxKey, PausedKey, CapacityPrefix + "*"} {
		fields = append(fields, fieldpath.Key(metadata+".annotations", key))
	}
	return fields
}

// TemplateRead declares the read of the machine templates that refs finds.
func TemplateRead(refs func(*cluster.View) []cluster.Ref) rules.Read {
	return rules.Read{Kind: schema.GroupKind{Group: "infrastructure." + APIGroup}, Fields: []string{"status.capacity", "status.nodeInfo"}, Follow: func(view *cluster.View) (queries []cluster.Query) {
		for _, ref := range refs(view) {
			if query := (cluster.Query{Kind: ref.Kind, Namespace: ref.Namespace, Fields: cluster.ByName(ref.Name)}); isTemplate(ref) && !slices.Contains(queries, query) {
				queries = append(queries, query)
			}
		}
		return queries
	}}
}

// isTemplate keeps a reference from leading to a built-in kind, such as a Secret.
func isTemplate(ref cluster.Ref) bool { return ref.Name != "" && ref.Kind.Group != "" }

// Reads declares all that this package reads.
func Reads() []rules.Read {
	reads := []rules.Read{
		{Kind: machineKind, Everywhere: true, Fields: []string{"spec.providerID"}},
		{Kind: kinds.Node, Fields: []string{
			"spec.providerID", "spec.taints", "spec.unschedulable", "status.allocatable", "status.conditions[*].type", "status.conditions[*].status",
			rules.AnnotationField(APIGroup + "/cluster-*"), rules.AnnotationField(APIGroup + "/owner-*"),
		}},
		TemplateRead(func(view *cluster.View) (refs []cluster.Ref) {
			groups, _ := List(view)
			for _, group := range groups {
				refs = append(refs, group.Infrastructure())
			}
			return refs
		}),
	}
	for _, kind := range Kinds {
		reads = append(reads, rules.Read{Kind: kind, Everywhere: true, Fields: append(AnnotationFields("metadata"),
			"spec.replicas", "status.readyReplicas", "spec.clusterName", "spec.providerIDList", "spec.template.metadata.labels", "spec.template.spec.taints", infrastructureField)})
	}
	return reads
}
