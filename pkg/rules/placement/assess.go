package placement

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// subject is one pod under assessment.
type subject struct {
	*rules.Pass
	state *scheduler.State
	// pod is as the scheduler will see it.
	pod    *corev1.Pod
	stored bool
	// authored and written are found when first needed.
	authored *source
	written  *apiserver.Finished
}

func newSubject(pass *rules.Pass) *subject {
	return &subject{Pass: pass, state: pass.Scheduler(), pod: pass.Finished().Pod, stored: pass.Operation == rules.Stored}
}

func assess(pass *rules.Pass) []rules.Decision {
	if pass.Operation == rules.Stored && pass.Parent == nil {
		pass.Result.Stake = cluster.Optional(pass.Cluster, newSubject(pass).stake)
	}
	if len(pass.Scheduler().Nodes) == 0 {
		return withoutNodes(pass)
	}
	s := newSubject(pass)
	if pass.Old != nil {
		old, ok := cluster.As[corev1.Pod](pass.Old)
		if ok && old.Spec.NodeName != "" {
			s.pod = old
			s.placeBound()
			return nil
		}
	}
	if s.stored && (s.pod.Spec.NodeName != "" || scheduler.Over(s.pod)) {
		s.placeBound()
		return s.kubeletState()
	}
	found := s.state.Evaluate(s.Candidate())
	s.report(found)
	if s.stored {
		return s.assessPending(found)
	}
	return append(s.assessNew(found), s.deviceDoubts(found)...)
}

// placeBound says where else a pod that has a node would fit. It shares its template's evaluation.
func (s *subject) placeBound() {
	unbound := *s.pod
	unbound.Spec.NodeName = ""
	// Nothing about the pod hangs on what this lacks.
	s.Result.Placement = cluster.Optional(s.Cluster, func() *rules.Placement {
		found := s.state.Evaluate(&scheduler.Pod{Pod: &unbound, Stored: true})
		placement := &rules.Placement{Feasible: found.Feasible, Nodes: len(s.state.Nodes), UpperBound: s.upperBound(found)}
		if itself := s.state.Resident(s.pod.Spec.NodeName, s.pod.Namespace, s.pod.Name); itself != nil {
			placement.Feasible = found.FeasibleWithout(itself)
		}
		return placement
	})
}

// alikeKey is equal for the pods of one subject that have the same funnel.
type alikeKey struct {
	found    *scheduler.Evaluation
	template string
}

type namedKey struct{ found *scheduler.Evaluation }

func (s *subject) report(found *scheduler.Evaluation) {
	placement := &rules.Placement{Feasible: found.Feasible, Nodes: len(s.state.Nodes), UpperBound: s.upperBound(found)}
	placement.Untried = found.Unusable() != nil
	s.Result.Placement = placement
	if !s.Trial {
		placement.Named = rules.Memo(s, namedKey{found}, func() string { return words.Nodes(found.Fitting) })
	}
	if s.Trial || len(found.Rejected) == 0 {
		return
	}
	first := rules.Once(s.Root(), alikeKey{found, s.Result.Template}, func() *rules.Pass { return s.Pass })
	if first != s.Pass {
		placement.Like = first.Result.Subject.Name
		return
	}
	placement.Funnel, placement.Rejected = s.funnel(found), s.rejectedNodes(found)
}

func (s *subject) upperBound(found *scheduler.Evaluation) (reasons []string) {
	if !s.state.AllPods() {
		reasons = append(reasons, words.Missing(cluster.Ref{Kind: kinds.Pod}, s.Cluster)+", so what is free is unknown")
	}
	for _, ref := range slices.Concat(s.Finished().Unknown, found.Unknown) {
		reasons = append(reasons, words.Missing(ref, s.Cluster))
	}
	if other := otherScheduler(s.pod); other != "" {
		reasons = append(reasons, "its scheduler "+other+" may have filters of its own")
	}
	return reasons
}

func otherScheduler(pod *corev1.Pod) string {
	if pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
		return ""
	}
	return pod.Spec.SchedulerName
}

func (s *subject) assessNew(found *scheduler.Evaluation) []rules.Decision {
	if stall := s.predictStall(found); stall != nil {
		return stall
	}
	s.compare(found)
	need := demand.Of(s.Pass)
	switch {
	case s.From.Set != nil && s.From.Set.Count == workloads.UnknownCount:
		return s.daemonFindings(found, need)
	case len(found.Fitting) > 0 || s.followsPeers():
		return nil
	}
	decision := s.noFit(found)
	if need.Idle || (need.Later && decision.Cause == rules.Busy) {
		decision.Outcome, decision.Headline, decision.Fix = rules.Note, "", ""
		decision.Summary += " " + need.Why
	}
	return []rules.Decision{decision}
}

// followsPeers reports whether pods that fit nowhere today get a node once the other pods of their workload have one.
func (s *subject) followsPeers() bool {
	plan, i := s.Schedule.Plan, slices.Index(s.Schedule.Pods, s.Pass)
	if plan == nil || i < 0 {
		return false
	}
	group := s.Schedule.Groups[i]
	left := group.Count - group.Running - group.Barred
	for _, waiting := range plan.Waiting {
		if waiting.Group == i {
			left -= waiting.Count
		}
	}
	return left > 0
}

type storedVersionKey struct{ old *unstructured.Unstructured }

// compare records the nodes gained and lost.
func (s *subject) compare(found *scheduler.Evaluation) {
	if s.Trial {
		return
	}
	placement, before := s.Result.Placement, s.Result.Before
	if before != nil && !reflect.DeepEqual(before["spec"], s.Result.After()["spec"]) {
		written, _ := cluster.As[corev1.Pod](&unstructured.Unstructured{Object: before})
		feasible := s.state.Evaluate(s.CandidateOf(s.Finish(written).Pod)).Feasible
		placement.AsWritten, placement.SinceWritten = new(len(feasible)), change(feasible, found.Feasible)
	}
	if root := s.Root(); root != s.Pass && demand.TemplatesChanged(root) {
		stored := rules.Once(root, storedVersionKey{root.Old}, func() *rules.Result { return s.Try(root.Old, root.Old) })
		if before := placedAt(stored, s.Result.Template); before != nil {
			placement.SinceStored = change(before.Placement.Feasible, found.Feasible)
		}
	}
}

func change(before, after []string) *rules.NodeChange {
	beyond := func(some, others []string) []string {
		return slices.DeleteFunc(slices.Clone(some), func(name string) bool {
			_, found := slices.BinarySearch(others, name)
			return found
		})
	}
	if slices.Equal(before, after) {
		return nil
	}
	return &rules.NodeChange{Gained: beyond(after, before), Lost: beyond(before, after)}
}

// placedAt returns the placed pod that derives from the template at a path, unless something is denied.
func placedAt(result *rules.Result, template string) *rules.Result {
	for each := range result.All() {
		if each.Placement != nil && each.Template == template && !result.Has(rules.Deny) {
			return each
		}
	}
	return nil
}

// daemonFindings looks at the nodes that a DaemonSet selects: it makes a pod for each, and for no other.
func (s *subject) daemonFindings(found *scheduler.Evaluation, need demand.Demand) []rules.Decision {
	stuck := found.Where((*scheduler.Rejection).Selected)
	switch {
	case need.Idle:
		return nil
	case len(stuck) > 0:
		first := stuck[0]
		nodes := words.Nodes(scheduler.NodesOf(stuck))
		return []rules.Decision{{
			Rule: partialRule, Outcome: rules.Warn, Field: first.Failures[0].Field(),
			Summary: fmt.Sprintf("Its pods do not fit on %s, which it selects: %s %s.", nodes, first.Nodes[0].Name, words.Reason(first.Failures[0], s.Cluster)),
			Fix:     fmt.Sprintf("Ask for less in %s, or keep it off those nodes with a nodeSelector.", s.Author()),
		}}
	case len(found.Fitting) == 0:
		return []rules.Decision{{Outcome: rules.Note, Field: "spec", Summary: "The DaemonSet selects no node, so it makes no pod until one joins."}}
	}
	return nil
}
