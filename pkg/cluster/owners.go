package cluster

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

// longestChain ends a walk through owners that refer to each other.
const longestChain = 8

// OwnerOf names the object's controller, or else its first owner.
func OwnerOf(object metav1.Object) (Ref, bool) {
	owners := object.GetOwnerReferences()
	if len(owners) == 0 {
		return Ref{}, false
	}
	owner := &owners[0]
	if controller := metav1.GetControllerOfNoCopy(object); controller != nil {
		owner = controller
	}
	ref := Ref{Kind: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), Name: owner.Name}
	if !kinds.ClusterScoped(ref.Kind) {
		ref.Namespace = object.GetNamespace()
	}
	return ref, true
}

// Owners returns the stored chain of owners, nearest first, as far as it is in view.
func (v *View) Owners(object metav1.Object) []*unstructured.Unstructured {
	var chain []*unstructured.Unstructured
	for len(chain) < longestChain {
		ref, owned := OwnerOf(object)
		if !owned {
			break
		}
		owner, presence := v.Stored(ref)
		if presence != Found {
			break
		}
		chain, object = append(chain, owner), owner
	}
	return chain
}

// AnyKind is the kind between that lets a search go through owners of every kind.
var AnyKind = schema.GroupKind{Kind: "*"}

// Owned returns the objects of a kind that descend from owner, through owners of the kinds between.
// Naming those keeps the search from reading the owners of objects that cannot be the target's.
func (v *View) Owned(owner *unstructured.Unstructured, kind schema.GroupKind, between ...schema.GroupKind) (objects []*unstructured.Unstructured, complete bool) {
	target := RefOf(owner)
	key := familyKey{Query{Kind: kind, Namespace: target.Namespace}, target.Kind}
	all := Memo(v, key, func() family { return v.readFamily(key, between) })
	return slices.Clone(all.byAncestor[target]), all.complete
}

type familyKey struct {
	members   Query
	ancestors schema.GroupKind
}

// family is the objects of a list by the owner of one kind that they descend from.
type family struct {
	byAncestor map[Ref][]*unstructured.Unstructured
	complete   bool
}

func (v *View) readFamily(key familyKey, between []schema.GroupKind) family {
	members, complete := v.List(key.members)
	byAncestor := map[Ref][]*unstructured.Unstructured{}
	for _, member := range members {
		ancestor, presence := v.ancestor(member, key.ancestors, between)
		if presence == Found {
			byAncestor[ancestor] = append(byAncestor[ancestor], member)
		}
		complete = complete && presence != Unknown
	}
	return family{byAncestor, complete}
}

// ancestor names the nearest owner of a kind.
func (v *View) ancestor(object *unstructured.Unstructured, kind schema.GroupKind, between []schema.GroupKind) (Ref, Presence) {
	for range longestChain {
		ref, owned := OwnerOf(object)
		if owned && ref.Kind == kind {
			return ref, Found
		}
		if !owned || !passes(ref.Kind, between) {
			break
		}
		// One list serves all the owners of a kind, where a read for each would not scale.
		v.source.List(Query{Kind: ref.Kind, Namespace: ref.Namespace})
		var presence Presence
		if object, presence = v.Stored(ref); presence != Found {
			return Ref{}, presence
		}
	}
	return Ref{}, Absent
}

func passes(kind schema.GroupKind, between []schema.GroupKind) bool {
	return slices.Contains(between, kind) || (slices.Contains(between, AnyKind) && kind != kinds.Secret && kind != kinds.Node)
}

// TopOwner names the outermost owner that is known of, which may itself be out of view.
func (v *View) TopOwner(object metav1.Object) (Ref, bool) {
	top, owned := OwnerOf(object)
	for _, owner := range v.Owners(object) {
		if next, more := OwnerOf(owner); more {
			top = next
		}
	}
	return top, owned
}
