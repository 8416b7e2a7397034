package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/fit"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// owned is the stored pods of a workload that have not finished.
type owned struct {
	ref      cluster.Ref
	pods     map[string]*unstructured.Unstructured
	complete bool
}

type ownedKey cluster.Ref

// ownPods returns the pods that the object which the user asked about has already.
func ownPods(pass *rules.Pass) owned {
	root := pass.Root()
	if root.Kind == kinds.Pod || root.Operation == rules.Create {
		return owned{}
	}
	return podsOf(pass, root.Object)
}

func podsOf(pass *rules.Pass, workload *unstructured.Unstructured) owned {
	ref := cluster.RefOf(workload)
	return rules.Memo(pass, ownedKey(ref), func() owned {
		all, complete := pass.Cluster.Owned(workload, kinds.Pod)
		own := owned{ref: ref, pods: map[string]*unstructured.Unstructured{}, complete: complete}
		for _, pod := range all {
			if phase := fieldpath.String(pod.Object, "status.phase"); phase != string(corev1.PodSucceeded) && phase != string(corev1.PodFailed) {
				own.pods[pod.GetName()] = pod
			}
		}
		return own
	})
}

func (o owned) absence() absence {
	if len(o.pods) == 0 {
		return absence{}
	}
	return absence{o.ref.String(), func(r *fit.Resident) bool { return r.Namespace == o.ref.Namespace && o.pods[r.Name] != nil }}
}

func (o owned) bound() (n int64) {
	for _, pod := range o.pods {
		if fieldpath.String(pod.Object, "spec.nodeName") != "" {
			n++
		}
	}
	return n
}

// wanted is the number of pods that a workload keeps. A DaemonSet, which does not say, counts for one.
func wanted(pass *rules.Pass) (n int64) {
	for _, set := range pass.PodSets {
		if set.Count == rules.UnknownCount {
			n++
		} else {
			n += set.Count
		}
	}
	return n
}

// demand is whether a new pod is called for.
type demand struct {
	// idle: none will be made. later: it is not scheduled now, so what is busy now says little.
	idle, later bool
	// why is a sentence.
	why string
}

func demandOf(pass *rules.Pass) demand {
	root := pass.Root()
	switch own := ownPods(pass); {
	case pass.Result.Count != nil && *pass.Result.Count == 0:
		return demand{idle: true, why: "No such pod is wanted now."}
	case root != pass && ending(root) != "":
		return demand{idle: true, why: "The " + root.Kind.Kind + " has finished, so it makes no pod."}
	case root.Operation == rules.Stored && suspendedByAuthor(root):
		return demand{idle: true, why: "The " + root.Kind.Kind + " is suspended, so it makes no pod."}
	case own.bound() >= max(wanted(root), 1) && !templatesChanged(root):
		return demand{idle: true, why: "Its pods have their nodes, so this matters only when one is replaced."}
	}
	for each := pass; each != nil; each = each.Parent {
		if queue := each.Result.Queue; queue.Elsewhere() {
			return demand{idle: true, why: "Its pods run on another cluster."}
		} else if queue != nil && queue.State != rules.Starts {
			return demand{later: true, why: "That may change while it waits in its queue."}
		}
		if each.Kind == kinds.CronJob || suspendedByAuthor(each) || (each.Result.Queue == nil && fieldpath.List(each.Result.Before, "spec.schedulingGates") != nil) {
			return demand{later: true, why: "That may change before it starts."}
		}
	}
	return demand{}
}

func suspendedByAuthor(pass *rules.Pass) bool {
	return pass.Result.Queue == nil && (fieldpath.Bool(pass.Object.Object, "spec.suspend") || fieldpath.Bool(pass.Object.Object, "spec.runPolicy.suspend"))
}

// ending returns the condition or status with which a stored job has finished, or "".
func ending(pass *rules.Pass) string {
	stored := pass.Object
	if pass.Old != nil {
		stored = pass.Old
	} else if pass.Operation != rules.Stored {
		return ""
	}
	endings := []string{"Complete", "Completed", "Succeeded", "Failed"}
	if status := fieldpath.String(stored.Object, "status.jobDeploymentStatus"); status == "ValidationFailed" {
		return "Failed"
	} else if slices.Contains(endings, status) {
		return status
	}
	for _, each := range endings {
		if trueCondition(stored, each) != nil {
			return each
		}
	}
	return ""
}

func trueCondition(object *unstructured.Unstructured, conditionType string) any {
	for _, condition := range fieldpath.List(object.Object, "status.conditions") {
		if fieldpath.String(condition, "type") == conditionType && fieldpath.String(condition, "status") == string(corev1.ConditionTrue) {
			return condition
		}
	}
	return nil
}

// templatesChanged reports whether an update replaces a workload's pods, as far as the stored object shows it.
func templatesChanged(root *rules.Pass) bool {
	if root.Old == nil {
		return false
	}
	return !slices.EqualFunc(root.PodSetsOf(root.Old), root.PodSetsOf(root.Object), func(a, b rules.PodSet) bool {
		before, _ := cluster.As[corev1.PodTemplateSpec](&unstructured.Unstructured{Object: a.Template})
		after, _ := cluster.As[corev1.PodTemplateSpec](&unstructured.Unstructured{Object: b.Template})
		switch {
		case root.Cluster.Trimmed():
			return equality.Semantic.DeepDerivative(before, after) && maps.Equal(before.Spec.NodeSelector, after.Spec.NodeSelector) &&
				equality.Semantic.DeepEqual(before.Spec.Affinity, after.Spec.Affinity)
		case root.Object.GetUID() == "":
			// An object that replaces the stored one lacks the server's defaults.
			return equality.Semantic.DeepDerivative(after, before)
		}
		return equality.Semantic.DeepEqual(before, after)
	})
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
