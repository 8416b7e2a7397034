package kueue

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// census is the Workloads of all namespaces. Its users say when what it lacks decides.
type census struct {
	// holding and waiting are by ClusterQueue. The latter are in the order of their queue.
	holding, waiting map[string][]*workload
	holders          []*workload
	// notReady are admitted, but their pods are not ready.
	notReady []*workload
	byUID    map[string]*workload
	// complete says that there are no other Workloads, and traced that the ClusterQueue of each waiting one is known.
	complete, traced bool
	// anyWithout says that some Workload in view has no quota, so a list was not stripped of those.
	anyWithout bool
	// ranked says that their priorities are known.
	ranked bool
}

type censusKey struct{}

func censusOf(pass *rules.Pass) *census {
	view := pass.Cluster
	return cluster.Optional(view, func() *census {
		return cluster.Memo(view, censusKey{}, func() *census { return takeCensus(view) })
	})
}

func takeCensus(view *cluster.View) *census {
	all, complete := cluster.ListAs[workload](view, cluster.Query{Kind: workloadKind})
	c := &census{
		holding: map[string][]*workload{}, waiting: map[string][]*workload{}, byUID: map[string]*workload{},
		complete: complete || view.Local(), traced: true, ranked: view.Holds(cluster.Ref{Kind: workloadKind}, priorityField),
	}
	var waiting []*workload
	for _, w := range all {
		c.byUID[string(w.Metadata.UID)] = w
		c.anyWithout = c.anyWithout || (!w.reserves() && !w.finished())
		switch {
		case w.reserves():
			c.addHolder(w)
		case view.IsInput(w.ref()) && w.Metadata.CreationTimestamp.IsZero():
			// Each input is judged alone.
		case w.inLine():
			waiting = append(waiting, w)
		}
	}
	c.line(view, waiting)
	return c
}

func (c *census) addHolder(w *workload) {
	queue := w.Status.Admission.ClusterQueue
	c.holding[queue] = append(c.holding[queue], w)
	c.holders = append(c.holders, w)
	if w.Status.Conditions.holds("Admitted") && !w.Status.Conditions.holds("PodsReady") {
		c.notReady = append(c.notReady, w)
	}
}

func (c *census) line(view *cluster.View, waiting []*workload) {
	if len(waiting) == 0 {
		return
	}
	// One list serves all the lookups.
	view.All(cluster.Query{Kind: localQueueKind})
	slices.SortFunc(waiting, func(a, b *workload) int { return a.turn().compare(b.turn()) })
	for _, w := range waiting {
		local, presence := cluster.GetAs[localQueue](view, cluster.Ref{Kind: localQueueKind, Namespace: w.Metadata.Namespace, Name: w.Spec.QueueName})
		c.traced = c.traced && (presence != cluster.Unknown || view.Local())
		if presence == cluster.Found && !stopped(local.Spec.StopPolicy) {
			c.waiting[local.Spec.ClusterQueue] = append(c.waiting[local.Spec.ClusterQueue], w)
		}
	}
}

// turn is what orders a queue.
type turn struct {
	priority int64
	since    time.Time
	// name is empty for a job without a Workload, which is newer than all.
	name string
}

func (w *workload) turn() turn { return turn{w.Spec.Priority, w.queuedAt(), w.key()} }

func (a turn) compare(b turn) int {
	if a.priority == b.priority && (a.name == "" || b.name == "") {
		return cmp.Compare(b.name, a.name)
	}
	return cmp.Or(cmp.Compare(b.priority, a.priority), a.since.Compare(b.since), cmp.Compare(a.name, b.name))
}

// before returns the Workloads of a queue whose turn comes earlier.
func (c *census) before(queue string, own turn) []*workload {
	line := c.waiting[queue]
	i, _ := slices.BinarySearchFunc(line, own, func(w *workload, own turn) int { return w.turn().compare(own) })
	return line[:i:i]
}

// unseenLine is the answer if the order of a queue is not known, or nil.
func (c *census) unseenLine(pass *rules.Pass, q *clusterQueue) *answer {
	seen := int64(len(c.waiting[q.Metadata.Name]))
	switch {
	case seen == 0 && q.Status.PendingWorkloads == 0 && (c.complete || len(q.Status.Conditions) > 0):
		return nil
	case !c.complete:
		return unseen(pass, cluster.Ref{Kind: workloadKind})
	case !c.traced:
		return unseen(pass, cluster.Ref{Kind: localQueueKind})
	case seen == 0 && c.anyWithout:
		return nil
	case seen == 0:
		return undecided("the Workloads that wait in "+q.ref().String()+" are not in view", pass.HowToSupply())
	case !c.ranked:
		return notKept("the priorities of Workloads")
	case q.ordersByUse():
		return undecided(q.ref().String()+" orders its Workloads by past use, which is not modelled", askKueue)
	}
	return nil
}
