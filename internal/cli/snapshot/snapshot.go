// Package snapshot copies from a cluster what the rules declare that they read, and nothing else.
package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// List is a snapshot as it is stored: a v1 List whose annotations say what it covers.
type List struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Metadata   map[string]any   `json:"metadata"`
	Items      []map[string]any `json:"items"`
}

type taker struct {
	view      *cluster.View
	namespace string
	// wanted holds what to keep of each query's objects, and order the queries as first declared.
	wanted   map[cluster.Query]*keeper
	order    []cluster.Query
	kept     map[cluster.Ref]any
	coverage source.Coverage
}

// Take reads one namespace, or with "" all, and what its objects depend on elsewhere.
func Take(from cluster.Source, reads []rules.Read, namespace string, now time.Time) (*List, error) {
	t := &taker{
		view: cluster.NewView(from, nil, false), namespace: namespace,
		wanted: map[cluster.Query]*keeper{}, kept: map[cluster.Ref]any{}, coverage: source.Coverage{Namespace: namespace},
	}
	podReads := slices.DeleteFunc(slices.Clone(reads), func(read rules.Read) bool { return read.Kind != kinds.Pod })
	for _, read := range reads {
		for _, query := range t.queries(read) {
			if t.wanted[query] == nil {
				t.wanted[query], t.order = newKeeper(), append(t.order, query)
			}
			t.wanted[query].add(read, podReads)
			t.state(query, read, from)
		}
	}
	if live, ok := from.(*source.Live); ok {
		live.Prefetch(t.broadest()...)
	}
	for _, query := range slices.Concat(t.broadest(), t.order) {
		t.copy(query)
	}
	t.coverage.Unread, t.coverage.Groups = from.Gaps(), from.Groups()
	return t.list(now)
}

func (t *taker) queries(read rules.Read) []cluster.Query {
	if read.Follow != nil {
		return read.Follow(t.view)
	}
	query := cluster.Query{Kind: read.Kind, Labels: read.Labels}
	if read.Name != "" {
		query.Fields = cluster.ByName(read.Name)
	}
	if !read.Everywhere && !t.view.ClusterScoped(read.Kind) {
		query.Namespace = t.namespace
	}
	return []cluster.Query{query}
}

// state records the fields of a read in the coverage. A snapshot that is trimmed again gains none.
func (t *taker) state(query cluster.Query, read rules.Read, from cluster.Source) {
	i := slices.IndexFunc(t.coverage.Kept, func(kept source.Kept) bool { return kept.Query == query })
	if i < 0 {
		i = len(t.coverage.Kept)
		t.coverage.Kept = append(t.coverage.Kept, source.Kept{Query: query})
	}
	held := func(stated, paths []string, witness string) []string {
		for _, path := range paths {
			if !slices.Contains(stated, path) && from.Holds(cluster.Ref{Kind: query.Kind, Namespace: query.Namespace, Name: read.Name}, fieldpath.Child(path, witness)) {
				stated = append(stated, path)
			}
		}
		return stated
	}
	kept := &t.coverage.Kept[i]
	kept.Paths = held(kept.Paths, slices.Concat(read.Fields, read.Extracted), "")
	kept.Templates = held(kept.Templates, read.Templates, "spec.nodeSelector")
	kept.PodSpecs = held(kept.PodSpecs, read.PodSpecs, "nodeSelector")
}

// broadest returns the queries that no wider one answers. Reading them first lists each kind once.
func (t *taker) broadest() []cluster.Query {
	return slices.DeleteFunc(slices.Clone(t.order), func(query cluster.Query) bool {
		return query != cluster.Query{Kind: query.Kind} && t.wanted[cluster.Query{Kind: query.Kind}] != nil
	})
}

func (t *taker) copy(query cluster.Query) {
	keep := t.wanted[query]
	if delete(t.wanted, query); keep == nil {
		return
	}
	objects, complete := t.view.List(query)
	// A user with rights to one namespace can still speak for that one.
	switch {
	case complete || t.namespace == "" || query.Namespace != "":
	case query.Kind == kinds.Namespace:
		query.Fields = cluster.ByName(t.namespace)
		if own, presence := t.view.Get(cluster.Ref{Kind: kinds.Namespace, Name: t.namespace}); presence == cluster.Found {
			objects, complete = []*unstructured.Unstructured{own}, true
		}
	case !t.view.ClusterScoped(query.Kind):
		query.Namespace = t.namespace
		objects, complete = t.view.List(query)
	}
	if complete && !slices.Contains(t.coverage.Complete, query) {
		t.coverage.Complete = append(t.coverage.Complete, query)
	}
	for _, object := range objects {
		ref := cluster.RefOf(object)
		t.kept[ref] = keep.copy(t.kept[ref], object.Object)
	}
}

func (t *taker) list(now time.Time) (*List, error) {
	annotations, err := t.coverage.Annotations()
	if err != nil {
		return nil, err
	}
	annotations["gpupolicy/taken"] = now.UTC().Format(time.RFC3339)
	list := &List{APIVersion: "v1", Kind: "List", Metadata: map[string]any{"annotations": annotations}, Items: []map[string]any{}}
	for _, ref := range slices.SortedFunc(maps.Keys(t.kept), func(a, b cluster.Ref) int {
		return cmp.Or(cmp.Compare(a.Kind.Group, b.Kind.Group), cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		list.Items = append(list.Items, finish(t.kept[ref]).(map[string]any))
	}
	return list, nil
}
