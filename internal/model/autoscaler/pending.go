package autoscaler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// Backlog is the pods of all namespaces that wait for the autoscaler, the oldest first.
type Backlog []backlogged

type backlogged struct {
	namespace, name string
	// like is the first of a run of pods with the same constraints.
	like *scheduler.Pod
}

// Backlog reads the pending pods.
func (c *Cluster) Backlog() (backlog Backlog) {
	var pods []*scheduler.Pod
	c.view.EachPod(func(pod *corev1.Pod) {
		if Counts(pod) {
			pods = append(pods, &scheduler.Pod{Pod: pod.DeepCopy(), Stored: true})
		}
	})
	slices.SortStableFunc(pods, func(a, b *scheduler.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var like *scheduler.Pod
	for _, pod := range pods {
		if like == nil || !c.state.Alike(like, pod) {
			like = pod
		}
		backlog = append(backlog, backlogged{pod.Namespace, pod.Name, like})
	}
	return backlog
}

// Others returns the pods that are not a workload's own. With older, those are only the ones before its first.
func (b Backlog) Others(isOwn func(namespace, name string) bool, older bool) (others []scheduler.Waiting) {
	for _, pod := range b {
		switch own, last := isOwn(pod.namespace, pod.name), len(others)-1; {
		case own && older:
			return others
		case own:
		case last >= 0 && others[last].Pod == pod.like:
			others[last].Count++
		default:
			others = append(others, scheduler.Waiting{Pod: pod.like, Count: 1})
		}
	}
	return others
}

// Counts reports whether the scheduler has left a stored pod to the autoscaler.
func Counts(pod *corev1.Pod) bool {
	if pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" || pod.DeletionTimestamp != nil || scheduler.Over(pod) {
		return false
	}
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
	})
}
