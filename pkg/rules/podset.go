package rules

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// The paths of a pod's node affinity terms.
const (
	RequiredTermsField  = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
	PreferredTermsField = "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution"
)

// MaxTerms is the most required terms of one pod that are evaluated.
const MaxTerms = 1000

// UnknownCount is the Count of a PodSet whose size the object does not state, as for a DaemonSet.
const UnknownCount = -1

// PodSet is a number of pods made from one template.
type PodSet struct {
	// Name is the one that Kueue gives it: "main", "head", a group's name.
	Name string
	// Count is the number of pods that the controller keeps once the object is released.
	Count int64
	// QueuedCount is the number that Kueue reserves quota for, where that differs from Count.
	QueuedCount *int64
	// Path is where the template stands in the object; empty if the controller supplies it.
	Path string
	// BareSpec says that Path leads to a pod spec, and that labels come from the object's own metadata.
	BareSpec bool
	// Template has the keys metadata and spec.
	Template map[string]any
	// Written, if set, is the template before another system changed it, and Additions says who did.
	Written   map[string]any
	Additions []Addition
	// Labels are what the controller adds to each pod. They also tell which set a stored pod is from.
	Labels map[string]string
	// Makes, if set, tells that in place of Labels, from the stored pod's labels.
	Makes func(podLabels map[string]string) bool
}

// Paths maps paths in one of the set's pods to paths in the object that describes it.
func (s PodSet) Paths() map[string]string {
	switch {
	case s.Path == "":
		return nil
	case s.BareSpec:
		return map[string]string{"spec": s.Path, "metadata": "metadata"}
	}
	return map[string]string{"": s.Path}
}

// MaxDerived is the most objects that derive from one subject. A rule whose count
// comes from a number in the input checks it before it makes any.
const MaxDerived = 5000

// Derived is an object that a controller makes from another.
type Derived struct {
	Object *unstructured.Unstructured
	// Before is Object without the modelled systems' changes, or nil if a diff should show all of it as new.
	Before *unstructured.Unstructured
	// Paths maps paths in Object to where its parent describes them; the longest match counts.
	Paths map[string]string
	// Count is the number of pods that Object stands for, where that is known.
	Count *int64
	// Additions are inherited by the pods that derive from Object.
	Additions []Addition
}

// DerivedName is the object's name, or one as long as the server would generate for it.
func (p *Pass) DerivedName() string {
	return cmp.Or(p.Object.GetName(), p.Object.GetGenerateName()+"xxxxx")
}

// DerivePods derives one pod for each of PodSets.
func (p *Pass) DerivePods() {
	for _, set := range p.PodSets {
		name := p.DerivedName()
		if len(p.PodSets) > 1 {
			name += "-" + set.Name
		}
		derived := Derived{Object: set.pod(set.Template, p.Object.GetNamespace(), name), Paths: set.Paths(), Additions: set.Additions}
		derived.Before = derived.Object
		if set.Written != nil {
			derived.Before = set.pod(set.Written, p.Object.GetNamespace(), name)
		}
		if set.Count != UnknownCount {
			derived.Count = &set.Count
		}
		p.Derived = append(p.Derived, derived)
	}
}

func (s PodSet) pod(template map[string]any, namespace, name string) *unstructured.Unstructured {
	metadata := map[string]any{"name": name, "namespace": namespace}
	for _, field := range []string{"labels", "annotations", "finalizers"} {
		if value := fieldpath.Map(template, "metadata")[field]; value != nil {
			metadata[field] = value
		}
	}
	if len(s.Labels) > 0 {
		labels := map[string]any{}
		maps.Copy(labels, fieldpath.Map(metadata, "labels"))
		for key, value := range s.Labels {
			labels[key] = value
		}
		metadata["labels"] = labels
	}
	pod := map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
	if spec := template["spec"]; spec != nil {
		pod["spec"] = spec
	}
	return &unstructured.Unstructured{Object: pod}
}

// OwnerTemplate is the template of a stored pod in one of its owners.
type OwnerTemplate struct {
	Owner *unstructured.Unstructured
	PodSet
}

// OwnerTemplates returns a stored pod's template in each owner that has one. The first is
// what the pod was made from; the last is in the object that its author keeps in git.
func (p *Pass) OwnerTemplates() []OwnerTemplate {
	labels := p.Object.GetLabels()
	var templates []OwnerTemplate
	for _, owner := range p.Cluster.Owners(p.Object) {
		sets := p.PodSetsOf(owner)
		for _, set := range sets {
			if len(sets) == 1 || set.made(labels) {
				templates = append(templates, OwnerTemplate{Owner: owner, PodSet: set})
				break
			}
		}
	}
	return templates
}

func (s PodSet) made(labels map[string]string) bool {
	if s.Makes != nil {
		return s.Makes(labels)
	}
	for key, value := range s.Labels {
		if labels[key] != value {
			return false
		}
	}
	return true
}
