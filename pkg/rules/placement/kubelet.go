package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

// kubeletState explains a stored pod that has a node, or has finished.
func (s *subject) kubeletState() []rules.Decision {
	pod, on := s.pod, ""
	if pod.Spec.NodeName != "" {
		on = " on " + pod.Spec.NodeName
	}
	blocked := func(reason, detail, fix string) []rules.Decision {
		return []rules.Decision{{
			Rule: notStartedRule, Outcome: rules.Block, Cause: rules.NotStarted, Headline: "is placed" + on + " but does not run: " + reason,
			Summary: strings.TrimSpace(phrase.Capital(reason) + ". " + detail), Fix: fix,
		}}
	}
	if preempted := s.preempted(); preempted != nil {
		return preempted
	}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return state("has finished" + on)
	case pod.Status.Phase == corev1.PodFailed:
		return s.failed(on)
	case s.nodeIsDown():
		return blocked("its node is not ready", "", "An administrator has to mend or remove "+pod.Spec.NodeName+". A controller replaces the pod once it is evicted.")
	case pod.DeletionTimestamp != nil:
		return state("is terminating" + on)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			reason := fmt.Sprintf("container %s is in %s", status.Name, waiting.Reason)
			if last := status.LastTerminationState.Terminated; last != nil {
				reason += ", after " + exit(last)
			}
			detail := ""
			if waiting.Message != "" {
				detail = "The kubelet says: " + events.Excerpt(waiting.Message) + "."
			}
			return blocked(reason, detail, s.waitingFix(waiting.Reason))
		}
	}
	if pod.Status.Phase == corev1.PodRunning {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
		}) {
			return state("is Running" + on + ", but is not ready")
		}
		return state("is Running" + on)
	}
	event := events.Latest(s.Cluster, s.Object, events.OfKubelet...)
	if held := s.heldVolume(event); held != nil {
		return held
	}
	if event.Message != "" {
		return blocked("the kubelet reports "+event.Message, "", "Mend what the message names; the kubelet tries again by itself.")
	}
	if len(s.state.Nodes) > 0 && s.state.AllNodes && s.state.Node(pod.Spec.NodeName) == nil {
		return blocked("its node "+s.Cluster.Missing(cluster.Ref{Kind: kinds.Node, Name: pod.Spec.NodeName}), "",
			"If "+s.source().name+" sets nodeName, correct or remove it. Kubernetes deletes a pod whose node does not exist.")
	}
	return state("is starting" + on)
}

func (s *subject) nodeIsDown() bool {
	node := s.state.Node(s.pod.Spec.NodeName)
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeUnreachable || (t.Key == corev1.TaintNodeNotReady && s.pod.Status.Phase != corev1.PodRunning)
	})
}

func exit(ended *corev1.ContainerStateTerminated) string {
	if ended.Reason == "" || ended.Reason == "Error" {
		return fmt.Sprintf("exit code %d", ended.ExitCode)
	}
	return fmt.Sprintf("%s (exit code %d)", ended.Reason, ended.ExitCode)
}

func (s *subject) waitingFix(reason string) string {
	switch {
	case strings.Contains(reason, "Image"):
		return "Correct the image or its pull secret in " + s.source().name + "."
	case reason == "CrashLoopBackOff":
		return "Read the container's last output with kubectl logs --previous, and mend the cause in " + s.source().name + "."
	}
	return "Mend what the kubelet names; it tries again by itself."
}

func (s *subject) failed(on string) []rules.Decision {
	reason := strings.Trim(s.pod.Status.Reason+": "+events.Excerpt(s.pod.Status.Message), ": ")
	for _, status := range slices.Concat(s.pod.Status.InitContainerStatuses, s.pod.Status.ContainerStatuses) {
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			reason = cmp.Or(reason, "container "+status.Name+" ended with "+exit(ended))
		}
	}
	decisions := state(strings.TrimSuffix("has failed"+on+": "+reason, ": "))
	// A workload replaces such a pod, and speaks for itself if it gives up.
	if s.Parent == nil {
		decisions[0].Rule, decisions[0].Outcome = notStartedRule, rules.Warn
		decisions[0].Fix = "Mend that cause in " + s.source().name + "; this pod will not start again."
	}
	return decisions
}
