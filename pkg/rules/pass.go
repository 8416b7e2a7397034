package rules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// Operation is the way in which an object meets the rules.
type Operation string

// The operations. For a Stored object, rules explain and do not act.
const (
	Create Operation = "create"
	Update Operation = "update"
	Stored Operation = "stored"
)

// Evaluator is the engine as rules see it.
type Evaluator interface {
	// Release returns a component's release, and Named its title with it: "Fluid v1.0.8".
	Release(*Component) Release
	Named(*Component) string
	// Has reports whether a trait holds in the release at hand.
	Has(*Trait) bool
	// Assume states, once for the whole report, what is taken for granted or was not checked.
	Assume(sentence string)
	// Try evaluates an object as a create, or as an update of old, and reports nothing.
	Try(object, old *unstructured.Unstructured) *Result
	// KindOf describes an object's kind. One that is no workload has no pod sets.
	KindOf(*unstructured.Unstructured) *workloads.Kind
	// Installed reports whether the modelled system with an API group is there.
	Installed(group string) bool
	// Share hands the running rule's Together what this input needs. It does nothing in a trial, or for a lone input.
	Share(value any)
	// Systems returns all that is modelled.
	Systems() []System
	// Input returns the file's object that the subject is, or nil, and why its merge with the stored object is in doubt.
	Input() (file *manifest.Object, merge error)
	// Remember returns what compute gave when the key was first seen. Memo is its typed form.
	Remember(key any, compute func() any) any
}

// Memo computes a value once for each key, for all the objects of a report.
// Give the key a type of its own, as for a context value.
func Memo[T any](evaluator Evaluator, key any, compute func() T) T {
	value, _ := evaluator.Remember(key, func() any { return compute() }).(T)
	return value
}

// Once is Memo for one pass, so that several rules can share one piece of work.
func Once[T any](pass *Pass, key any, compute func() T) T {
	value, known := pass.once[key].(T)
	if !known {
		if value = compute(); pass.once == nil {
			pass.once = map[any]any{}
		}
		pass.once[key] = value
	}
	return value
}

// Pass is one object on its way through the stages. Objects share their maps
// and lists, so a rule changes nothing in place: it calls Set.
type Pass struct {
	Evaluator
	Operation Operation
	Kind      schema.GroupKind
	// Object is the object as the rules so far have left it.
	Object *unstructured.Unstructured
	// Written is the object as its file has it, before it is merged with Old.
	Written *unstructured.Unstructured
	// Submitted is the object as it reached admission.
	Submitted *unstructured.Unstructured
	// Old is the stored object of an update.
	Old     *unstructured.Unstructured
	Cluster *cluster.View
	// Management is where node groups are. It is Cluster unless another was named.
	Management *cluster.View
	// Parent is the pass that this object derives from, or that of a stored pod's workload.
	Parent *Pass
	// From is how Parent made this object. It is empty for one that is stored, or an input.
	From Derived
	// PodSets are the object's pods, from the Queue stage on. A queue changes them before they are derived.
	PodSets []PodSet
	// Decoded is set once the object's types have been found right.
	Decoded bool
	// Trial is set within Try, where a rule must not call Try again and need not look for fixes.
	Trial bool
	// Result holds the decisions so far, and takes a rule's Additions, Queue, Released and Placement.
	Result *Result
	// Derived takes the objects that follow from this one. They are admitted after the Derive stage.
	Derived []Derived

	// CRDDecides is set by the rule that has held the object to its installed CRD. It tells the fields
	// in which that verdict is complete, and so overrules the rules that model the CRD.
	CRDDecides func(field string) bool
	// NewTemplates takes the device claim templates that a controller makes before the pod, by name.
	NewTemplates map[string]*resourcev1.ResourceClaimSpec
	// Schedule is that of the whole subject, from the Place stage on.
	Schedule *Schedule

	once  map[any]any
	pod   *corev1.Pod
	podOf *unstructured.Unstructured
}

// Get returns the value at a path of the object, or nil.
func (p *Pass) Get(field string) any { return fieldpath.Get(p.Object.Object, field) }

// Label returns one of the object's labels.
func (p *Pass) Label(key string) (string, bool) { return p.metadata("labels", key) }

// Annotation returns one of the object's annotations.
func (p *Pass) Annotation(key string) (string, bool) { return p.metadata("annotations", key) }

func (p *Pass) metadata(field, key string) (string, bool) {
	metadata, _ := p.Object.Object["metadata"].(map[string]any)
	entries, _ := metadata[field].(map[string]any)
	value, present := entries[key].(string)
	return value, present
}

// LabelField returns the path of a label.
func LabelField(key string) string { return fieldpath.Key("metadata.labels", key) }

// AnnotationField returns the path of an annotation.
func AnnotationField(key string) string { return fieldpath.Key("metadata.annotations", key) }

// Set changes a field, or removes it if value is nil. The value must be of the types that
// JSON decodes to, with int64 for integers. A stored object stays as it is.
func (p *Pass) Set(field string, value any) {
	if p.Operation != Stored {
		p.Object = Apply(p.Object, Edit{Field: field, Value: value})
	}
}

// SetDefault is Set for one of the API server's ordinary defaults, which a diff leaves out.
func (p *Pass) SetDefault(field string, value any) {
	p.Set(field, value)
	if p.Operation != Stored && p.Result.Before != nil {
		p.Result.Before = fieldpath.With(p.Result.Before, field, value)
	}
}

// Pod returns the object of a Pod's pass in its Go type. It is shared: copy it to change it.
func (p *Pass) Pod() *corev1.Pod {
	if p.podOf != p.Object {
		// The Decode stage has checked the types.
		p.pod, _ = cluster.As[corev1.Pod](p.Object)
		p.podOf = p.Object
	}
	return p.pod
}

// Ref names an object of another kind in this object's namespace.
func (p *Pass) Ref(kind schema.GroupKind, name string) cluster.Ref {
	return cluster.Ref{Kind: kind, Namespace: p.Object.GetNamespace(), Name: name}
}

// Root returns the pass of the object that the user asked about.
func (p *Pass) Root() *Pass {
	for p.Parent != nil {
		p = p.Parent
	}
	return p
}

// RootField returns where Root's object describes a field of this one. If it does not
// describe that field, the answer is the nearest thing that it does, and false.
func (p *Pass) RootField(field string) (string, bool) {
	exact := true
	for ; p.Parent != nil; p = p.Parent {
		longest, mapped := -1, ""
		for from, to := range p.From.Paths {
			if rest, within := fieldpath.Within(field, from); within && len(from) > longest {
				longest, mapped = len(from), fieldpath.Child(to, rest)
			}
		}
		if field, exact = mapped, exact && longest >= 0; longest < 0 {
			field = p.From.Paths["spec"]
		}
	}
	return field, exact
}

// Author names the object in git in which a fix to this one belongs, as in "Deployment train".
func (p *Pass) Author() string {
	subject := SubjectOf(p.Root().Object)
	if p.Root().Operation == Stored {
		// A node owns the mirror of a static pod.
		if top, owned := p.Cluster.TopOwner(p.Root().Object); owned && top.Kind != kinds.Node {
			subject = SubjectAt(top)
		}
	}
	subject.Namespace = ""
	return subject.String()
}

// NotInView returns the unknown decision for an object that a lookup could not settle.
// The sentence reads "<what> depends on <ref>, which <is not in the input files>".
func (p *Pass) NotInView(field, what string, ref cluster.Ref) Decision {
	decision := Decision{
		Outcome: Unknown, Field: field,
		Summary: fmt.Sprintf("%s depends on %s, which %s.", what, ref, p.Cluster.Missing(ref)),
		Fix:     p.HowToSupply(),
	}
	if p.Cluster.Ambiguous(ref) {
		decision.Fix = "Keep one of the two definitions."
	}
	return decision
}

// HowToSupply is the fix for a fact that is not in view.
func (p *Pass) HowToSupply() string {
	switch {
	case p.Cluster.Local():
		return "Add the manifest with -f, pass --snapshot, or run against the cluster."
	case p.Cluster.Live():
		return "Ask for the right to read it, or for an administrator's snapshot: kubectl gpupolicy snapshot -A."
	}
	return "Take a snapshot that covers it, or run against the cluster."
}
