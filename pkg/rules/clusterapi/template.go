package clusterapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

const acceleratorKey = "cluster-api/accelerator"

func (w *worker) capacity(pass *rules.Pass) nodegroup.Capacity {
	capacity := nodegroup.CapacityOf(w.annotations, w.infrastructure, pass.Management)
	// A provider may fill in the status only of the copy that a topology makes of its class's template.
	if w.isEntry() {
		if group := madeFrom(pass, w); group != nil {
			return nodegroup.CapacityOf(w.annotations, nodegroup.Of(group).Infrastructure(), pass.Management)
		}
		capacity.Unseen = capacity.Unseen || w.classUnseen()
	}
	return capacity
}

var scaleFromZero = rules.Rule{
	ID: "cluster-api/scale-from-zero", Stage: rules.Validate, Kinds: withWorkers, Run: eachWorker(checkScaleFromZero),
	Doc: "A group may reach 0 machines, but the autoscaler cannot imagine its nodes, so it never comes back. " +
		"It needs cpu and memory, from the capacity annotations or from status.capacity of the machine template.",
}

func checkScaleFromZero(pass *rules.Pass, w *worker) []rules.Decision {
	if bounds := nodegroup.BoundsOf(w.annotations); !bounds.Autoscaled() || (bounds.Min > 0 && (w.replicas == nil || *w.replicas > 0)) {
		return nil
	}
	capacity := w.capacity(pass)
	switch {
	case capacity.Stuck() == "":
		return nil
	case capacity.Unseen && capacity.Unparsed == "":
		return []rules.Decision{decide(rules.Note, w.field(nodegroup.MinKey), "",
			"Worker group %s comes back from 0 machines only if its machine template reports cpu and memory, which was not checked.", w.name)}
	}
	decision := decide(rules.Warn, w.field(nodegroup.MinKey), capacity.StuckFix()+", or keep at least one machine.",
		"Worker group %s never comes back from 0 machines: %s.", w.name, capacity.Stuck())
	if !w.isEntry() {
		decision.Headline = "cannot scale up from 0 machines: " + capacity.Stuck()
	}
	return []rules.Decision{decision}
}

var gpuCapacity = rules.Rule{
	ID: "cluster-api/gpu-capacity", Stage: rules.Validate, Kinds: withWorkers, Run: eachWorker(checkGPUCapacity),
	Doc: "The capacity annotations mention GPUs, but the node that the autoscaler builds from them has none. " +
		"It takes both gpu-count and gpu-type, and the type is a resource name such as nvidia.com/gpu, not a model.",
}

func checkGPUCapacity(pass *rules.Pass, w *worker) []rules.Decision {
	if w.annotations[nodegroup.GPUCountKey]+w.annotations[nodegroup.GPUTypeKey] == "" {
		return nil
	}
	capacity := w.capacity(pass)
	fault, key, value := capacity.GPUFault()
	if fault == "" {
		return nil
	}
	decision := decide(rules.Warn, w.field(key), fmt.Sprintf("Set the annotation %s: %s.", key, value), "At 0 machines, worker group %s does not grow for GPU pods: %s.", w.name, fault)
	if capacity.Unseen {
		decision.Summary += " Its machine template, which was not checked, may make up for that."
	} else if !w.isEntry() {
		decision.Headline = "does not grow from 0 machines for GPU pods: " + fault
	}
	return []rules.Decision{decision}
}

// onAutoscaled runs a check on a node group and its imagined node.
func onAutoscaled(check func(nodegroup.Group, nodegroup.Template) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) []rules.Decision {
		if group := nodegroup.Of(pass.Object); !group.InDeployment() && nodegroup.BoundsOf(group.Annotations).Autoscaled() {
			return check(group, group.Template(pass))
		}
		return nil
	}
}

var templateGap = rules.Rule{
	ID: "cluster-api/template-node-gap", Stage: rules.Validate, Kinds: nodegroup.Kinds, Run: onAutoscaled(checkGaps),
	Doc: "A group may reach 0 machines, and its real nodes have labels or taints that the capacity annotations do not repeat. " +
		"The gap hides until the autoscaler restarts with the group at 0. Pods that select such a label then start no node, " +
		"and pods that do not tolerate such a taint start nodes that they cannot use.",
}

// selectable reports whether pods commonly select a label of a real node.
func selectable(key string) bool {
	return key == "nvidia.com/gpu.product" || key == corev1.LabelTopologyZone || key == corev1.LabelInstanceTypeStable || reachesNodes(key)
}

// reachesNodes reports whether Cluster API copies a label from a machine to its node.
func reachesNodes(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return domain == "node-role.kubernetes.io" || strings.HasSuffix("."+domain, ".node-restriction.kubernetes.io") || strings.HasSuffix("."+domain, ".node.cluster.x-k8s.io")
}

func checkGaps(group nodegroup.Group, template nodegroup.Template) (decisions []rules.Decision) {
	if template.Built == nil || nodegroup.BoundsOf(group.Annotations).Min > 0 {
		return nil
	}
	actual := map[string]string{}
	maps.Copy(actual, fieldpath.Strings(group.Object, "spec.template.metadata.labels"))
	maps.DeleteFunc(actual, func(key, _ string) bool { return !reachesNodes(key) })
	maps.Copy(actual, template.Node.Labels)
	var labels, taints []string
	for _, key := range slices.Sorted(maps.Keys(actual)) {
		if selectable(key) && !strings.Contains(","+group.Annotations[nodegroup.LabelsKey], ","+key+"=") {
			labels = append(labels, key+"="+actual[key])
		}
	}
	for _, taint := range template.Node.Spec.Taints {
		if !slices.ContainsFunc(template.Built.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			taints = append(taints, taint.ToString())
		}
	}
	gap := func(key string, missing []string, effect string) {
		if len(missing) > 0 {
			decisions = append(decisions, decide(rules.Warn, rules.AnnotationField(key), fmt.Sprintf("Add %s to the annotation %s on %s.", strings.Join(missing, ","), key, group.Home()),
				"At 0 machines the autoscaler imagines the nodes of %s without %s, so %s.", group.GetName(), strings.Join(missing, ", "), effect))
		}
	}
	gap(nodegroup.LabelsKey, labels, "a pod that selects by that starts no node")
	gap(nodegroup.TaintsKey, taints, "it starts nodes for pods that cannot run there")
	return decisions
}

var acceleratorLabel = rules.Rule{
	ID: "cluster-api/accelerator-label", Stage: rules.Validate, Kinds: nodegroup.Kinds,
	Doc: "An autoscaled group's GPU nodes lack the label " + acceleratorKey + ". A fresh node then counts as ready before its device plugin reports, " +
		"so a second node may be started for the same pod.",
	Run: onAutoscaled(func(group nodegroup.Group, template nodegroup.Template) []rules.Decision {
		for _, node := range template.Members {
			if _, labelled := node.Labels[acceleratorKey]; !labelled && !node.Status.Allocatable.Name(nodegroup.GPU, "").IsZero() {
				return []rules.Decision{decide(rules.Warn, "spec.template", "Have the kubelet set that label, in the group's bootstrap configuration.",
					"The GPU nodes of %s, such as %s, lack the label %s, so the autoscaler may start two nodes for one pod.", group.GetName(), node.Name, acceleratorKey)}
			}
		}
		return nil
	}),
}

var templateNode = rules.Rule{
	ID: "cluster-api/template-node", Stage: rules.Scale, Kinds: nodegroup.Kinds,
	Doc: "Shows the node on which the autoscaler tries pending pods for a group. It is a copy of a healthy node of the group, " +
		"or else built from the capacity annotations and the machine template. A running autoscaler may still remember a copy of a node that is gone.",
	Run: onAutoscaled(func(group nodegroup.Group, template nodegroup.Template) []rules.Decision {
		if template.Node == nil {
			return nil
		}
		decision := decide(rules.Note, "", "", "The autoscaler tries pending pods on this node, %s.", template.Origin())
		if _, paused := group.Annotations[nodegroup.PausedKey]; paused {
			decision.Summary = fmt.Sprintf("Once the group is no longer paused, the autoscaler tries pending pods on this node, %s.", template.Origin())
		}
		if template.CopyOf == "" && group.Replicas > 0 {
			decision.Summary += " While the group has a healthy node, it takes a copy of that instead."
		}
		decision.Because = template.Evidence()
		return []rules.Decision{decision}
	}),
}
