package clusterapi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
)

func (w *worker) capacity(pass *rules.Pass) autoscaler.Capacity {
	capacity := autoscaler.CapacityOf(w.annotations, w.infrastructure, pass.Management)
	// A provider may fill in the status only of the copy that a topology makes of its class's template.
	if w.isEntry() {
		if group := madeFrom(pass, w); group != nil {
			return autoscaler.CapacityOf(w.annotations, autoscaler.GroupOf(group).Infrastructure(), pass.Management)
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
	if bounds := autoscaler.BoundsOf(w.annotations); !bounds.Autoscaled() || (bounds.Min > 0 && (w.replicas == nil || *w.replicas > 0)) {
		return nil
	}
	capacity := w.capacity(pass)
	switch {
	case capacity.ScalesFromZero():
		return nil
	case capacity.Unseen && capacity.Unparsed == "":
		return []rules.Decision{decide(rules.Note, w.field(autoscaler.MinKey), "",
			"Worker group %s comes back from 0 machines only if its machine template reports cpu and memory, which was not checked.", w.name)}
	}
	decision := decide(rules.Warn, w.field(autoscaler.MinKey), nodegroup.StuckFix(capacity)+", or keep at least one machine.",
		"Worker group %s never comes back from 0 machines: %s.", w.name, nodegroup.Stuck(capacity))
	if !w.isEntry() {
		decision.Headline = "cannot scale up from 0 machines: " + nodegroup.Stuck(capacity)
	}
	return []rules.Decision{decision}
}

var gpuCapacity = rules.Rule{
	ID: "cluster-api/gpu-capacity", Stage: rules.Validate, Kinds: withWorkers, Run: eachWorker(checkGPUCapacity),
	Doc: "The capacity annotations mention GPUs, but the node that the autoscaler builds from them has none. " +
		"It takes both gpu-count and gpu-type, and the type is a resource name such as nvidia.com/gpu, not a model.",
}

func checkGPUCapacity(pass *rules.Pass, w *worker) []rules.Decision {
	if w.annotations[autoscaler.GPUCountKey]+w.annotations[autoscaler.GPUTypeKey] == "" {
		return nil
	}
	capacity := w.capacity(pass)
	fault, key, value := nodegroup.GPUFault(capacity)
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
func onAutoscaled(check func(autoscaler.Group, autoscaler.Template) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) []rules.Decision {
		group := autoscaler.GroupOf(pass.Object)
		if group.InDeployment() || !group.Bounds.Autoscaled() {
			return nil
		}
		// Few flags bear on the node, so none is missed.
		settings := cluster.Optional(pass.Cluster, func() autoscaler.Settings {
			settings, _ := nodegroup.Watched(pass, group)
			return settings
		})
		return check(group, autoscaler.NewCluster(settings, pass.Scheduler(), pass.Cluster, pass.Management).Template(group))
	}
}

var templateGap = rules.Rule{
	ID: "cluster-api/template-node-gap", Stage: rules.Validate, Kinds: autoscaler.Kinds, Run: onAutoscaled(checkGaps),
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

func checkGaps(group autoscaler.Group, template autoscaler.Template) (decisions []rules.Decision) {
	if template.Built == nil || group.Bounds.Min > 0 {
		return nil
	}
	actual := map[string]string{}
	maps.Copy(actual, fieldpath.Strings(group.Object, "spec.template.metadata.labels"))
	maps.DeleteFunc(actual, func(key, _ string) bool { return !reachesNodes(key) })
	maps.Copy(actual, template.Node.Labels)
	var labels, taints []string
	for _, key := range slices.Sorted(maps.Keys(actual)) {
		if selectable(key) && !strings.Contains(","+group.Annotations[autoscaler.LabelsKey], ","+key+"=") {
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
			decisions = append(decisions, decide(rules.Warn, rules.AnnotationField(key), fmt.Sprintf("Add %s to the annotation %s on %s.", strings.Join(missing, ","), key, nodegroup.Home(group)),
				"At 0 machines the autoscaler imagines the nodes of %s without %s, so %s.", group.GetName(), strings.Join(missing, ", "), effect))
		}
	}
	gap(autoscaler.LabelsKey, labels, "a pod that selects by that starts no node")
	gap(autoscaler.TaintsKey, taints, "it starts nodes for pods that cannot run there")
	return decisions
}

var acceleratorLabel = rules.Rule{
	ID: "cluster-api/accelerator-label", Stage: rules.Validate, Kinds: autoscaler.Kinds,
	Doc: "An autoscaled group's GPU nodes lack the label " + autoscaler.AcceleratorLabel + ". A fresh node then counts as ready before its device plugin reports, " +
		"so a second node may be started for the same pod.",
	Run: onAutoscaled(func(group autoscaler.Group, template autoscaler.Template) []rules.Decision {
		for _, node := range template.Members.Nodes {
			if _, labelled := node.Labels[autoscaler.AcceleratorLabel]; !labelled && !node.Status.Allocatable.Name(autoscaler.GPU, "").IsZero() {
				return []rules.Decision{decide(rules.Warn, "spec.template", "Have the kubelet set that label, in the group's bootstrap configuration.",
					"The GPU nodes of %s, such as %s, lack the label %s, so the autoscaler may start two nodes for one pod.", group.GetName(), node.Name, autoscaler.AcceleratorLabel)}
			}
		}
		return nil
	}),
}

var templateNode = rules.Rule{
	ID: "cluster-api/template-node", Stage: rules.Scale, Kinds: autoscaler.Kinds,
	Doc: "Shows the node on which the autoscaler tries pending pods for a group. It is a copy of a healthy node of the group, " +
		"or else built from the capacity annotations and the machine template. A running autoscaler may still remember a copy of a node that is gone.",
	Run: onAutoscaled(func(group autoscaler.Group, template autoscaler.Template) []rules.Decision {
		if template.Node == nil {
			return nil
		}
		decision := decide(rules.Note, "", "", "The autoscaler tries pending pods on this node, %s.", origin(template))
		if group.Paused() {
			decision.Summary = fmt.Sprintf("Once the group is no longer paused, the autoscaler tries pending pods on this node, %s.", origin(template))
		}
		if template.CopyOf == nil && group.Replicas > 0 {
			decision.Summary += " While the group has a healthy node, it takes a copy of that instead."
		}
		decision.Because = describeNode(template.Node)
		return []rules.Decision{decision}
	}),
}

func origin(template autoscaler.Template) string {
	if template.CopyOf != nil {
		return "a copy of node " + template.CopyOf.Name
	}
	return "built from its annotations and machine template"
}

func describeNode(node *corev1.Node) []rules.Evidence {
	var amounts, labels, taints []string
	for _, amount := range scheduler.AmountsOf(node.Status.Allocatable) {
		amounts = append(amounts, string(amount.Resource)+"="+amount.Quantity())
	}
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if key != corev1.LabelHostname {
			labels = append(labels, key+"="+node.Labels[key])
		}
	}
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	ref := cluster.Ref{Kind: kinds.Node, Name: node.Name}
	return []rules.Evidence{
		rules.Fact(ref, "offers "+strings.Join(amounts, ", ")),
		rules.Fact(ref, "has labels: "+cmp.Or(strings.Join(labels, ", "), "none")),
		rules.Fact(ref, "has taints: "+cmp.Or(strings.Join(taints, ", "), "none")),
	}
}
