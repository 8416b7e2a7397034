// Package cluster is a read-only view of an object's surroundings: the input
// files, laid over a snapshot, a live cluster or nothing.
//
// Every object that it hands out is shared and must not be changed.
package cluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// Presence is the answer to a lookup.
type Presence int

// Plain files, forbidden reads and what a snapshot left out are Unknown, never Absent.
const (
	Unknown Presence = iota
	Found
	Absent
)

// Ref names one object.
type Ref struct {
	Kind      schema.GroupKind
	Namespace string
	Name      string
}

// RefOf names the given object.
func RefOf(object *unstructured.Unstructured) Ref {
	return Ref{Kind: object.GroupVersionKind().GroupKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// String gives "Kind namespace/name".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind.Kind + " " + r.Name
	}
	return r.Kind.Kind + " " + r.Namespace + "/" + r.Name
}

// Query selects objects of one kind.
type Query struct {
	Kind schema.GroupKind
	// Namespace is empty for all namespaces.
	Namespace string
	// Labels is a label selector.
	Labels string
	// Fields is a field selector that the API server supports for the kind.
	Fields string
}

// Matcher returns the query's selectors as a test. A selector that does not parse matches nothing.
func (q Query) Matcher() func(*unstructured.Unstructured) bool {
	byLabel, labelErr := labels.Parse(q.Labels)
	byField, fieldErr := fields.ParseSelector(q.Fields)
	return func(object *unstructured.Unstructured) bool {
		if labelErr != nil || fieldErr != nil || (q.Namespace != "" && object.GetNamespace() != q.Namespace) {
			return false
		}
		values := fields.Set{}
		for _, requirement := range byField.Requirements() {
			values[requirement.Field] = fieldpath.String(object.Object, requirement.Field)
		}
		return byField.Matches(values) &&
			(byLabel.Empty() || byLabel.Matches(labels.Set(fieldpath.Strings(object.Object, "metadata.labels"))))
	}
}

// Source is a store of objects: a snapshot or a live cluster.
// A list is complete when the source can tell that nothing else matches.
type Source interface {
	// Get looks one object up. A version asks for that API version, where the source can convert.
	Get(ref Ref, version string) (*unstructured.Unstructured, Presence)
	List(Query) (objects []*unstructured.Unstructured, complete bool)
	// Texts returns the JSON of all objects of a kind, or nil unless it has them all in that form and version.
	Texts(schema.GroupVersionKind) [][]byte
	Nodes() (nodes []*corev1.Node, complete bool)
	// EachPod visits the pods of all namespaces, or those that can be read.
	// A pod may lack its images, commands, environment and annotations.
	EachPod(visit func(*corev1.Pod)) (complete bool)
	// Serves tells whether an API group is installed.
	Serves(group string) Presence
	// Missing completes a sentence about a lookup that found nothing, such as "does not exist".
	Missing(Ref, Presence) string
	Origin() Origin
	// Discover looks a kind up in an API version, or with "" in the preferred one. Only a live cluster knows.
	Discover(kind schema.GroupKind, version string) (Resource, Presence)
	// Holds reports whether an object has a field here whenever it has it in the cluster.
	Holds(ref Ref, path string) bool
	// Names lists a kind by name alone, in one namespace or with "" in all.
	Names(kind schema.GroupKind, namespace string) Names
	// Version returns the API server's release, such as "v1.34.3", or "" if it is not known.
	Version() string
	// Groups returns the installed API groups, or nil if they are not known.
	Groups() []string
	// Gaps returns the reads that have failed so far.
	Gaps() []Gap
}

// Names holds the sorted names of a kind's objects by namespace. It has an entry for each namespace of which it knows them all.
type Names map[string][]string

// Origin is the sort of a Source.
type Origin int

// The origins.
const (
	// Files: the inputs are all that is known.
	Files Origin = iota
	// Dump is a List that the snapshot command did not write. It stands for the whole cluster.
	Dump
	// Trimmed is a snapshot that holds only the fields that rules declare.
	Trimmed
	Live
)

// Resource is how a cluster serves a kind.
type Resource struct {
	// Name is as its CRD has it: "datasets.data.fluid.io".
	Name          string
	ClusterScoped bool
}

// nowhere is the source behind plain files. It knows nothing.
type nowhere struct{}

func (nowhere) Get(Ref, string) (*unstructured.Unstructured, Presence) { return nil, Unknown }
func (nowhere) List(Query) ([]*unstructured.Unstructured, bool)        { return nil, false }
func (nowhere) Texts(schema.GroupVersionKind) [][]byte                 { return nil }
func (nowhere) Nodes() ([]*corev1.Node, bool)                          { return nil, false }
func (nowhere) EachPod(func(*corev1.Pod)) bool                         { return false }
func (nowhere) Serves(string) Presence                                 { return Unknown }
func (nowhere) Missing(Ref, Presence) string                           { return "is not in the input files" }
func (nowhere) Origin() Origin                                         { return Files }
func (nowhere) Discover(schema.GroupKind, string) (Resource, Presence) { return Resource{}, Unknown }
func (nowhere) Holds(Ref, string) bool                                 { return true }
func (nowhere) Names(schema.GroupKind, string) Names                   { return nil }
func (nowhere) Version() string                                        { return "" }
func (nowhere) Groups() []string                                       { return nil }
func (nowhere) Gaps() []Gap                                            { return nil }

// ByName returns the field selector for objects of one name.
func ByName(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// Gap is a read that failed, which leaves the facts behind it unknown.
type Gap struct {
	Kind schema.GroupKind
	// Namespace is empty for a read across the cluster.
	Namespace string
	// Reason is a few words, such as "forbidden".
	Reason string
}

// Includes reports whether the answer to q holds all of the answer to other.
func (q Query) Includes(other Query) bool {
	return q.Kind == other.Kind && (q.Namespace == "" || q.Namespace == other.Namespace) &&
		(q.Labels == "" || q.Labels == other.Labels) && (q.Fields == "" || q.Fields == other.Fields)
}
