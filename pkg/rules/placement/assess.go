package placement

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/demand"
)

// subject is one pod under assessment.
type subject struct {
	*rules.Pass
	*shared
	// pod is as the scheduler will see it.
	pod      *corev1.Pod
	finished apiserver.Finished
	stored   bool
	// authored and written are found when first needed.
	authored *source
	written  *apiserver.Finished
}

func assess(pass *rules.Pass) []rules.Decision {
	s := &subject{Pass: pass, shared: sharedBy(pass), stored: pass.Operation == rules.Stored}
	if len(s.fleet.Nodes) == 0 {
		return s.withoutNodes()
	}
	if pass.Kind == kinds.Pod && pass.Old != nil {
		if old, ok := cluster.As[corev1.Pod](pass.Old); ok && old.Spec.NodeName != "" {
			s.pod = old
			s.placeBound()
			return nil
		}
	}
	s.readPod()
	switch {
	case !s.stored:
		return s.assessNew()
	case s.pod.Spec.NodeName != "" || over(s.pod):
		s.placeBound()
		return s.kubeletState()
	}
	found := s.evaluate(scheduler.Query{Pod: s.pod, Stored: true}, absence{})
	s.report(found)
	return s.assessPending(found)
}

func (s *subject) readPod() {
	s.pod = s.Pod()
	if s.Result.Released != nil {
		s.pod, _ = cluster.As[corev1.Pod](&unstructured.Unstructured{Object: s.Result.Released})
	}
	if !s.stored {
		s.finished = s.finish(s.pod)
		s.pod = s.finished.Pod
	}
}

func (s *subject) finish(written *corev1.Pod) apiserver.Finished {
	return apiserver.Finish(written, s.Cluster)
}

// placeBound says where else a pod that has a node would fit. It shares its template's evaluation where it can.
func (s *subject) placeBound() {
	unbound, node := *s.pod, s.fleet.Node(s.pod.Spec.NodeName)
	unbound.Spec.NodeName = ""
	itself := func(r *scheduler.Resident) bool { return r.Name == s.pod.Name && r.Namespace == s.pod.Namespace }
	query := scheduler.Query{Pod: &unbound, Stored: true}
	found := s.evaluate(query, absence{})
	feasible := found.feasible
	if node != nil && !found.NodeLocal() {
		query.Gone, feasible = itself, []string{}
		for _, group := range s.fleet.Check(query).Groups() {
			if len(group.Failures) == 0 {
				feasible = names(group.Nodes)
			}
		}
	} else if i, fits := slices.BinarySearch(feasible, s.pod.Spec.NodeName); node != nil && !fits && found.FitsWithout(node, itself) {
		feasible = slices.Insert(slices.Clone(feasible), i, node.Name)
	}
	s.Result.Placement = &rules.Placement{Feasible: feasible, Nodes: len(s.fleet.Nodes), UpperBound: s.upperBound(found)}
}

func (s *subject) report(found *evaluation) {
	placement := &rules.Placement{Feasible: found.feasible, Nodes: len(s.fleet.Nodes), UpperBound: s.upperBound(found)}
	if !s.Trial {
		placement.Funnel, placement.Rejected = found.funnel(placement.Nodes, s.originOf), found.rejectedNodes()
	}
	s.Result.Placement = placement
}

func (s *subject) upperBound(found *evaluation) (reasons []string) {
	if !s.fleet.AllPods() {
		reasons = append(reasons, s.missing(cluster.Ref{Kind: kinds.Pod})+", so what is free is unknown")
	}
	for _, ref := range slices.Concat(s.finished.Unknown, found.Unknown) {
		reasons = append(reasons, s.missing(ref))
	}
	if len(s.pod.Spec.ResourceClaims) > 0 {
		reasons = append(reasons, "the allocation of device claims is not modelled")
	}
	if other := otherScheduler(s.pod); other != "" {
		reasons = append(reasons, "its scheduler "+other+" may have filters of its own")
	}
	return reasons
}

func (s *subject) missing(ref cluster.Ref) string {
	if ref.Name == "" {
		return "the list of " + ref.Kind.Kind + "s " + s.Cluster.Missing(ref)
	}
	return ref.String() + " " + s.Cluster.Missing(ref)
}

func otherScheduler(pod *corev1.Pod) string {
	if pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
		return ""
	}
	return pod.Spec.SchedulerName
}

func (s *subject) assessNew() []rules.Decision {
	own := demand.OwnPods(s.Pass)
	found := s.evaluate(scheduler.Query{Pod: s.pod}, absenceOf(own))
	if stall, beside := s.predictStall(found, own); beside != nil {
		s.report(beside)
		return []rules.Decision{stall}
	}
	s.report(found)
	s.compare(found, own)
	need := demand.Of(s.Pass)
	switch {
	case s.ofDaemonSet():
		return s.daemonFindings(found, need)
	case len(found.feasible) > 0:
		return s.partial(found, need)
	}
	decision := s.noFit(found)
	if need.Idle || (need.Later && decision.Rule == busyRule) {
		decision.Outcome, decision.Headline, decision.Fix = rules.Note, "", ""
		decision.Summary += " " + need.Why
	}
	return []rules.Decision{decision}
}

type storedVersionKey struct{ old *unstructured.Unstructured }

// compare records the nodes gained and lost.
func (s *subject) compare(found *evaluation, own demand.Owned) {
	if s.Trial {
		return
	}
	placement := s.Result.Placement
	if before := s.Result.Before; before != nil && !reflect.DeepEqual(before["spec"], s.after()["spec"]) {
		written, _ := cluster.As[corev1.Pod](&unstructured.Unstructured{Object: before})
		feasible := s.evaluate(scheduler.Query{Pod: s.finish(written).Pod}, absenceOf(own)).feasible
		placement.AsWritten, placement.SinceWritten = new(len(feasible)), change(feasible, found.feasible)
	}
	if root := s.Root(); root != s.Pass && root.Old != nil && demand.TemplatesChanged(root) {
		stored := rules.Memo(s, storedVersionKey{root.Old}, func() *rules.Result { return s.Try(root.Old, root.Old) })
		if before := placedAt(stored, s.Result.Template); before != nil {
			placement.SinceStored = change(before.Placement.Feasible, found.feasible)
		}
	}
}

func (s *subject) after() map[string]any {
	if s.Result.Released != nil {
		return s.Result.Released
	}
	return s.Object.Object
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

func (s *subject) partial(found *evaluation, need demand.Demand) []rules.Decision {
	if s.Result.Count == nil || *s.Result.Count < 2 || need.Idle || need.Later || !s.fleet.AllNodes {
		return nil
	}
	count, room := *s.Result.Count, found.Copies()
	if room >= count {
		return nil
	}
	return []rules.Decision{{
		Rule: partialRule, Outcome: rules.Warn, Field: "spec",
		Headline: fmt.Sprintf("fits only %d of %d times at once, so the rest will be Pending", room, count),
		Summary: fmt.Sprintf("Only %d of %d pods %s at once, on %s. The rest stay Pending until other pods finish or nodes are added.",
			room, count, phrase.Plural(room, "fits", "fit"), phrase.Few(found.feasible)),
		Fix: fmt.Sprintf("Lower the number of pods of %s to %d, or ask for less in each.", s.Author(), room),
	}}
}

// daemonFindings looks at the nodes that a DaemonSet selects: it makes a pod for each, and for no other.
func (s *subject) daemonFindings(found *evaluation, need demand.Demand) []rules.Decision {
	stuck := found.groups(func(g *scheduler.Group) bool {
		return !slices.ContainsFunc(g.Failures, func(f scheduler.Failure) bool { return f.Kind <= scheduler.Taint })
	})
	switch {
	case need.Idle:
		return nil
	case len(stuck) > 0:
		first := stuck[0]
		return []rules.Decision{{
			Rule: partialRule, Outcome: rules.Warn, Field: cmp.Or(first.Failures[0].Field, "spec"),
			Summary: fmt.Sprintf("Its pods do not fit on %s, which it selects: %s %s.", phrase.Few(names(nodesOf(stuck))), first.Nodes[0].Name, first.Failures[0].Reason()),
			Fix:     fmt.Sprintf("Ask for less in %s, or keep it off those nodes with a nodeSelector.", s.Author()),
		}}
	case len(found.feasible) == 0:
		return []rules.Decision{{Rule: noNodeRule, Outcome: rules.Note, Field: "spec", Summary: "The DaemonSet selects no node, so it makes no pod until one joins."}}
	}
	return nil
}
