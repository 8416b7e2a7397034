package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// assessPending explains a stored pod that has no node.
func (s *subject) assessPending(found *scheduler.Evaluation) []rules.Decision {
	if decisions, settled := s.beforeScheduler(); settled {
		hopeless := len(found.Fitting) == 0 && !slices.ContainsFunc(found.Rejected, (*scheduler.Rejection).OnlyBusy)
		if hopeless && len(s.Pod().Spec.SchedulingGates) > 0 {
			decisions = append(decisions, s.noFit(found))
		}
		return decisions
	}
	if len(found.Fitting) > 0 {
		return append(s.fitsYetPending(found), s.deviceDoubts(found)...)
	}
	if fault := found.Unusable(); fault != nil && fault.Problem == scheduler.Missing && fault.Object.Kind != kinds.VolumeClaim {
		cause := words.Fault(fault, s.Cluster)
		return []rules.Decision{{
			Rule: schedulerRule, Outcome: rules.Block, Cause: rules.MissingObject, Field: fault.Field(), Fix: s.faultFix(fault),
			Headline: "is Pending, and not yet considered for a node: " + cause,
			Summary:  "The scheduler does not try a pod until all its device claims exist, and " + cause + ".",
		}}
	}
	decision, stalled := s.findStall(found)
	if !stalled {
		decision = s.noFit(found)
		s.blameRevision(&decision)
	}
	if message := scheduledCondition(s.pod); message != "" {
		decision.Because = append(decision.Because, schedulerSays(message))
	} else if otherScheduler(s.pod) != "" && s.schedulerMessage() == "" {
		return []rules.Decision{decision, s.silentScheduler("")}
	}
	return []rules.Decision{decision}
}

// silentScheduler is for a pod about which its scheduler, which is not the default one, has said nothing.
func (s *subject) silentScheduler(more string) rules.Decision {
	other := otherScheduler(s.pod)
	return rules.Decision{
		Rule: schedulerRule, Outcome: rules.Unknown, Field: "spec.schedulerName",
		Headline: "is Pending: its scheduler " + other + " has said nothing about it",
		Summary:  fmt.Sprintf("Its scheduler %s has said nothing about it, and is not modelled.%s", other, more),
		Fix:      fmt.Sprintf("Check that %s runs, or remove schedulerName from %s.", other, s.source().name),
	}
}

// beforeScheduler covers the pods for which the filters are not the question.
func (s *subject) beforeScheduler() (decisions []rules.Decision, settled bool) {
	pod := s.Pod()
	switch {
	case pod.DeletionTimestamp != nil:
		return state("is being deleted"), true
	case pod.Status.NominatedNodeName != "":
		decisions = s.nominated()
		return decisions, decisions != nil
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
		Rule: gatedRule, Outcome: rules.Block, Cause: rules.Gated, Field: "spec.schedulingGates", Headline: "is Pending: " + cause, Summary: phrase.Capital(cause) + ".",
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
	return events.Excerpt(message)
}

// schedulerMessage falls back on events, which is where other schedulers and the claim controller report.
func (s *subject) schedulerMessage() string {
	if message := scheduledCondition(s.pod); message != "" {
		return message
	}
	return tally(events.Latest(s.Cluster, s.Object, events.FailedScheduling, events.FailedClaim).Message)
}

func schedulerSays(message string) rules.Evidence {
	return rules.Evidence{Subject: rules.Subject{Kind: "The scheduler"}, Fact: "says: " + message}
}

func (s *subject) fitsYetPending(found *scheduler.Evaluation) []rules.Decision {
	message, bounds := s.schedulerMessage(), s.Result.Placement.UpperBound
	fitting := words.Nodes(found.Fitting) + phrase.Plural(len(found.Feasible), " passes", " pass") + " the filters"
	decision := rules.Decision{Rule: schedulerRule, Outcome: rules.Block, Cause: rules.Reported, Headline: "is Pending: the cluster reports " + message}
	switch other := otherScheduler(s.pod); {
	case message == "" && other != "":
		decision = s.silentScheduler(" For the default scheduler, " + fitting + ".")
		decision.Cause = rules.Reported
	case message == "" && len(bounds) > 0:
		decision.Outcome, decision.Headline = rules.Unknown, "is Pending, and the scheduler has not said why: "+bounds[0]
		decision.Summary = fmt.Sprintf("The scheduler has not reported on it. As far as was checked %s, but %s.", fitting, phrase.And(bounds))
		decision.Fix = "Run this again in a moment."
	case message == "":
		return state("is Pending: the scheduler has not tried it yet, and " + fitting)
	case len(bounds) > 0:
		decision.Summary = fmt.Sprintf("The cluster reports %s. As far as was checked %s, but %s.", message, fitting, phrase.And(bounds))
		decision.Fix = "Go by that message."
		if !s.state.AllPods() || len(found.Unknown) > 0 {
			decision.Fix += " For the rest: " + s.HowToSupply()
		}
	default:
		decision.Headline = "is Pending: the scheduler disagrees with the model, and reports " + message
		decision.Summary = fmt.Sprintf("The scheduler disagrees with the model, in which %s. It reports %s. "+
			"Its message may be older than a change, or be about what is not modelled: limits on attached volumes, storage capacity or another profile.", fitting, message)
		decision.Fix = "Run this again after the scheduler's next try, within five minutes. If it still disagrees, go by its message."
	}
	return []rules.Decision{decision}
}
