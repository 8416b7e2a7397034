package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// waitFor names the objects whose own faults keep the pod from a node: nodes that would take it
// if they were in service, or else pods that hold its room without running.
func (s *subject) waitFor(at *impasse, decision *rules.Decision) {
	if s.Trial || at.Unusable() != nil {
		return
	}
	wait := &rules.Wait{For: s.ailingNodes(at), Opening: s.pending() + ": it would fit, but"}
	if len(wait.For) == 0 {
		var first []string
		wait.For, first = s.stalledHolders(at)
		wait.Opening = s.pending() + ": its room is held, and"
		wait.Besides = "To make room, have the owners stop " + phrase.Few(first) + "."
	} else if decision.WaitingHelps && !at.siblings {
		wait.Besides = "Or wait for the pods on the other nodes to finish."
	}
	if len(wait.For) > 0 {
		decision.Waits = wait
	}
}

// ailingNodes returns the nodes that fail only for their own state. Those with the fewest faults are first.
func (s *subject) ailingNodes(at *impasse) (ailing []cluster.Ref) {
	for _, rejection := range at.Rejected {
		for _, node := range rejection.Nodes {
			if !slices.ContainsFunc(rejection.Failures, func(failure scheduler.Failure) bool { return !s.ails(at, node, failure) }) {
				ailing = append(ailing, cluster.Ref{Kind: kinds.Node, Name: node.Name})
			}
		}
	}
	return ailing
}

func (s *subject) ails(at *impasse, node *scheduler.Node, failure scheduler.Failure) bool {
	switch c := failure.Constraint.(type) {
	case *scheduler.Taint:
		_, troubled := fleet.TroubleOf(c.Key)
		return troubled
	case *scheduler.Devices:
		return asksOnlyForGPUs(c) && demand.LacksItsGPUs(s.Pass, node, false) && s.hasDRADriver()
	case *scheduler.Resource:
		name := c.Need.Resource
		if lost := fleet.Lost(node, name); lost > 0 {
			return node.Free(name)+lost >= c.Need.Value
		}
		if fleet.FailedToCut(node.Node, name) {
			return true
		}
		if node.Allocatable.Of(name) > 0 {
			return false
		}
		// A wrong name is the pod's fault, whatever some node lacks.
		_, misspelt := s.nearResource(name)
		return fleet.IsAccelerator(name) && !misspelt && demand.LacksItsGPUs(s.Pass, node, len(at.busy) == 0)
	}
	return false
}

func asksOnlyForGPUs(devices *scheduler.Devices) bool {
	return !slices.ContainsFunc(devices.Requests, func(request *scheduler.Request) bool {
		return !slices.ContainsFunc(request.Choices, func(choice *scheduler.Choice) bool {
			return fleet.IsAccelerator(corev1.ResourceName("class/" + choice.Class))
		})
	})
}

func (s *subject) hasDRADriver() bool {
	plugins, _ := demand.DevicePlugins(s.Pass)
	return slices.ContainsFunc(plugins, func(plugin fleet.Plugin) bool { return plugin.DRA })
}

// stalledHolders returns pods of other workloads that do not run, and whose room would take the pod.
// It also names those that have to go from the first such node.
func (s *subject) stalledHolders(at *impasse) (stalled []cluster.Ref, first []string) {
	own, owned := cluster.OwnerOf(s.Object)
	stalls := func(r *scheduler.Resident) bool {
		return r.Stalled && !r.Terminating && !r.New && (!owned || r.Owner == nil || *r.Owner != own)
	}
	for _, rejection := range at.busy {
		for _, node := range rejection.Nodes {
			isFirst := stalled == nil
			for _, holder := range roomFrom(rejection, node, stalls) {
				stalled = append(stalled, holder.Ref())
				if name := holder.Ref().String(); isFirst && !slices.Contains(first, name) {
					first = append(first, name)
				}
			}
		}
	}
	return stalled, first
}

// roomFrom returns the pods in the way that go, if their going makes room on a busy node, and else nil.
func roomFrom(rejection *scheduler.Rejection, node *scheduler.Node, goes func(*scheduler.Resident) bool) (going []*scheduler.Resident) {
	for _, failure := range rejection.Failures {
		blockers := scheduler.Blockers(failure.Constraint, node)
		gone := slices.DeleteFunc(slices.Clone(blockers), func(r *scheduler.Resident) bool { return !goes(r) })
		enough := len(gone) > 0 && len(gone) == len(blockers)
		if need := needOf(failure.Constraint); need.Value > 0 {
			enough = node.Free(need.Resource)+scheduler.Sum(gone).Of(need.Resource) >= need.Value
		}
		if wanted, ok := failure.Constraint.(*scheduler.Devices); ok {
			enough = len(gone) > 0 && wanted.MetWithout(node, gone)
		}
		if !enough {
			return nil
		}
		going = append(going, gone...)
	}
	return going
}

// ends reports whether a pod may end by itself.
func (s *subject) ends(resident *scheduler.Resident) bool {
	switch {
	case resident.Terminating:
		return true
	case resident.Owner == nil:
		return !resident.Restarts
	case resident.Owner.Kind.Group == appsv1.GroupName:
		return false
	}
	// A RayJob's pods restart, and go with their job.
	workload := &unstructured.Unstructured{}
	workload.SetGroupVersionKind(demand.WorkloadOf(s.Cluster, resident).Kind.WithVersion(""))
	return !resident.Restarts || s.KindOf(workload).Ends != nil
}

// lastingHolders returns the workloads that fill the busy nodes for good, those that hold the most first.
// It is nil if some node gets room as pods end, or if the pods in the way are not known.
func (s *subject) lastingHolders(at *impasse) []cluster.Ref {
	held := map[cluster.Ref]int64{}
	for _, rejection := range at.busy {
		if !isFilled(rejection) {
			continue
		}
		short := rejection.Failures[0].Constraint
		// A lone pod with a host port serves, whatever its restart policy.
		ends := func(r *scheduler.Resident) bool {
			return s.ends(r) && (r.Owner != nil || r.Terminating || !scheduler.Is[*scheduler.Port](short))
		}
		for _, node := range rejection.Nodes {
			blockers := scheduler.Blockers(short, node)
			if len(blockers) == 0 || len(at.Rivals(node)) > 0 || roomFrom(rejection, node, ends) != nil {
				return nil
			}
			// The first few nodes are enough to name someone.
			if len(held) >= mostHoldersNamed {
				continue
			}
			share := func(r *scheduler.Resident) int64 { return r.Requests.Of(needOf(short).Resource) }
			blockers = slices.DeleteFunc(slices.Clone(blockers), ends)
			if len(blockers) > 0 {
				largest := slices.MaxFunc(blockers, func(a, b *scheduler.Resident) int {
					return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(b.Name, a.Name))
				})
				held[demand.WorkloadOf(s.Cluster, largest)] += share(largest)
			}
		}
	}
	return slices.SortedFunc(maps.Keys(held), func(a, b cluster.Ref) int {
		return cmp.Or(cmp.Compare(held[b], held[a]), cmp.Compare(a.String(), b.String()))
	})
}

const mostHoldersNamed = 3

// moveFix is the fix where the pods in the way never end.
func (s *subject) moveFix(at *impasse) string {
	var names []string
	for _, holder := range at.lasting {
		names = append(names, holder.String())
	}
	them := phrase.Plural(len(names), "it", "one of them")
	short := at.busy[0].Failures[0].Constraint
	action := "move or shrink " + them
	if scheduler.Is[*scheduler.Port](short) {
		action = "give " + them + " another host port"
	}
	return fmt.Sprintf("%s %s not end by %s, so have the owners %s.",
		phrase.And(names), phrase.Plural(len(names), "does", "do"), phrase.Plural(len(names), "itself", "themselves"), action)
}

// waitForNodes names the nodes that are out of service, if all the pods that are created would fit with those.
func (w *whole) waitForNodes(count string, created int64, otherFix string) (wait *rules.Wait) {
	state := w.Scheduler()
	w.AsPlanned(state, func() {
		mended := map[*scheduler.Node]bool{}
		for _, node := range state.Nodes {
			if healthy := fleet.Mended(node); healthy != nil {
				state.ChangeNode(node, healthy)
				mended[node] = true
			}
		}
		if len(mended) == 0 || state.Schedule(w.Groups).Least < created {
			return
		}
		wait = &rules.Wait{Opening: "gets nodes for " + count + ": all would fit, but"}
		var names []string
		for _, node := range state.Evaluate(w.Groups[w.Plan.Stop.Group].Pod).Fitting {
			if mended[node] {
				wait.For, names = append(wait.For, cluster.Ref{Kind: kinds.Node, Name: node.Name}), append(names, node.Name)
			}
		}
		wait.Besides = fmt.Sprintf("With %s in service, all its pods fit. Otherwise: %s", phrase.Few(names), otherFix)
	})
	return wait
}
