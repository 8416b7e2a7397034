package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// surgesOnly reports whether a Deployment with so many pods on nodes stops none of them before a new one is ready.
func surgesOnly(object *unstructured.Unstructured, bound int64) bool {
	deployment, ok := cluster.As[appsv1.Deployment](object)
	if !ok || deployment.Spec.Paused || deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return false
	}
	replicas, quarter := int(fieldpath.IntOr(object.Object, "spec.replicas", 1)), intstr.FromString("25%")
	update := cmp.Or(deployment.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	surge, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(update.MaxSurge, &quarter), replicas, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(update.MaxUnavailable, &quarter), replicas, false)
	return unavailable == 0 && surge > 0 && bound <= int64(replicas)
}

// stallsOnUpdate reports whether an update of a Deployment keeps all its old pods until a new one is ready.
func stallsOnUpdate(root *rules.Pass) bool {
	replaced := int64(len(root.Schedule.Replaced))
	return root.Kind == kinds.Deployment && replaced > 0 && surgesOnly(root.Object, replaced) && demand.TemplatesChanged(root)
}

// predictStall finds an update whose rollout never gets going, because the new pod fits only once an old one is gone.
func (s *subject) predictStall(alone *scheduler.Evaluation) []rules.Decision {
	if len(alone.Fitting) == 0 || !s.state.AllNodes || !stallsOnUpdate(s.Root()) {
		return nil
	}
	defer s.state.Mark()()
	for _, old := range s.Schedule.Replaced {
		s.state.Restore(old)
	}
	beside := s.state.Evaluate(s.Candidate())
	if len(beside.Fitting) > 0 {
		return nil
	}
	s.report(beside)
	return []rules.Decision{s.stall(beside, alone.Fitting, s.Root().Object)}
}

// earlierPods returns the pods that a stored pod's Deployment keeps until this one is ready.
func (s *subject) earlierPods() (deployment *unstructured.Unstructured, earlier []*scheduler.Resident) {
	owners := s.Cluster.Owners(s.Object)
	if len(owners) < 2 || cluster.RefOf(owners[1]).Kind != kinds.Deployment {
		return nil, nil
	}
	current, deployment := owners[0], owners[1]
	for _, resident := range demand.Residents(s.Pass, demand.PodsOf(s.Pass, deployment)) {
		if resident.Terminating || resident.Owner == nil || resident.Owner.Name == current.GetName() {
			continue
		}
		other, presence := s.Cluster.Stored(*resident.Owner)
		if presence == cluster.Found && revision(other) <= revision(current) {
			earlier = append(earlier, resident)
		}
	}
	// A new pod that has a node but does not start takes the place of none.
	bound := demand.PodsOf(s.Pass, deployment).Bound()
	if s.pod.Spec.NodeName != "" {
		bound--
	}
	if len(earlier) == 0 || !surgesOnly(deployment, bound) {
		return nil, nil
	}
	return deployment, earlier
}

// findStall tells whether a stored pod waits for the pods of its Deployment's earlier ReplicaSets.
func (s *subject) findStall(beside *scheduler.Evaluation) (rules.Decision, bool) {
	if !slices.ContainsFunc(beside.Rejected, (*scheduler.Rejection).OnlyBusy) {
		return rules.Decision{}, false
	}
	deployment, earlier := s.earlierPods()
	if deployment == nil {
		return rules.Decision{}, false
	}
	revert := s.state.Mark()
	for _, resident := range earlier {
		s.state.Retire(resident)
	}
	freed := s.state.Evaluate(s.Candidate()).Fitting
	revert()
	if len(freed) == 0 {
		return rules.Decision{}, false
	}
	return s.stall(beside, freed, deployment), true
}

func revision(replicaSet *unstructured.Unstructured) int {
	number, _ := strconv.Atoi(replicaSet.GetAnnotations()[revisionAnnotation])
	return number
}

func (s *subject) stall(beside *scheduler.Evaluation, freed []*scheduler.Node, deployment *unstructured.Unstructured) rules.Decision {
	node := freed[0]
	short := beside.On(node)[0]
	where := words.Nodes(freed)
	held := where
	if need := needOf(short.Constraint); scheduler.IsExtended(need.Resource) {
		held = fmt.Sprintf("%s on %s", need, where)
	}
	cause := phrase.Plural(len(freed), "the old pod of the same Deployment holds ", "old pods of the same Deployment hold ") + held
	decision := rules.Decision{
		Rule: rolloutRule, Outcome: rules.Block, Cause: rules.Busy, Field: short.Field(), Headline: s.pending() + ": " + cause,
		Summary: phrase.Capital(cause) + ". Its strategy stops no old pod until this one is ready, so the rollout waits for ever, while the Deployment looks available.",
		Fix:     stopOldFirst(deployment, "the new pod then fits on "+where),
	}
	if fact, holders := holding(beside.Check, short.Constraint, node); len(holders) > 0 {
		decision.Because = []rules.Evidence{rules.Fact(cluster.Ref{Kind: kinds.Node, Name: node.Name}, fact)}
	}
	return decision
}

func stopOldFirst(deployment *unstructured.Unstructured, then string) string {
	return fmt.Sprintf("Set maxSurge: 0 and maxUnavailable: 1 in the strategy of Deployment %s, or use type Recreate; %s. "+
		"Either means downtime: an old pod stops before its replacement starts.", deployment.GetName(), then)
}

// blameRevision finds a StatefulSet's pod that is Pending for a template which its author has mended since.
func (s *subject) blameRevision(decision *rules.Decision) {
	from := s.source()
	owner, _ := cluster.OwnerOf(s.Object)
	if !from.outdated || owner.Kind != kinds.StatefulSet || s.Trial {
		return
	}
	fresh := placedAt(rules.Memo(s, storedVersionKey{from.object}, func() *rules.Result { return s.Try(from.object, from.object) }), from.template)
	if fresh == nil || len(fresh.Placement.Feasible) == 0 {
		return
	}
	*decision = rules.Decision{
		Rule: oldRevisionRule, Outcome: rules.Block, Cause: rules.Outdated, Field: decision.Field,
		Headline: "is Pending: it comes from an earlier template, and is not replaced",
		Summary:  decision.Summary + " That is asked for by an earlier revision only. The controller waits for this pod to be ready before it replaces any.",
		Fix:      fmt.Sprintf("Delete pod %s; its successor from today's template fits on %s.", s.pod.Name, phrase.Few(fresh.Placement.Feasible)),
	}
}

// otherRevision names a revision of the pod's Knative service whose pods are in its way, or returns "".
// Each revision has a Deployment of its own, so no strategy lets the old one go first.
func (s *subject) otherRevision(at *impasse) string {
	const revision, service = "serving.knative.dev/revision", "serving.knative.dev/configuration"
	if len(at.busy) == 0 || s.pod.Labels[service] == "" {
		return ""
	}
	for _, node := range at.busy[0].Nodes {
		for _, blocker := range scheduler.Blockers(at.busy[0].Failures[0].Constraint, node) {
			its := blocker.Labels()
			// Revisions are numbered, so an older one sorts first.
			if blocker.Namespace == s.pod.Namespace && its.Get(service) == s.pod.Labels[service] && its.Get(revision) < s.pod.Labels[revision] {
				return its.Get(revision)
			}
		}
	}
	return ""
}
