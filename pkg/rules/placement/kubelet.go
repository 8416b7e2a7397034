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
	pod := s.pod
	if preempted := s.preempted(); preempted != nil {
		return preempted
	}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return state("has finished" + s.on())
	case pod.Status.Phase == corev1.PodFailed:
		return s.failed()
	case s.nodeIsDown():
		return s.onDeadNode()
	case pod.DeletionTimestamp != nil:
		return s.terminating()
	}
	for _, status := range containerStatuses(pod) {
		if waiting := status.State.Waiting; waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason) {
			return s.containerWaits(status)
		}
	}
	if pod.Status.Phase == corev1.PodRunning {
		return s.health()
	}
	if container := runningInit(pod); container != "" {
		return s.initializing(container)
	}
	event := events.Latest(s.Cluster, s.Object, events.OfKubelet...)
	if held := s.heldVolume(event); held != nil {
		return held
	}
	if event.Message != "" {
		fix := cmp.Or(s.fixFor(event.Message), "Mend what the message names; the kubelet tries again by itself.")
		decisions := s.notStarted("the kubelet reports "+events.Brief(event.Message), "", fix)
		decisions[0].Summary = "The kubelet reports " + event.Message + "."
		decisions[0].Waits = s.waitForStack(event.Message)
		return decisions
	}
	if len(s.state.Nodes) > 0 && s.state.AllNodes && s.state.Node(pod.Spec.NodeName) == nil {
		return s.notStarted("its node "+s.Cluster.Missing(cluster.Ref{Kind: kinds.Node, Name: pod.Spec.NodeName}), "",
			"If "+s.source().name+" sets nodeName, correct or remove it. Kubernetes deletes a pod whose node does not exist.")
	}
	return state("is starting" + s.on())
}

func (s *subject) terminating() []rules.Decision {
	message := events.Latest(s.Cluster, s.Object, events.FailedKill).Message
	if message == "" {
		return state("is terminating" + s.on())
	}
	return []rules.Decision{{
		Rule: unhealthyRule, Outcome: rules.Warn, Headline: "is stuck terminating" + s.on() + ": the kubelet cannot stop it",
		Gist: "is stuck terminating", Summary: "The kubelet reports " + message + ".",
		Fix: "An administrator has to look at the container runtime of " + s.pod.Spec.NodeName + "; a process that hangs in the GPU driver takes a reboot. " +
			"Forcing the pod's deletion does not free its GPUs.",
	}}
}

func (s *subject) on() string {
	if s.pod.Spec.NodeName == "" {
		return ""
	}
	return " on " + s.pod.Spec.NodeName
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func (s *subject) notStarted(reason, detail, fix string) []rules.Decision {
	return []rules.Decision{{
		Rule: notStartedRule, Outcome: rules.Block, Cause: rules.NotStarted, Headline: "is placed" + s.on() + " but does not run: " + reason,
		Gist: "does not run: " + reason, Summary: strings.TrimSpace(phrase.Capital(reason) + ". " + detail), Fix: fix,
	}}
}

func (s *subject) containerWaits(status corev1.ContainerStatus) []rules.Decision {
	waiting, last := status.State.Waiting, status.LastTerminationState.Terminated
	reason, detail := fmt.Sprintf("container %s is in %s", status.Name, waiting.Reason), ""
	if last != nil {
		if fault := startFault(last.Reason, last.Message); fault != "" {
			decisions := s.notStarted(fmt.Sprintf("container %s cannot start: %s", status.Name, fault), "", s.fixFor(fault))
			decisions[0].Waits = s.waitForStack(fault)
			return decisions
		}
		reason += ", after " + exit(last)
	}
	if waiting.Message != "" {
		detail = "The kubelet says: " + events.Excerpt(waiting.Message) + "."
	}
	fix := cmp.Or(s.fixFor(waiting.Message), "Mend what the kubelet names; it tries again by itself.")
	var wait *rules.Wait
	switch {
	case waiting.Reason == "CreateContainerConfigError" && waiting.Message != "":
		reason, detail = fmt.Sprintf("container %s is in %s: %s", status.Name, waiting.Reason, events.Brief(events.Excerpt(waiting.Message))), ""
	case strings.Contains(waiting.Reason, "Image"):
		fault := events.PullFault(s.Cluster, s.Object, waiting.Message)
		reason, fix = strings.TrimSuffix(reason+": "+fault, ": "), s.pullFix(fault)
	case waiting.Reason == "CrashLoopBackOff":
		probe := events.Probe(s.Cluster, s.Object)
		detail, fix = strings.TrimSpace(detail+" "+wordProbe(probe)), s.restartFix(status, probe)
		if !wasKilledForMemory(status) {
			wait = s.waitForGang("crashes")
		}
	}
	decisions := s.notStarted(reason, detail, fix)
	decisions[0].Waits = wait
	return decisions
}

// onDeadNode explains a pod whose kubelet is gone, so that nothing confirms its end.
func (s *subject) onDeadNode() []rules.Decision {
	node := cluster.Ref{Kind: kinds.Node, Name: s.pod.Spec.NodeName}
	decisions := s.notStarted("its node is not ready", "", "An administrator has to mend or remove "+node.Name+".")
	decision := &decisions[0]
	decision.Waits = &rules.Wait{For: []cluster.Ref{node}, Opening: "does not run, because"}
	owner, owned := cluster.OwnerOf(s.Object)
	switch {
	case s.pod.DeletionTimestamp != nil:
		decision.Headline, decision.Waits.Opening = "is stuck terminating"+s.on()+": its node is not ready", "is stuck terminating, because"
		decision.Summary = "It is being deleted, and only its kubelet can confirm its end."
		if owner.Kind == kinds.StatefulSet {
			decision.Summary += " A StatefulSet makes no new " + s.pod.Name + " while the old one exists."
		}
		decision.Waits.Besides = "Once the machine is known to be off, force the pod's deletion, delete the Node, or give it the taint node.kubernetes.io/out-of-service."
	case owned && owner.Kind != kinds.DaemonSet:
		decision.Summary += " Kubernetes evicts the pod once its toleration of that runs out, by default after five minutes."
	}
	decision.Fix = strings.TrimSpace(decision.Fix + " " + decision.Waits.Besides)
	return decisions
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

func (s *subject) failed() []rules.Decision {
	reason := strings.Trim(s.pod.Status.Reason+": "+events.Excerpt(s.pod.Status.Message), ": ")
	for _, status := range containerStatuses(s.pod) {
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			reason = cmp.Or(reason, strings.TrimSuffix("container "+status.Name+" ended with "+exit(ended)+": "+startFault(ended.Reason, ended.Message), ": "))
		}
	}
	decisions := state(strings.TrimSuffix("has failed"+s.on()+": "+reason, ": "))
	decisions[0].Gist = strings.TrimSuffix("has failed: "+reason, ": ")
	// A workload replaces such a pod, and speaks for itself if it gives up.
	if s.Parent == nil {
		decisions[0].Rule, decisions[0].Outcome = notStartedRule, rules.Warn
		decisions[0].Cause = rules.NotStarted
		decisions[0].Fix = cmp.Or(s.fixFor(reason), s.failedFix()) + " This pod will not start again."
	}
	return decisions
}

func (s *subject) failedFix() string {
	if s.pod.Status.Reason == "" {
		return "Read its output with kubectl logs, and mend the cause in " + s.source().name + "."
	}
	return "Mend that cause in " + s.source().name + "."
}
