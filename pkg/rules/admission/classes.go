package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var priorityClass = rules.Rule{
	ID:    "placement/priority-class",
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{{Kind: kinds.PriorityClass, Fields: []string{"value", "preemptionPolicy", "globalDefault"}}},
	Doc: "The API server refuses a pod whose PriorityClass does not exist, or whose own priority or preemptionPolicy is not that of its class. " +
		"A pod that names no class gets the cluster's default one.",
	Run: checkPriorityClass,
}

var runtimeClass = rules.Rule{
	ID:    "placement/runtime-class",
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{
		{Kind: kinds.RuntimeClass, Fields: []string{"overhead", "scheduling"}},
		{Kind: kinds.Pod, Fields: []string{"spec.runtimeClassName", "spec.nodeSelector"}},
	},
	Doc: "The API server refuses a pod whose RuntimeClass does not exist, or contradicts its nodeSelector or its overhead.",
	Run: checkRuntimeClass,
}

func checkPriorityClass(pass *rules.Pass) (decisions []rules.Decision) {
	const field = "spec.priorityClassName"
	name, _ := pass.Get(field).(string)
	// In a stored pod that is tried with a change, it was the server that set these.
	statesPriority := (pass.Get("spec.priority") != nil || pass.Get("spec.preemptionPolicy") != nil) && storedRoot(pass) == nil
	if (name == "" && !statesPriority) || !demand.AdmitsAnew(pass) {
		return nil
	}
	ref := cluster.Ref{Kind: kinds.PriorityClass, Name: name}
	class, presence := apiserver.PriorityClassOf(name, pass.Cluster)
	priority, policy, source := int32(0), corev1.PreemptLowerPriority, "a pod without a PriorityClass"
	switch {
	case name == "" && (presence == cluster.Unknown || dumpLacksClasses(pass)):
		pass.Assume("The PriorityClasses are not in view, so a pod's own priority is taken to be that of the default class.")
		return nil
	case presence == cluster.Unknown:
		pass.Assume(fmt.Sprintf("%s %s, and is taken to exist.", ref, pass.Cluster.Missing(ref)))
		return nil
	case presence == cluster.Found:
		priority, policy, source = class.Value, ptr.Deref(class.PreemptionPolicy, policy), "PriorityClass "+class.Name
	case name != "":
		return []rules.Decision{missingClass(pass, field, ref)}
	}
	contradicts := func(field string, own, computed any) {
		if own != computed {
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Deny, Field: "spec." + field, Edits: []rules.Edit{{Field: "spec." + field}},
				Summary: fmt.Sprintf("The pod sets %s to %v, but that of %s is %v.", field, own, source, computed),
				Fix:     fmt.Sprintf("Remove %s from %s, and choose it through priorityClassName.", field, pass.Author()),
			})
		}
	}
	if statesPriority {
		contradicts("priority", ptr.Deref(pass.Pod().Spec.Priority, priority), priority)
		contradicts("preemptionPolicy", ptr.Deref(pass.Pod().Spec.PreemptionPolicy, policy), policy)
	}
	return decisions
}

func dumpLacksClasses(pass *rules.Pass) bool {
	return !pass.Cluster.Live() && !pass.Cluster.Trimmed() && len(pass.Cluster.All(cluster.Query{Kind: kinds.PriorityClass})) == 0
}

func missingClass(pass *rules.Pass, field string, class cluster.Ref) rules.Decision {
	return rules.Decision{
		Outcome: rules.Deny, Cause: rules.MissingObject, RefusedBy: rules.ByClass, Field: field, Edits: []rules.Edit{{Field: field}},
		Summary: fmt.Sprintf("%s %s.", class, pass.Cluster.Missing(class)),
		Fix:     fmt.Sprintf("Correct or remove %s in %s, or have an administrator create the class.", strings.TrimPrefix(field, "spec."), pass.Author()),
	}
}

func checkRuntimeClass(pass *rules.Pass) (decisions []rules.Decision) {
	const field, overheadField = "spec.runtimeClassName", "spec.overhead"
	if (pass.Get(field) == nil && pass.Get(overheadField) == nil) || !demand.AdmitsAnew(pass) {
		return nil
	}
	pod := pass.Pod()
	class, ref, presence := apiserver.RuntimeClassOf(pod, pass.Cluster)
	switch {
	case presence == cluster.Unknown:
		pass.Assume(fmt.Sprintf("%s %s, and is taken to exist and to add nothing to its pods.", ref, pass.Cluster.Missing(ref)))
		return nil
	case presence == cluster.Absent && ref.Name != "":
		return []rules.Decision{missingClass(pass, field, ref)}
	}
	if len(pod.Spec.Overhead) > 0 && storedRoot(pass) == nil && (class == nil || class.Overhead == nil || !equality.Semantic.DeepEqual(class.Overhead.PodFixed, pod.Spec.Overhead)) {
		decisions = append(decisions, rules.Decision{
			Outcome: rules.Deny, Field: overheadField, Edits: []rules.Edit{{Field: overheadField}},
			Summary: "The pod has an overhead that is not that of its RuntimeClass.",
			Fix:     fmt.Sprintf("Remove overhead from %s: the server sets it.", pass.Author()),
		})
	}
	if class == nil || class.Scheduling == nil {
		return decisions
	}
	for _, key := range slices.Sorted(maps.Keys(class.Scheduling.NodeSelector)) {
		own, set := pod.Spec.NodeSelector[key]
		if set && own != class.Scheduling.NodeSelector[key] {
			entry := fieldpath.Key("spec.nodeSelector", key)
			decisions = append(decisions, rules.Decision{
				Outcome: rules.Deny, Field: entry, Edits: []rules.Edit{{Field: entry}},
				Summary: fmt.Sprintf("The nodeSelector has %s=%s, and %s demands %s.", key, own, ref, class.Scheduling.NodeSelector[key]),
				Fix:     fmt.Sprintf("Remove that entry from %s, or use another class.", pass.Author()),
			})
		}
	}
	return decisions
}
