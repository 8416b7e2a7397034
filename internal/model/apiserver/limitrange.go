package apiserver

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/plugin/pkg/admission/limitranger"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

type limitRangesKey string

// LimitRanges returns a namespace's LimitRanges with the API server's defaults, and whether they are all.
func LimitRanges(view *cluster.View, namespace string) (ranges []*corev1.LimitRange, complete bool) {
	type list struct {
		ranges   []*corev1.LimitRange
		complete bool
	}
	found := cluster.Memo(view, limitRangesKey(namespace), func() list {
		ranges, complete := cluster.ListAs[corev1.LimitRange](view, cluster.Query{Kind: kinds.LimitRange, Namespace: namespace})
		for i := range ranges {
			setUp()
			ranges[i] = ranges[i].DeepCopy()
			legacyscheme.Scheme.Default(ranges[i])
		}
		return list{ranges, complete}
	})
	return found.ranges, found.complete
}

func (f *Finished) applyLimitRanges(view *cluster.View) {
	ranges, complete := LimitRanges(view, f.Pod.Namespace)
	if !complete {
		f.Unknown = append(f.Unknown, cluster.Ref{Kind: kinds.LimitRange, Namespace: f.Pod.Namespace})
	}
	if len(ranges) == 0 {
		return
	}
	f.Defaulted = map[corev1.ResourceName]string{}
	internal := internalPod(f.Pod)
	for _, limitRange := range ranges {
		before := requestCounts(internal)
		// The function has no way to fail.
		utilruntime.Must(limitranger.PodMutateLimitFunc(limitRange, internal))
		for name, count := range requestCounts(internal) {
			if count > before[name] {
				f.Defaulted[corev1.ResourceName(name)] = limitRange.Name
			}
		}
	}
	convert(internal, f.Pod)
}

// requestCounts counts the containers that request each resource.
func requestCounts(pod *core.Pod) map[core.ResourceName]int {
	counts := map[core.ResourceName]int{}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for name := range container.Resources.Requests {
			counts[name]++
		}
	}
	return counts
}

// Bound is one of the ways in which a LimitRange bounds a resource.
type Bound int

// The bounds.
const (
	Min Bound = iota
	Max
	// MaxRatio bounds the limit divided by the request.
	MaxRatio
)

// Breach is one bound of a LimitRange that an object does not keep.
type Breach struct {
	Range cluster.Ref
	// Container counts as Containers yields them. It is -1 for a bound on the whole object.
	Container int
	Resource  corev1.ResourceName
	Bound     Bound
	Allowed   resource.Quantity
}

// PodBreaches holds a finished pod to the LimitRanges of its namespace.
func PodBreaches(pod *corev1.Pod, view *cluster.View) (all []Breach) {
	ranges, _ := LimitRanges(view, pod.Namespace)
	defer Of(view).Release.emulate()()
	whole := internalPod(pod)
	for _, limitRange := range ranges {
		if limitranger.PodValidateLimitFunc(limitRange, whole) == nil {
			continue
		}
		for i, container := range slices.Concat(whole.Spec.Containers, whole.Spec.InitContainers) {
			alone := &core.Pod{Spec: core.PodSpec{Containers: []core.Container{container}}}
			check := func(one *corev1.LimitRange) error { return limitranger.PodValidateLimitFunc(one, alone) }
			all = append(all, breaches(limitRange, corev1.LimitTypeContainer, i, check)...)
		}
		check := func(one *corev1.LimitRange) error { return limitranger.PodValidateLimitFunc(one, whole) }
		all = append(all, breaches(limitRange, corev1.LimitTypePod, -1, check)...)
	}
	return all
}

// ClaimBreaches holds a volume claim to the LimitRanges of its namespace.
func ClaimBreaches(claim *corev1.PersistentVolumeClaim, view *cluster.View) (all []Breach) {
	ranges, _ := LimitRanges(view, claim.Namespace)
	setUp()
	internal := &core.PersistentVolumeClaim{}
	convert(claim, internal)
	check := func(one *corev1.LimitRange) error {
		return limitranger.PersistentVolumeClaimValidateLimitFunc(one, internal)
	}
	for _, limitRange := range ranges {
		all = append(all, breaches(limitRange, corev1.LimitTypePersistentVolumeClaim, -1, check)...)
	}
	return all
}

// breaches puts each bound to the plugin alone, since its errors are only sentences.
func breaches(limitRange *corev1.LimitRange, of corev1.LimitType, container int, check func(*corev1.LimitRange) error) (all []Breach) {
	ref := cluster.Ref{Kind: kinds.LimitRange, Namespace: limitRange.Namespace, Name: limitRange.Name}
	for _, item := range limitRange.Spec.Limits {
		if item.Type != of {
			continue
		}
		for bound, allowed := range []corev1.ResourceList{Min: item.Min, Max: item.Max, MaxRatio: item.MaxLimitRequestRatio} {
			for _, name := range slices.Sorted(maps.Keys(allowed)) {
				var lists [MaxRatio + 1]corev1.ResourceList
				lists[bound] = corev1.ResourceList{name: allowed[name]}
				one := corev1.LimitRangeItem{Type: of, Min: lists[Min], Max: lists[Max], MaxLimitRequestRatio: lists[MaxRatio]}
				if check(&corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{one}}}) != nil {
					all = append(all, Breach{Range: ref, Container: container, Resource: name, Bound: Bound(bound), Allowed: allowed[name]})
				}
			}
		}
	}
	return all
}
