package grove

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	gangGate      = "grove.io/podgang-pending-creation"
	gangLabel     = "grove.io/podgang"
	baseGangLabel = "grove.io/base-podgang"
)

// Gates returns the rule for Grove's scheduling gate. It has no component: the gate itself shows that Grove is there.
func Gates() rules.System {
	return rules.System{Rules: []rules.Rule{{
		ID: "grove/gang-gate", Stage: rules.Place, Kinds: []schema.GroupKind{kinds.Pod}, Run: explainGate,
		Reads: []rules.Read{{Kind: kinds.Pod, Fields: []string{"spec.schedulingGates", "spec.nodeName", "status.phase"}}},
		Doc: "Grove gates each pod until it is listed in its PodGang, which waits for all the gang's pods to exist. " +
			"A replica of a scaling group beyond minAvailable also waits until the base gang is scheduled. The rule follows that gang's pods.",
	}}}
}

func explainGate(pass *rules.Pass) []rules.Decision {
	gated := func(d rules.Decision) bool { return d.Cause == rules.Gated }
	if !slices.ContainsFunc(pass.Result.Decisions, gated) {
		return nil
	}
	gates := pass.Pod().Spec.SchedulingGates
	if len(gates) != 1 || gates[0].Name != gangGate {
		return nil
	}
	decision := rules.Decision{
		Outcome: rules.Block, Cause: rules.Gated, Refines: true, Field: "spec.schedulingGates",
		Headline: "is Pending: Grove holds it until all pods of its gang exist",
		Summary:  "Grove lifts its gate once the PodGang lists the pod.",
		Fix:      "If that lasts, explain its PodCliqueSet to see which pods are missing, and check that Grove's operator runs.",
	}
	base, _ := pass.Label(baseGangLabel)
	waiting := unscheduled(pass, base)
	if len(waiting) == 0 {
		return []rules.Decision{decision}
	}
	var names []string
	for _, pod := range waiting {
		names = append(names, pod.Name)
	}
	decision.Headline = "is Pending: Grove holds it until the base gang " + base + " is scheduled"
	decision.Summary = "Grove holds it until the base gang " + base + " is scheduled, in which " + phrase.Few(names) + phrase.Plural(len(names), " has", " have") + " no node."
	decision.Fix = "Explain pod " + names[0] + "; the gate is lifted by itself."
	decision.Waits = &rules.Wait{For: waiting, Opening: "waits for its base gang:", Besides: "Grove then lifts the gate."}
	return []rules.Decision{decision}
}

// unscheduled returns the pods of a gang that have no node.
func unscheduled(pass *rules.Pass, gang string) []cluster.Ref {
	if gang == "" {
		return nil
	}
	query := cluster.Query{Kind: kinds.Pod, Namespace: pass.Object.GetNamespace(), Labels: gangLabel + "=" + gang}
	return rules.Memo(pass, unscheduledKey(query), func() (waiting []cluster.Ref) {
		for _, pod := range pass.Cluster.All(query) {
			if fieldpath.String(pod.Object, "spec.nodeName") == "" && fieldpath.String(pod.Object, "status.phase") != string(corev1.PodFailed) {
				waiting = append(waiting, cluster.RefOf(pod))
			}
		}
		return waiting
	})
}

type unscheduledKey cluster.Query
