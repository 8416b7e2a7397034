// Package snapshot copies from a cluster what the rules declare that they read, and nothing else.
package snapshot

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// List is a snapshot as it is stored: a v1 List whose annotations say what it covers.
type List struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Metadata   map[string]any `json:"metadata"`
	// Items are held as JSON, which takes a tenth of the memory of maps.
	Items []json.RawMessage `json:"items"`
}

type taker struct {
	from      cluster.Source
	view      *cluster.View
	namespace string
	// wanted holds what to keep of each query's objects, and order the queries as first declared.
	wanted   map[cluster.Query]*keeper
	order    []cluster.Query
	kept     map[cluster.Ref]json.RawMessage
	coverage source.Coverage
	// traced are the kinds whose owners are kept, and owners the kinds of those that are yet to be read.
	traced, owners map[schema.GroupKind]bool
}

// Take reads one namespace, or with "" all, and what its objects depend on elsewhere.
func Take(from cluster.Source, reads []rules.Read, namespace string, now time.Time) (*List, error) {
	t := &taker{
		from: from, view: cluster.NewView(from, nil, false), namespace: namespace,
		wanted: map[cluster.Query]*keeper{}, kept: map[cluster.Ref]json.RawMessage{}, coverage: source.Coverage{Namespace: namespace},
		traced: map[schema.GroupKind]bool{}, owners: map[schema.GroupKind]bool{},
	}
	podReads := slices.DeleteFunc(slices.Clone(reads), func(read rules.Read) bool { return read.Kind != kinds.Pod })
	for _, read := range reads {
		if read.Owners {
			continue
		}
		if read.Kind == kinds.Pod || read.Templates != nil || read.PodSpecs != nil {
			t.traced[read.Kind] = true
		}
		if read.NamesOnly {
			t.coverage.KeepNames(from, read.Kind, namespace)
			continue
		}
		for _, query := range t.queries(read) {
			t.want(query, read, podReads)
		}
	}
	broadest := t.broadest()
	if live, ok := from.(*source.Live); ok {
		live.Prefetch(slices.DeleteFunc(slices.Clone(broadest), func(query cluster.Query) bool { return query.Kind == kinds.Pod })...)
	}
	for _, query := range broadest {
		t.copy(query)
	}
	for _, query := range t.order {
		if !slices.Contains(broadest, query) {
			t.copy(query)
		}
	}
	t.copyOwners(reads)
	t.coverage.Unread, t.coverage.Groups, t.coverage.Version = from.Gaps(), from.Groups(), from.Version()
	return t.list(now)
}

func (t *taker) want(query cluster.Query, read rules.Read, podReads []rules.Read) {
	if t.wanted[query] == nil {
		t.wanted[query], t.order = newKeeper(query), append(t.order, query)
	}
	t.wanted[query].add(read, podReads)
	t.state(query, read)
}

// copyOwners keeps the kinds that own what is kept of pods and workloads, and then the kinds that own those.
func (t *taker) copyOwners(reads []rules.Read) {
	for len(t.owners) > 0 {
		kind := slices.MinFunc(slices.Collect(maps.Keys(t.owners)), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) })
		delete(t.owners, kind)
		query := t.queries(rules.Read{Kind: kind})[0]
		if !workloads.MayRunPods(kind) || slices.ContainsFunc(t.order, func(other cluster.Query) bool { return other.Includes(query) }) {
			continue
		}
		for _, read := range reads {
			if read.Owners {
				t.want(query, read, nil)
			}
		}
		if t.wanted[query] != nil {
			t.traced[kind] = true
			t.copy(query)
		}
	}
}

func (t *taker) queries(read rules.Read) []cluster.Query {
	queries := []cluster.Query{{Kind: read.Kind, Labels: read.Labels}}
	if read.Name != "" {
		queries[0].Fields = cluster.ByName(read.Name)
	}
	if read.Follow != nil {
		queries = slices.Clone(read.Follow(t.view))
	}
	for i, query := range queries {
		if query.Namespace == "" && !read.Everywhere && !t.view.ClusterScoped(query.Kind) {
			queries[i].Namespace = t.namespace
		}
	}
	return queries
}

// state records the fields of a read in the coverage. A snapshot that is trimmed again gains none.
func (t *taker) state(query cluster.Query, read rules.Read) {
	i := slices.IndexFunc(t.coverage.Kept, func(kept source.Kept) bool { return kept.Query == query })
	if i < 0 {
		i = len(t.coverage.Kept)
		t.coverage.Kept = append(t.coverage.Kept, source.Kept{Query: query})
	}
	held := func(stated, paths []string, witness string) []string {
		for _, path := range paths {
			if !slices.Contains(stated, path) && source.HoldsAll(t.from, query, fieldpath.Child(path, witness)) {
				stated = append(stated, path)
			}
		}
		return stated
	}
	kept := &t.coverage.Kept[i]
	kept.Paths = held(kept.Paths, slices.Concat(read.Fields, read.Extracted, []string{cluster.AppliedField}), "")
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
	keepers := []*keeper{t.wanted[query]}
	for _, other := range t.order {
		if other.Kind == query.Kind && other != query {
			keepers = append(keepers, t.wanted[other])
		}
	}
	complete := t.read(query, keepers)
	// A user with rights to one namespace can still speak for that one.
	switch {
	case complete || t.namespace == "" || query.Namespace != "":
	case query.Kind == kinds.Namespace:
		query.Fields = cluster.ByName(t.namespace)
		ref := cluster.Ref{Kind: kinds.Namespace, Name: t.namespace}
		if own, presence := t.view.Get(ref); presence == cluster.Found {
			t.kept[ref], complete = trim(own, keepers), true
		}
	case !t.view.ClusterScoped(query.Kind):
		query.Namespace = t.namespace
		complete = t.read(query, keepers)
	}
	if complete && !slices.Contains(t.coverage.Complete, query) {
		t.coverage.Complete = append(t.coverage.Complete, query)
	}
}

// read keeps a query's objects, and reports whether they were all. Each gets the fields of all
// the queries that select it at once, so what a wider query has read is not read again.
func (t *taker) read(query cluster.Query, keepers []*keeper) (complete bool) {
	if slices.ContainsFunc(t.coverage.Complete, func(wider cluster.Query) bool { return wider.Includes(query) }) {
		return true
	}
	type item struct {
		ref, owner cluster.Ref
		content    json.RawMessage
	}
	keep := func(object *unstructured.Unstructured) item {
		owner, _ := cluster.OwnerOf(object)
		return item{cluster.RefOf(object), owner, trim(object, keepers)}
	}
	var items []item
	if query.Kind == kinds.Pod {
		items, complete = source.Convert(t.from, query, keep)
	} else {
		var objects []*unstructured.Unstructured
		objects, complete = t.view.List(query)
		for _, object := range objects {
			items = append(items, keep(object))
		}
	}
	for _, each := range items {
		t.kept[each.ref] = each.content
		if t.traced[query.Kind] && each.owner.Name != "" && (t.namespace == "" || each.ref.Namespace == t.namespace) {
			t.owners[each.owner.Kind] = true
		}
	}
	return complete
}

func (t *taker) list(now time.Time) (*List, error) {
	annotations, err := t.coverage.Annotations()
	if err != nil {
		return nil, err
	}
	annotations["gpupolicy/taken"] = now.UTC().Format(time.RFC3339)
	list := &List{APIVersion: "v1", Kind: "List", Metadata: map[string]any{"annotations": annotations}, Items: []json.RawMessage{}}
	for _, ref := range slices.SortedFunc(maps.Keys(t.kept), func(a, b cluster.Ref) int {
		return cmp.Or(cmp.Compare(a.Kind.Group, b.Kind.Group), cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		list.Items = append(list.Items, t.kept[ref])
	}
	return list, nil
}
