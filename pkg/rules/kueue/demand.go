package kueue

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const mainSet = "main"

// demand is one pod set as Kueue sees it.
type demand struct {
	name, path string
	count      int64
	pod        *corev1.Pod
	// each is what one pod requests. An amount of zero still names its resource.
	each map[string]float64
}

// setsOf returns the pod sets that the subject's Workload has.
func setsOf(pass *rules.Pass, object *unstructured.Unstructured) (sets []rules.PodSet) {
	switch pass.Kind {
	case kinds.Pod:
		size, err := strconv.ParseInt(object.GetAnnotations()[groupSizeAnnotation], 10, 32)
		if err != nil {
			size = 1
		}
		return []rules.PodSet{{PodSet: workloads.PodSet{Name: mainSet, Count: size, Template: object.Object}}}
	case workloadKind:
		for i, set := range fieldpath.List(object.Object, "spec.podSets") {
			name := fieldpath.String(set, "name")
			if name == "" {
				name = mainSet
			}
			sets = append(sets, rules.PodSet{PodSet: workloads.PodSet{
				Name: name, Count: fieldpath.IntOr(set, "count", 1),
				Path: fieldpath.Index("spec.podSets", i) + ".template", Template: fieldpath.Map(set, "template"),
			}})
		}
		return sets
	}
	return pass.PodSetsOf(object)
}

func demandsOf(pass *rules.Pass, sets []rules.PodSet) (demands []demand) {
	for _, set := range sets {
		// The Decode stage has checked the subject's types; a stored version is taken as far as it can be read.
		written, _ := cluster.As[corev1.Pod](&unstructured.Unstructured{Object: map[string]any{"metadata": set.Template["metadata"], "spec": set.Template["spec"]}})
		written.Namespace = pass.Object.GetNamespace()
		finished := apiserver.Finish(written, pass.Cluster)
		if len(finished.Unknown) > 0 && !pass.Cluster.Local() {
			pass.Assume(fmt.Sprintf("%s objects are not in view, so quota is counted without what they add to a pod's requests.", finished.Unknown[0].Kind.Kind))
		}
		d := demand{name: set.Name, path: set.Path, count: set.Count, pod: written, each: map[string]float64{}}
		if set.QueuedCount != nil {
			d.count = *set.QueuedCount
		}
		for name, quantity := range scheduler.Requests(finished.Pod) {
			excluded := func(prefix string) bool { return strings.HasPrefix(string(name), prefix) }
			if !slices.ContainsFunc(configOf(pass).Resources.ExcludePrefixes, excluded) {
				d.each[string(name)] = units(string(name), quantity)
			}
		}
		demands = append(demands, d)
	}
	return demands
}

func (d demand) amount(resource string) float64 {
	if resource == string(corev1.ResourcePods) {
		return float64(d.count)
	}
	return d.each[resource] * float64(d.count)
}

// named returns the resources of a group that the pod set asks for, GPUs first.
func (d demand) named(group resourceGroup) (names []string) {
	for _, name := range group.CoveredResources {
		if _, requested := d.each[name]; requested && isGPU(name) {
			names = slices.Insert(names, 0, name)
		} else if requested || name == string(corev1.ResourcePods) {
			names = append(names, name)
		}
	}
	return names
}

func (d demand) sameAs(other demand) bool {
	return d.name == other.name && d.count == other.count && maps.Equal(d.each, other.each) &&
		maps.Equal(d.pod.Spec.NodeSelector, other.pod.Spec.NodeSelector) && d.pod.Spec.Affinity.String() == other.pod.Spec.Affinity.String() &&
		len(d.pod.Spec.Tolerations) == len(other.pod.Spec.Tolerations)
}

// selectedKeys are the node label keys on which the pod requires something.
func (d demand) selectedKeys() []string {
	keys := slices.Collect(maps.Keys(d.pod.Spec.NodeSelector))
	for _, term := range scheduler.RequiredTerms(d.pod) {
		for _, expression := range term.MatchExpressions {
			keys = append(keys, expression.Key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// uncovered refuses a request that the queue has no quota for at all.
func uncovered(pass *rules.Pass, q *queue, demands []demand) *answer {
	config := configOf(pass).Resources
	for _, d := range demands {
		for _, name := range slices.Sorted(maps.Keys(d.each)) {
			for _, transformation := range config.Transformations {
				if transformation.Input == name {
					return undecided("Kueue's configuration transforms "+name+" into other resources, which is not modelled", askKueue)
				}
			}
			covers := func(group resourceGroup) bool { return slices.Contains(group.CoveredResources, name) }
			if d.amount(name) == 0 || slices.ContainsFunc(q.Spec.ResourceGroups, covers) || config.QuotaCheckStrategy == "IgnoreUndeclared" {
				continue
			}
			cause := fmt.Sprintf("%s requests %s, which %s does not cover", who(d, demands), name, q.ref())
			if pass.Cluster.Local() && !configOf(pass).inView && mayBeTransformed(q, d, name) {
				return undecided(cause+", unless Kueue's configuration transforms it", "Add the ConfigMap "+configName+" with -f, or run against the cluster.")
			}
			return never(cause, "Ask an administrator to add "+name+" to the queue's coveredResources, or do without that request and its limit.")
		}
	}
	return nil
}

// mayBeTransformed reports whether the queue covers what looks made from a vendor's resource,
// as nvidia.com/total-gpucores is from nvidia.com/gpucores.
func mayBeTransformed(q *queue, d demand, name string) bool {
	vendor, _, extended := strings.Cut(name, "/")
	return extended && slices.ContainsFunc(q.Spec.ResourceGroups, func(group resourceGroup) bool {
		return slices.ContainsFunc(group.CoveredResources, func(covered string) bool {
			_, requested := d.each[covered]
			return !requested && !isGPU(covered) && strings.HasPrefix(covered, vendor+"/")
		})
	})
}

// who names a pod set only where there are several.
func who(d demand, all []demand) string {
	if len(all) == 1 {
		return "it"
	}
	return "its pod set " + d.name
}
