package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

const (
	// manyRestarts is the number from which a container that is ready now is worth a look all the same.
	manyRestarts = 3
	// recently is how long its last restart counts.
	recently = 24 * time.Hour

	killedForMemory = "OOMKilled"
)

// RunsWell reports whether a pod's status shows nothing that is worth a look.
func RunsWell(pod *corev1.Pod) bool {
	ails := func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil || restartsOften(c) }
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && !notReady(pod) &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, ails) && !slices.ContainsFunc(pod.Status.InitContainerStatuses, ails)
}

// notReady is false for a pod that lacks only a container which has done its work.
func notReady(pod *corev1.Pod) bool {
	done := func(c corev1.ContainerStatus) bool {
		return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
	}
	unready := func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
	}
	return slices.ContainsFunc(pod.Status.Conditions, unready) && !slices.ContainsFunc(pod.Status.ContainerStatuses, done)
}

func restartsOften(status corev1.ContainerStatus) bool {
	return status.RestartCount >= manyRestarts || wasKilledForMemory(status)
}

func wasKilledForMemory(status corev1.ContainerStatus) bool {
	ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	return ended != nil && ended.Reason == killedForMemory
}

// restartedRecently takes the node's last heartbeat for the time, so that a snapshot gives the same answer on any day.
func (s *subject) restartedRecently(status corev1.ContainerStatus) bool {
	last, node := status.LastTerminationState.Terminated, s.state.Node(s.pod.Spec.NodeName)
	if last == nil || last.FinishedAt.IsZero() || node == nil {
		return true
	}
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.LastHeartbeatTime.Sub(last.FinishedAt.Time) > recently })
}

// health explains a pod that is Running.
func (s *subject) health() []rules.Decision {
	var worst corev1.ContainerStatus
	for _, status := range containerStatuses(s.pod) {
		counts := notReady(s.pod) || (restartsOften(status) && s.restartedRecently(status))
		if counts && (status.RestartCount > worst.RestartCount || wasKilledForMemory(status)) && !wasKilledForMemory(worst) {
			worst = status
		}
	}
	var signs, gists []string
	if notReady(s.pod) {
		signs, gists = append(signs, "is not ready"), append(gists, "is not ready")
	}
	switch {
	case wasKilledForMemory(worst):
		signs, gists = append(signs, "was killed for memory"), append(gists, "was killed for memory")
	case worst.RestartCount > 0:
		signs, gists = append(signs, "has restarted "+phrase.Count(worst.RestartCount, "time")), append(gists, "restarts")
	}
	if len(signs) == 0 {
		return state("is Running" + s.on())
	}
	probe := events.Probe(s.Cluster, s.Object)
	decision := rules.Decision{
		Rule: unhealthyRule, Outcome: rules.Warn, Headline: "is Running" + s.on() + ", but " + phrase.And(signs), Gist: "is Running, but " + phrase.And(gists),
		Fix: "If it is still loading, wait. Otherwise read its output with kubectl logs, and check the readiness probe of " + s.source().name + ".",
	}
	decision.Summary = "It " + decision.Headline + "."
	if last := worst.LastTerminationState.Terminated; last != nil {
		decision.Summary += fmt.Sprintf(" Container %s last ended with %s.", worst.Name, exit(last))
	}
	if worst.Name != "" {
		decision.Fix = s.restartFix(worst, probe)
	}
	// In a workload's answer, a pod without a node leads anyway.
	if notReady(s.pod) && !wasKilledForMemory(worst) && s.Parent == nil {
		decision.Waits = s.waitForGang("is not ready")
	}
	decision.Summary = strings.TrimSpace(decision.Summary + " " + wordProbe(probe))
	return []rules.Decision{decision}
}

func wordProbe(probe string) string {
	if probe == "" {
		return ""
	}
	return "The kubelet reports: " + probe + "."
}

func (s *subject) restartFix(status corev1.ContainerStatus, probe string) string {
	switch {
	case wasKilledForMemory(status):
		return fmt.Sprintf("Raise the memory limit of container %s in %s, or make it use less.", status.Name, s.source().name)
	case strings.HasPrefix(probe, "Liveness"), strings.HasPrefix(probe, "Startup"):
		return "The kubelet restarts it for that probe. If it only needs longer to load, give it a startupProbe that allows the time in " + s.source().name + "."
	}
	return "Read the container's last output with kubectl logs --previous, and mend the cause in " + s.source().name + "."
}

// stake says what hangs on a stored pod, for a triage.
func (s *subject) stake() *rules.Stake {
	stake := &rules.Stake{Workload: rules.SubjectAt(s.workload()), GPUs: s.gpusOf(s.pod)}
	templates := s.OwnerTemplates()
	if len(templates) == 0 || RunsWell(s.pod) {
		return stake
	}
	// Of several gangs it is not known here which is this pod's.
	if top := templates[len(templates)-1]; top.Minimum > 0 && top.Replicas <= 1 {
		stake.GangGPUs = rules.Memo(s, gangKey{top.Owner}, func() (held int64) {
			for _, peer := range demand.PodsOf(s.Pass, top.Owner).Pods {
				if pod := cluster.Typed[corev1.Pod](s.Cluster, peer); pod != nil && RunsWell(pod) {
					held += s.gpusOf(pod)
				}
			}
			return held
		})
	}
	return stake
}

type gangKey struct{ workload *unstructured.Unstructured }

// gpusOf counts what a pod asks for of any accelerator, also through claims.
func (s *subject) gpusOf(pod *corev1.Pod) (count int64) {
	for _, amount := range fleet.Accelerators(scheduler.AmountsOf(scheduler.Requests(pod))) {
		count += amount.Value
	}
	for _, made := range pod.Status.ResourceClaimStatuses {
		claim, presence := cluster.GetAs[resourcev1.ResourceClaim](s.Cluster, s.Ref(kinds.DeviceClaim, ptr.Deref(made.ResourceClaimName, "")))
		if presence == cluster.Found {
			count += fleet.Claimed(claim)
		}
	}
	return count
}
