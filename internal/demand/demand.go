// Package demand tells which pods a workload has and which it calls for, and brings those to the scheduler.
package demand

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Owned is the stored pods of a workload that have not finished.
type Owned struct {
	Ref      cluster.Ref
	Pods     map[string]*unstructured.Unstructured
	Complete bool
	// bound are those that have a node, by name.
	bound []*unstructured.Unstructured
}

type ownedKey cluster.Ref

// OwnPods returns the pods that the object which the user asked about has already.
// A trial that creates a stored workload stands for deleting it first, so it has that one's pods.
func OwnPods(pass *rules.Pass) Owned {
	root := pass.Root()
	if root.Kind == kinds.Pod || (root.Operation == rules.Create && (!root.Trial || !isStored(root))) {
		return Owned{}
	}
	return PodsOf(pass, root.Object)
}

func isStored(pass *rules.Pass) bool {
	_, presence := pass.Cluster.Stored(cluster.RefOf(pass.Object))
	return presence == cluster.Found
}

// PodsOf returns the pods of a stored workload.
func PodsOf(pass *rules.Pass, workload *unstructured.Unstructured) Owned {
	ref := cluster.RefOf(workload)
	return rules.Memo(pass, ownedKey(ref), func() Owned {
		all, complete := pass.Owned(workload, kinds.Pod)
		own := Owned{Ref: ref, Pods: map[string]*unstructured.Unstructured{}, Complete: complete}
		for _, pod := range all {
			phase := corev1.PodPhase(fieldpath.String(pod.Object, "status.phase"))
			if phase == corev1.PodSucceeded || phase == corev1.PodFailed {
				continue
			}
			own.Pods[pod.GetName()] = pod
			if fieldpath.String(pod.Object, "spec.nodeName") != "" {
				own.bound = append(own.bound, pod)
			}
		}
		return own
	})
}

// Bound counts the pods that have a node.
func (o Owned) Bound() int64 { return int64(len(o.bound)) }

// Wanted is the number of pods that a workload keeps. A DaemonSet, which does not say, counts for one.
func Wanted(pass *rules.Pass) int64 { return countOf(pass.PodSets) }

func countOf(sets []rules.PodSet) (n int64) {
	for _, set := range sets {
		if set.Count == workloads.UnknownCount {
			n++
		} else {
			n += set.Count
		}
	}
	return n
}

// Demand is whether a new pod is called for.
type Demand struct {
	// idle: none will be made. later: it is not scheduled now, so what is busy now says little.
	Idle, Later bool
	// why is a sentence.
	Why string
}

// Of returns whether the pod of a pass is called for.
func Of(pass *rules.Pass) Demand {
	root := pass.Root()
	switch own := OwnPods(pass); {
	case pass.Result.Count != nil && *pass.Result.Count == 0:
		return Demand{Idle: true, Why: "No such pod is wanted now."}
	case root != pass && Ending(root) != nil:
		return Demand{Idle: true, Why: "The " + root.Kind.Kind + " has finished, so it makes no pod."}
	case root.Operation == rules.Stored && SuspendedByAuthor(root):
		return Demand{Idle: true, Why: "The " + root.Kind.Kind + " is suspended, so it makes no pod."}
	case pass.Knowledge() != rules.Guessed && own.Bound() >= max(Wanted(root), 1) && root.Operation != rules.Create && !TemplatesChanged(root):
		return Demand{Idle: true, Why: "Its pods have their nodes, so this matters only when one is replaced."}
	}
	for each := pass; each != nil; each = each.Parent {
		if queue := each.Result.Queue; queue.Elsewhere() {
			return Demand{Idle: true, Why: "Its pods run on another cluster."}
		} else if queue != nil && queue.State != rules.Starts {
			return Demand{Later: true, Why: "That may change while it waits in its queue."}
		}
		if each.KindOf(each.Object).Timed || SuspendedByAuthor(each) || (each.Result.Queue == nil && fieldpath.List(each.Result.Before, "spec.schedulingGates") != nil) {
			return Demand{Later: true, Why: "That may change before it starts."}
		}
	}
	return Demand{}
}

// SuspendedByAuthor reports whether a workload is suspended, and not by a queue.
func SuspendedByAuthor(pass *rules.Pass) bool {
	return pass.Result.Queue == nil && pass.KindOf(pass.Object).SuspendedBy(pass.Object) != ""
}

// Ending returns how the stored version of a workload has finished, or nil.
func Ending(pass *rules.Pass) *workloads.Ending {
	switch {
	case pass.Old != nil:
		return pass.KindOf(pass.Old).Ending(pass.Old)
	case pass.Operation == rules.Stored:
		return pass.KindOf(pass.Object).Ending(pass.Object)
	}
	return nil
}

// TemplatesChanged reports whether an update replaces a workload's pods, as far as the stored object shows it.
func TemplatesChanged(root *rules.Pass) bool {
	type key struct{}
	return root.Old != nil && rules.Once(root, key{}, func() bool { return templatesDiffer(root) })
}

func templatesDiffer(root *rules.Pass) bool {
	return !slices.EqualFunc(root.PodSetsOf(root.Old), root.PodSetsOf(root.Object), func(a, b rules.PodSet) bool { return SameTemplate(root, a.Template, b.Template) })
}

// SameTemplate reports whether an update leaves a pod template as it is, as far as the stored object shows it.
func SameTemplate(root *rules.Pass, stored, submitted map[string]any) bool {
	before, _ := cluster.As[corev1.PodTemplateSpec](&unstructured.Unstructured{Object: stored})
	after, _ := cluster.As[corev1.PodTemplateSpec](&unstructured.Unstructured{Object: submitted})
	switch {
	case root.Cluster.Trimmed():
		return equality.Semantic.DeepDerivative(before, after) && maps.Equal(before.Spec.NodeSelector, after.Spec.NodeSelector) &&
			equality.Semantic.DeepEqual(before.Spec.Affinity, after.Spec.Affinity)
	case root.Object.GetUID() == "":
		// An object that replaces the stored one lacks the server's defaults.
		return equality.Semantic.DeepDerivative(after, before)
	}
	return equality.Semantic.DeepEqual(before, after)
}

// Expected is the number of pods that a stored workload should have now.
func Expected(pass *rules.Pass) int64 {
	if !pass.KindOf(pass.Object).Indirect() {
		return expectedOf(pass.Object, Wanted(pass))
	}
	// An autoscaler may have sized the workloads that it owns.
	total, counted := int64(0), false
	for _, part := range Parts(pass) {
		if kind := pass.KindOf(part); kind.PodSets != nil {
			total, counted = total+ExpectedOf(pass, part), true
		}
	}
	if !counted {
		return Wanted(pass)
	}
	return total
}

// ExpectedOf is Expected for a workload that another owns.
func ExpectedOf(pass *rules.Pass, part *unstructured.Unstructured) int64 {
	if pass.KindOf(part).Ending(part) != nil {
		return 0
	}
	return expectedOf(part, countOf(pass.PodSetsOf(part)))
}

func expectedOf(workload *unstructured.Unstructured, wanted int64) int64 {
	object := workload.Object
	if completions, bounded := fieldpath.Int(object, "spec.completions"); bounded && cluster.RefOf(workload).Kind == kinds.Job {
		return min(wanted, completions-fieldpath.IntOr(object, "status.succeeded", 0))
	}
	return fieldpath.IntOr(object, "status.desiredNumberScheduled", wanted)
}

// AdmitsAnew is false for a pod that is past these checks, and for one that a stored workload will not make.
func AdmitsAnew(pass *rules.Pass) bool {
	root := pass.Root()
	return pass.Operation == rules.Create && (root.Operation != rules.Stored || (Ending(root) == nil && !SuspendedByAuthor(root) && (Wanted(root) > 0 || pass.Knowledge() == rules.Guessed)))
}

// WorkloadOf names the topmost owner of a pod on a node, as far as the owners are in view.
func WorkloadOf(view *cluster.View, resident *scheduler.Resident) cluster.Ref {
	if resident.Owner == nil {
		return resident.Ref()
	}
	return cluster.Optional(view, func() cluster.Ref {
		top := *resident.Owner
		owner, presence := view.Stored(top)
		if presence != cluster.Found {
			return top
		}
		if above, owned := view.TopOwner(owner); owned {
			return above
		}
		return top
	})
}
