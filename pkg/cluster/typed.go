package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
)

// As converts an object to its Go type. It reports false if a field has the wrong type.
func As[T any](object *unstructured.Unstructured) (*T, bool) {
	var typed T
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
	return &typed, err == nil
}

type typedKey[T any] struct{ object *unstructured.Unstructured }

// Typed converts an object of the view once. The result is shared, and nil if a field has the wrong type.
func Typed[T any](view *View, object *unstructured.Unstructured) *T {
	return Memo(view, typedKey[T]{object}, func() *T {
		wrongType := func(fault shape.Fault) bool { return fault.Problem == shape.WrongType }
		typed, ok := As[T](object)
		if !ok || slices.ContainsFunc(shape.Check[T](object.Object, ""), wrongType) {
			return nil
		}
		return typed
	})
}

// GetAs looks one object up in its Go type, which is shared. A malformed one is unknown.
func GetAs[T any](view *View, ref Ref) (*T, Presence) {
	object, presence := view.Get(ref)
	if presence != Found {
		return nil, presence
	}
	typed := Typed[T](view, object)
	if typed == nil {
		view.Malformed(ref)
		return nil, Unknown
	}
	return typed, Found
}

// ListAs lists objects in their Go type, which is shared. A malformed one makes the list incomplete.
func ListAs[T any](view *View, query Query) (all []*T, complete bool) {
	objects, complete := view.List(query)
	for _, object := range objects {
		typed := Typed[T](view, object)
		if typed == nil {
			view.Malformed(RefOf(object))
			complete = false
			continue
		}
		all = append(all, typed)
	}
	return all, complete
}

// AllAs is ListAs for a caller that goes on with what there is, as with View.All.
func AllAs[T any](view *View, query Query) []*T {
	all, _ := ListAs[T](view, query)
	return all
}
