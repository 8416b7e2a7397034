// Package scaleup tells whether the cluster autoscaler will add Cluster API nodes for pods that lack one.
// It stands apart from Cluster API's rules because a workload cluster shows no trace of that.
package scaleup

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
)

// System returns the rules.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{{
		ID: "autoscaler/scale-up", Stage: rules.Scale, Run: scaleUp, Reads: slices.Concat(nodegroup.Reads(), scaling.Reads),
		Doc: "For pods that lack a node, says which Cluster API node groups the autoscaler can grow, by how many nodes, and why each of the others does not grow. " +
			"The pods are packed, with all the scheduler's filters, onto the node that the autoscaler imagines for a group.\n\n" +
			"It follows cluster-autoscaler 1.36 and its flags: discovery, the priority cutoff, the cluster's limits and health. " +
			"Back-off and nodes on their way come from the ConfigMap cluster-autoscaler-status. No node is promised while a group's Machines fail to come up.",
	}}}
}

func scaleUp(root *rules.Pass) []rules.Decision {
	if !scaling.MayLack(root) || !hasSizedGroups(root) {
		return nil
	}
	if pods := scaling.Lacking(root); pods != nil {
		return pods.Decide(ask)
	}
	// Those that lack a node preempt, or do not count for an autoscaler.
	if plan := root.Schedule.Plan; plan != nil && plan.Waiting != nil {
		root.Result.ScaleUp = &rules.ScaleUp{State: rules.NoGrowth}
	}
	return nil
}

// hasSizedGroups is false too where they cannot be listed. The rule for groups out of view speaks then.
func hasSizedGroups(pass *rules.Pass) bool {
	type key struct{}
	return cluster.Optional(pass.Cluster, func() bool {
		return rules.Memo(pass, key{}, func() bool {
			groups, _ := autoscaler.Groups(pass.Management)
			return slices.ContainsFunc(groups, isSized)
		})
	})
}

func isSized(g autoscaler.Group) bool { return len(autoscaler.SizeKeys(g.Annotations)) > 0 }

// scaler is the autoscaler of the cluster in view.
type scaler struct {
	*autoscaler.Scaler
	// program is nil if it is only taken to run.
	program *scaling.Program
	// unread is a kind of which there may be more groups.
	unread *cluster.Ref
}

// findScaler returns nil if no group in view is autoscaled for this cluster.
func findScaler(pass *rules.Pass) *scaler {
	state := pass.Scheduler()
	groups, unread := autoscaler.Groups(pass.Management)
	served := autoscaler.Served(groups, state.Nodes)
	s := &scaler{unread: unread}
	s.program = scaling.FindProgram(pass.Cluster, func(each autoscaler.Settings) bool {
		return each.OfClusterAPI() && each.ServesOwnCluster() && (!each.GroupsElsewhere() || slices.ContainsFunc(served, each.Discovers))
	})
	if s.program == nil {
		s.program = nodegroup.ProgramOf(pass, served)
	}
	var settings autoscaler.Settings
	switch {
	case s.program != nil:
		settings = s.program.Settings
		pass.Cluster.Holds(s.program.Ref, scaling.FlagsField)
	case !slices.ContainsFunc(served, isSized):
		return nil
	default:
		groups = served
		pass.Assume("No cluster autoscaler for these node groups is in view, so one is taken to run with its default flags.")
	}
	s.Scaler = autoscaler.NewScaler(autoscaler.NewCluster(settings, state, pass.Cluster, pass.Management), groups)
	s.stateGaps(pass)
	return s
}

// stateGaps says what the forecast takes for granted, and asks for the fields that an older snapshot lacks.
func (s *scaler) stateGaps(pass *rules.Pass) {
	if s.Minor != 0 && s.Minor != autoscaler.ModelledRelease {
		pass.Assume(fmt.Sprintf("The cluster autoscaler is 1.%d. It is taken to act as 1.%d does, but for the features that are known to be newer than it.", s.Minor, autoscaler.ModelledRelease))
	}
	if _, complete := pass.Cluster.List(cluster.Query{Kind: kinds.DaemonSet}); !complete {
		pass.Assume("Not all DaemonSets are in view, so a new node may have less room than it seems.")
	}
	if slices.ContainsFunc(s.Groups, func(g *autoscaler.NodeGroup) bool { return g.CopyOf != nil }) {
		pass.Cluster.Holds(cluster.Ref{Kind: kinds.Pod}, rules.AnnotationField(corev1.MirrorPodAnnotationKey))
	}
	if slices.ContainsFunc(s.Groups, func(g *autoscaler.NodeGroup) bool { return g.Members.Booting > 0 }) {
		pass.Management.Holds(cluster.Ref{Kind: autoscaler.Machine}, "status.conditions[*].message")
	}
	unlike := func(g *autoscaler.NodeGroup) bool {
		return g.GetNamespace() != s.Groups[0].GetNamespace() || g.ClusterName() != s.Groups[0].ClusterName()
	}
	if autoscaler.ClusterOf(pass.Scheduler().Nodes) == nil && slices.ContainsFunc(s.Groups, unlike) {
		pass.Assume("The nodes do not say which Cluster they belong to, so the node groups of every Cluster are taken to serve this one.")
	}
}

func ask(pods *scaling.Pods) *scaling.Answer {
	type key struct{}
	s := rules.Memo(pods, key{}, func() *scaler { return findScaler(pods.Pass) })
	if s == nil {
		return nil
	}
	q := &question{Pods: pods, scaler: s, event: pods.Event(events.NotKarpenter, events.OfAutoscaler...)}
	q.forecast = q.foresee()
	answer := q.answer()
	answer.ByGroups = true
	answer.Certain = pods.Cluster.Live() || pods.Cluster.Trimmed() || !slices.ContainsFunc(s.Groups, func(g *autoscaler.NodeGroup) bool { return g.Replicas > 0 })
	return answer
}

// question is some pods before the autoscaler.
type question struct {
	*scaling.Pods
	scaler *scaler
	// event is the autoscaler's latest on the pods.
	event    events.Event
	forecast *autoscaler.Forecast
}

// foresee shares one forecast among alike stored pods, unless their order decides who gets a node that is on its way.
func (q *question) foresee() (forecast *autoscaler.Forecast) {
	work := func() *autoscaler.Forecast {
		q.Look(func() {
			forecast = q.scaler.Forecast(autoscaler.Need{Waiting: q.Waiting, Ahead: q.ahead, Asked: q.asked})
		})
		return forecast
	}
	booting := slices.ContainsFunc(q.scaler.Groups, func(g *autoscaler.NodeGroup) bool { return g.Members.Booting > 0 || g.Reported.Growing() })
	if !q.Stored() || q.Kind != kinds.Pod || booting || q.event.Reason == events.ScaledUp {
		return work()
	}
	type key struct{ alike *scheduler.Evaluation }
	return rules.Memo(q, key{q.Scheduler().Evaluate(q.Waiting[0].Pod)}, work)
}

func (q *question) asked(g autoscaler.Group) bool {
	return q.event.Reason == events.ScaledUp && strings.Contains(q.event.Message, "{"+g.ID()+" ")
}

// ahead returns the pending pods of others that are older than these.
func (q *question) ahead() []scheduler.Waiting {
	type key struct{}
	own, subject := demand.OwnPods(q.Pass).Pods, cluster.RefOf(q.Object)
	isOwn := func(namespace, name string) bool {
		return namespace == subject.Namespace && (own[name] != nil || (q.Kind == kinds.Pod && name == subject.Name))
	}
	return rules.Memo(q, key{}, q.scaler.Backlog).Others(isOwn, q.Stored())
}
