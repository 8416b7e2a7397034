package apiserver

import (
	"context"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

var podKind = corev1.SchemeGroupVersion.WithKind(kinds.Pod.Kind)

// Finished is a pod as the API server would store it.
type Finished struct {
	Pod *corev1.Pod
	// Defaulted names the LimitRange that supplied a request, by resource.
	Defaulted map[corev1.ResourceName]string
	// RuntimeClass is the pod's class, if it is in view.
	RuntimeClass *nodev1.RuntimeClass
	// PriorityUnknown says that the pod's class, or which class is the default, is not in view. Its priority is then 0.
	PriorityUnknown bool
	// Tolerated are the tolerations that the plugin ExtendedResourceToleration added, and MaybeTolerated
	// those that it would add where nothing shows whether it is on.
	Tolerated, MaybeTolerated []corev1.Toleration
	// Dropped are the fields that the release does not keep.
	Dropped []string
	// Unknown is what could not be read. A Ref without a name is a list.
	Unknown []cluster.Ref
}

// Finish applies the API server's defaults and admission plugins to a copy of a pod as it was written,
// and prepares it for storage: the fields that the release lacks go, and matchLabelKeys join their selectors.
func Finish(pod *corev1.Pod, view *cluster.View) Finished {
	finished := Admit(pod, view)
	size := finished.Pod.Spec.Size()
	finished.Pod = Of(view).Release.preparePod(finished.Pod)
	if finished.Pod.Spec.Size() != size {
		finished.Dropped = dropped(Admit(pod, view).Pod, finished.Pod)
	}
	// An input that names its node may stand for a pod that is there already.
	if pod.Status.Phase != "" {
		finished.Pod.Status = *pod.Status.DeepCopy()
	}
	return finished
}

func (r Release) preparePod(admitted *corev1.Pod) *corev1.Pod {
	defer r.emulate()()
	internal := internalPod(admitted)
	podregistry.Strategy.PrepareForCreate(context.Background(), internal)
	return toExternal(internal, podKind).(*corev1.Pod)
}

// Admit is the first half of Finish: the pod as mutating policies and webhooks get it.
func Admit(pod *corev1.Pod, view *cluster.View) Finished {
	finished := Finished{Pod: pod.DeepCopy()}
	finished.Pod.SetGroupVersionKind(podKind)
	done := Of(view).Release.emulate()
	legacyscheme.Scheme.Default(finished.Pod)
	done()
	finished.applyLimitRanges(view)
	mountToken(finished.Pod, view)
	finished.applyPriority(view)
	tolerateOutages(finished.Pod)
	finished.tolerateExtendedResources(view)
	finished.applyRuntimeClass(view)
	return finished
}

// internalPod returns the server's own form of a pod, which shares its memory.
func internalPod(pod *corev1.Pod) *core.Pod {
	setUp()
	return toInternal(pod, podKind).(*core.Pod)
}

// Containers yields a pod's containers, and then its init containers.
func Containers(pod *corev1.Pod) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// RuntimeClassOf looks up the class that a pod names. Without a name, the Ref has none either.
func RuntimeClassOf(pod *corev1.Pod, view *cluster.View) (*nodev1.RuntimeClass, cluster.Ref, cluster.Presence) {
	ref := cluster.Ref{Kind: kinds.RuntimeClass}
	if pod.Spec.RuntimeClassName != nil {
		ref.Name = *pod.Spec.RuntimeClassName
	}
	class, presence := cluster.GetAs[nodev1.RuntimeClass](view, ref)
	return class, ref, presence
}

// applyRuntimeClass is our own, because the plugin's package would add 15 MB to the binary.
func (f *Finished) applyRuntimeClass(view *cluster.View) {
	class, ref, presence := RuntimeClassOf(f.Pod, view)
	if presence == cluster.Unknown {
		f.Unknown = append(f.Unknown, ref)
	}
	f.RuntimeClass = class
	if class == nil {
		return
	}
	spec := &f.Pod.Spec
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed.DeepCopy()
	}
	if class.Scheduling == nil {
		return
	}
	selector := map[string]string{}
	maps.Copy(selector, class.Scheduling.NodeSelector)
	maps.Copy(selector, spec.NodeSelector)
	spec.NodeSelector = selector
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.Contains(spec.Tolerations, toleration) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
}
