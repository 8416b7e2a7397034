// Package rules is the vocabulary in which a system's behaviour is modelled: a Rule
// looks at one Pass and returns Decisions, under the Release of its Component.
package rules

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Stage says when a rule runs. Within a stage, rules run in the order of their list.
type Stage int

// The stages. Those up to Validate are admission: a denial there ends the evaluation
// after Validate, and an unknown there makes the verdict unknown.
const (
	// Decode checks types and API versions. A denial or an unknown ends the evaluation
	// at once, so later rules can rely on the types of the fields that they read.
	Decode Stage = iota
	Mutate
	Validate
	Queue
	Derive
	Place
	Scale
)

func (s Stage) String() string {
	return [...]string{"decode", "mutate", "validate", "queue", "derive", "place", "scale"}[s]
}

// Rule is one thing that a system does. It never prints and never holds a client.
type Rule struct {
	// ID is "system/name" and never changes.
	ID    string
	Stage Stage
	// Kinds are the kinds that the rule applies to; none means all.
	Kinds []schema.GroupKind
	// Reads are the fields that the rule needs of stored objects, its own subject included.
	Reads []Read
	// Doc is the rule's manual. Its first sentence stands alone; a blank line starts a paragraph.
	Doc string
	// Also are further ids under which the rule decides. It names one in Decision.Rule.
	Also []Topic
	// ModelsCRD marks a rule whose denials upstream enforces in a CRD, so that an installed CRD can overrule it.
	ModelsCRD bool
	Run       func(*Pass) []Decision
	// Together runs once after all inputs, if Run has given Pass.Share something for several. The shares are in the order of their subjects.
	Together func(*Pass, []Share) []Joint
}

// Topic is one more id of a rule whose work gives answers of several sorts.
type Topic struct{ ID, Doc string }

// Listed returns the rule once for each of its ids, as users see it.
func (r Rule) Listed() []Rule {
	topics := r.Also
	r.Also = nil
	listed := []Rule{r}
	for _, topic := range topics {
		r.ID, r.Doc = topic.ID, topic.Doc
		listed = append(listed, r)
	}
	return listed
}

// Read declares what is needed of one kind. Snapshots and the RBAC role are made from
// these declarations: a field that no Read names is not in a snapshot. An object's
// identity, labels, owners, generation and times are always kept.
//
// An older snapshot lacks a field that was declared later. So before a rule takes the absence
// of such a field for unset, it asks View.Holds.
type Read struct {
	Kind schema.GroupKind
	// Fields are kept with all that is below them. In a path, [*] is every item or entry,
	// [prefix*] every map key with that prefix, and [name=X] the list items named X.
	Fields []string
	// Templates and PodSpecs are the paths of pod templates and bare pod specs, of which
	// the fields are kept that any rule reads of a Pod.
	Templates, PodSpecs []string
	// Extract returns more to keep than Fields can express, such as one flag among arguments.
	// The keys are paths with real indexes.
	Extract func(object map[string]any) map[string]any
	// Extracted names what Extract keeps, in the form of paths, so that View.Holds can be asked for it.
	Extracted []string
	// Name and Labels narrow the read to objects of one name or label selector. They must be
	// spelled as in the rule's own query.
	Name, Labels string
	// NamesOnly says that the rule only asks which objects exist, through View.Names.
	NamesOnly bool
	// Everywhere says that objects outside the subject's namespace are read too.
	Everywhere bool
	// Owners stands for Kind: the read is of each kind that owns a pod or a workload, and that no other read names.
	Owners bool
	// Follow finds what to read from references in other objects. Kind then has at most their group.
	Follow func(*cluster.View) []cluster.Query
}

// System is a set of rules. Adding one to the engine takes one line in its list.
type System struct {
	// Component is nil for Kubernetes' own behaviour. Its rules run only if it is installed.
	Component *Component
	Rules     []Rule
	// PodSets is the table of the workload kinds that the system brings.
	PodSets []workloads.Kind
	// Keys are the label and annotation keys that the system knows, so that a near miss gets a warning.
	Keys []string
}
