package cluster

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/kinds"
)

// ClusterScoped reports whether objects of a kind have no namespace.
// A kind that nothing in view describes is taken to have one.
func (v *View) ClusterScoped(kind schema.GroupKind) bool {
	if kinds.ClusterScoped(kind) || scheme.Scheme.IsGroupRegistered(kind.Group) {
		return kinds.ClusterScoped(kind)
	}
	if definition, presence := v.Definition(kind); presence == Found {
		return fieldpath.String(definition.Object, "spec.scope") == "Cluster"
	}
	live, ok := v.source.(*Live)
	return ok && live.clusterScoped(kind)
}

// Definition returns the CustomResourceDefinition of a kind.
func (v *View) Definition(kind schema.GroupKind) (*unstructured.Unstructured, Presence) {
	defines := func(definition *unstructured.Unstructured) bool {
		return fieldpath.String(definition.Object, "spec.group") == kind.Group &&
			fieldpath.String(definition.Object, "spec.names.kind") == kind.Kind
	}
	for ref, entry := range v.inputs[kinds.CRD] {
		if defines(entry.written) {
			return v.Get(ref)
		}
	}
	// All of a cluster's definitions run to tens of megabytes, and discovery knows the name of this one.
	if live, ok := v.source.(*Live); ok {
		resource, presence := live.resource(kind, "")
		if presence != Found {
			return nil, presence
		}
		return v.Get(Ref{Kind: kinds.CRD, Name: resource.GroupResource().String()})
	}
	definitions, complete := v.source.List(Query{Kind: kinds.CRD})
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
