package source

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/typed"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// Snapshot is a Source read from a v1 List. Its items are decoded when first needed.
type Snapshot struct {
	// items holds each kind's items by namespace and name.
	items map[schema.GroupKind][]*item
	// coverage is nil for a List that the snapshot command did not write: that is the whole cluster.
	coverage *Coverage
	// faults are the items that did not decode.
	faults map[cluster.Ref]error
	// lists are by kind and namespace. Of pods, only the list that latestPods names is kept.
	lists      map[cluster.Query]*listing
	latestPods cluster.Query
}

type item struct {
	manifest.Item
	decoded *unstructured.Unstructured
}

func (i *item) compare(namespace, name string) int {
	return cmp.Or(strings.Compare(i.Namespace, namespace), strings.Compare(i.Name, name))
}

// ReadSnapshot reads the output of the snapshot command, or of kubectl get -o yaml or json.
func ReadSnapshot(name string, r io.Reader) (*Snapshot, error) {
	snapshot := &Snapshot{items: map[schema.GroupKind][]*item{}, faults: map[cluster.Ref]error{}, lists: map[cluster.Query]*listing{}}
	header, err := manifest.Scan(name, r, func(scanned manifest.Item) {
		if kind := schema.FromAPIVersionAndKind(scanned.APIVersion, scanned.Kind).GroupKind(); kind != kinds.Secret {
			snapshot.items[kind] = append(snapshot.items[kind], &item{Item: scanned})
		}
	})
	if err != nil {
		return nil, err
	}
	for kind, items := range snapshot.items {
		// Dumps that were joined can hold an object twice; the later one counts.
		slices.Reverse(items)
		slices.SortStableFunc(items, func(a, b *item) int { return a.compare(b.Namespace, b.Name) })
		snapshot.items[kind] = slices.CompactFunc(items, func(a, b *item) bool { return a.Name != "" && a.compare(b.Namespace, b.Name) == 0 })
	}
	if snapshot.coverage, err = readCoverage(header); err != nil {
		return nil, &manifest.Error{Source: manifest.Source{File: name}, Message: err.Error()}
	}
	return snapshot, nil
}

// Namespace returns the one namespace that the snapshot was taken of, or "".
func (s *Snapshot) Namespace() string {
	if s.coverage == nil {
		return ""
	}
	return s.coverage.Namespace
}

func (s *Snapshot) kinds() []schema.GroupKind {
	return slices.SortedFunc(maps.Keys(s.items), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) })
}

// Gaps describes what the snapshot's author could not read, and the items that did not decode so far.
func (s *Snapshot) Gaps() []cluster.Gap {
	var gaps []cluster.Gap
	if s.coverage != nil {
		gaps = slices.Clone(s.coverage.Unread)
	}
	for _, ref := range slices.SortedFunc(maps.Keys(s.faults), func(a, b cluster.Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		gaps = append(gaps, cluster.Gap{Kind: ref.Kind, Namespace: ref.Namespace, Reason: fmt.Sprintf("%s is malformed: %v", ref, s.faults[ref])})
	}
	return gaps
}

func (s *Snapshot) decode(kind schema.GroupKind, entry *item) *unstructured.Unstructured {
	if entry.decoded != nil {
		return entry.decoded
	}
	object := &unstructured.Unstructured{}
	if !s.unmarshal(kind, entry, &object.Object) {
		return nil
	}
	object.SetAPIVersion(entry.APIVersion)
	object.SetKind(entry.Kind)
	// A whole cluster's pods would not fit into memory as maps.
	if kind != kinds.Pod {
		entry.decoded = object
	}
	return object
}

func (s *Snapshot) unmarshal(kind schema.GroupKind, entry *item, into any) bool {
	err := json.Unmarshal(entry.JSON, into)
	if err != nil {
		s.faults[cluster.Ref{Kind: kind, Namespace: entry.Namespace, Name: entry.Name}] = err
	}
	return err == nil
}

// Get implements Source.
func (s *Snapshot) Get(ref cluster.Ref, _ string) (*unstructured.Unstructured, cluster.Presence) {
	items := s.items[ref.Kind]
	i, found := slices.BinarySearchFunc(items, ref, func(entry *item, ref cluster.Ref) int { return entry.compare(ref.Namespace, ref.Name) })
	if found {
		if object := s.decode(ref.Kind, items[i]); object != nil {
			return object, cluster.Found
		}
	} else if s.coverage.covers(cluster.Query{Kind: ref.Kind, Namespace: ref.Namespace, Fields: cluster.ByName(ref.Name)}) {
		return nil, cluster.Absent
	}
	return nil, cluster.Unknown
}

// List implements Source.
func (s *Snapshot) List(query cluster.Query) (objects []*unstructured.Unstructured, complete bool) {
	// The pods of all namespaces are filtered as they are decoded, and not kept.
	if query.Kind == kinds.Pod && query.Namespace == "" {
		objects, complete = s.decodeMatching(query)
		return objects, complete && s.coverage.covers(query)
	}
	whole := cluster.Query{Kind: query.Kind, Namespace: query.Namespace}
	if s.lists[whole] == nil {
		if query.Kind == kinds.Pod {
			delete(s.lists, s.latestPods)
			s.latestPods = whole
		}
		s.lists[whole] = newListing(s.decodeMatching(whole))
	}
	return s.lists[whole].matching(query), s.lists[whole].complete && s.coverage.covers(query)
}

func (s *Snapshot) decodeMatching(query cluster.Query) (objects []*unstructured.Unstructured, wellFormed bool) {
	wellFormed = s.eachMatching(query, func(object *unstructured.Unstructured) { objects = append(objects, object) })
	return objects, wellFormed
}

func (s *Snapshot) eachMatching(query cluster.Query, visit func(*unstructured.Unstructured)) (wellFormed bool) {
	wellFormed = true
	matches := query.Matcher()
	for _, entry := range s.items[query.Kind] {
		if query.Namespace != "" && entry.Namespace != query.Namespace {
			continue
		}
		if object := s.decode(query.Kind, entry); object == nil {
			wellFormed = false
		} else if matches(object) {
			visit(object)
		}
	}
	return wellFormed
}

// Texts implements Source.
func (s *Snapshot) Texts(kind schema.GroupVersionKind) (texts [][]byte) {
	if !s.coverage.covers(cluster.Query{Kind: kind.GroupKind()}) {
		return nil
	}
	version := kind.GroupVersion().String()
	for _, entry := range s.items[kind.GroupKind()] {
		if entry.APIVersion != version {
			return nil
		}
		texts = append(texts, entry.JSON)
	}
	return texts
}

// Nodes implements Source.
func (s *Snapshot) Nodes() (nodes []*corev1.Node, complete bool) {
	complete = eachTyped(s, kinds.Node, func(node *corev1.Node) { nodes = append(nodes, node) })
	return nodes, complete
}

// EachPod implements Source.
func (s *Snapshot) EachPod(visit func(*corev1.Pod)) (complete bool) {
	return eachTyped(s, kinds.Pod, visit)
}

// eachTyped visits the items of a kind in their Go type, and reports whether they are all that there are.
func eachTyped[T any](s *Snapshot, kind schema.GroupKind, visit func(*T)) (complete bool) {
	complete = s.coverage.covers(cluster.Query{Kind: kind})
	decoder := typed.NewDecoder()
	for _, entry := range s.items[kind] {
		object := new(T)
		// Kubernetes' own decoder is slower, but has the last word on a fault, and always words it alike.
		if !decoder.Decode(entry.JSON, object) {
			if object = new(T); !s.unmarshal(kind, entry, object) {
				complete = false
				continue
			}
		}
		visit(object)
	}
	return complete
}

// Groups returns the API groups that are installed, as far as the snapshot shows.
func (s *Snapshot) Groups() []string {
	if s.coverage != nil {
		return s.coverage.Groups
	}
	groups := sets.New[string]()
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		groups.Insert(version.Group)
	}
	for kind := range s.items {
		groups.Insert(kind.Group)
	}
	for _, definition := range s.items[kinds.CRD] {
		_, group, _ := strings.Cut(definition.Name, ".")
		groups.Insert(group)
	}
	return sets.List(groups)
}

// Serves implements Source.
func (s *Snapshot) Serves(group string) cluster.Presence {
	return (&Coverage{Groups: s.Groups()}).serves(group)
}

// Missing implements Source.
func (s *Snapshot) Missing(ref cluster.Ref, presence cluster.Presence) string {
	switch {
	case s.faults[ref] != nil:
		return "is malformed in this snapshot"
	case s.coverage == nil:
		return "is not in this snapshot"
	case presence == cluster.Absent:
		return doesNotExist
	}
	if gap, found := gapFor(s.coverage.Unread, ref); found {
		return unreadable(gap)
	}
	return "is outside this snapshot"
}

// Origin implements Source.
func (s *Snapshot) Origin() cluster.Origin {
	if s.coverage == nil {
		return cluster.Dump
	}
	return cluster.Trimmed
}

// Discover implements Source.
func (*Snapshot) Discover(schema.GroupKind, string) (cluster.Resource, cluster.Presence) {
	return cluster.Resource{}, cluster.Unknown
}

// Holds implements Source.
func (s *Snapshot) Holds(ref cluster.Ref, path string) bool {
	if s.coverage == nil {
		return true
	}
	return slices.ContainsFunc(s.coverage.Kept, func(kept Kept) bool {
		return kept.Kind == ref.Kind && s.selects(kept.Query, ref) && s.coverage.keeps(kept, path)
	})
}

// selects reports whether a query takes in an object, or all objects if the Ref has no name.
func (s *Snapshot) selects(query cluster.Query, ref cluster.Ref) bool {
	if query.Includes(cluster.Query{Kind: ref.Kind, Namespace: ref.Namespace}) {
		return true
	}
	object, presence := s.Get(ref, "")
	return presence == cluster.Found && query.Matcher()(object)
}
