package kueue

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// demand is one pod set as Kueue sees it.
type demand struct {
	name, path string
	// minimum is the fewest pods with which it may start, or 0.
	count, minimum int64
	// pod is the template as it is written, and finished as the API server completes it.
	pod      *corev1.Pod
	finished *apiserver.Finished
	// raw is what one pod takes of a node, and each what it is charged. An amount of zero still names its resource.
	raw, each map[string]int64
	// fault is why its devices cannot be counted.
	fault *answer
}

// demandsOf returns the pod sets of one of an object's Workloads.
func demandsOf(pass *rules.Pass, object *unstructured.Unstructured) (demands []demand) {
	namespace := object.GetNamespace()
	switch kindOf(object) {
	case workloadKind:
		// The Decode stage has checked the subject's types; a stored version is taken as far as it can be read.
		w, _ := cluster.As[workload](object)
		return w.demands(pass)
	case kinds.Pod:
		d := demand{name: workloads.MainSet, count: groupSize(object)}
		return []demand{d.of(pass, podOf(object.Object), namespace)}
	}
	for _, set := range pass.PodSetsOf(object) {
		d := demand{name: set.Name, path: set.Path, count: set.Count}
		switch {
		case set.QueuedCount != nil:
			d.count = *set.QueuedCount
		case pass.KindOf(object).QueuedByReplica:
			d.count = set.Each()
		case kindOf(object) == kinds.Job:
			d.minimum, _ = strconv.ParseInt(object.GetAnnotations()[minParallelismAnnotation], 10, 32)
		}
		d = d.of(pass, podOf(set.Template), namespace)
		if set.Partial {
			d.fault = undecided("the runtime that completes its pods is not in view", pass.HowToSupply())
		}
		demands = append(demands, d)
	}
	return demands
}

func groupSize(pod *unstructured.Unstructured) int64 {
	size, err := strconv.ParseInt(pod.GetAnnotations()[groupSizeAnnotation], 10, 32)
	if err != nil {
		return 1
	}
	return max(size, 1)
}

func podOf(template map[string]any) *corev1.Pod {
	pod, _ := cluster.As[corev1.Pod](&unstructured.Unstructured{Object: map[string]any{"metadata": template["metadata"], "spec": template["spec"]}})
	return pod
}

func (w *workload) demands(pass *rules.Pass) (demands []demand) {
	for i, set := range w.Spec.PodSets {
		d := demand{name: set.name(), path: fieldpath.Index("spec.podSets", i) + ".template", count: w.needed(set), minimum: int64(set.MinCount)}
		demands = append(demands, d.of(pass, &corev1.Pod{ObjectMeta: set.Template.ObjectMeta, Spec: set.Template.Spec}, w.Metadata.Namespace))
	}
	return demands
}

// of completes a demand with what its pods request.
func (d demand) of(pass *rules.Pass, written *corev1.Pod, namespace string) demand {
	written.Namespace = namespace
	d.pod, d.finished, d.raw = written, pass.Finish(written), map[string]int64{}
	addsRequests := func(ref cluster.Ref) bool { return ref.Kind == kinds.LimitRange || ref.Kind == kinds.RuntimeClass }
	if i := slices.IndexFunc(d.finished.Unknown, addsRequests); i >= 0 && !pass.Cluster.Local() && namespace == pass.Object.GetNamespace() {
		pass.Assume(fmt.Sprintf("%s objects are not in view, so quota is counted without what they add to a pod's requests.", d.finished.Unknown[i].Kind.Kind))
	}
	requests := scheduler.Requests(d.finished.Pod)
	for name, quantity := range requests {
		d.raw[string(name)] = units(string(name), quantity)
	}
	d.each = configOf(pass).charged(requests)
	d.fault = chargeDevices(pass, written, d.each)
	if d.minimum > 0 && !partialFeature.on(pass) {
		d.minimum = 0
	}
	return d
}

// charged takes a pod's requests through the configuration's exclusions and transformations.
func (c *configuration) charged(requests corev1.ResourceList) map[string]int64 {
	kept := maps.Clone(requests)
	maps.DeleteFunc(kept, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return slices.ContainsFunc(c.Resources.ExcludePrefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
	})
	each := map[string]int64{}
	for key, quantity := range kept {
		name := string(key)
		var rule transformation
		if i := slices.IndexFunc(c.Resources.Transformations, func(t transformation) bool { return t.Input == name }); i >= 0 {
			rule = c.Resources.Transformations[i]
		}
		if rule.Strategy != "Replace" {
			each[name] = quota.Sum(each[name], units(name, quantity))
		}
		for output, factor := range rule.Outputs {
			factors := []resource.Quantity{quantity, factor}
			if multiplier, requested := kept[corev1.ResourceName(rule.MultiplyBy)]; requested {
				factors = append(factors, multiplier)
			}
			each[output] = quota.Sum(each[output], product(output, factors...))
		}
	}
	return each
}

func (d demand) amount(resource string) int64 {
	if resource == quota.Pods {
		return d.count
	}
	return quota.Product(d.each[resource], d.count)
}

// named returns the resources of a group that the pod set asks for.
func (d demand) named(group resourceGroup) []string {
	return slices.DeleteFunc(slices.Clone(group.CoveredResources), func(name string) bool {
		_, requested := d.each[name]
		return !requested && name != quota.Pods
	})
}

func (d demand) sameAs(other demand) bool {
	return d.name == other.name && d.count == other.count && d.minimum == other.minimum && maps.Equal(d.each, other.each) &&
		maps.Equal(d.pod.Spec.NodeSelector, other.pod.Spec.NodeSelector) && d.pod.Spec.Affinity.String() == other.pod.Spec.Affinity.String() &&
		len(d.pod.Spec.Tolerations) == len(other.pod.Spec.Tolerations) && maps.Equal(d.pod.Annotations, other.pod.Annotations)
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

// uncovered refuses the requests that the queue has no quota for at all.
func uncovered(pass *rules.Pass, q *queue, demands []demand) *answer {
	config := configOf(pass)
	if config.Resources.QuotaCheckStrategy == "IgnoreUndeclared" {
		return nil
	}
	for _, d := range demands {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(d.each)), func(name string) bool { return d.amount(name) == 0 || q.covers(name) })
		if len(names) == 0 {
			continue
		}
		clause := fmt.Sprintf("%s requests %s, which %s does not cover", who(d, demands), phrase.And(names), q.ref())
		if config.presence == cluster.Unknown {
			if !slices.ContainsFunc(names, func(name string) bool { return isGPU(name) || !scheduler.IsExtended(corev1.ResourceName(name)) }) {
				return undecided(clause+", unless Kueue's configuration excludes or transforms that", "Put "+config.ref.String()+" in view. "+pass.HowToSupply())
			}
			pass.Assume("Without Kueue's configuration in view, it is taken to exclude or transform neither GPUs nor Kubernetes' own resources.")
		}
		return never(rules.NoQuota, clause,
			fmt.Sprintf("Ask an administrator to add %s to the queue's coveredResources, or do without %s.",
				phrase.And(names), phrase.Plural(len(names), "that request and its limit", "those requests and their limits")))
	}
	return nil
}

// who names a pod set only where there are several.
func who(d demand, all []demand) string {
	if len(all) == 1 {
		return "it"
	}
	return "its pod set " + d.name
}
