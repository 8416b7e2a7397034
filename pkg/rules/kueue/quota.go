package kueue

import (
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// slot is what quota is counted for.
type slot struct{ flavor, resource string }

// units counts as Kueue does: millicores of cpu, and whole units of the rest. A float cannot overflow.
func units(name string, quantity resource.Quantity) float64 {
	switch approximate := quantity.AsApproximateFloat64(); {
	case approximate > 1e15 && name == "cpu":
		return approximate * 1000
	case approximate > 1e15:
		return approximate
	case name == "cpu":
		return float64(quantity.MilliValue())
	}
	return float64(quantity.Value())
}

func number(name string, amount float64) string {
	n := int64(min(max(amount, 0), 1<<62))
	switch {
	case name == "cpu":
		return resource.NewMilliQuantity(n, resource.DecimalSI).String()
	case name == "memory" || name == "ephemeral-storage" || strings.HasPrefix(name, "hugepages-"):
		return resource.NewQuantity(n, resource.BinarySI).String()
	}
	return resource.NewQuantity(n, resource.DecimalSI).String()
}

func isGPU(name string) bool { return strings.HasSuffix(name, "/gpu") }

// amountOf gives "16 GPUs" or "64Gi memory".
func amountOf(name string, amount float64) string {
	if isGPU(name) {
		return phrase.Count(int64(min(amount, 1<<62)), "GPU")
	}
	return number(name, amount) + " " + name
}

func (q *clusterQueue) quota(at slot) (quota resourceQuota) {
	for _, group := range q.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, candidate := range flavor.Resources {
				if at == (slot{flavor.Name, candidate.Name}) {
					return candidate
				}
			}
		}
	}
	return quota
}

func (q *clusterQueue) nominal(at slot) float64 { return units(at.resource, q.quota(at).NominalQuota) }

func (q *clusterQueue) used(at slot) float64 {
	for _, flavor := range q.Status.FlavorsReservation {
		for _, reserved := range flavor.Resources {
			if at == (slot{flavor.Name, reserved.Name}) {
				return units(at.resource, reserved.Total)
			}
		}
	}
	return 0
}

// kept is the part of a member's quota that it does not lend.
func (q *clusterQueue) kept(at slot) float64 {
	if limit := q.quota(at).LendingLimit; limit != nil {
		return max(q.nominal(at)-units(at.resource, *limit), 0)
	}
	return 0
}

// withStoredUse gives an input queue the status of the stored one, which an update does not touch.
func withStoredUse(pass *rules.Pass, q *clusterQueue) *clusterQueue {
	if !pass.Cluster.IsInput(q.ref()) {
		return q
	}
	merged := *q
	if object, presence := pass.Cluster.Stored(q.ref()); presence == cluster.Found {
		if stored := cluster.Typed[clusterQueue](pass.Cluster, object); stored != nil {
			merged.Status = stored.Status
		}
	}
	return &merged
}

// ledger is the quota that a ClusterQueue can reach.
type ledger struct {
	own *clusterQueue
	// members are the queues of its cohort, itself included, and shared is the Cohort object.
	members []*clusterQueue
	shared  *clusterQueue
	// partial says why there may be more quota, or more use, than is counted.
	partial *answer
	// returned is what the queue gets back before the subject asks.
	returned map[slot]float64
	// idle counts as if nobody used anything.
	idle bool
}

func ledgerOf(pass *rules.Pass, q *clusterQueue) ledger {
	l := ledger{own: withStoredUse(pass, q), returned: returnedBy(pass, q)}
	if l.members = []*clusterQueue{l.own}; q.cohort() == "" {
		return l
	}
	all, complete := pass.Cluster.List(cluster.Query{Kind: clusterQueueKind})
	for _, object := range all {
		if other := cluster.Typed[clusterQueue](pass.Cluster, object); other == nil {
			l.partial = unseen(pass, cluster.RefOf(object))
		} else if other.cohort() == q.cohort() && other.ref() != q.ref() {
			l.members = append(l.members, withStoredUse(pass, other))
		}
	}
	ref := cluster.Ref{Kind: cohortKind, Name: q.cohort()}
	shared, presence := cluster.GetAs[clusterQueue](pass.Cluster, ref)
	switch l.shared = shared; {
	case !complete:
		l.partial = unseen(pass, cluster.Ref{Kind: clusterQueueKind})
	case presence == cluster.Unknown:
		l.partial = unseen(pass, ref)
	case inTree(pass, ref.Name):
		l.partial = undecided(ref.String()+" is part of a tree of cohorts, whose borrowing is not modelled", askKueue)
	}
	return l
}

// returnedBy is the quota of a stored job whose fix is being tried, since that deletes it and creates it again.
func returnedBy(pass *rules.Pass, q *clusterQueue) map[slot]float64 {
	if !pass.Trial || pass.Operation != rules.Create {
		return nil
	}
	stored, presence := pass.Cluster.Stored(cluster.RefOf(pass.Object))
	if presence != cluster.Found {
		return nil
	}
	if w, _ := workloadOf(pass, stored); w != nil && w.Status.Admission.ClusterQueue == q.Metadata.Name {
		return w.holds()
	}
	return nil
}

func inTree(pass *rules.Pass, name string) bool {
	cohorts := pass.Cluster.All(cluster.Query{Kind: cohortKind})
	for _, object := range cohorts {
		if cohort := cluster.Typed[clusterQueue](pass.Cluster, object); cohort != nil {
			if parent := cohort.Spec.ParentName + cohort.Spec.Parent; parent == name || (parent != "" && cohort.Metadata.Name == name) {
				return true
			}
		}
	}
	return false
}

func (l ledger) whenIdle() ledger {
	l.idle = true
	return l
}

func (l ledger) used(q *clusterQueue, at slot) float64 {
	switch {
	case l.idle:
		return 0
	case q == l.own:
		return max(q.used(at)-l.returned[at], 0)
	}
	return q.used(at)
}

func (l ledger) free(at slot) float64 {
	unused := l.own.nominal(at) - l.used(l.own, at)
	if l.own.cohort() == "" {
		return max(unused, 0)
	}
	pool, limit := 0.0, math.Inf(1)
	if l.shared != nil {
		pool = l.shared.nominal(at)
	}
	for _, member := range l.members {
		pool += member.nominal(at) - member.kept(at) - max(l.used(member, at)-member.kept(at), 0)
	}
	if borrowing := l.own.quota(at).BorrowingLimit; borrowing != nil {
		limit = unused + units(at.resource, *borrowing)
	}
	return max(min(max(l.own.kept(at)-l.used(l.own, at), 0)+pool, limit), 0)
}

func (l ledger) most(at slot) float64 { return l.whenIdle().free(at) }

func (l ledger) borrows(at slot, amount float64) bool {
	return amount > 0 && l.used(l.own, at)+amount > l.own.nominal(at)
}
