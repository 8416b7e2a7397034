package autoscaler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

const (
	// MostNodes is the size of the largest cluster that Kubernetes supports. No more new nodes are tried.
	MostNodes = 5000
	// mostTried is the number of different pods that are held against each template node.
	mostTried = 64
)

// packing is the pods that one group's new nodes take.
type packing struct {
	nodes, pods int64
	// cut is what kept the group from adding a node that a pod would have used.
	cut   Obstacle
	limit Limit
}

// pack puts the pods that are left on new nodes of a group, one after the other and the largest first.
func (r *round) pack(option *Option, serves bool) (p packing) {
	room, limit := r.room(option.Node)
	p.limit = limit
	cut := OverLimit
	if own := option.Bounds.Max - option.Replicas - option.chosen.nodes; own <= room {
		room, cut = own, AtMax
	}
	if untried := MostNodes - r.Added; untried < room {
		room, cut = untried, TooMany
	}
	var added []*scheduler.Node
	for _, i := range r.largestFirst(option.Node) {
		pod := r.need.Waiting[i].Pod
		placed := r.state.Fill(pod, added, r.left[i])
		more := r.state.Expand(pod, r.left[i]-placed, room-int64(len(added)), func() *scheduler.Node { return r.addNode(option.NodeGroup) })
		added, placed = append(added, more.Nodes...), placed+more.Placed
		if more.Cut {
			p.cut = cut
		}
		r.credit(i, placed, serves)
		p.pods += placed
	}
	p.nodes = int64(len(added))
	return p
}

// largestFirst orders the waiting pods by their share of a node's CPU and memory.
func (r *round) largestFirst(node *corev1.Node) (order []int) {
	offers := scheduler.AmountsOf(node.Status.Allocatable)
	shares := make([]float64, len(r.need.Waiting))
	for i, each := range r.need.Waiting {
		needs := scheduler.AmountsOf(scheduler.Requests(each.Pod.Pod))
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			shares[i] += float64(needs.Of(name)) / float64(max(offers.Of(name), 1))
		}
		order = append(order, i)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(shares[b], shares[a]) })
	return order
}
