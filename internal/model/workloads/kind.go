// Package workloads describes each kind of workload once: which pods it makes, how they belong
// together, and how it is suspended, rolled out and ended.
package workloads

import (
	"cmp"
	"maps"
	"math"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// Kind describes one kind of workload.
type Kind struct {
	schema.GroupKind
	// Versions are the API versions whose shape is known.
	Versions []string
	// Shape is a Go type with the fields that are read of a custom kind. It is nil where another check covers the kind.
	Shape reflect.Type
	// Templates and PodSpecs are where its pod templates and bare pod specs can stand.
	Templates, PodSpecs []string
	// Fields are the other paths that PodSets reads.
	Fields []string
	// PodSets returns the pods that an object describes. It must bear any input,
	// since it also sees stored owners that no rule has checked.
	PodSets func(*unstructured.Unstructured) []PodSet
	// Makes stands in for PodSets where the controller makes workloads of other kinds, which are among Children.
	// Sources are the runtimes and presets that it reads. It too must bear any input.
	Makes    func(*unstructured.Unstructured, Surroundings) Made
	Children []schema.GroupKind
	Sources  []Source
	// Refuses returns what its webhook or controller finds wrong with an object. Old is nil on a create.
	Refuses func(object, old *unstructured.Unstructured) []Fault
	// Controller is the value of spec.managedBy that leaves it to its own controller, if it has that field.
	Controller string
	// Failure is a field of its status that says why it fails, besides its conditions.
	Failure string
	// Suspend are the boolean fields of which any one keeps it from making pods. A queue sets the first.
	Suspend []string
	// SuspendWhen are the fields that do so with a certain text.
	SuspendWhen map[string]string
	// Ends is nil for a kind whose pods run until it is deleted.
	Ends *Ends
	// Between are the kinds that can stand between it and its pods, as their owners.
	Between []schema.GroupKind
	// StatefulSetName returns the longest name among the StatefulSets that make its pods. It is nil if none does.
	StatefulSetName func(*unstructured.Unstructured) string
	// RollsOut says that its pods follow a change of their template.
	RollsOut bool
	// Doubles reports whether an update that changes a template starts all pods anew, beside the old ones. It may be nil.
	Doubles func(object, old *unstructured.Unstructured) bool
	// Timed says that it makes its pods at set times, and not when it is applied.
	Timed bool
	// QueuedByReplica says that a queue admits each replica by itself, and not all pods at once.
	QueuedByReplica bool
	// Recorded says that the description is held to answers of the real controller, and not only to a reading of it.
	Recorded bool
	// Unmodelled is set for Other alone.
	Unmodelled bool
}

// Indirect reports whether its pods, if it has any, are those of other workloads that it owns.
func (k *Kind) Indirect() bool { return k.Makes != nil || k.Unmodelled }

// OwnSets returns the pods that an object describes by itself, and not through other workloads.
func (k *Kind) OwnSets(object *unstructured.Unstructured) []PodSet {
	if k.PodSets == nil {
		return nil
	}
	return k.PodSets(object)
}

// Ends says how an object shows that it has finished: by the type of a true condition,
// or by the value of Field where that is set.
type Ends struct {
	Succeeded, Failed []string
	// Field holds the state, and Reason why it failed.
	Field, Reason string
}

// Ending is how a workload has finished.
type Ending struct {
	Failed bool
	// Message is the controller's own.
	Message string
}

// Ending returns nil for an object that has not finished.
func (k *Kind) Ending(object *unstructured.Unstructured) *Ending {
	if k.Ends == nil {
		return nil
	}
	for _, state := range slices.Concat(k.Ends.Succeeded, k.Ends.Failed) {
		failed := slices.Contains(k.Ends.Failed, state)
		if k.Ends.Field != "" && fieldpath.String(object.Object, k.Ends.Field) == state {
			return &Ending{Failed: failed, Message: fieldpath.String(object.Object, k.Ends.Reason)}
		}
		condition := TrueCondition(object, state)
		if k.Ends.Field == "" && condition != nil {
			return &Ending{Failed: failed, Message: fieldpath.String(condition, "message")}
		}
	}
	return nil
}

// SuspendedBy returns the field that suspends an object, or "".
func (k *Kind) SuspendedBy(object *unstructured.Unstructured) string {
	for _, field := range k.Suspend {
		if fieldpath.Bool(object.Object, field) {
			return field
		}
	}
	for field, value := range k.SuspendWhen {
		if fieldpath.String(object.Object, field) == value {
			return field
		}
	}
	return ""
}

// ConditionFields are what is read of an object's conditions.
var ConditionFields = []string{"status.conditions[*].type", "status.conditions[*].status", "status.conditions[*].reason", "status.conditions[*].message"}

// Paths returns all that the description reads of an object, its templates aside.
func (k *Kind) Paths() []string {
	paths := slices.Concat(k.Fields, k.Suspend, slices.Sorted(maps.Keys(k.SuspendWhen)), ConditionFields)
	if k.Failure != "" {
		paths = append(paths, k.Failure)
	}
	if k.Ends != nil && k.Ends.Field != "" {
		paths = append(paths, k.Ends.Field, k.Ends.Reason)
	}
	return paths
}

// TrueCondition returns a condition if its status is True, or else nil.
func TrueCondition(object *unstructured.Unstructured, conditionType string) any {
	for _, condition := range fieldpath.List(object.Object, "status.conditions") {
		if fieldpath.String(condition, "type") == conditionType && fieldpath.String(condition, "status") == string(corev1.ConditionTrue) {
			return condition
		}
	}
	return nil
}

// Name is the object's name, or one as long as the server would generate for it.
func Name(object *unstructured.Unstructured) string {
	return cmp.Or(object.GetName(), object.GetGenerateName()+"xxxxx")
}

const maxCount = math.MaxInt32

// Size reads a count, and keeps it within what the API can store, so that products of two do not overflow.
func Size(value any, path string, fallback int64) int64 {
	return min(max(fieldpath.IntOr(value, path, fallback), 0), maxCount)
}

// KindsOf returns the kinds that a table describes.
func KindsOf(table []Kind) (all []schema.GroupKind) {
	for _, kind := range table {
		all = append(all, kind.GroupKind)
	}
	return all
}
