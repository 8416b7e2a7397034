// Package autoscaler tells whether the cluster autoscaler will add a Cluster API node for a pod
// that fits nowhere. It stands apart from Cluster API's rules because a workload cluster shows no trace of that.
package autoscaler

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

const elsewhere = "If the groups are in a management cluster, pass --management-context NAME."

// System returns the rules.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{{
		ID: "autoscaler/scale-up", Stage: rules.Scale, Run: scaleUp,
		Reads: append(nodegroup.Reads(),
			nodegroup.ScalerRead(),
			rules.Read{Kind: kinds.DaemonSet, Everywhere: true, Templates: []string{"spec.template"}},
			rules.Read{Kind: kinds.Pod, Fields: []string{
				"spec.priority", "spec.schedulingGates", "status.nominatedNodeName", "status.conditions[*].type", "status.conditions[*].status", "status.conditions[*].reason",
			}}),
		Doc: "For a pod that fits no node, says which Cluster API node group the autoscaler would grow, and why each of the others would not. " +
			"The pod meets the scheduler's filters on the node that the autoscaler imagines for the group, with its DaemonSet pods on it.\n\n" +
			"This follows the source of cluster-autoscaler 1.36, and is not checked against recorded answers. Of its flags, auto-discovery, " +
			"the priority cutoff and --max-nodes-total are read. Delays, back-off, group health, CAPI_GROUP and limits on cores and memory are not modelled.",
	}}}
}

// counts reports whether the autoscaler looks at the pod, now or once it is created.
func counts(pass *rules.Pass) bool {
	if placement := pass.Result.Placement; placement == nil || len(placement.Feasible) > 0 {
		return false
	}
	pod := pass.Pod()
	if pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" || pod.DeletionTimestamp != nil || (pass.Parent != nil && pass.Parent.Kind == kinds.DaemonSet) {
		return false
	}
	if len(pod.Spec.SchedulingGates) > 0 && pass.Result.Released == nil {
		return false
	}
	for at := pass; at != nil; at = at.Parent {
		if at.Result.Queue != nil && at.Result.Queue.State == rules.Waits {
			return false
		}
	}
	return slices.ContainsFunc(pass.Result.Decisions, lacksNode) && !slices.ContainsFunc(pass.Result.Decisions, beyondNodes) &&
		!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason != corev1.PodReasonUnschedulable
		})
}

// lacksNode picks the findings that a new node can end.
func lacksNode(d rules.Decision) bool { return d.Outcome.IsFinding() && d.Cause.LacksNode() }

func beyondNodes(d rules.Decision) bool {
	return d.Outcome == rules.Block && d.Cause == rules.MissingObject
}

func autoscalerOf(pass *rules.Pass) *autoscaler {
	type key struct{}
	return rules.Memo(pass, key{}, func() *autoscaler { return findAutoscaler(pass) })
}

func scaleUp(pass *rules.Pass) []rules.Decision {
	if pass.Kind != kinds.Pod {
		return growForTheRest(pass)
	}
	if !counts(pass) {
		return nil
	}
	scaler := autoscalerOf(pass)
	if len(scaler.groups) == 0 {
		return scaler.withoutGroups(pass)
	}
	answers := scaler.judge(pass)
	if len(answers) == 0 {
		return nil
	}
	best := answers[0]
	decision := rules.Decision{Fix: best.fix}
	for _, each := range answers {
		decision.Because = append(decision.Because, rules.Fact(cluster.RefOf(each.group.Unstructured), each.reason))
	}
	switch cause := best.group.GetName() + " " + best.reason; {
	case best.rank == grows:
		welcome(pass, &decision, answers)
		if scaler.unread == nil {
			warnOfShortfall(pass, &decision, answers)
		}
	case best.rank == unsure:
		decision.Outcome, decision.Summary = rules.Unknown, "Whether a node will come is unknown: "+cause+"."
	case scaler.unread != nil:
		decision.Outcome, decision.Fix = rules.Unknown, pass.HowToSupply()
		decision.Summary = fmt.Sprintf("No group in view would grow, but the list of %ss %s.", scaler.unread.Kind.Kind, pass.Management.Missing(*scaler.unread))
	case best.rank == unmanaged:
		decision.Outcome, decision.Fix = rules.Note, ""
		decision.Summary = "None of the Cluster API groups in view is autoscaled, so none of them adds a node."
	default:
		refuse(pass, &decision, cause)
	}
	if len(answers) == 1 && best.rank != unmanaged && scaler.unread == nil {
		decision.Because = nil
	}
	return []rules.Decision{decision}
}

func (a *autoscaler) withoutGroups(pass *rules.Pass) []rules.Decision {
	if a.unread != nil && !pass.Management.Local() {
		return []rules.Decision{{
			Outcome: rules.Unknown, Fix: pass.HowToSupply() + " " + elsewhere,
			Summary: fmt.Sprintf("Whether a node will come depends on the list of %ss, which %s.", a.unread.Kind.Kind, pass.Management.Missing(*a.unread)),
		}}
	}
	summary := "Whether a node will be added was not checked: no Cluster API node group is in view."
	if pass.Management == pass.Cluster {
		summary += " They may be in a management cluster (--management-context NAME)."
	}
	return []rules.Decision{{Outcome: rules.Note, Summary: summary}}
}

func refuse(pass *rules.Pass, decision *rules.Decision, cause string) {
	decision.Outcome, decision.Summary = rules.Warn, "No node will come: "+cause+"."
	if slices.ContainsFunc(pass.Result.Decisions, func(d rules.Decision) bool { return lacksNode(d) && d.Outcome == rules.Block }) {
		decision.Cause = rules.NoNodeComes
		decision.Outcome, decision.Leads, decision.Headline = rules.Block, true, words.Pending(pass)+", and no node will come: "+cause
	}
}

// welcome says that a node should come, after which the lack of one blocks nothing.
func welcome(pass *rules.Pass, decision *rules.Decision, answers []answer) {
	var names []string
	for _, each := range answers {
		if each.rank == grows {
			names = append(names, each.group.GetName())
		}
	}
	cause := names[0] + " " + answers[0].reason
	if len(names) > 1 {
		cause = "its expander picks one of " + phrase.Few(names)
	}
	decision.Outcome, decision.Cause = rules.Note, rules.NodeComes
	decision.Leads = !slices.ContainsFunc(pass.Result.Decisions, func(d rules.Decision) bool { return d.Outcome == rules.Block && !lacksNode(d) }) && pass.Parent == nil
	decision.Headline = words.Pending(pass) + " until the autoscaler adds a node: " + cause
	decision.Summary = "The autoscaler should add a node: " + cause + ". If none comes, see the pod's events and the ConfigMap cluster-autoscaler-status."
}

func sortAnswers(answers []answer) {
	slices.SortStableFunc(answers, func(a, b answer) int { return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.failures, b.failures)) })
}
