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

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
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

// matcher returns the query's selectors as a test. A selector that does not parse matches nothing.
func (q Query) matcher() func(*unstructured.Unstructured) bool {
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
	Nodes() (nodes []*corev1.Node, complete bool)
	// EachPod visits the pods of all namespaces, or those that can be read.
	// A pod may lack its images, commands, environment and annotations.
	EachPod(visit func(*corev1.Pod)) (complete bool)
	// Serves tells whether an API group is installed.
	Serves(group string) Presence
	// Missing completes a sentence about a lookup that found nothing, such as "does not exist".
	Missing(Ref, Presence) string
}

// nowhere is the source behind plain files. It knows nothing.
type nowhere struct{}

func (nowhere) Get(Ref, string) (*unstructured.Unstructured, Presence) { return nil, Unknown }
func (nowhere) List(Query) ([]*unstructured.Unstructured, bool)        { return nil, false }
func (nowhere) Nodes() ([]*corev1.Node, bool)                          { return nil, false }
func (nowhere) EachPod(func(*corev1.Pod)) bool                         { return false }
func (nowhere) Serves(string) Presence                                 { return Unknown }
func (nowhere) Missing(Ref, Presence) string                           { return "is not in the input files" }
