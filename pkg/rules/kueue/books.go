package kueue

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// books are the model of one tree of cohorts, or of a lone queue, and the objects behind it.
// All subjects share them, so whoever changes the tree reverts that.
type books struct {
	*quota.Tree
	nodes   map[string]*quota.Node
	queues  map[*quota.Node]*clusterQueue
	entries map[cluster.Ref]*quota.Workload
	objects map[*quota.Workload]*workload
	// unseen is what may hide more quota, or more use, than is counted.
	unseen *cluster.Ref
	// unlisted says that queues report use for which no Workload is in view.
	unlisted bool
}

// forest is the queues and Cohorts, by the cohort that they are in.
type forest struct {
	cohorts         map[string]*clusterQueue
	queuesIn, below map[string][]*clusterQueue
	unseen          *cluster.Ref
}

type forestKey struct{}

func forestOf(view *cluster.View) *forest {
	return cluster.Optional(view, func() *forest {
		return cluster.Memo(view, forestKey{}, func() *forest { return readForest(view) })
	})
}

func readForest(view *cluster.View) *forest {
	f := &forest{cohorts: map[string]*clusterQueue{}, queuesIn: map[string][]*clusterQueue{}, below: map[string][]*clusterQueue{}}
	cohorts, allCohorts := cluster.ListAs[clusterQueue](view, cluster.Query{Kind: cohortKind})
	for _, cohort := range cohorts {
		f.cohorts[cohort.Metadata.Name] = cohort
		f.below[cohort.cohort()] = append(f.below[cohort.cohort()], cohort)
	}
	queues, allQueues := cluster.ListAs[clusterQueue](view, cluster.Query{Kind: clusterQueueKind})
	for _, q := range queues {
		f.queuesIn[q.cohort()] = append(f.queuesIn[q.cohort()], q)
	}
	switch {
	case !allQueues:
		f.unseen = &cluster.Ref{Kind: clusterQueueKind}
	case !allCohorts:
		f.unseen = &cluster.Ref{Kind: cohortKind}
	}
	return f
}

// rootOf follows a cohort's parents. If they lead in a circle, it returns that instead.
func (f *forest) rootOf(name string) (root string, cycle []string) {
	var path []string
	seen := map[string]int{}
	for {
		if start, again := seen[name]; again {
			return "", append(path[start:], name)
		}
		seen[name] = len(path)
		path = append(path, name)
		cohort := f.cohorts[name]
		if cohort == nil || cohort.cohort() == "" {
			return name, nil
		}
		name = cohort.cohort()
	}
}

type booksKey struct{ root, queue string }

// booksOf takes a queue below a cycle of cohorts for a lone one.
func booksOf(pass *rules.Pass, q *clusterQueue) *books {
	key := booksKey{queue: q.Metadata.Name}
	var f *forest
	if q.cohort() != "" {
		f = forestOf(pass.Cluster)
		key.root, _ = f.rootOf(q.cohort())
		if key.root != "" && slices.Contains(f.queuesIn[q.cohort()], q) {
			key.queue = ""
		}
	}
	return rules.Memo(pass, key, func() *books {
		b := &books{
			nodes: map[string]*quota.Node{}, queues: map[*quota.Node]*clusterQueue{},
			entries: map[cluster.Ref]*quota.Workload{}, objects: map[*quota.Workload]*workload{},
		}
		var root *quota.Node
		if key.root == "" {
			root = b.queueNode(q)
		} else {
			root, b.unseen = b.cohortNode(f, key.root, q), f.unseen
		}
		b.Tree = quota.NewTree(root, configOf(pass).strategies()...)
		for _, node := range root.Queues() {
			b.enterUse(pass, node)
		}
		return b
	})
}

// cohortNode puts the asking queue in even where the list lacks it.
func (b *books) cohortNode(f *forest, name string, asking *clusterQueue) *quota.Node {
	node := &quota.Node{Name: name, Weight: quota.UnitWeight}
	if cohort := f.cohorts[name]; cohort != nil {
		node = nodeOf(cohort)
	}
	for _, cohort := range f.below[name] {
		node.Children = append(node.Children, b.cohortNode(f, cohort.Metadata.Name, asking))
	}
	for _, q := range f.queuesIn[name] {
		if q.Metadata.Name != asking.Metadata.Name {
			node.Children = append(node.Children, b.queueNode(q))
		}
	}
	if asking.cohort() == name {
		node.Children = append(node.Children, b.queueNode(asking))
	}
	slices.SortStableFunc(node.Children, func(a, b *quota.Node) int { return cmp.Compare(a.Name, b.Name) })
	return node
}

func (b *books) queueNode(q *clusterQueue) *quota.Node {
	node := nodeOf(q)
	node.Policy = policyOf(q)
	b.nodes[node.Name], b.queues[node] = node, q
	return node
}

func nodeOf(q *clusterQueue) *quota.Node {
	node := &quota.Node{Name: q.Metadata.Name, Limits: map[quota.Slot]quota.Limit{}, Weight: quota.UnitWeight}
	if weight := q.Spec.FairSharing.Weight; weight != nil {
		node.Weight = scaled(*weight, resource.Nano)
	}
	for _, group := range q.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, listed := range flavor.Resources {
				node.Limits[quota.Slot{Flavor: flavor.Name, Resource: listed.Name}] = listed.limit()
			}
		}
	}
	return node
}

func (r resourceQuota) limit() quota.Limit {
	limit := quota.Limit{Nominal: units(r.Name, r.NominalQuota)}
	if r.BorrowingLimit != nil {
		limit.Borrowing = new(units(r.Name, *r.BorrowingLimit))
	}
	if r.LendingLimit != nil {
		limit.Lending = new(units(r.Name, *r.LendingLimit))
	}
	return limit
}

var reaches = map[string]quota.Reach{"LowerPriority": quota.LowerPriority, "LowerOrNewerEqualPriority": quota.LowerOrNewer, "Any": quota.Any}

func policyOf(q *clusterQueue) *quota.Policy {
	fungibility, preemption := q.Spec.FlavorFungibility, q.Spec.Preemption
	policy := &quota.Policy{
		NextWhenBorrowing:  fungibility.WhenCanBorrow == "TryNextFlavor",
		StopWhenPreempting: fungibility.WhenCanPreempt == "MayStopSearch" || fungibility.WhenCanPreempt == "Preempt",
		LevelFirst:         fungibility.Preference == "PreemptionOverBorrowing",
		Within:             reaches[preemption.WithinClusterQueue],
		Reclaim:            reaches[preemption.ReclaimWithinCohort],
		PreemptsToBorrow:   preemption.BorrowWithinCohort.Policy == "LowerPriority",
		Threshold:          preemption.BorrowWithinCohort.Threshold,
	}
	for _, listed := range q.Spec.ResourceGroups {
		group := quota.Group{Resources: slices.SortedStableFunc(slices.Values(listed.CoveredResources), gpusFirst)}
		for _, flavor := range listed.Flavors {
			group.Flavors = append(group.Flavors, flavor.Name)
		}
		policy.Groups = append(policy.Groups, group)
	}
	return policy
}

// enterUse adds a queue's Workloads, and whatever more its status reports.
func (b *books) enterUse(pass *rules.Pass, node *quota.Node) {
	for _, w := range censusOf(pass).holding[node.Name] {
		entry := &quota.Workload{
			Name: w.key(), UID: string(w.Metadata.UID), Queue: node, Priority: w.Spec.Priority, Usage: w.usage(),
			Created: w.queuedAt(), Reserved: w.Status.Conditions.get("QuotaReserved").Since.Time, Evicted: w.Status.Conditions.holds("Evicted"),
		}
		b.entries[w.ref()], b.objects[entry] = entry, w
		b.Add(entry)
	}
	// Without their reclaimable pods, the Workloads may seem to hold more than they do.
	exact := holds(pass.Cluster, cluster.Ref{Kind: workloadKind}, reclaimableField)
	for slot, total := range withStoredStatus(pass, b.queues[node]).reserved() {
		rest := total - node.Used(slot)
		b.unlisted = b.unlisted || rest > 0
		if rest > 0 || !exact {
			b.Charge(node, slot, rest)
		}
	}
}

// reserved is the use that the queue's status reports.
func (q *clusterQueue) reserved() quota.Amounts {
	totals := quota.Amounts{}
	for _, flavor := range q.Status.FlavorsReservation {
		for _, listed := range flavor.Resources {
			totals[quota.Slot{Flavor: flavor.Name, Resource: listed.Name}] = units(listed.Name, listed.Total)
		}
	}
	return totals
}

// withStoredStatus gives an input queue the status of the stored one, which an update does not touch.
func withStoredStatus(pass *rules.Pass, q *clusterQueue) *clusterQueue {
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
