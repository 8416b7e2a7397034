package kueue

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var flavorTopology = rules.Rule{
	ID: "kueue/flavor-topology", Stage: rules.Queue, Kinds: onFlavors,
	Doc: "Setting topologyName on a flavor cannot be undone. An update without any spec escapes that freeze, and wipes the flavor.",
	Run: checkTopologyChange,
}

func checkTopologyChange(pass *rules.Pass) []rules.Decision {
	had := pass.Old != nil && fieldpath.Get(pass.Old.Object, topologyField) != nil
	switch {
	case had && pass.Get("spec") == nil:
		return []rules.Decision{{
			Outcome: rules.Warn, Field: "spec", Headline: "is admitted, but the update wipes its labels and topology",
			Summary: "An update without spec is admitted, and wipes the flavor's labels, taints, tolerations and topology.",
			Fix:     "Restore the spec, or check its indentation.",
		}}
	case had || pass.Operation == rules.Stored || pass.Get(topologyField) == nil || !pass.Has(freezesName):
		return nil
	}
	decision := rules.Decision{
		Outcome: rules.Note, Field: topologyField,
		Summary: "Setting topologyName cannot be undone, and a flavor that a ClusterQueue lists cannot be deleted.",
	}
	if pass.Old != nil {
		decision.Outcome, decision.Fix = rules.Warn, "To keep a way back, put the topology on a new flavor under another name."
	}
	return []rules.Decision{decision}
}

// onFlavor hands a rule the admitted flavor in its Go type.
func onFlavor(check func(*rules.Pass, *flavorObject) []rules.Decision) func(*rules.Pass) []rules.Decision {
	return func(pass *rules.Pass) []rules.Decision {
		// The Decode stage has checked the types.
		flavor, _ := cluster.As[flavorObject](pass.Object)
		return check(pass, flavor)
	}
}

var flavorPodToleration = rules.Rule{
	ID: "kueue/flavor-pod-toleration", Stage: rules.Queue, Kinds: onFlavors,
	Doc: "A flavor may have a toleration that a pod may not: an empty key without Exists, or a value that is no label value. " +
		"A job then gets its quota and cannot be released.",
	Run: onFlavor(func(_ *rules.Pass, flavor *flavorObject) (decisions []rules.Decision) {
		for i, toleration := range flavor.Spec.Tolerations {
			if fault := invalidOnPod(toleration); fault != "" {
				decisions = append(decisions, rules.Decision{
					Outcome: rules.Warn, Field: fieldpath.Index(tolerationsField, i),
					Summary: fmt.Sprintf("Toleration %d has %s, which a pod may not have. A job that gets this flavor takes quota and cannot be released.", i+1, fault),
					Fix:     "Give it a key and a valid label value, or use operator: Exists without a value.",
				})
			}
		}
		return decisions
	}),
}

func invalidOnPod(toleration corev1.Toleration) string {
	switch {
	case toleration.Operator == corev1.TolerationOpExists:
		return ""
	case toleration.Key == "":
		return "an empty key without Exists"
	case !isLabelValue(toleration.Value):
		return "a value that is no label value"
	}
	return ""
}

func repels(taint *corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoSchedule || taint.Effect == corev1.TaintEffectNoExecute
}

func untolerated(taints []corev1.Taint, tolerations []corev1.Toleration) (corev1.Taint, bool) {
	return scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, taints, tolerations, repels, false)
}

var flavorTaints = rules.Rule{
	ID: "kueue/flavor-taints", Stage: rules.Queue, Kinds: onFlavors,
	Doc: "A flavor that tolerates its own nodeTaints keeps nobody out. One that does not expects each job to bring the toleration.",
	Run: onFlavor(func(_ *rules.Pass, flavor *flavorObject) []rules.Decision {
		if taint, found := untolerated(flavor.Spec.NodeTaints, flavor.Spec.Tolerations); found {
			return []rules.Decision{{
				Outcome: rules.Note, Field: taintsField,
				Summary: "Only jobs that tolerate " + taint.ToString() + " get this flavor; Kueue adds no toleration for it.",
			}}
		}
		if _, tainted := untolerated(flavor.Spec.NodeTaints, nil); !tainted {
			return nil
		}
		return []rules.Decision{{
			Outcome: rules.Warn, Field: taintsField, Summary: "The flavor tolerates its own nodeTaints, so they keep no job out.",
			Fix: "To reserve the flavor for jobs with the toleration, remove it here. To open it to all, remove nodeTaints.",
		}}
	}),
}

var flavorNodes = rules.Rule{
	ID: "kueue/flavor-nodes", Stage: rules.Place, Kinds: onFlavors,
	Reads: []rules.Read{{Kind: kinds.Node, Fields: []string{"spec.taints"}}},
	Doc: "Without a topology, quota is only a number. A flavor whose labels match no node, " +
		"or whose nodes all have a taint that it neither lists nor tolerates, admits jobs whose pods stay Pending.",
	Run: onFlavor(checkFlavorNodes),
}

func checkFlavorNodes(pass *rules.Pass, flavor *flavorObject) []rules.Decision {
	if len(flavor.Spec.NodeLabels) == 0 || flavor.Spec.TopologyName != "" {
		return nil
	}
	nodes, complete := pass.Cluster.Nodes()
	if !complete || len(nodes) == 0 {
		return nil
	}
	// A job that gets the flavor tolerates the taints that it lists.
	tolerations := slices.Clone(flavor.Spec.Tolerations)
	for _, taint := range flavor.Spec.NodeTaints {
		tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	selector := labels.SelectorFromSet(flavor.Spec.NodeLabels)
	var taints []string
	for _, node := range nodes {
		if !selector.Matches(labels.Set(node.Labels)) {
			continue
		}
		taint, repelled := untolerated(node.Spec.Taints, tolerations)
		if !repelled {
			return nil
		}
		taints = append(taints, taint.ToString())
	}
	decision := rules.Decision{
		Outcome: rules.Warn, Field: labelsField,
		Summary: fmt.Sprintf("No node has %s, so jobs get this flavor's quota and their pods stay Pending.", selector),
		Fix:     "Correct nodeLabels, unless an autoscaler adds such nodes on demand.",
	}
	if slices.Sort(taints); len(taints) > 0 {
		decision.Summary = fmt.Sprintf("Every node of this flavor has a taint that it does not know of (%s), so a job without the toleration gets quota and stays Pending.", phrase.Few(slices.Compact(taints)))
		decision.Fix = "Add the toleration to the flavor, or list the taint in nodeTaints."
	}
	return []rules.Decision{decision}
}
