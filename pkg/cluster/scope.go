package cluster

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

// ClusterScoped reports whether objects of a kind have no namespace.
// A kind that nothing in view describes is taken to have one.
func (v *View) ClusterScoped(kind schema.GroupKind) bool {
	if kinds.ClusterScoped(kind) || scheme.Scheme.IsGroupRegistered(kind.Group) {
		return kinds.ClusterScoped(kind)
	}
	definition := Optional(v, func() *unstructured.Unstructured {
		definition, _ := v.Definition(kind)
		return definition
	})
	if definition != nil {
		return fieldpath.String(definition.Object, "spec.scope") == "Cluster"
	}
	resource, _ := v.source.Discover(kind, "")
	return resource.ClusterScoped
}

// Definition returns the CustomResourceDefinition of a kind.
func (v *View) Definition(kind schema.GroupKind) (*unstructured.Unstructured, Presence) {
	defines := func(definition *unstructured.Unstructured) bool {
		return fieldpath.String(definition.Object, "spec.group") == kind.Group &&
			fieldpath.String(definition.Object, "spec.names.kind") == kind.Kind
	}
	for ref, entry := range v.inputsFor(Query{Kind: kinds.CRD}) {
		if defines(entry.written) {
			return v.Get(ref)
		}
	}
	// All of a cluster's definitions run to tens of megabytes, and discovery knows the name of this one.
	if v.Live() {
		resource, presence := v.source.Discover(kind, "")
		if presence != Found {
			return nil, presence
		}
		return v.Get(Ref{Kind: kinds.CRD, Name: resource.Name})
	}
	definitions, complete := v.storedList(Query{Kind: kinds.CRD})
	for _, definition := range definitions {
		if defines(definition) {
			return definition, Found
		}
	}
	if complete {
		return nil, Absent
	}
	return nil, Unknown
}
