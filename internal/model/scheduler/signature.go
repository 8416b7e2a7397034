package scheduler

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

// signature is equal for pods with the same constraints. It leaves out what differs between
// the pods of one template, such as names, and labels that no term selects.
type signature struct {
	// core is the same for all pods that a controller makes of one template. The other parts may not be.
	core, selector, volumes, peers string
}

func (s *State) signature(pod *Pod) signature {
	s.AllPods()
	return signature{encode(s.coreParts(pod)), encode(pod.Spec.NodeSelector), encode(volumeParts(pod)), encode(s.peerParts(pod))}
}

func encode(value any) string {
	encoded, _ := json.Marshal(value) // API types always encode.
	return string(encoded)
}

func (s *State) coreParts(pod *Pod) []any {
	spec := &pod.Spec
	parts := []any{pod.Namespace, spec.NodeName, RequiredTerms(pod.Pod), spec.Tolerations, spec.Priority, spec.PreemptionPolicy, hostPorts(pod.Pod), Requests(pod.Pod)}
	for i := range spec.Containers {
		parts = append(parts, spec.Containers[i].Resources.Requests)
	}
	for _, claim := range s.deviceClaims(pod) {
		parts = append(parts, claim.identity())
	}
	// A nominee does not yield to itself.
	if pod.Status.NominatedNodeName != "" {
		parts = append(parts, pod.Name)
	}
	return parts
}

func volumeParts(pod *Pod) (parts []any) {
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		if volume.PersistentVolumeClaim != nil {
			parts = append(parts, i, volume.PersistentVolumeClaim.ClaimName, pod.NewClaims[volume.Name])
		} else if volume.Ephemeral != nil {
			parts = append(parts, i, pod.Stored, ephemeral.VolumeClaimName(pod.Pod, volume), volume.Ephemeral)
		}
	}
	return parts
}

func (s *State) peerParts(pod *Pod) []any {
	own := labels.Set(pod.Labels)
	parts := []any{pod.anonymous, pod.Daemon, terms.PodAffinity(pod.Pod), terms.PodAntiAffinity(pod.Pod), pod.Spec.TopologySpreadConstraints}
	for _, selector := range selectorsOf(pod.Pod) {
		parts = append(parts, selectorOf(selector).Matches(own))
	}
	for i, others := range s.residents.repellers {
		if others.term.Selector.Matches(own) {
			parts = append(parts, i)
		}
	}
	return parts
}

// selectorsOf returns the selectors by which a pod requires something of other pods.
func selectorsOf(pod *corev1.Pod) (all []*metav1.LabelSelector) {
	for _, term := range slices.Concat(terms.PodAffinity(pod), terms.PodAntiAffinity(pod)) {
		all = append(all, term.LabelSelector)
	}
	for _, spread := range hardSpreads(pod) {
		all = append(all, spread.LabelSelector)
	}
	return all
}
