// Package apiserver does to an object what the API server does before it stores it.
package apiserver

import (
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Finished is a pod as the API server would store it.
type Finished struct {
	Pod *corev1.Pod
	// Defaulted names the LimitRange that supplied a request, by resource.
	Defaulted map[corev1.ResourceName]string
	// RuntimeClass is the pod's class, if it is in view.
	RuntimeClass *nodev1.RuntimeClass
	// Unknown is what could not be read. A Ref without a name is a list.
	Unknown []cluster.Ref
}

// Finish applies the API server's defaults and admission plugins to a copy of a pod as it was written.
func Finish(pod *corev1.Pod, view *cluster.View) Finished {
	finished := Finished{Pod: pod.DeepCopy(), Defaulted: map[corev1.ResourceName]string{}}
	pod = finished.Pod
	for container := range Containers(pod) {
		fill(&container.Resources.Requests, container.Resources.Limits)
		for i := range container.Ports {
			if port := &container.Ports[i]; pod.Spec.HostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
		}
	}
	defaultPodRequests(pod)
	finished.applyLimitRanges(view)
	tolerateOutages(pod)
	finished.applyRuntimeClass(view)
	mergeLabelKeys(pod)
	return finished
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

// fill adds the entries that a list lacks, and returns their names.
func fill(list *corev1.ResourceList, defaults corev1.ResourceList) (added []corev1.ResourceName) {
	for name, quantity := range defaults {
		if _, present := (*list)[name]; !present {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			(*list)[name], added = quantity.DeepCopy(), append(added, name)
		}
	}
	return added
}

func defaultPodRequests(pod *corev1.Pod) {
	if pod.Spec.Resources == nil {
		return
	}
	totals := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
	maps.DeleteFunc(totals, func(name corev1.ResourceName, _ resource.Quantity) bool {
		_, limited := pod.Spec.Resources.Limits[name]
		// Huge pages cannot be overcommitted, so their request is always the limit.
		return !limited || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
	})
	fill(&pod.Spec.Resources.Requests, totals)
	fill(&pod.Spec.Resources.Requests, pod.Spec.Resources.Limits)
}

// LimitRanges returns a namespace's LimitRanges with the API server's defaults, and whether they are all.
func LimitRanges(view *cluster.View, namespace string) (ranges []*corev1.LimitRange, complete bool) {
	stored, complete := cluster.ListAs[corev1.LimitRange](view, cluster.Query{Kind: kinds.LimitRange, Namespace: namespace})
	for _, limitRange := range stored {
		limitRange = limitRange.DeepCopy()
		ranges = append(ranges, limitRange)
		for i := range limitRange.Spec.Limits {
			if item := &limitRange.Spec.Limits[i]; item.Type == corev1.LimitTypeContainer {
				fill(&item.Default, item.Max)
				fill(&item.DefaultRequest, item.Default)
				fill(&item.DefaultRequest, item.Min)
			}
		}
	}
	return ranges, complete
}

func (f *Finished) applyLimitRanges(view *cluster.View) {
	ranges, complete := LimitRanges(view, f.Pod.Namespace)
	if !complete {
		f.Unknown = append(f.Unknown, cluster.Ref{Kind: kinds.LimitRange, Namespace: f.Pod.Namespace})
	}
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type != corev1.LimitTypeContainer {
				continue
			}
			for container := range Containers(f.Pod) {
				fill(&container.Resources.Limits, item.Default)
				for _, name := range fill(&container.Resources.Requests, item.DefaultRequest) {
					f.Defaulted[name] = limitRange.Name
				}
			}
		}
	}
}

func tolerateOutages(pod *corev1.Pod) {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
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

func (f *Finished) applyRuntimeClass(view *cluster.View) {
	class, ref, presence := RuntimeClassOf(f.Pod, view)
	if presence == cluster.Unknown {
		f.Unknown = append(f.Unknown, ref)
	}
	if f.RuntimeClass = class; class == nil {
		return
	}
	spec := &f.Pod.Spec
	if class.Overhead != nil {
		spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling != nil {
		selector := map[string]string{}
		maps.Copy(selector, class.Scheduling.NodeSelector)
		maps.Copy(selector, spec.NodeSelector)
		spec.NodeSelector, spec.Tolerations = selector, append(spec.Tolerations, class.Scheduling.Tolerations...)
	}
}

func mergeLabelKeys(pod *corev1.Pod) {
	merge := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, present := pod.Labels[key]; present && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	for _, term := range slices.Concat(terms.PodAffinity(pod), terms.PodAntiAffinity(pod)) {
		merge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		merge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		merge(spread.LabelSelector, spread.MatchLabelKeys, metav1.LabelSelectorOpIn)
	}
}
