package placement

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// wordBusy returns the clause that follows the cause, or "". It tells scattered from busy, and names who is in the way on the nodes that are nearest to fitting.
func (s *subject) wordBusy(at *impasse) (string, []rules.Evidence) {
	short, nodes := at.busy[0].Failures[0].Constraint, slices.Clone(at.busy[0].Nodes)
	if spread, ok := short.(*scheduler.Spread); ok {
		return imbalance(spread), nil
	}
	need := needOf(short)
	slices.SortStableFunc(nodes, func(a, b *scheduler.Node) int { return cmp.Compare(b.Free(need.Resource), a.Free(need.Resource)) })
	var evidence []rules.Evidence
	var holders []string
	for _, node := range nodes[:min(len(nodes), 3)] {
		fact, who := holding(at.Check, short, node)
		if len(who) > 0 {
			evidence = append(evidence, rules.Fact(cluster.Ref{Kind: kinds.Node, Name: node.Name}, fact))
			holders = append(holders, who...)
		}
	}
	all := scheduler.NodesOf(at.busy)
	free, most := freeOn(all, need.Resource)
	switch {
	case scheduler.IsExtended(need.Resource) && free >= need.Value && most < need.Value:
		return fmt.Sprintf("%d are free but scattered, at most %d on one node", free, most), evidence
	case scheduler.Is[*scheduler.SoleUser](short) || len(holders) == 0:
		return "", evidence
	case len(all) > len(evidence):
		return fmt.Sprintf("the %d nodes that could take it are busy", len(all)), evidence
	}
	slices.Sort(holders)
	return fmt.Sprintf("%s %s busy with %s", phrase.And(scheduler.Names(all)), phrase.Plural(len(all), "is", "are"), phrase.Few(slices.Compact(holders))), evidence
}

// needOf is zero for a constraint that is no resource.
func needOf(constraint scheduler.Constraint) scheduler.Amount {
	if resource, ok := constraint.(*scheduler.Resource); ok {
		return resource.Need
	}
	return scheduler.Amount{}
}

func imbalance(spread *scheduler.Spread) string {
	if spread.Domains() < spread.MinDomains {
		return fmt.Sprintf("minDomains asks for %d values of %s, and the nodes have %d", spread.MinDomains, spread.TopologyKey, spread.Domains())
	}
	domain, pods := spread.Emptiest()
	return fmt.Sprintf("%s=%s is furthest behind, with %s, and has no node that fits", spread.TopologyKey, domain, phrase.Count(pods, "pod"))
}

// workload names the topmost owner of a stored pod, or the pod itself.
func (s *subject) workload() cluster.Ref {
	resident := &scheduler.Resident{Namespace: s.pod.Namespace, Name: s.pod.Name}
	if owner, owned := cluster.OwnerOf(s.Object); owned && owner.Kind != kinds.Node {
		resident.Owner = &owner
	}
	return demand.WorkloadOf(s.Cluster, resident)
}

// inItsOwnWay reports whether the busy nodes are held by pods of the pod's own workload, and by no others.
func (s *subject) inItsOwnWay(busy []*scheduler.Rejection) bool {
	own := s.workload()
	foreign := func(r *scheduler.Resident) bool {
		return r.Owner == nil || r.Terminating || r.Namespace != own.Namespace || demand.WorkloadOf(s.Cluster, r) != own
	}
	for _, rejection := range busy {
		for _, node := range rejection.Nodes {
			blockers := scheduler.Blockers(rejection.Failures[0].Constraint, node)
			if len(blockers) == 0 || slices.ContainsFunc(blockers, foreign) {
				return false
			}
		}
	}
	return true
}

// takesTurns reports whether the pods of a stored pod's workload end one by one, and so make room for each other.
func (s *subject) takesTurns() bool {
	templates := s.OwnerTemplates()
	if len(templates) == 0 {
		return true
	}
	top := templates[len(templates)-1]
	return s.KindOf(top.Owner).Ends != nil && top.Minimum == 0
}

func freeOn(nodes []*scheduler.Node, name corev1.ResourceName) (total, most int64) {
	for _, node := range nodes {
		free := max(node.Free(name), 0)
		total, most = total+free, max(most, free)
	}
	return total, most
}

// holding says who makes a node busy.
func holding(check *scheduler.Check, short scheduler.Constraint, node *scheduler.Node) (fact string, holders []string) {
	if wanted, ok := short.(*scheduler.Devices); ok {
		return heldDevices(wanted, node)
	}
	blockers, name := scheduler.Blockers(short, node), needOf(short).Resource
	slices.SortFunc(blockers, func(a, b *scheduler.Resident) int {
		return cmp.Or(cmp.Compare(b.Requests.Of(name), a.Requests.Of(name)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	var shares []string
	for _, pod := range blockers {
		holder := pod.Namespace + "/" + pod.Name
		holders = append(holders, holder)
		if name != "" && name != corev1.ResourcePods {
			holder += " (" + scheduler.Amount{Resource: name, Value: pod.Requests.Of(name)}.Quantity() + ")"
		}
		if pod.Terminating {
			holder += " (terminating)"
		}
		shares = append(shares, holder)
	}
	for _, rival := range check.Rivals(node) {
		holders = append(holders, rival.Namespace+"/"+rival.Name)
		shares = append(shares, rival.Namespace+"/"+rival.Name+" (nominated)")
	}
	if name == "" {
		return "is ruled out by " + phrase.Few(shares), holders
	}
	free, all := scheduler.Amount{Resource: name, Value: max(node.Free(name), 0)}, scheduler.Amount{Resource: name, Value: node.Allocatable.Of(name)}
	return fmt.Sprintf("has %s of %s free; in use by %s", free.Quantity(), all, phrase.Few(shares)), holders
}
