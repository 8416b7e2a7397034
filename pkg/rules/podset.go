package rules

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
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
	// Unlisted is the number of further objects like this one, which are past the limit.
	// Numbered are the labels in which their pods differ.
	Unlisted int64
	Numbered []string
}

// DerivedName is the object's name, or one as long as the server would generate for it.
func (p *Pass) DerivedName() string { return workloads.Name(p.Object) }

// PodSetsOf returns the pods that an object describes.
func (p *Pass) PodSetsOf(object *unstructured.Unstructured) (sets []PodSet) {
	for _, set := range p.KindOf(object).PodSets(object) {
		sets = append(sets, PodSet{PodSet: set})
	}
	return sets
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
		sets := Memo(p, ownerSetsKey{owner}, func() []workloads.PodSet { return p.KindOf(owner).PodSets(owner) })
		if i := workloads.SetOf(sets, labels); i >= 0 {
			templates = append(templates, OwnerTemplate{Owner: owner, PodSet: sets[i]})
		}
	}
	return templates
}
