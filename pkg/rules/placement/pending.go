package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// assessPending explains a stored pod that has no node.
func (s *subject) assessPending(found *evaluation) []rules.Decision {
	if decisions, settled := s.beforeScheduler(); settled {
		if len(found.feasible) == 0 && len(s.Pod().Spec.SchedulingGates) > 0 && !slices.ContainsFunc(found.rejected, (*scheduler.Group).OnlyBusy) {
			next := s.noFit(found)
			next.Headline = strings.Replace(next.Headline, s.state(), "will stay Pending once its gates are lifted", 1)
			decisions = append(decisions, next)
		}
		return decisions
	}
	if len(found.feasible) > 0 {
		return s.fitsYetPending(found)
	}
	if i := slices.IndexFunc(found.Constraints, func(c *scheduler.Constraint) bool { return c.Kind == scheduler.Device && c.Fault != "" }); i >= 0 {
		missing := found.Constraints[i]
		return []rules.Decision{{
			Rule: schedulerRule, Outcome: rules.Block, Field: missing.Field, Headline: "is Pending, and not yet considered for a node: " + missing.Fault,
			Summary: "The scheduler does not try a pod until all its device claims exist, and " + missing.Fault + ".",
			Fix:     fmt.Sprintf("Create %s, or correct resourceClaims in %s.", missing.Object, s.source().name),
		}}
	}
	decision, stalled := s.findStall(found)
	if !stalled {
		decision = s.noFit(found)
	}
	if message := scheduledCondition(s.pod); message != "" {
		decision.Because = append(decision.Because, schedulerSays(message))
	}
	return []rules.Decision{decision}
}

// beforeScheduler covers the pods for which the filters are not the question.
func (s *subject) beforeScheduler() (decisions []rules.Decision, settled bool) {
	pod := s.Pod()
	switch {
	case pod.DeletionTimestamp != nil:
		return state("is being deleted"), true
	case pod.Status.NominatedNodeName != "":
		return state("is Pending: it is nominated for " + pod.Status.NominatedNodeName + ", and waits for the pods that it preempts to stop"), true
	case len(pod.Spec.SchedulingGates) == 0:
		return nil, false
	case s.Result.Queue != nil:
		return nil, true
	}
	var gates []string
	for _, gate := range pod.Spec.SchedulingGates {
		gates = append(gates, gate.Name)
	}
	cause := "the scheduler ignores it while it has the " + phrase.Plural(len(gates), "gate ", "gates ") + phrase.And(gates)
	return []rules.Decision{{
		Rule: gatedRule, Outcome: rules.Block, Field: "spec.schedulingGates", Headline: "is Pending: " + cause, Summary: phrase.Capital(cause) + ".",
		Fix: "Ask the controller that the gate is named after what it waits for. Removing a gate by hand goes behind its back.",
	}}, true
}

func state(headline string) []rules.Decision {
	return []rules.Decision{{Rule: stateRule, Outcome: rules.Note, Headline: headline, Summary: "It " + headline + "."}}
}

// scheduledCondition returns why the scheduler found no node, without its remarks on preemption.
func scheduledCondition(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse && condition.Reason != corev1.PodReasonSchedulingGated {
			return tally(condition.Message)
		}
	}
	return ""
}

func tally(message string) string {
	message, _, _ = strings.Cut(message, " preemption:")
	message, _, _ = strings.Cut(message, " no new claims to deallocate")
	return excerpt(message)
}

// schedulerMessage falls back on events, which is where other schedulers and the claim controller report.
func (s *subject) schedulerMessage() string {
	if message := scheduledCondition(s.pod); message != "" {
		return message
	}
	return tally(lastWarning(s.Pass, s.Object))
}

func schedulerSays(message string) rules.Evidence {
	return rules.Evidence{Subject: rules.Subject{Kind: "The scheduler"}, Fact: "says: " + message}
}

func (s *subject) fitsYetPending(found *evaluation) []rules.Decision {
	message, bounds := s.schedulerMessage(), s.Result.Placement.UpperBound
	fitting := phrase.Few(found.feasible) + phrase.Plural(len(found.feasible), " passes", " pass") + " the filters"
	decision := rules.Decision{Rule: schedulerRule, Outcome: rules.Block, Headline: "is Pending: the cluster reports " + message}
	switch other := otherScheduler(s.pod); {
	case message == "" && other != "":
		decision.Outcome, decision.Field = rules.Unknown, "spec.schedulerName"
		decision.Headline = "is Pending: its scheduler " + other + " has said nothing about it"
		decision.Summary = fmt.Sprintf("Its scheduler %s has said nothing about it, and is not modelled. For the default scheduler, %s.", other, fitting)
		decision.Fix = fmt.Sprintf("Check that %s runs, or remove schedulerName from %s.", other, s.source().name)
	case message == "" && len(bounds) > 0:
		decision.Outcome, decision.Headline = rules.Unknown, "is Pending, and the scheduler has not said why: "+bounds[0]
		decision.Summary = fmt.Sprintf("The scheduler has not reported on it. As far as was checked %s, but %s.", fitting, phrase.And(bounds))
		decision.Fix = "Run this again in a moment."
	case message == "":
		return state("is Pending: the scheduler has not tried it yet, and " + fitting)
	case len(bounds) > 0:
		decision.Summary = fmt.Sprintf("The cluster reports %s. As far as was checked %s, but %s.", message, fitting, phrase.And(bounds))
		decision.Fix = "Go by that message."
		if !s.fleet.AllPods() || len(found.Unknown) > 0 {
			decision.Fix += " For the rest: " + s.HowToSupply()
		}
	default:
		decision.Headline = "is Pending: the scheduler disagrees with the model, and reports " + message
		decision.Summary = fmt.Sprintf("The scheduler disagrees with the model, in which %s. It reports %s. "+
			"Its message may be older than a change, or be about what is not modelled: nominated pods, limits on attached volumes, storage capacity or another profile.", fitting, message)
		decision.Fix = "Run this again after the scheduler's next try, within five minutes. If it still disagrees, go by its message."
	}
	return []rules.Decision{decision}
}

// withoutNodes says what can be said when no node is in view.
func (s *subject) withoutNodes() []rules.Decision {
	// A dump may just have left the nodes out.
	none := s.fleet.AllNodes && (s.Cluster.Live() || s.Cluster.Trimmed())
	switch {
	case none && s.Cluster.Live():
		s.Assume("Placement was not checked: the cluster has no node.")
	case s.Cluster.Local():
		s.Assume("Placement was not checked: the input files hold no node.")
	case s.fleet.AllNodes:
		s.Assume("Placement was not checked: the snapshot holds no node.")
	default:
		s.Assume("Placement was not checked: " + s.missing(cluster.Ref{Kind: kinds.Node}) + ".")
	}
	if !s.stored {
		return nil
	}
	if s.pod = s.Pod(); s.pod.Spec.NodeName != "" || over(s.pod) {
		return s.kubeletState()
	}
	if decisions, settled := s.beforeScheduler(); settled {
		return decisions
	}
	if none {
		return []rules.Decision{{
			Rule: noNodeRule, Outcome: rules.Block, Headline: "is Pending: no node exists", Summary: "No node exists.",
			Fix: "Have an administrator add one, or wait for an autoscaler to do so.",
		}}
	}
	return []rules.Decision{s.fromSchedulerAlone()}
}

// fromSchedulerAlone joins the scheduler's message to what the pod has that its author did not write.
func (s *subject) fromSchedulerAlone() rules.Decision {
	unseen, settle := "no node is in this snapshot", "Take a snapshot with nodes, or run against the cluster."
	if !s.fleet.AllNodes {
		unseen, settle = s.missing(cluster.Ref{Kind: kinds.Node}), "To check the nodes, ask for the right to list nodes and the pods of all namespaces, or for an administrator's snapshot."
	}
	message := s.schedulerMessage()
	if message == "" {
		return rules.Decision{
			Rule: schedulerRule, Outcome: rules.Unknown, Headline: "is Pending, and why is unknown: " + unseen,
			Summary: "The scheduler has not reported on it, and " + unseen + ".", Fix: settle,
		}
	}
	decision := rules.Decision{Rule: schedulerRule, Outcome: rules.Block, Headline: "is Pending: the scheduler reports " + message, Summary: "The scheduler reports " + message + "."}
	for _, c := range s.fleet.Check(scheduler.Query{Pod: s.pod, Stored: true}).Constraints {
		if c.Kind > scheduler.Affinity || !strings.Contains(message, "affinity") {
			continue
		}
		from := s.originOf(c)
		if from.own && from.addition == nil {
			continue
		}
		decision.Field, decision.Headline = c.Field, fmt.Sprintf("%s; %s requires %s", decision.Headline, from.by, c.Text)
		decision.Summary += fmt.Sprintf(" The requirement %s is not in %s: it is from %s", c.Text, s.source().name, from.by)
		if from.addition != nil && from.addition.Cause != "" {
			decision.Summary += ", because of " + from.addition.Cause
		}
		decision.Summary += "."
		if from.addition != nil && len(from.addition.Remedies) > 0 && decision.Fix == "" {
			decision.Fix = fmt.Sprintf("%s %s; whether a node then fits was not checked. ", phrase.Capital(from.addition.Remedies[0].Action), s.source().name)
		}
	}
	decision.Summary += " Which nodes meet its constraints was not checked: " + unseen + "."
	decision.Fix += settle
	return decision
}
