package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/demand"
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

// predictStall returns the new pod's evaluation beside the old ones, if the rollout of an update will never get going.
func (s *subject) predictStall(alone *evaluation, own demand.Owned) (rules.Decision, *evaluation) {
	root := s.Root()
	if root.Kind != kinds.Deployment || len(alone.feasible) == 0 || own.Bound() == 0 || !s.fleet.AllNodes ||
		!surgesOnly(root.Object, own.Bound()) || !demand.TemplatesChanged(root) {
		return rules.Decision{}, nil
	}
	beside := s.evaluate(scheduler.Query{Pod: s.pod}, absence{})
	if len(beside.feasible) > 0 {
		return rules.Decision{}, nil
	}
	return s.stall(beside, alone, root.Object), beside
}

// findStall tells whether a stored pod waits for the pods of its Deployment's earlier ReplicaSets.
func (s *subject) findStall(beside *evaluation) (rules.Decision, bool) {
	owners := s.Cluster.Owners(s.Object)
	if len(owners) < 2 || cluster.RefOf(owners[1]).Kind != kinds.Deployment || !slices.ContainsFunc(beside.rejected, (*scheduler.Group).OnlyBusy) {
		return rules.Decision{}, false
	}
	current, deployment := owners[0], owners[1]
	own := demand.PodsOf(s.Pass, deployment)
	ours := absenceOf(own).gone
	if ours == nil || !surgesOnly(deployment, own.Bound()) {
		return rules.Decision{}, false
	}
	alone := s.evaluate(scheduler.Query{Pod: s.pod, Stored: true}, absence{"before " + cluster.RefOf(current).String(), func(r *scheduler.Resident) bool {
		if !ours(r) || r.Terminating || r.Owner == nil || r.Owner.Name == current.GetName() {
			return false
		}
		other, presence := s.Cluster.Stored(*r.Owner)
		return presence == cluster.Found && revision(other) <= revision(current)
	}})
	if len(alone.feasible) == 0 {
		return rules.Decision{}, false
	}
	return s.stall(beside, alone, deployment), true
}

func revision(replicaSet *unstructured.Unstructured) int {
	number, _ := strconv.Atoi(replicaSet.GetAnnotations()[revisionAnnotation])
	return number
}

func (s *subject) stall(beside, alone *evaluation, deployment *unstructured.Unstructured) rules.Decision {
	node := alone.fitting[0]
	short := beside.On(node)[0]
	where := phrase.Few(alone.feasible)
	held := where + " " + phrase.Plural(len(alone.feasible), "is", "are") + " taken"
	if short.Kind == scheduler.Resource && scheduler.IsExtended(short.Need.Resource) {
		held = fmt.Sprintf("the %s that it needs on %s %s held", short.Need, where, phrase.Plural(short.Need.Value, "is", "are"))
	}
	cause := held + " by " + phrase.Plural(len(alone.feasible), "the old pod of the same Deployment, which stops", "old pods of the same Deployment, which stop") +
		" only when this one is ready"
	decision := rules.Decision{
		Rule: rolloutRule, Outcome: rules.Block, Field: short.Field, Headline: s.state() + ": " + cause,
		Summary: phrase.Capital(cause) + ". The rollout waits for ever, while the Deployment looks available.",
		Fix: fmt.Sprintf("Set maxSurge: 0 and maxUnavailable: 1 in the strategy of Deployment %s, or use type Recreate; the new pod then fits on %s. "+
			"Either means downtime: an old pod stops before its replacement starts.", deployment.GetName(), where),
	}
	if fact, holders := holding(beside, short.Constraint, node); len(holders) > 0 {
		decision.Because = []rules.Evidence{rules.Fact(cluster.Ref{Kind: kinds.Node, Name: node.Name}, fact)}
	}
	return decision
}
