package cluster

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

// View is the cluster as it will be once the inputs are applied. It is not safe for concurrent use.
//
// A lookup that its source fails is recorded as a Miss, which the engine reports. So a caller
// that overlooks an unknown or an incomplete list cannot turn it into a pass.
type View struct {
	source     Source
	replace    bool
	inputs     map[schema.GroupKind]map[Ref]*input
	neighbours Neighbours
	memos      map[any]memo
	journal    *journal
}

type input struct {
	written *unstructured.Unstructured
	applied *unstructured.Unstructured
	doubt   Doubt
}

// NewView lays inputs over a source, which may be nil. With replace, an input
// takes its stored object's place whole; otherwise it merges as kubectl apply does.
func NewView(source Source, inputs []*unstructured.Unstructured, replace bool) *View {
	if source == nil {
		source = nowhere{}
	}
	view := &View{source: source, replace: replace, inputs: map[schema.GroupKind]map[Ref]*input{}, memos: map[any]memo{}, journal: &journal{}}
	for _, object := range inputs {
		ref := RefOf(object)
		if ref.Name == "" {
			continue
		}
		if view.inputs[ref.Kind] == nil {
			view.inputs[ref.Kind] = map[Ref]*input{}
		}
		if earlier := view.inputs[ref.Kind][ref]; earlier == nil {
			view.inputs[ref.Kind][ref] = &input{written: object}
		} else if !reflect.DeepEqual(earlier.written.Object, object.Object) {
			earlier.doubt = definedTwice
		}
	}
	return view
}

// Over returns the same inputs laid over another source. Its misses count as this view's.
func (v *View) Over(source Source) *View {
	other := NewView(source, nil, v.replace)
	other.journal, other.neighbours = v.journal, v.neighbours
	for kind, entries := range v.inputs {
		other.inputs[kind] = map[Ref]*input{}
		for ref, entry := range entries {
			other.inputs[kind][ref] = &input{written: entry.written, doubt: entry.doubt}
		}
	}
	return other
}

type overlayKey Query

// Get looks one object up.
func (v *View) Get(ref Ref) (*unstructured.Unstructured, Presence) {
	switch entry := v.input(ref); {
	case entry == nil:
		return v.Stored(ref)
	case entry.doubted():
		// A duplicate has a finding of its own.
		if entry.doubt != definedTwice {
			v.journal.add(Miss{Ref: ref, Doubt: entry.doubt, view: v})
		}
		return nil, Unknown
	default:
		return v.applied(entry), Found
	}
}

// Stored looks an object up behind the inputs.
func (v *View) Stored(ref Ref) (*unstructured.Unstructured, Presence) {
	return v.stored(ref, "")
}

func (v *View) stored(ref Ref, version string) (*unstructured.Unstructured, Presence) {
	switch {
	case ref.Kind == kinds.Secret:
		return nil, Unknown
	case ref.Name == "":
		return nil, Absent
	}
	object, presence := v.source.Get(ref, version)
	v.expect(presence != Unknown, ref)
	return object, presence
}

// IsInput reports whether the object is among the inputs, and so is presumed to reconcile.
func (v *View) IsInput(ref Ref) bool { return v.input(ref) != nil }

// Input returns an object as its file has it, without asking the cluster. It is nil unless there is exactly one.
func (v *View) Input(ref Ref) *unstructured.Unstructured {
	entry := v.input(ref)
	if entry == nil || entry.doubted() {
		return nil
	}
	return entry.written
}

// Ambiguous reports whether the inputs define the object twice, differently.
func (v *View) Ambiguous(ref Ref) bool {
	entry := v.input(ref)
	return entry != nil && entry.doubt == definedTwice
}

// Local reports whether the input files are all that is known.
func (v *View) Local() bool { return v.source.Origin() == Files }

// Live reports whether a live cluster is behind the view.
func (v *View) Live() bool { return v.source.Origin() == Live }

// Served tells whether a live cluster accepts a kind in an API version. Other sources do not know.
func (v *View) Served(kind schema.GroupVersionKind) Presence {
	_, presence := v.source.Discover(kind.GroupKind(), kind.Version)
	return presence
}

// Trimmed reports whether stored objects hold only the fields that rules declare.
func (v *View) Trimmed() bool { return v.source.Origin() == Trimmed }

// Holds reports whether these fields of an object can be taken for unset where they are absent.
// A snapshot lacks the fields that no rule read when it was taken. A Ref without a name stands
// for the objects of its namespace, or of all.
func (v *View) Holds(ref Ref, paths ...string) bool {
	if !v.Trimmed() || v.IsInput(ref) {
		return true
	}
	for _, path := range paths {
		if !v.source.Holds(ref, path) {
			v.journal.add(Miss{Ref: Ref{Kind: ref.Kind}, Field: path, view: v})
			return false
		}
	}
	return true
}

// All is List for a caller that goes on with what there is, and leaves it to the engine to say what is missing.
func (v *View) All(query Query) []*unstructured.Unstructured {
	objects, _ := v.List(query)
	return objects
}

// List returns the matching objects by namespace and name, and whether there can be no others.
// An incomplete list still holds the inputs that match. The slice is shared, like its objects.
func (v *View) List(query Query) (objects []*unstructured.Unstructured, complete bool) {
	if len(v.inputsFor(query)) == 0 {
		return v.storedList(query)
	}
	type overlaid struct {
		objects  []*unstructured.Unstructured
		complete bool
	}
	list := Memo(v, overlayKey(query), func() overlaid {
		objects, complete := v.overlay(query)
		return overlaid{slices.Clip(objects), complete}
	})
	return list.objects, list.complete
}

func (v *View) storedList(query Query) ([]*unstructured.Unstructured, bool) {
	if query.Kind == kinds.Secret {
		return nil, false
	}
	objects, complete := v.source.List(query)
	v.expect(complete, Ref{Kind: query.Kind, Namespace: query.Namespace})
	return objects, complete
}

func (v *View) overlay(query Query) (objects []*unstructured.Unstructured, complete bool) {
	stored, complete := v.storedList(query)
	inputs := v.inputsFor(query)
	objects = slices.DeleteFunc(slices.Clone(stored), func(object *unstructured.Unstructured) bool { return v.IsInput(RefOf(object)) })
	matches := query.Matcher()
	for ref, entry := range inputs {
		switch {
		case query.Namespace != "" && ref.Namespace != query.Namespace:
		case entry.doubted():
			complete = false
		case matches(v.applied(entry)):
			objects = append(objects, v.applied(entry))
		}
	}
	Sort(objects)
	return objects, complete
}

// Sort orders objects by namespace and name.
func Sort(objects []*unstructured.Unstructured) {
	type named struct {
		namespace, name string
		position        int
		object          *unstructured.Unstructured
	}
	keyed := make([]named, len(objects))
	for i, object := range objects {
		keyed[i] = named{object.GetNamespace(), object.GetName(), i, object}
	}
	slices.SortFunc(keyed, func(a, b named) int {
		return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.name, b.name), a.position-b.position)
	})
	for i, entry := range keyed {
		objects[i] = entry.object
	}
}

// Nodes returns the nodes by name.
func (v *View) Nodes() (nodes []*corev1.Node, complete bool) {
	stored, complete := v.source.Nodes()
	v.expect(complete, Ref{Kind: kinds.Node})
	nodes = slices.DeleteFunc(slices.Clone(stored), func(node *corev1.Node) bool { return v.IsInput(Ref{Kind: kinds.Node, Name: node.Name}) })
	for _, entry := range v.inputsFor(Query{Kind: kinds.Node}) {
		if node, ok := As[corev1.Node](v.applied(entry)); ok && !entry.doubted() {
			nodes = append(nodes, node)
		} else {
			complete = false
		}
	}
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, complete
}

// EachPod visits the stored pods of all namespaces, and the input pods that name their node.
// A pod may lack its images, commands, environment and annotations.
func (v *View) EachPod(visit func(*corev1.Pod)) (complete bool) {
	bound := map[Ref]*corev1.Pod{}
	for ref, entry := range v.inputs[kinds.Pod] {
		if !entry.doubted() && fieldpath.String(entry.written.Object, "spec.nodeName") != "" {
			if pod, ok := As[corev1.Pod](v.applied(entry)); ok {
				bound[ref] = pod
			}
		}
	}
	complete = v.source.EachPod(func(pod *corev1.Pod) {
		if bound[Ref{Kind: kinds.Pod, Namespace: pod.Namespace, Name: pod.Name}] == nil {
			visit(pod)
		}
	})
	v.expect(complete, Ref{Kind: kinds.Pod})
	for _, ref := range slices.SortedFunc(maps.Keys(bound), func(a, b Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		visit(bound[ref])
	}
	return complete
}

// Serves tells whether the cluster, without the inputs, has an API group installed.
func (v *View) Serves(group string) Presence { return v.source.Serves(group) }

// Gaps returns the reads that have failed so far.
func (v *View) Gaps() []Gap { return v.source.Gaps() }

// HasInputsOf reports whether an input belongs to an API group.
func (v *View) HasInputsOf(group string) bool {
	for kind := range v.inputs {
		if kind.Group == group {
			return true
		}
	}
	return v.neighbours != nil && v.neighbours.HasGroup(group)
}

// Missing completes a sentence about an object that was not found: "does not exist",
// "is not in this snapshot", "could not be read (forbidden)". For an incomplete list,
// pass a Ref without a name.
func (v *View) Missing(ref Ref) string {
	switch entry := v.input(ref); {
	case entry != nil && entry.doubted():
		return entry.doubt.Why
	case ref.Kind == kinds.Secret:
		return "is never read"
	case ref.Name == "":
		return v.source.Missing(ref, Unknown)
	}
	_, presence := v.source.Get(ref, "")
	return v.source.Missing(ref, presence)
}

// NamespaceLabels returns a namespace's labels, and whether they are all known.
// An absent Namespace has only the label that the API server gives to each.
func (v *View) NamespaceLabels(name string) (labels map[string]string, known bool) {
	labels = map[string]string{}
	namespace, presence := v.Get(Ref{Kind: kinds.Namespace, Name: name})
	if presence == Found {
		maps.Copy(labels, fieldpath.Strings(namespace.Object, "metadata.labels"))
	}
	labels[corev1.LabelMetadataName] = name
	return labels, presence != Unknown
}
