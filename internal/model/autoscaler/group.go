// Package autoscaler tells what the cluster autoscaler does for pods that lack a node: which of Cluster
// API's node groups it grows, by how many nodes, and why not the others. It also reads the status that
// the autoscaler writes on any cloud.
package autoscaler

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Cluster API's group, and the keys that the autoscaler reads on its objects.
const (
	APIGroup         = "cluster.x-k8s.io"
	MinKey           = APIGroup + "/cluster-api-autoscaler-node-group-min-size"
	MaxKey           = APIGroup + "/cluster-api-autoscaler-node-group-max-size"
	PausedKey        = APIGroup + "/paused"
	ClusterNameKey   = APIGroup + "/cluster-name"
	ProvisionTimeKey = APIGroup + "/autoscaling-options-maxnodeprovisiontime"

	InfrastructureField = "spec.template.spec.infrastructureRef"
)

// Kinds are those that can be node groups.
var (
	Deployment = schema.GroupKind{Group: APIGroup, Kind: "MachineDeployment"}
	Set        = schema.GroupKind{Group: APIGroup, Kind: "MachineSet"}
	Pool       = schema.GroupKind{Group: APIGroup, Kind: "MachinePool"}
	Kinds      = []schema.GroupKind{Deployment, Pool, Set}

	Machine = schema.GroupKind{Group: APIGroup, Kind: "Machine"}
)

// Group is a MachineDeployment, MachinePool or MachineSet.
type Group struct {
	*unstructured.Unstructured
	Annotations map[string]string
	Replicas    int64
	Bounds      Bounds
}

// GroupOf reads an object as a group.
func GroupOf(object *unstructured.Unstructured) Group {
	annotations := fieldpath.Strings(object.Object, "metadata.annotations")
	unset, _ := strconv.ParseInt(annotations[MinKey], 10, 32)
	if len(SizeKeys(annotations)) < 2 {
		unset = 1
	}
	return Group{object, annotations, fieldpath.IntOr(object.Object, "spec.replicas", unset), BoundsOf(annotations)}
}

// Groups returns the groups of all namespaces, and the kind that could not be listed, if any.
func Groups(view *cluster.View) (groups []Group, unread *cluster.Ref) {
	for _, kind := range Kinds {
		objects, complete := view.List(cluster.Query{Kind: kind})
		if !complete && unread == nil {
			unread = &cluster.Ref{Kind: kind}
		}
		for _, object := range objects {
			if group := GroupOf(object); !group.InDeployment() {
				groups = append(groups, group)
			}
		}
	}
	return groups, unread
}

// Ref names the group's object.
func (g Group) Ref() cluster.Ref { return cluster.RefOf(g.Unstructured) }

// ID is the autoscaler's name for the group.
func (g Group) ID() string { return g.GetKind() + "/" + g.GetNamespace() + "/" + g.GetName() }

// InDeployment reports whether this is a MachineSet that a MachineDeployment sizes.
func (g Group) InDeployment() bool {
	owner, owned := cluster.OwnerOf(g)
	return owned && owner.Kind == Deployment
}

// ClusterName is the cluster that the group's nodes join.
func (g Group) ClusterName() string { return fieldpath.String(g.Object, "spec.clusterName") }

// Paused reports whether the group has the annotation, whatever its value.
func (g Group) Paused() bool {
	_, paused := g.Annotations[PausedKey]
	return paused
}

// Infrastructure names the group's machine template.
func (g Group) Infrastructure() cluster.Ref {
	return Reference(fieldpath.Map(g.Object, InfrastructureField), g.GetNamespace())
}

// Reference reads a reference to a template in either API version.
func Reference(reference map[string]any, namespace string) cluster.Ref {
	kind := schema.FromAPIVersionAndKind(fieldpath.String(reference, "apiVersion"), fieldpath.String(reference, "kind")).GroupKind()
	if group := fieldpath.String(reference, "apiGroup"); group != "" {
		kind.Group = group
	}
	return cluster.Ref{Kind: kind, Namespace: namespace, Name: fieldpath.String(reference, "name")}
}

// IsTemplate keeps a reference from leading to a built-in kind, such as a Secret.
func IsTemplate(ref cluster.Ref) bool { return ref.Name != "" && ref.Kind.Group != "" }

// SizeKeys returns the size annotations that are present.
func SizeKeys(annotations map[string]string) []string {
	return slices.DeleteFunc([]string{MinKey, MaxKey}, func(key string) bool {
		_, present := annotations[key]
		return !present
	})
}

// Bounds are the sizes between which the autoscaler moves a group.
type Bounds struct {
	Min, Max int64
	// Fault is why the autoscaler rejects them. Key is then the annotation to mend, and Written its value.
	Fault        BoundsFault
	Key, Written string
}

// BoundsFault is what is wrong with a group's size annotations.
type BoundsFault int

// The faults.
const (
	GoodBounds BoundsFault = iota
	NoSize
	MinAboveMax
	MinAlone
)

// BoundsOf reads the size annotations. An absent one counts as 0.
func BoundsOf(annotations map[string]string) Bounds {
	sizes := map[string]int64{}
	for _, key := range SizeKeys(annotations) {
		size, err := strconv.ParseInt(annotations[key], 10, 64)
		if err != nil || size < 0 {
			return Bounds{Fault: NoSize, Key: key, Written: annotations[key]}
		}
		sizes[key] = size
	}
	bounds := Bounds{Min: sizes[MinKey], Max: sizes[MaxKey]}
	if bounds.Min <= bounds.Max {
		return bounds
	}
	bounds.Fault, bounds.Key, bounds.Written = MinAboveMax, MinKey, annotations[MinKey]
	if len(sizes) == 1 {
		bounds.Fault = MinAlone
	}
	return bounds
}

// Bad reports whether the autoscaler rejects the bounds.
func (b Bounds) Bad() bool { return b.Fault != GoodBounds }

// Autoscaled reports whether the bounds make a node group.
func (b Bounds) Autoscaled() bool { return !b.Bad() && b.Max > 0 }
