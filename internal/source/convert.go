package source

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Convert returns what convert makes of each object of a list, and whether the list is complete.
// Unlike List it holds on to no object, since all of a cluster's pods would not fit into memory as maps.
func Convert[T any](from cluster.Source, query cluster.Query, convert func(*unstructured.Unstructured) T) (all []T, complete bool) {
	switch from := from.(type) {
	case *Live:
		return convertPages(from, query, convert)
	case *Snapshot:
		wellFormed := from.eachMatching(query, func(object *unstructured.Unstructured) { all = append(all, convert(object)) })
		return all, wellFormed && from.coverage.covers(query)
	}
	objects, complete := from.List(query)
	for _, object := range objects {
		all = append(all, convert(object))
	}
	return all, complete
}

func convertPages[T any](l *Live, query cluster.Query, convert func(*unstructured.Unstructured) T) (all []T, complete bool) {
	complete = l.readPages(query, jsonOnly, func(body []byte, first bool) (string, int, error) {
		page := &unstructured.UnstructuredList{}
		err := page.UnmarshalJSON(body)
		if first {
			all = nil
		}
		for i := range page.Items {
			all = append(all, convert(&page.Items[i]))
		}
		return page.GetContinue(), len(page.Items), err
	})
	if !complete {
		return nil, false
	}
	return all, true
}
