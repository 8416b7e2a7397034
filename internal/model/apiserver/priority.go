package apiserver

import (
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	schedulingdefaults "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// PriorityClassOf looks up a class by its name, or with "" the cluster's default one.
func PriorityClassOf(name string, view *cluster.View) (*schedulingv1.PriorityClass, cluster.Presence) {
	if name == "" {
		found := cluster.Memo(view, defaultClassKey{}, func() defaultClass { return findDefaultClass(view) })
		return found.class, found.presence
	}
	// The API server makes the system classes itself, so a dump need not show them.
	for _, class := range schedulingdefaults.SystemPriorityClasses() {
		if class.Name == name {
			return class, cluster.Found
		}
	}
	return cluster.GetAs[schedulingv1.PriorityClass](view, cluster.Ref{Kind: kinds.PriorityClass, Name: name})
}

type defaultClassKey struct{}

type defaultClass struct {
	class    *schedulingv1.PriorityClass
	presence cluster.Presence
}

// findDefaultClass takes the lowest of several defaults, as the server does.
func findDefaultClass(view *cluster.View) (found defaultClass) {
	classes, complete := cluster.ListAs[schedulingv1.PriorityClass](view, cluster.Query{Kind: kinds.PriorityClass})
	for _, class := range classes {
		if class.GlobalDefault && (found.class == nil || class.Value < found.class.Value) {
			found = defaultClass{class, cluster.Found}
		}
		// A system class is never the default.
		if class.Value <= scheduling.HighestUserDefinablePriority {
			complete = complete && view.Holds(cluster.Ref{Kind: kinds.PriorityClass, Name: class.Name}, "globalDefault")
		}
	}
	if found.class == nil && complete {
		found.presence = cluster.Absent
	}
	return found
}

// applyPriority leaves it to those who need the priority to say that it is not known.
func (f *Finished) applyPriority(view *cluster.View) {
	spec := &f.Pod.Spec
	class := cluster.Optional(view, func() *schedulingv1.PriorityClass {
		class, presence := PriorityClassOf(spec.PriorityClassName, view)
		f.PriorityUnknown = presence == cluster.Unknown
		return class
	})
	if class == nil {
		class = &schedulingv1.PriorityClass{}
	} else {
		spec.PriorityClassName = class.Name
	}
	if spec.Priority == nil {
		spec.Priority = new(class.Value)
	}
	if spec.PreemptionPolicy == nil {
		spec.PreemptionPolicy = new(ptr.Deref(class.PreemptionPolicy, corev1.PreemptLowerPriority))
	}
}
