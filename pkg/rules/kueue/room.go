package kueue

import (
	"cmp"
	"slices"

	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/topology"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// room places the pod sets of one job on the sites of its flavors.
type room struct {
	pass *rules.Pass
	*queue
	demands []demand
	// allowed remembers on which hosts each pod set can run.
	allowed map[setOnHost]bool
}

type setOnHost struct {
	set          int
	flavor, host string
}

// occupants says whom a layout takes to be on the nodes.
type occupants int

const (
	everyone occupants = iota
	noWorkload
	nobody
)

// layout is where the pod sets go, by their index.
type layout struct {
	shares map[int][]topology.Share
	// grouped are the pod sets of a leader's group, whose hosts are not certain.
	grouped map[int]bool
	// failure is why the pod set at failed has no place.
	failure *topology.Failure
	failed  int
}

// topologyFlavor returns the flavor of a grant that has a topology, or "".
func (q *queue) topologyFlavor(grant quota.Grant) string {
	for _, name := range assignment(grant.Flavors).flavors() {
		if q.levels[name] != nil && grant.Count > 0 {
			return name
		}
	}
	return ""
}

// due reports whether a pod set is placed when it gets its quota.
func (r *room) due(grant quota.Grant) bool {
	flavor := r.topologyFlavor(grant)
	return flavor != "" && !r.putsOffTopology(r.pass, r.demands, flavor)
}

// Places implements quota.Room. Where the nodes are out of view, the answer says so afterwards.
func (r *room) Places(grant quota.Grant) bool { return r.due(grant) && unseenSites(r.pass) == nil }

// Fits implements quota.Room.
func (r *room) Fits(grants []quota.Grant, gone []*quota.Workload) bool {
	return r.lay(grants, everyone, gone).failure == nil
}

// FitsAlone implements quota.Room.
func (r *room) FitsAlone(grants []quota.Grant) bool {
	return r.lay(grants, noWorkload, nil).failure == nil
}

// lay places the pod sets in order, without going back, and leaves the sites as they are.
func (r *room) lay(grants []quota.Grant, present occupants, gone []*quota.Workload) layout {
	result := layout{shares: map[int][]topology.Share{}, grouped: map[int]bool{}}
	var reverts []func()
	defer func() { revertAll(reverts) }()
	sites := map[string]*site{}
	for i, grant := range grants {
		if result.grouped[i] || !r.Places(grant) {
			continue
		}
		flavor := r.topologyFlavor(grant)
		if sites[flavor] == nil {
			sites[flavor] = r.siteOf(r.pass, siteKey{flavor, present == nobody})
			reverts = append(reverts, sites[flavor].vacate(present, gone))
		}
		workers, leader := r.groupOf(i, grants)
		var leads *topology.Request
		if leader >= 0 {
			leads = new(r.request(leader, grants[leader], sites[flavor]))
			result.grouped[leader], result.grouped[workers] = true, true
		}
		result.failed = workers
		result.shares[workers], result.failure = sites[flavor].Place(r.request(workers, grants[workers], sites[flavor]), leads)
		if result.failure != nil {
			break
		}
	}
	return result
}

func revertAll(reverts []func()) {
	for _, revert := range slices.Backward(reverts) {
		revert()
	}
}

func (s *site) vacate(present occupants, gone []*quota.Workload) (revert func()) {
	revert = s.Mark()
	if present == noWorkload {
		s.Clear()
	}
	for _, w := range gone {
		s.Remove(s.shares[w.Name]...)
	}
	return revert
}

// groupOf returns the larger and the smaller pod set of a group. Without a group, the second is -1.
func (r *room) groupOf(first int, grants []quota.Grant) (workers, leader int) {
	name := r.demands[first].group()
	for other := first + 1; name != "" && other < len(grants); other++ {
		switch {
		case r.demands[other].group() != name || grants[other].Count == 0:
		case grants[other].Count >= grants[first].Count:
			return other, first
		default:
			return first, other
		}
	}
	return first, -1
}

func (d demand) group() string { return d.pod.Annotations[setGroupAnnotation] }

func (r *room) request(set int, grant quota.Grant, on *site) topology.Request {
	d, flavor := r.demands[set], r.topologyFlavor(grant)
	request := topologyRequest(d, grant.Count)
	affinity := nodeaffinity.GetRequiredNodeAffinity(d.pod)
	tolerations := slices.Concat(d.pod.Spec.Tolerations, cmp.Or(r.flavors[flavor], &flavorObject{}).Spec.Tolerations)
	request.Allows = func(host string) bool {
		key := setOnHost{set, flavor, host}
		allowed, known := r.allowed[key]
		if !known {
			matches, err := affinity.Match(on.nodes[host])
			_, repelled := untolerated(on.nodes[host].Spec.Taints, tolerations)
			allowed = matches && err == nil && !repelled
			r.allowed[key] = allowed
		}
		return allowed
	}
	return request
}

// settle lets an admitted job take its place, and its victims leave theirs.
func (r *room) settle(outcome *quota.Outcome) (revert func()) {
	gone := workloadsOf(outcome.Victims)
	placed := r.lay(outcome.Grants, everyone, gone)
	var reverts []func()
	for i, grant := range outcome.Grants {
		if placed.shares[i] == nil {
			continue
		}
		on := r.siteOf(r.pass, siteKey{flavor: r.topologyFlavor(grant)})
		reverts = append(reverts, on.vacate(everyone, gone))
		on.Add(placed.shares[i]...)
		gone = nil
	}
	return func() { revertAll(reverts) }
}

func workloadsOf(victims []quota.Victim) (all []*quota.Workload) {
	for _, victim := range victims {
		all = append(all, victim.Workload)
	}
	return all
}
