package placement

import (
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// runningInit returns the name of the init container that the rest of a pod waits for, or "".
// A snapshot keeps the other two states only.
func runningInit(pod *corev1.Pod) string {
	for _, status := range pod.Status.InitContainerStatuses {
		isSidecar := func(c corev1.Container) bool { return c.Name == status.Name && c.RestartPolicy != nil }
		if status.State.Waiting == nil && status.State.Terminated == nil && !slices.ContainsFunc(pod.Spec.InitContainers, isSidecar) {
			return status.Name
		}
	}
	return ""
}

// initializing explains a pod whose init container runs. Its sandbox and its volumes are there, whatever older events say.
func (s *subject) initializing(container string) []rules.Decision {
	decisions := state("is starting" + s.on() + ": its init container " + container + " has not ended")
	decision := &decisions[0]
	decision.Rule = notStartedRule
	decision.Gist = "is starting: its init container " + container + " has not ended"
	decision.Fix = "If that lasts, read what it waits for with kubectl logs -c " + container + "."
	if awaited := s.awaitedBy(container); len(awaited) > 0 {
		decision.Waits = &rules.Wait{For: awaited, Adopts: true, Opening: "waits in " + container + ", because"}
	}
	return decisions
}

// awaitedBy knows the init containers with which operators make one pod wait for another.
func (s *subject) awaitedBy(container string) []cluster.Ref {
	switch container {
	case "wait-gcs-ready":
		return s.siblingsWith("ray.io/node-type", "head")
	case "init-pytorch":
		return s.siblingsWith("training.kubeflow.org/replica-type", "master")
	case "driver-validation", "toolkit-validation":
		if node := s.state.Node(s.pod.Spec.NodeName); node != nil {
			return demand.GPUDaemonPods(s.Pass, node)
		}
	}
	return nil
}

// siblingsWith names the pods of the same owner that have a label.
func (s *subject) siblingsWith(key, value string) []cluster.Ref {
	owner, owned := cluster.OwnerOf(s.Object)
	// In a workload's answer, those speak for themselves.
	if !owned || s.Parent != nil {
		return nil
	}
	type label struct{ namespace, key, value string }
	index := func() map[cluster.Ref][]cluster.Ref {
		byOwner := map[cluster.Ref][]cluster.Ref{}
		for _, pod := range s.Cluster.All(cluster.Query{Kind: kinds.Pod, Namespace: s.pod.Namespace}) {
			if its, _ := cluster.OwnerOf(pod); pod.GetLabels()[key] == value {
				byOwner[its] = append(byOwner[its], cluster.RefOf(pod))
			}
		}
		return byOwner
	}
	return cluster.Optional(s.Cluster, func() []cluster.Ref { return rules.Memo(s, label{s.pod.Namespace, key, value}, index)[owner] })
}

var (
	lacksGroundwork = regexp.MustCompile(`no runtime for "nvidia.*" is configured|failed to find runtime handler nvidia|nvidia-container-cli: initialization|unresolvable CDI devices`)
	lacksDRADriver  = regexp.MustCompile(`gpu\.\S+ (not found in the list of registered DRA plugins|is not registered)`)
)

// waitForStack names the pods that bring what a message of the kubelet misses on the node.
func (s *subject) waitForStack(message string) *rules.Wait {
	wait := &rules.Wait{Opening: "cannot start" + s.on() + ", because"}
	switch node := s.state.Node(s.pod.Spec.NodeName); {
	case lacksGroundwork.MatchString(message):
		wait.For = demand.GroundworkPods(s.Pass, s.pod.Spec.NodeName)
	case lacksDRADriver.MatchString(message) && node != nil && s.hasDRADriver():
		wait.For = demand.GPUDaemonPods(s.Pass, node)
	default:
		return nil
	}
	return wait
}

// waitForGang names the pods without a node that this one works only together with, as an MPI launcher does with its workers.
func (s *subject) waitForGang(symptom string) *rules.Wait {
	templates := s.OwnerTemplates()
	if len(templates) == 0 {
		return nil
	}
	top := templates[len(templates)-1]
	if top.Minimum == 0 || top.Replicas > 1 {
		return nil
	}
	type key struct{ workload *unstructured.Unstructured }
	unplaced := rules.Memo(s, key{top.Owner}, func() (refs []cluster.Ref) {
		pods := demand.PodsOf(s.Pass, top.Owner).Pods
		for _, name := range slices.Sorted(maps.Keys(pods)) {
			if fieldpath.String(pods[name].Object, "spec.nodeName") == "" {
				refs = append(refs, cluster.RefOf(pods[name]))
			}
		}
		return refs
	})
	return &rules.Wait{For: unplaced, Opening: symptom + " while its peer", Besides: "If that does not cure " + s.pod.Name + ", read its output with kubectl logs."}
}
