package node

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

var pluginRule = rules.Rule{
	ID: "node/device-plugin", Stage: rules.Place, Kinds: onNodes, Run: onStored(checkPlugin),
	Reads: []rules.Read{{Kind: kinds.DaemonSet, Everywhere: true, Fields: []string{
		"spec.template.spec.containers[*].name", "spec.template.spec.containers[*].image",
		"spec.template.spec.nodeSelector", "spec.template.spec.affinity", "spec.template.spec.tolerations",
	}}},
	Doc: "The node seems to have GPUs and offers none, so the rule looks for the device plugin's DaemonSet. " +
		"That may be missing, select other nodes, lack a toleration, or have a pod there that does not run. A pod of the driver or the container toolkit that does not run comes before that, and so does a pause by the GPU Operator. A MIG layout that has failed is named too.\n\n" +
		"A node seems to have GPUs if its labels or its instance type say so, or if a device plugin singles it out.",
}

const offersNone = "offers no GPU"

func checkPlugin(s subject) []rules.Decision {
	if layout := fleet.FailedLayout(s.node.Node); layout != "" {
		return []rules.Decision{outOfService("has failed to take on the MIG layout "+layout, "", fmt.Sprintf(
			"An administrator has to read the MIG manager's log on %s. Often a GPU is still in use, or the label %s names a layout for another product.", s.node.Name, fleet.MIGLayoutLabel))}
	}
	if !demand.LacksItsGPUs(s.Pass, s.node, true) {
		return nil
	}
	plugins, complete := demand.DevicePlugins(s.Pass)
	selecting := slices.DeleteFunc(slices.Clone(plugins), func(plugin fleet.Plugin) bool { return !plugin.Selects(s.node.Node) })
	welcome := slices.ContainsFunc(selecting, func(plugin fleet.Plugin) bool { return len(plugin.Untolerated(s.node.Node)) == 0 })
	var decision rules.Decision
	noun := "device plugin"
	if len(plugins) > 0 && plugins[0].DRA {
		noun = "DRA driver"
	}
	switch pause := fleet.PauseOf(s.node.Node); {
	case pause == fleet.ForMIG:
		decision = s.paused("a change of its MIG layout", "MIG manager")
	case pause == fleet.ForDriver:
		decision = s.paused("an upgrade of its driver", "driver")
	case welcome:
		decision = outOfService(offersNone+", although a "+noun+" selects it", "",
			fmt.Sprintf("An administrator has to read the log of the pod of %s on %s, and check the GPU driver there.", named(selecting[0]), s.node.Name))
		decision.Waits = s.waitForPlugin(offersNone)
	case len(selecting) > 0:
		taint := selecting[0].Untolerated(s.node.Node)[0]
		decision = outOfService(fmt.Sprintf("%s: its taint %s keeps the %s off it", offersNone, taint.Key, noun),
			fmt.Sprintf("%s selects it, but has no pod there.", named(selecting[0])),
			fmt.Sprintf("An administrator has to add a toleration of %s to %s.", taint.ToString(), named(selecting[0])))
	case !complete:
		decision = outOfService(offersNone+", although it seems to have some",
			"Its device plugin was not checked: "+words.Missing(cluster.Ref{Kind: kinds.DaemonSet}, s.Cluster)+".",
			"An administrator has to check that a device plugin runs on "+s.node.Name+".")
	case len(plugins) > 0:
		decision = outOfService(offersNone+": no "+noun+" selects it", s.wordUnselected(plugins[0]),
			fmt.Sprintf("An administrator has to label %s as %s asks, or widen that selector.", s.node.Name, named(plugins[0])))
	default:
		decision = outOfService(offersNone+": no device plugin is in the cluster", "Its labels say that it has some.",
			"An administrator has to install the vendor's device plugin or DRA driver, as NVIDIA's GPU Operator does.")
	}
	return []rules.Decision{decision}
}

// paused is for a node off which the GPU Operator has taken its plugin. Setting the label back by hand would undercut that work.
func (s subject) paused(work, worker string) rules.Decision {
	decision := outOfService(offersNone+": its device plugin is paused for "+work, "",
		fmt.Sprintf("Wait for that to end. If it does not, an administrator has to read the log of the %s's pod on %s.", worker, s.node.Name))
	decision.Waits = s.waitForPlugin(offersNone)
	return decision
}

func refOf(plugin fleet.Plugin) cluster.Ref {
	return cluster.Ref{Kind: kinds.DaemonSet, Namespace: plugin.Namespace, Name: plugin.Name}
}

func named(plugin fleet.Plugin) string { return refOf(plugin).String() }

func (s subject) wordUnselected(plugin fleet.Plugin) string {
	for _, failure := range s.state.Check(&scheduler.Pod{Pod: &corev1.Pod{Spec: plugin.Spec.Template.Spec}}).On(s.node) {
		if scheduler.Steers(failure.Constraint) {
			return fmt.Sprintf("%s asks for %s.", named(plugin), words.Wants(failure.Constraint))
		}
	}
	return ""
}

// waitForPlugin names the pods of the device plugins on the node, and of what those need.
func (s subject) waitForPlugin(fact string) *rules.Wait {
	return &rules.Wait{Opening: fact + ", because", For: demand.GPUDaemonPods(s.Pass, s.node)}
}
