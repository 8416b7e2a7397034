package source

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// listing is the answer to one query, from which narrower ones are answered.
// Each of a thousand pods may ask for its own events, so it is indexed by the fields that are asked for.
type listing struct {
	objects  []*unstructured.Unstructured
	complete bool

	mutex   sync.Mutex
	indexes map[string]index
}

// index holds objects by the value of one field, in the order of their listing.
type index map[string][]*unstructured.Unstructured

func newListing(objects []*unstructured.Unstructured, complete bool) *listing {
	return &listing{objects: slices.Clip(objects), complete: complete, indexes: map[string]index{}}
}

func (l *listing) with(field, value string) []*unstructured.Unstructured {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.indexes[field] == nil {
		l.indexes[field] = index{}
		for _, object := range l.objects {
			key := fieldpath.String(object.Object, field)
			l.indexes[field][key] = append(l.indexes[field][key], object)
		}
	}
	return slices.Clip(l.indexes[field][value])
}

func (l *listing) find(ref cluster.Ref) *unstructured.Unstructured {
	for _, object := range l.with("metadata.name", ref.Name) {
		if object.GetNamespace() == ref.Namespace {
			return object
		}
	}
	return nil
}

func (l *listing) matching(query cluster.Query) []*unstructured.Unstructured {
	candidates := l.objects
	if query.Namespace != "" {
		candidates = l.with("metadata.namespace", query.Namespace)
	}
	if query.Labels == "" && query.Fields == "" {
		return candidates
	}
	if selector, err := fields.ParseSelector(query.Fields); err == nil {
		for _, required := range selector.Requirements() {
			if required.Operator != selection.NotEquals {
				candidates = l.with(required.Field, required.Value)
			}
		}
	}
	matches := query.Matcher()
	return slices.DeleteFunc(slices.Clone(candidates), func(object *unstructured.Unstructured) bool { return !matches(object) })
}
