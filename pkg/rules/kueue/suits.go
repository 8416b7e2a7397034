package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// assignment maps the resources of one pod set to their flavors.
type assignment map[string]string

func (a assignment) flavors() []string { return slices.Compact(slices.Sorted(maps.Values(a))) }

func flavorsOf(assigned []assignment) (names []string) {
	for _, each := range assigned {
		names = append(names, each.flavors()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// unsuited says, as a clause after the flavor's name, why a pod set cannot use it whatever the quota.
func (q *queue) unsuited(pass *rules.Pass, d demand, name string) string {
	if why := q.wrongTopology(pass, d, name); why != "" {
		return why
	}
	spec := q.flavors[name].Spec
	if taint, found := untolerated(spec.NodeTaints, slices.Concat(d.pod.Spec.Tolerations, spec.Tolerations)); found {
		return "has the taint " + taint.ToString() + ", which the pods do not tolerate"
	}
	keys := spec.NodeLabels
	if siblings := q.siblings[name]; len(siblings) > 1 && !pass.Has(matchesOwnKeys) {
		keys = map[string]string{}
		for _, sibling := range siblings {
			maps.Copy(keys, q.flavors[sibling].Spec.NodeLabels)
		}
	}
	if matchesOn(keys, d.pod, spec.NodeLabels) {
		return ""
	}
	return fmt.Sprintf("has %s, which the pods' node selector or affinity rules out", cmp.Or(labels.Set(spec.NodeLabels).String(), "no labels"))
}

// matchesOn holds a pod's requirements on the given keys against a node that has exactly nodeLabels.
func matchesOn(keys map[string]string, pod *corev1.Pod, nodeLabels map[string]string) bool {
	foreign := func(key string) bool {
		_, known := keys[key]
		return !known
	}
	selector := maps.Clone(pod.Spec.NodeSelector)
	maps.DeleteFunc(selector, func(key, _ string) bool { return foreign(key) })
	var kept []corev1.NodeSelectorTerm
	for _, term := range scheduler.RequiredTerms(pod) {
		expressions := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(e corev1.NodeSelectorRequirement) bool { return foreign(e.Key) })
		if len(expressions) == 0 {
			kept = nil
			break
		}
		kept = append(kept, corev1.NodeSelectorTerm{MatchExpressions: expressions})
	}
	reduced := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: selector}}
	if kept != nil {
		reduced.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: kept}}}
	}
	matches, err := nodeaffinity.GetRequiredNodeAffinity(reduced).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: nodeLabels}})
	return matches && err == nil
}

func (q *queue) wrongTopology(pass *rules.Pass, d demand, flavor string) string {
	asks, levels := asksForTopology(d.pod.Annotations) && topologyFeature.on(pass), q.levels[flavor]
	switch {
	case asks && levels == nil:
		return "has no topology, which the pods ask for"
	case !asks && levels != nil && len(q.levels) < len(q.flavors):
		return "is only for pods that ask for a topology"
	case !asks:
		return ""
	}
	request := topologyRequest(d, d.count)
	wanted := []string{request.Level}
	for _, layer := range request.Layers {
		wanted = append(wanted, layer.Level)
	}
	for _, level := range wanted {
		if level != "" && !slices.Contains(levels, level) {
			return "has a topology without the level " + level
		}
	}
	return ""
}
