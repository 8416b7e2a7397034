package kueue

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var podOrigins = rules.Rule{
	ID: "kueue/pod-origin", Stage: rules.Queue, Kinds: []schema.GroupKind{kinds.Pod},
	Doc: "For a stored pod of a queued job, says which of its node selector and tolerations come from a ResourceFlavor or its Topology, and not from its author.",
	Run: attributeToFlavors,
}

func attributeToFlavors(pass *rules.Pass) []rules.Decision {
	if pass.Operation != rules.Stored || inOwnersGroup(pass) {
		return nil
	}
	owner := heldOwner(pass)
	if owner == nil {
		return nil
	}
	all, _ := workloadsOfObject(pass, owner)
	if len(all) == 0 {
		return nil
	}
	w := all[0]
	set, _ := pass.Label(podSetLabel)
	if templates := pass.OwnerTemplates(); set == "" && len(templates) > 0 {
		set = templates[len(templates)-1].Name
	}
	g := grant{pass: pass, assigned: w.assignmentOf(set), queue: clusterQueueOf(pass, w.Spec.QueueName)}
	g.demand = w.authored(demand{name: set, pod: &corev1.Pod{}, each: map[string]int64{}})
	for resource := range g.assigned {
		g.each[resource] = 0
	}
	// A flavor may have changed since the pod was released.
	additions := slices.DeleteFunc(g.additions(), func(a rules.Addition) bool {
		if a.Part == rules.Toleration {
			return !slices.ContainsFunc(pass.Pod().Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == a.Requirement.Key })
		}
		return pass.Pod().Spec.NodeSelector[a.Requirement.Key] != a.Requirement.Values[0]
	})
	additions = append(additions, g.domain(pass.Pod())...)
	if pass.Result.Additions = append(pass.Result.Additions, additions...); len(additions) == 0 || pass.Parent != nil {
		return nil
	}
	return []rules.Decision{g.describe(additions, false)}
}

// domain returns the selector entries with which Kueue has put a released pod into one domain of a Topology.
func (g grant) domain(released *corev1.Pod) (additions []rules.Addition) {
	for _, name := range g.assigned.flavors() {
		spec := flavorNamed(g.pass, name).Spec
		if spec.TopologyName == "" {
			continue
		}
		ref := cluster.Ref{Kind: topologyKind, Name: spec.TopologyName}
		found, presence := cluster.GetAs[topologyObject](g.pass.Cluster, ref)
		if presence != cluster.Found {
			continue
		}
		for _, level := range found.Spec.Levels {
			key := level.NodeLabel
			value, selected := released.Spec.NodeSelector[key]
			if selected && g.pod.Spec.NodeSelector[key] != value && spec.NodeLabels[key] != value {
				additions = append(additions, rules.Addition{Part: rules.NodeSelector, Requirement: terms.In(key, value), By: ref.String() + ", added by Kueue"})
			}
		}
	}
	return additions
}
