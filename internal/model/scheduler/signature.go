package scheduler

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

// Signature is equal for pods with the same constraints. It leaves out what differs
// between the pods of one template, such as names and labels that no term selects.
func (f *Fleet) Signature(query Query) string {
	pod, spec := query.Pod, &query.Pod.Spec
	parts := []any{pod.Namespace, spec.NodeName, spec.NodeSelector, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints, hostPorts(pod), Requests(pod)}
	for i := range spec.Containers {
		parts = append(parts, spec.Containers[i].Resources.Requests)
	}
	for i := range spec.Volumes {
		if volume := &spec.Volumes[i]; volume.PersistentVolumeClaim != nil {
			parts = append(parts, i, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			parts = append(parts, i, query.Stored, ephemeral.VolumeClaimName(pod, volume), volume.Ephemeral)
		}
	}
	parts = append(parts, f.allocations(pod), f.missingClaims(query))
	for _, term := range slices.Concat(terms.PodAffinity(pod), terms.PodAntiAffinity(pod)) {
		parts = append(parts, selectorOf(term.LabelSelector).Matches(labels.Set(pod.Labels)))
	}
	for _, spread := range spec.TopologySpreadConstraints {
		parts = append(parts, selectorOf(spread.LabelSelector).Matches(labels.Set(pod.Labels)))
	}
	for i, others := range f.loaded().repellers {
		if others.pods.Matches(labels.Set(pod.Labels)) {
			parts = append(parts, i)
		}
	}
	encoded, _ := json.Marshal(parts) // API types always encode.
	return string(encoded)
}

// NodeLocal reports whether a pod on one node makes no difference to any other node.
func (c *Check) NodeLocal() bool {
	return !slices.ContainsFunc(c.Constraints, func(k *Constraint) bool {
		return k.Kind >= Spread || (k.Kind == Volume && k.blockers != nil)
	})
}

// FitsWithout reports whether a node fits once some of its pods are gone. The check must be NodeLocal.
func (c *Check) FitsWithout(node *Node, gone func(*Resident) bool) bool {
	defer func(before func(*Resident) bool) { c.Gone = before }(c.Gone)
	c.Gone = gone
	return len(c.On(node)) == 0
}
