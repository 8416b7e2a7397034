package rules

import (
	"maps"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// The paths of a pod's node affinity terms.
const (
	RequiredTermsField  = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
	PreferredTermsField = "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution"
)

// MaxTerms is the most required terms of one pod that are evaluated.
const MaxTerms = 1000

// MaxDerived is the most objects that are listed for one subject. A rule whose count
// comes from a number in the input checks it before it makes any.
const MaxDerived = 5000

// PodSet is a number of pods made from one template, with what other systems have done to that.
type PodSet struct {
	workloads.PodSet
	// Written, if set, is the template before another system changed it, and Additions says who did.
	Written   map[string]any
	Additions []Addition
}

// Derived is an object that a controller makes from another.
type Derived struct {
	Object *unstructured.Unstructured
	// Before is Object without the modelled systems' changes, or nil if a diff should show all of it as new.
	Before *unstructured.Unstructured
	// Paths maps paths in Object to where its parent describes them; the longest match counts.
	Paths map[string]string
	// Additions are inherited by the pods that derive from Object.
	Additions []Addition
	// Set is the pods that a derived pod stands for.
	Set *workloads.PodSet
	// Gang joins the pods of several derived objects into one gang. Without it, each object has its own.
	Gang string
	// Together says that all pods of a replica work only together, whatever its own kind says.
	Together bool
	// Knowledge is how well the pods of Object are known.
	Knowledge Knowledge
	// ClaimTemplates are the device claim templates that are made along with Object, by name.
	ClaimTemplates map[string]*resourcev1.ResourceClaimSpec
	// Unlisted is the number of further objects like this one, which are past the limit.
	// Numbered are the labels in which their pods differ.
	Unlisted int64
	Numbered []string
}

// Knowledge is how well a derived object is known. The engine makes a warning of what may not hold of the real one.
type Knowledge int

// The degrees of knowledge.
const (
	Exact Knowledge = iota
	// Partial: its controller adds what is not in view, which can end a denial.
	Partial
	// Guessed: its controller is not modelled, and may change anything.
	Guessed
)

// Knowledge is the least that is known of the object, or of one that it derives from.
func (p *Pass) Knowledge() (least Knowledge) {
	for ; p != nil; p = p.Parent {
		least = max(least, p.From.Knowledge)
	}
	return least
}

// DerivedName is the object's name, or one as long as the server would generate for it.
func (p *Pass) DerivedName() string { return workloads.Name(p.Object) }

// PodSetsOf returns the pods that an object describes, by itself or through the workloads that are made of it.
func (p *Pass) PodSetsOf(object *unstructured.Unstructured) (sets []PodSet) {
	for _, set := range p.KindOf(object).OwnSets(object) {
		sets = append(sets, PodSet{PodSet: set})
	}
	made := p.MadeOf(object)
	for _, child := range made.Children {
		for _, set := range p.KindOf(child.Object).OwnSets(child.Object) {
			set.Partial = len(made.Gaps) > 0
			sets = append(sets, PodSet{PodSet: set})
		}
	}
	return sets
}

type madeKey struct{ object *unstructured.Unstructured }

// MadeOf returns the workloads that the controller of an object's kind makes of it.
func (p *Pass) MadeOf(object *unstructured.Unstructured) workloads.Made {
	makes := p.KindOf(object).Makes
	if makes == nil {
		return workloads.Made{}
	}
	return Once(p, madeKey{object}, func() workloads.Made {
		// The gaps say what was not in view.
		return cluster.Optional(p.Cluster, func() workloads.Made {
			return makes(object, workloads.Surroundings{View: p.Cluster, Installed: p.Installed, Stored: p.Operation == Stored})
		})
	})
}

// DerivePods derives one pod for each of PodSets.
func (p *Pass) DerivePods() {
	for _, set := range p.PodSets {
		name := p.DerivedName()
		if len(p.PodSets) > 1 {
			name += "-" + set.Name
		}
		pod := set.Pod(set.Template, p.Object.GetNamespace(), name)
		derived := Derived{Object: pod, Before: pod, Paths: set.Paths(), Additions: set.Additions, Set: &set.PodSet}
		if set.Written != nil {
			derived.Before = set.Pod(set.Written, p.Object.GetNamespace(), name)
		}
		p.Derived = append(p.Derived, derived)
	}
}

// MakesClaim reports whether a pod's controller makes a volume claim for it, so that it need not exist yet.
func (p *Pass) MakesClaim(name string) bool {
	set := p.From.Set
	return set != nil && len(set.Claims) > 0 && slices.Contains(slices.Collect(maps.Values(set.Member(0, 0).Claims)), name)
}

// Owned returns the objects of a kind that descend from a workload, through any owners between.
func (p *Pass) Owned(workload *unstructured.Unstructured, kind schema.GroupKind) (objects []*unstructured.Unstructured, complete bool) {
	return p.Cluster.Owned(workload, kind, p.KindOf(workload).Between...)
}

// OwnerTemplate is the template of a stored pod in one of its owners.
type OwnerTemplate struct {
	Owner *unstructured.Unstructured
	workloads.PodSet
}

type ownerSetsKey struct{ owner *unstructured.Unstructured }

// OwnerTemplates returns a stored pod's template in each owner that has one. The first is
// what the pod was made from; the last is in the object that its author keeps in git.
func (p *Pass) OwnerTemplates() (templates []OwnerTemplate) {
	labels := p.Object.GetLabels()
	for _, owner := range p.Cluster.Owners(p.Object) {
		sets := Memo(p, ownerSetsKey{owner}, func() []workloads.PodSet { return p.KindOf(owner).OwnSets(owner) })
		if i := workloads.SetOf(sets, labels); i >= 0 {
			templates = append(templates, OwnerTemplate{Owner: owner, PodSet: sets[i]})
		}
	}
	return templates
}
