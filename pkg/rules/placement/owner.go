package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/demand"
)

func absenceOf(o demand.Owned) absence {
	if len(o.Pods) == 0 {
		return absence{}
	}
	return absence{o.Ref.String(), func(r *scheduler.Resident) bool { return r.Namespace == o.Ref.Namespace && o.Pods[r.Name] != nil }}
}

func (s *subject) ofDaemonSet() bool { return s.Parent != nil && s.Parent.Kind == kinds.DaemonSet }

// asControllerMakes adds to a derived pod what its controller adds and the filters can see.
func (s *subject) asControllerMakes(written *corev1.Pod) *corev1.Pod {
	if s.Parent == nil {
		return written
	}
	pod := *written
	pod.Labels = map[string]string{}
	// No stored pod has this value, as none has a new template's hash or a new Job's UID.
	const fresh = "not-made-yet"
	switch name := s.Parent.DerivedName(); s.Parent.Kind {
	case kinds.Deployment:
		pod.Labels["pod-template-hash"] = fresh
	case kinds.StatefulSet:
		pod.Labels["controller-revision-hash"] = fresh
	case kinds.Job:
		pod.Labels = map[string]string{"job-name": name, "batch.kubernetes.io/job-name": name, "controller-uid": fresh, "batch.kubernetes.io/controller-uid": fresh}
	case kinds.DaemonSet:
		pod.Spec.Tolerations = slices.Concat(pod.Spec.Tolerations, daemonTolerations(pod.Spec.HostNetwork))
	}
	maps.Copy(pod.Labels, written.Labels)
	return &pod
}

func daemonTolerations(hostNetwork bool) (tolerations []corev1.Toleration) {
	keys := []string{corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable}
	if hostNetwork {
		keys = append(keys, corev1.TaintNodeNetworkUnavailable)
	}
	for _, key := range keys {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	return tolerations
}
