package rules

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Outcome is what a decision means for the object.
type Outcome string

// The outcomes. Deny and Block always come with a fix.
const (
	// Deny: admission refuses the object. On a stored object the engine makes it a warning about the next update.
	Deny Outcome = "deny"
	// Block: admitted, but it will not run.
	Block Outcome = "block"
	// Warn: it runs, but probably not as its author meant.
	Warn Outcome = "warn"
	// Unknown: a fact is missing. The fix says how to supply it.
	Unknown Outcome = "unknown"
	// Changed: the object is changed.
	Changed Outcome = "mutate"
	// Note: nothing changes.
	Note Outcome = "note"
)

// Severity orders outcomes, from Note up to Deny.
func (o Outcome) Severity() int {
	switch o {
	case Deny:
		return 5
	case Block:
		return 4
	case Warn:
		return 3
	case Unknown:
		return 2
	case Changed:
		return 1
	default:
		return 0
	}
}

// IsFinding reports whether someone should act on the outcome.
func (o Outcome) IsFinding() bool { return o.Severity() >= Unknown.Severity() }

// Decision is one thing that a rule has found. The engine fills in Rule, By, Line and Quote.
type Decision struct {
	Rule    string  `json:"rule"`
	Outcome Outcome `json:"outcome"`
	// By is the component and release that decides, such as "Fluid v1.0.8".
	By string `json:"by,omitempty"`
	// Field is a path in the object that the decision is about, which may be a derived one.
	Field string `json:"field,omitempty"`
	// Line is where that field, or the nearest thing to it, stands in the user's file.
	Line int `json:"line,omitempty"`
	// Summary and Fix are whole sentences. The summary's first one stands alone.
	Summary string     `json:"summary"`
	Fix     string     `json:"fix,omitempty"`
	Because []Evidence `json:"because,omitempty"`
	// Chain is what the engine found when it followed Waits. Its last link is the root cause, which Fix then mends.
	Chain []Link `json:"chain,omitempty"`

	// Headline words the decision as a result's first line. It follows the subject's name and
	// has no full stop: "is Pending: no node has 8 free GPUs". Without one, the first sentence
	// of Summary serves. A warning or a note reaches the first line only through a Headline.
	Headline string `json:"-"`
	// Gist is the Headline without what only one pod has, such as its node, so that triage can group alike pods. A chain quotes it.
	Gist string `json:"-"`
	// Waits names the objects whose own faults may be the cause.
	Waits *Wait `json:"-"`
	// Leads marks the root cause, which takes the first line from all but a denial.
	// Of several, the latest wins.
	Leads bool `json:"-"`
	// Cause is what keeps the object from running, if that is what the decision says.
	Cause Cause `json:"-"`
	// Refines says that the decision words its cause better than a general rule does, whose decision the engine then drops.
	Refines bool `json:"-"`
	// WaitingHelps says that the cause can end by itself, as when other jobs finish.
	WaitingHelps bool `json:"-"`
	// RefusedBy is the part of the API server that gives this denial, unless that is the webhook of the component in By.
	RefusedBy Admitter `json:"-"`
	// Misspelt is the label key or resource for which the pod has, beyond fair doubt, a slip of what some nodes have.
	Misspelt string `json:"-"`
	// Grants names a capability that the object gets, so that the preview of an upgrade can tell its loss.
	Grants string `json:"-"`
	// Edits are the fix as changes, where it is one. A rule gives paths in its own object, or names another as
	// Target. The engine maps them to the object that was asked about, which is then the Target.
	Edits  []Edit  `json:"-"`
	Target Subject `json:"-"`
	// Tried says that the whole workload was judged again with the edits, and that Fix tells what still stands in the way.
	Tried bool `json:"-"`
	// ModelsCRD is copied from the rule.
	ModelsCRD bool `json:"-"`
	// Quote is the source line at Line.
	Quote string `json:"-"`
}

// Evidence is one fact behind a decision.
type Evidence struct {
	Subject Subject `json:"subject"`
	// Fact follows the subject's name: "has 2 cache workers".
	Fact string `json:"fact"`
}

// Fact returns evidence about an object.
func Fact(ref cluster.Ref, fact string) Evidence {
	return Evidence{Subject: SubjectAt(ref), Fact: fact}
}

// SubjectAt names the object of a reference.
func SubjectAt(ref cluster.Ref) Subject {
	return Subject{Kind: ref.Kind.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

// Subject names an object in a report.
type Subject struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	// GenerateName stands in for the name of an object that has none yet.
	GenerateName string `json:"generateName,omitempty"`
}

// SubjectOf names the given object.
func SubjectOf(object *unstructured.Unstructured) Subject {
	subject := Subject{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
	if subject.Name == "" {
		subject.GenerateName = object.GetGenerateName()
	}
	return subject
}

// String gives "Kind namespace/name".
func (s Subject) String() string {
	name := s.Name
	if s.GenerateName != "" {
		name = s.GenerateName + "*"
	}
	switch {
	case name == "":
		return s.Kind
	case s.Namespace == "":
		return s.Kind + " " + name
	}
	return s.Kind + " " + s.Namespace + "/" + name
}

// Edit sets a field, or with a nil Value removes it.
type Edit struct {
	Field string
	Value any
}

// Apply returns a changed copy of object, which stays as it is.
func Apply(object *unstructured.Unstructured, edits ...Edit) *unstructured.Unstructured {
	content := object.Object
	for _, edit := range edits {
		content = fieldpath.With(content, edit.Field, edit.Value)
	}
	return &unstructured.Unstructured{Object: content}
}
