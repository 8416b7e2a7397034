package cluster

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

type namesKey Query

// Names returns the sorted names of a kind's objects in one namespace, inputs included, and whether there can be no others.
// It reads nothing else of them, and a failure is no Miss.
func (v *View) Names(kind schema.GroupKind, namespace string) (names []string, complete bool) {
	type list struct {
		names    []string
		complete bool
	}
	found := Memo(v, namesKey{Kind: kind, Namespace: namespace}, func() (found list) {
		if kind != kinds.Secret {
			found.names, found.complete = v.source.Names(kind, namespace)[namespace]
		}
		found.names = slices.Clone(found.names)
		for ref := range v.inputs[kind] {
			if ref.Namespace == namespace {
				found.names = append(found.names, ref.Name)
			}
		}
		slices.Sort(found.names)
		return found
	})
	return found.names, found.complete
}

// HasInputs reports whether some input is of a kind.
func (v *View) HasInputs(kind schema.GroupKind) bool { return len(v.inputs[kind]) > 0 }

// Version returns the API server's release, such as "v1.34.3", or "" if it is not known.
func (v *View) Version() string { return v.source.Version() }
