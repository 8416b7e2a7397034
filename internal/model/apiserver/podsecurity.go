package apiserver

import (
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

// Standard is a level of the Pod Security Standards, as of one release.
type Standard api.LevelVersion

// Restricts is false of the level privileged, which allows everything.
func (s Standard) Restricts() bool { return s.Level != api.LevelPrivileged }

// Standards returns what a namespace's labels enforce, and what they warn of.
func (r Release) Standards(namespaceLabels map[string]string) (enforced, warned Standard) {
	open := api.LevelVersion{Level: api.LevelPrivileged, Version: api.LatestVersion()}
	// A label that does not parse yields the strictest reading, as in the server.
	labelled, _ := api.PolicyToEvaluate(namespaceLabels, api.Policy{Enforce: open, Warn: open, Audit: open})
	own := api.MajorMinorVersion(1, r.Minor)
	for _, level := range []*api.LevelVersion{&labelled.Enforce, &labelled.Warn} {
		if own.Older(level.Version) {
			level.Version = own
		}
	}
	return Standard(labelled.Enforce), Standard(labelled.Warn)
}

// Violation is one check of a standard that a pod fails.
type Violation struct {
	// Check is upstream's id, such as hostPathVolumes. Reason and Detail are the server's own words.
	Check, Reason, Detail string
	// Volume and Container are the first that are at fault, or -1. Containers count as Containers yields them.
	Volume, Container int
}

// Violations holds a finished pod to a standard.
func (s Standard) Violations(pod *corev1.Pod) []Violation {
	all := s.evaluate(&pod.ObjectMeta, &pod.Spec)
	for i := range all {
		violation := &all[i]
		fails := func(volumes []corev1.Volume, containers ...corev1.Container) bool {
			part := pod.Spec
			part.Volumes, part.Containers, part.InitContainers = volumes, containers, nil
			return slices.ContainsFunc(s.evaluate(&pod.ObjectMeta, &part), func(other Violation) bool { return other.Check == violation.Check })
		}
		if fails(nil) {
			continue
		}
		violation.Volume = slices.IndexFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return fails([]corev1.Volume{volume}) })
		violation.Container = slices.IndexFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(container corev1.Container) bool {
			return fails(nil, container)
		})
	}
	return all
}

func (s Standard) evaluate(metadata *metav1.ObjectMeta, spec *corev1.PodSpec) (all []Violation) {
	for _, result := range securityChecks().EvaluatePod(api.LevelVersion(s), metadata, spec) {
		if !result.Allowed {
			check, reason, _ := strings.Cut(result.ForbiddenReason, " ")
			all = append(all, Violation{Check: check, Reason: reason, Detail: result.ForbiddenDetail, Volume: -1, Container: -1})
		}
	}
	return all
}

// securityChecks puts each check's id before its reason, since a result does not say which check gave it.
var securityChecks = sync.OnceValue(func() policy.Evaluator {
	checks := policy.DefaultChecks()
	for _, check := range checks {
		for i, versioned := range check.Versions {
			check.Versions[i].CheckPod = func(metadata *metav1.ObjectMeta, spec *corev1.PodSpec) policy.CheckResult {
				result := versioned.CheckPod(metadata, spec)
				result.ForbiddenReason = string(check.ID) + " " + result.ForbiddenReason
				return result
			}
		}
	}
	evaluator, err := policy.NewEvaluator(checks, nil)
	utilruntime.Must(err)
	return evaluator
})
