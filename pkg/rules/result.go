package rules

import (
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// Verdict is about one object's admission only, and only by the rules that are modelled.
type Verdict string

// The verdicts.
const (
	Admitted  Verdict = "admitted"
	Denied    Verdict = "denied"
	Undecided Verdict = "unknown"
)

// Result is all that was decided about one object.
type Result struct {
	Subject Subject          `json:"subject"`
	Source  *manifest.Source `json:"source,omitempty"`
	// Kustomization is the directory that a walk built the object from.
	Kustomization string    `json:"kustomization,omitempty"`
	Operation     Operation `json:"operation"`
	// Template is where a derived object is described in the input object.
	Template string `json:"template,omitempty"`
	// Count is the number of pods that a derived pod stands for, where that is known.
	Count   *int64  `json:"count,omitempty"`
	Verdict Verdict `json:"verdict"`
	Summary string  `json:"summary"`
	// Checked names the components whose rules for this kind ran.
	Checked   []string   `json:"checked,omitempty"`
	Decisions []Decision `json:"decisions"`
	// Object is the object as admitted or stored.
	Object map[string]any `json:"object,omitempty"`
	// Released is a held Pod as its queue will release it.
	Released  map[string]any `json:"released,omitempty"`
	Additions []Addition     `json:"additions,omitempty"`
	Queue     *QueueState    `json:"queue,omitempty"`
	Quota     *QuotaReport   `json:"quota,omitempty"`
	Node      *NodeReport    `json:"node,omitempty"`
	Placement *Placement     `json:"placement,omitempty"`
	Capacity  *Capacity      `json:"capacity,omitempty"`
	ScaleUp   *ScaleUp       `json:"scaleUp,omitempty"`
	Server    *ServerAnswer  `json:"server,omitempty"`
	Derived   []*Result      `json:"derived,omitempty"`

	// Before is the object before the modelled systems changed it; nil if one of them makes it.
	Before map[string]any `json:"-"`
	// Stake is set for a stored pod that was asked about.
	Stake *Stake `json:"-"`
	// Lead is the decision that Summary is made of, if any. It may belong to a derived object.
	Lead *Decision `json:"-"`
}

// All yields the result and then all that derive from it, depth first.
func (r *Result) All() iter.Seq[*Result] {
	return func(yield func(*Result) bool) { r.walk(yield) }
}

func (r *Result) walk(yield func(*Result) bool) bool {
	if !yield(r) {
		return false
	}
	for _, derived := range r.Derived {
		if !derived.walk(yield) {
			return false
		}
	}
	return true
}

// Has reports whether a decision on the object, or on one derived from it, has the outcome.
func (r *Result) Has(outcome Outcome) bool {
	for result := range r.All() {
		for i := range result.Decisions {
			if result.Decisions[i].Outcome == outcome {
				return true
			}
		}
	}
	return false
}

// AdditionOf returns who added a required expression or a selector entry, if not the author.
func (r *Result) AdditionOf(requirement corev1.NodeSelectorRequirement) (Addition, bool) {
	for _, addition := range r.Additions {
		if (addition.Part == RequiredAffinity || addition.Part == NodeSelector) && terms.Equal(addition.Requirement, requirement) {
			return addition, true
		}
	}
	return Addition{}, false
}

// After is the object once the modelled systems are done with it.
func (r *Result) After() map[string]any {
	if r.Released != nil {
		return r.Released
	}
	return r.Object
}

// ServerAnswer is what a server-side dry run gave.
type ServerAnswer struct {
	Verdict Verdict `json:"verdict"`
	// Object is the server's answer without its ordinary defaults. It is set only if it differs from Predicted.
	Object    map[string]any `json:"object,omitempty"`
	Predicted map[string]any `json:"-"`
}

// PodPart is the part of a pod that an Addition goes into.
type PodPart string

// The parts of a pod that steer it.
const (
	RequiredAffinity  PodPart = "requiredAffinity"
	PreferredAffinity PodPart = "preferredAffinity"
	NodeSelector      PodPart = "nodeSelector"
	Toleration        PodPart = "toleration"
	ResourceClaim     PodPart = "resourceClaim"
)

// Addition records that something in a pod is not its author's, and whose it is.
type Addition struct {
	Part PodPart `json:"part"`
	// Requirement is the added expression. A selector entry is "key In (value)";
	// for a toleration or a claim, only Key is set, to its key or name.
	Requirement corev1.NodeSelectorRequirement `json:"requirement"`
	// Meaning is what a node then has, such as "a cache of dataset imagenet". It may be empty.
	Meaning string `json:"meaning,omitempty"`
	// By is who added it, such as "Fluid v1.0.8 webhook" or "ResourceFlavor spot, added by Kueue".
	By string `json:"by"`
	// Cause is the input that led to it, such as "the label fluid.io/dataset.imagenet.sched=required".
	Cause string `json:"cause,omitempty"`
	// Probably is set when the evidence does not settle who added it.
	Probably bool `json:"probably,omitempty"`
	// Remedies are the author's ways to be rid of it, best first.
	Remedies []Remedy `json:"-"`
	// AdminFix is what an administrator could do instead, as a clause: "run cache workers on those nodes".
	AdminFix string `json:"-"`
}

// Remedy is a change to a pod's template.
type Remedy struct {
	// Action is a clause to which the object's name can be added: "remove the label X from".
	Action string
	// Edits have paths in the pod.
	Edits []Edit
}
