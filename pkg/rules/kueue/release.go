package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const selectorField = "spec.nodeSelector"

// grant is what one pod set is released with.
type grant struct {
	pass *rules.Pass
	demand
	assigned assignment
	// queue may be nil, where only the Workload is in view.
	queue *clusterQueue
}

func flavorNamed(pass *rules.Pass, name string) *flavorObject {
	ref := cluster.Ref{Kind: flavorKind, Name: name}
	flavor, presence := cluster.GetAs[flavorObject](pass.Cluster, ref)
	if presence != cluster.Found {
		pass.Assume(ref.String() + " is not in view, so what it adds to pods is not known.")
		return &flavorObject{}
	}
	return flavor
}

func clusterQueueOf(pass *rules.Pass, localName string) *clusterQueue {
	local, presence := cluster.GetAs[localQueue](pass.Cluster, pass.Ref(localQueueKind, localName))
	if presence != cluster.Found {
		return nil
	}
	q, _ := cluster.GetAs[clusterQueue](pass.Cluster, cluster.Ref{Kind: clusterQueueKind, Name: local.Spec.ClusterQueue})
	return q
}

// authored returns the pod set as it was before Kueue released it.
func (w *workload) authored(d demand) demand {
	for _, set := range w.Spec.PodSets {
		if set.Name == d.name || len(w.Spec.PodSets) == 1 {
			d.pod = &corev1.Pod{Spec: set.Template.Spec}
		}
	}
	return d
}

// releaseAll changes the subject's pods as Kueue will when it admits them.
func releaseAll(pass *rules.Pass, queueName string, demands []demand, result *answer, stored *workload) (decisions []rules.Decision) {
	assigned := result.assigned
	if pass.Kind == kinds.Pod && isSuspended(pass, pass.Object) {
		pass.Result.Released = withoutGates(pass.Object.Object)
	}
	q := clusterQueueOf(pass, queueName)
	for i := range assigned {
		g := grant{pass: pass, demand: demands[i], assigned: assigned[i], queue: q}
		if stored != nil {
			g.demand = stored.authored(g.demand)
		}
		additions := g.additions()
		if pass.Kind == kinds.Pod && pass.Operation == rules.Stored {
			additions = append(additions, g.domain(pass.Pod())...)
		}
		if pass.Kind != kinds.Pod {
			set := &pass.PodSets[i]
			set.Written, set.Template, set.Additions = set.Template, g.release(set.Template, queueName), append(set.Additions, additions...)
			set.Count = cmp.Or(result.Counts[set.Name], set.Count)
		} else if pass.Result.Additions = append(pass.Result.Additions, additions...); pass.Result.Released != nil {
			pass.Result.Released = g.release(pass.Result.Released, queueName)
		}
		if len(additions) > 0 || pass.Operation == rules.Create {
			decisions = append(decisions, g.describe(additions, len(assigned) > 1))
		}
	}
	return decisions
}

func withoutGates(pod map[string]any) map[string]any {
	own := slices.DeleteFunc(slices.Clone(fieldpath.List(pod, gatesField)), func(gate any) bool { return isGate(admissionGate)(gate) || isGate(topologyGate)(gate) })
	if len(own) == 0 {
		return fieldpath.With(pod, gatesField, nil)
	}
	return fieldpath.With(pod, gatesField, own)
}

func tolerationIn(all []corev1.Toleration, wanted corev1.Toleration) bool {
	return slices.ContainsFunc(all, func(t corev1.Toleration) bool { return t.MatchToleration(&wanted) })
}

func (g grant) release(template map[string]any, queueName string) map[string]any {
	var have []corev1.Toleration
	for _, item := range fieldpath.List(template, tolerationsField) {
		text := func(field string) string { return fieldpath.String(item, field) }
		have = append(have, corev1.Toleration{Key: text("key"), Operator: corev1.TolerationOperator(text("operator")), Value: text("value"), Effect: corev1.TaintEffect(text("effect"))})
	}
	for _, name := range g.assigned.flavors() {
		spec := flavorNamed(g.pass, name).Spec
		for key, value := range spec.NodeLabels {
			template = fieldpath.With(template, fieldpath.Key(selectorField, key), value)
		}
		for _, toleration := range spec.Tolerations {
			if written, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&toleration); err == nil && !tolerationIn(have, toleration) {
				have = append(have, toleration)
				template = fieldpath.With(template, tolerationsField, append(slices.Clone(fieldpath.List(template, tolerationsField)), written))
			}
		}
	}
	template = fieldpath.With(template, rules.LabelField(podSetLabel), g.name)
	if g.queue != nil && g.pass.Has(labelsQueues) {
		template = fieldpath.With(template, rules.LabelField(localQueueLabel), queueName)
		template = fieldpath.With(template, rules.LabelField(clusterQueueLabel), g.queue.Metadata.Name)
	}
	return template
}

// additions are what the flavors add beyond what the author wrote.
func (g grant) additions() (additions []rules.Addition) {
	for _, name := range g.assigned.flavors() {
		spec := flavorNamed(g.pass, name).Spec
		origin := rules.Addition{By: "ResourceFlavor " + name + ", added by Kueue"}
		for _, key := range slices.Sorted(maps.Keys(spec.NodeLabels)) {
			if own, set := g.pod.Spec.NodeSelector[key]; !set || own != spec.NodeLabels[key] {
				addition := origin
				addition.Part, addition.Requirement = rules.NodeSelector, terms.In(key, spec.NodeLabels[key])
				addition.Remedies, addition.AdminFix = g.otherFlavors(name), g.adminFix(spec.NodeLabels)
				additions = append(additions, addition)
			}
		}
		for _, toleration := range spec.Tolerations {
			if !tolerationIn(g.pod.Spec.Tolerations, toleration) {
				addition := origin
				addition.Part, addition.Requirement.Key = rules.Toleration, toleration.Key
				additions = append(additions, addition)
			}
		}
	}
	return additions
}

func (g grant) adminFix(nodeLabels map[string]string) string {
	lacking := slices.DeleteFunc(g.selectedKeys(), func(key string) bool { return labels.Set(nodeLabels).Has(key) })
	if len(lacking) == 0 {
		return ""
	}
	return "put " + phrase.And(lacking) + " into the nodeLabels of every flavor, since Kueue ignores keys that a flavor lacks"
}

// otherFlavors are the selectors that rule the chosen flavor out and match one of its siblings.
func (g grant) otherFlavors(chosen string) (remedies []rules.Remedy) {
	if g.queue == nil {
		return nil
	}
	own := flavorNamed(g.pass, chosen).Spec.NodeLabels
	for _, group := range g.queue.Spec.ResourceGroups {
		if named := g.named(group); len(named) == 0 || g.assigned[named[0]] != chosen {
			continue
		}
		for _, listed := range group.Flavors {
			other := flavorNamed(g.pass, listed.Name).Spec
			_, repelled := untolerated(other.NodeTaints, slices.Concat(g.pod.Spec.Tolerations, other.Tolerations))
			if differingKey(own, other.NodeLabels) != "" && !repelled && matchesOn(other.NodeLabels, g.pod, other.NodeLabels) {
				remedies = append(remedies, g.selecting(listed.Name, other.NodeLabels))
			}
		}
	}
	return remedies
}

// selecting asks for all the labels of a flavor, since one alone may match an earlier flavor too.
func (g grant) selecting(flavor string, nodeLabels map[string]string) rules.Remedy {
	selector := map[string]any{}
	for key, value := range g.pod.Spec.NodeSelector {
		selector[key] = value
	}
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(nodeLabels)) {
		if _, written := selector[key]; !written {
			selector[key], entries = nodeLabels[key], append(entries, key+": "+nodeLabels[key])
		}
	}
	return rules.Remedy{
		Action: fmt.Sprintf("ask for flavor %s with the nodeSelector %s in", flavor, phrase.And(entries)),
		Edits:  []rules.Edit{{Field: selectorField, Value: selector}},
	}
}

// differingKey returns the first key that both have, with different values.
func differingKey(a, b map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(a)) {
		if value, shared := b[key]; shared && value != a[key] {
			return key
		}
	}
	return ""
}

func (g grant) describe(additions []rules.Addition, several bool) rules.Decision {
	var parts []string
	for _, addition := range additions {
		if addition.Part == rules.NodeSelector {
			parts = append(parts, "the node selector "+terms.Describe(addition.Requirement))
		} else {
			parts = append(parts, "a toleration of "+cmp.Or(addition.Requirement.Key, "every taint"))
		}
	}
	pods := "the pods"
	if several {
		pods = "the pods of " + g.name
	}
	decision := rules.Decision{Outcome: rules.Changed, Field: fieldpath.Child(g.path, "spec"), Summary: "On admission " + pods + " get only Kueue's own labels."}
	if flavors := g.assigned.flavors(); len(parts) > 0 {
		decision.Summary = fmt.Sprintf("On admission %s get %s, from %s %s.", pods, phrase.And(parts), phrase.Plural(len(flavors), "flavor", "flavors"), phrase.And(flavors))
	}
	if g.pass.Operation == rules.Stored {
		decision.Outcome = rules.Note
	}
	return decision
}
