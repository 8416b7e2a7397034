package placement

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// wordBusy tells scattered from busy, and names who is in the way on the nodes that are nearest to fitting.
func (s *subject) wordBusy(found *evaluation, busy []*scheduler.Group, conflict []*scheduler.Constraint, cause string) (string, []rules.Evidence) {
	short, nodes := busy[0].Failures[0].Constraint, slices.Clone(busy[0].Nodes)
	if short.Kind == scheduler.Spread {
		return cause + "; " + short.Imbalance, nil
	}
	slices.SortStableFunc(nodes, func(a, b *scheduler.Node) int {
		return cmp.Compare(found.Free(b, short.Need.Resource), found.Free(a, short.Need.Resource))
	})
	var evidence []rules.Evidence
	var holders []string
	for _, node := range nodes[:min(len(nodes), 3)] {
		if fact, who := holding(found, short, node); len(who) > 0 {
			evidence, holders = append(evidence, rules.Fact(cluster.Ref{Kind: kinds.Node, Name: node.Name}, fact)), append(holders, who...)
		}
	}
	all := nodesOf(busy)
	if free, most := freeOn(found, all, short.Need.Resource); scheduler.IsExtended(short.Need.Resource) && free >= short.Need.Value && most < short.Need.Value {
		return fmt.Sprintf("%s; %d are free but scattered, at most %d on one node", cause, free, most), evidence
	}
	if conflict[0].Fault != "" || len(holders) == 0 {
		return cause, evidence
	}
	slices.Sort(holders)
	if len(all) > len(evidence) {
		return fmt.Sprintf("%s; the %d nodes that could take it are busy", cause, len(all)), evidence
	}
	return fmt.Sprintf("%s; %s %s busy with %s", cause, phrase.And(names(all)), phrase.Plural(len(all), "is", "are"), phrase.Few(slices.Compact(holders))), evidence
}

// inItsOwnWay reports whether the busy nodes are held by lasting pods of the pod's own controller, and by no others.
func (s *subject) inItsOwnWay(busy []*scheduler.Group) bool {
	owner, owned := cluster.OwnerOf(s.Object)
	if lasting := owner.Kind.Group == kinds.Deployment.Group || owner.Kind.Kind == "RayCluster"; !owned || !lasting {
		return false
	}
	foreign := func(r *scheduler.Resident) bool { return r.Owner == nil || *r.Owner != owner || r.Terminating }
	for _, group := range busy {
		for _, node := range group.Nodes {
			if blockers := group.Failures[0].Blockers(node); len(blockers) == 0 || slices.ContainsFunc(blockers, foreign) {
				return false
			}
		}
	}
	return true
}

func freeOn(found *evaluation, nodes []*scheduler.Node, name corev1.ResourceName) (total, most int64) {
	for _, node := range nodes {
		free := max(found.Free(node, name), 0)
		total, most = total+free, max(most, free)
	}
	return total, most
}

func holding(found *evaluation, short *scheduler.Constraint, node *scheduler.Node) (fact string, holders []string) {
	blockers, name := slices.Clone(short.Blockers(node)), short.Need.Resource
	slices.SortFunc(blockers, func(a, b *scheduler.Resident) int {
		return cmp.Or(cmp.Compare(b.Requests.Of(name), a.Requests.Of(name)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	var shares []string
	for _, pod := range blockers {
		holder := pod.Namespace + "/" + pod.Name
		holders = append(holders, holder)
		if short.Kind == scheduler.Resource && name != corev1.ResourcePods {
			holder += " (" + scheduler.Amount{Resource: name, Value: pod.Requests.Of(name)}.Quantity() + ")"
		}
		if pod.Terminating {
			holder += " (terminating)"
		}
		shares = append(shares, holder)
	}
	if short.Kind != scheduler.Resource {
		return "is ruled out by " + phrase.Few(shares), holders
	}
	free := scheduler.Amount{Resource: name, Value: max(found.Free(node, name), 0)}
	return fmt.Sprintf("has %s of %s free; in use by %s", free.Quantity(), scheduler.Amount{Resource: name, Value: node.Allocatable.Of(name)}, phrase.Few(shares)), holders
}

// mayPreempt is for new pods. Of a stored one the scheduler has already said so, by nominating a node.
func (s *subject) mayPreempt(busy []*scheduler.Group) bool {
	if s.stored || s.pod.Spec.PriorityClassName == "" || s.pod.Spec.NodeName != "" {
		return false
	}
	class, presence := s.Cluster.Get(cluster.Ref{Kind: kinds.PriorityClass, Name: s.pod.Spec.PriorityClassName})
	if presence != cluster.Found || fieldpath.String(class.Object, "preemptionPolicy") == string(corev1.PreemptNever) {
		return presence == cluster.Unknown
	}
	priority := fieldpath.IntOr(class.Object, "value", 0)
	return slices.ContainsFunc(busy, func(g *scheduler.Group) bool {
		return slices.ContainsFunc(g.Nodes, func(node *scheduler.Node) bool {
			return slices.ContainsFunc(g.Failures[0].Blockers(node), func(r *scheduler.Resident) bool { return int64(r.Priority) < priority })
		})
	})
}
