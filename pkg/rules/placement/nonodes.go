package placement

import (
	"fmt"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// withoutNodes says what can be said when no node is in view.
func withoutNodes(pass *rules.Pass) []rules.Decision {
	if pass.Operation == rules.Stored && (pass.Pod().Spec.NodeName != "" || scheduler.Over(pass.Pod())) {
		return newSubject(pass).kubeletState()
	}
	allNodes := pass.Scheduler().AllNodes
	// A dump may just have left the nodes out.
	none := allNodes && (pass.Cluster.Live() || pass.Cluster.Trimmed())
	switch {
	case none && pass.Cluster.Live():
		pass.Assume("Placement was not checked: the cluster has no node.")
	case pass.Cluster.Local():
		pass.Assume("Placement was not checked: the input files hold no node.")
	case allNodes:
		pass.Assume("Placement was not checked: the snapshot holds no node.")
	default:
		pass.Assume("Placement was not checked: " + words.Missing(cluster.Ref{Kind: kinds.Node}, pass.Cluster) + ".")
	}
	if pass.Operation != rules.Stored {
		return nil
	}
	s := newSubject(pass)
	if decisions, settled := s.beforeScheduler(); settled {
		return decisions
	}
	if none {
		return []rules.Decision{{
			Outcome: rules.Block, Cause: rules.NoNode, Headline: "is Pending: no node exists", Summary: "No node exists.",
			Fix: "Have an administrator add one.",
		}}
	}
	return []rules.Decision{s.fromSchedulerAlone()}
}

// fromSchedulerAlone joins the scheduler's message to what the pod has that its author did not write.
func (s *subject) fromSchedulerAlone() rules.Decision {
	unseen, settle := "no node is in this snapshot", "Take a snapshot with nodes, or run against the cluster."
	if !s.state.AllNodes {
		unseen, settle = words.Missing(cluster.Ref{Kind: kinds.Node}, s.Cluster), "To check the nodes, ask for the right to list nodes and the pods of all namespaces, or for an administrator's snapshot."
	}
	message := s.schedulerMessage()
	if message == "" {
		return rules.Decision{
			Rule: schedulerRule, Outcome: rules.Unknown, Headline: "is Pending, and why is unknown: " + unseen,
			Summary: "The scheduler has not reported on it, and " + unseen + ".", Fix: settle,
		}
	}
	decision := rules.Decision{Rule: schedulerRule, Outcome: rules.Block, Cause: rules.Reported, Headline: "is Pending: the scheduler reports " + message, Summary: "The scheduler reports " + message + "."}
	for _, c := range s.state.Check(s.Candidate()).Constraints {
		if !scheduler.Steers(c) || !strings.Contains(message, "affinity") {
			continue
		}
		from := s.originOf(c)
		if from.own && from.addition == nil {
			continue
		}
		decision.Field, decision.Headline = c.Field(), fmt.Sprintf("%s; %s requires %s", decision.Headline, from.by, words.Wants(c))
		decision.Summary += fmt.Sprintf(" The requirement %s is not in %s: it is from %s", words.Wants(c), s.source().name, from.by)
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
