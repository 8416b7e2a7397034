package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/typed"
)

// As converts an object to its Go type. It reports false if a field has the wrong type.
func As[T any](object *unstructured.Unstructured) (*T, bool) {
	converted := new(T)
	return converted, typed.FromFields(object.Object, converted) == nil
}

type typedKey[T any] struct{ object *unstructured.Unstructured }

// Typed converts an object of the view once. The result is shared, and nil if a field has the wrong type.
func Typed[T any](view *View, object *unstructured.Unstructured) *T {
	return Memo(view, typedKey[T]{object}, func() *T {
		wrongType := func(fault shape.Fault) bool { return fault.Problem == shape.WrongType }
		converted, ok := As[T](object)
		if !ok || slices.ContainsFunc(shape.Check[T](object.Object, ""), wrongType) {
			return nil
		}
		return converted
	})
}

// GetAs looks one object up in its Go type, which is shared. A malformed one is unknown.
func GetAs[T any](view *View, ref Ref) (*T, Presence) {
	object, presence := view.Get(ref)
	if presence != Found {
		return nil, presence
	}
	converted := Typed[T](view, object)
	if converted == nil {
		view.Malformed(ref)
		return nil, Unknown
	}
	return converted, Found
}

// ListAs lists objects in their Go type, which is shared. A malformed one makes the list incomplete.
func ListAs[T any](view *View, query Query) (all []*T, complete bool) {
	objects, complete := view.List(query)
	for _, object := range objects {
		converted := Typed[T](view, object)
		if converted == nil {
			view.Malformed(RefOf(object))
			complete = false
			continue
		}
		all = append(all, converted)
	}
	return all, complete
}

// AllAs is ListAs for a caller that goes on with what there is, as with View.All.
func AllAs[T any](view *View, query Query) []*T {
	all, _ := ListAs[T](view, query)
	return all
}

// Decoded lists all objects of a kind straight from their text, which spares a large list the detour through maps.
// It reports false unless all are stored as text in that version, and are sound. List them in the usual way then.
func Decoded[T any](view *View, kind schema.GroupVersionKind) (all []*T, ok bool) {
	if len(view.inputsFor(Query{Kind: kind.GroupKind()})) > 0 {
		return nil, false
	}
	texts, decoder := view.source.Texts(kind), typed.NewDecoder()
	for _, text := range texts {
		object := new(T)
		if !decoder.Decode(text, object) {
			return nil, false
		}
		all = append(all, object)
	}
	return all, texts != nil
}
