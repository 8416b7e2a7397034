package kueue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// request is what one Workload asks of a queue.
type request struct {
	demands []demand
	turn    turn
	// unranked is why its priority is not known, or nil.
	unranked *answer
	// own are the stored Workloads that it is, or that it replaces.
	own []*workload
	// replicas is the number of such Workloads that the subject makes.
	replicas int64
}

// asker is a request before its queue, as the quota model takes it.
type asker struct {
	pass *rules.Pass
	request
	*queue
	books  *books
	census *census
	room   *room
	job    *quota.Job
}

func newAsker(pass *rules.Pass, q *queue, asked request) *asker {
	a := &asker{pass: pass, request: asked, queue: q, books: booksOf(pass, q.clusterQueue), census: censusOf(pass)}
	a.room = &room{pass: pass, queue: q, demands: a.demands, allowed: map[setOnHost]bool{}}
	a.job = &quota.Job{Queue: a.books.nodes[q.Metadata.Name], Priority: a.turn.priority, Created: a.turn.since}
	if len(q.levels) > 0 {
		a.job.Room = a.room
	}
	suited := map[setOnHost]bool{}
	for i, d := range a.demands {
		set := quota.PodSet{Count: d.count, Minimum: d.minimum, Each: d.each}
		if asksForTopology(d.pod.Annotations) {
			set.Group = d.group()
		}
		a.job.Sets = append(a.job.Sets, set)
		for flavor := range q.flavors {
			suited[setOnHost{set: i, flavor: flavor}] = q.unsuited(pass, d, flavor) == ""
		}
	}
	a.job.Suits = func(set int, flavor string) bool { return suited[setOnHost{set: set, flavor: flavor}] }
	return a
}

type demandsKey struct{ *workload }

// othersDemands are those of a Workload that is not the subject's, so what cannot be read for it is no finding.
func othersDemands(pass *rules.Pass, w *workload) []demand {
	return cluster.Optional(pass.Cluster, func() []demand {
		return rules.Memo(pass, demandsKey{w}, func() []demand { return w.demands(pass) })
	})
}

// askerFor returns a waiting Workload of the tree as an asker, or nil if Kueue never tries it on the quota.
func (b *books) askerFor(pass *rules.Pass, node *quota.Node, w *workload) *asker {
	return cluster.Optional(pass.Cluster, func() *asker {
		q, fault := resolve(pass, b.queues[node])
		demands := othersDemands(pass, w)
		if fault != nil || uncovered(pass, q, demands) != nil || slices.ContainsFunc(demands, func(d demand) bool { return d.fault.blocks() }) {
			return nil
		}
		return newAsker(pass, q, request{demands: demands, turn: w.turn(), own: []*workload{w}})
	})
}

// withoutOwn frees what the Workloads that the request replaces hold.
func (a *asker) withoutOwn() (revert func()) {
	reverts := []func(){a.books.Mark()}
	for _, w := range a.own {
		entry := a.books.entries[w.ref()]
		if entry == nil {
			continue
		}
		a.books.Remove(entry)
		for flavor := range a.levels {
			reverts = append(reverts, a.siteOf(a.pass, siteKey{flavor: flavor}).vacate(everyone, []*quota.Workload{entry}))
		}
	}
	return func() { revertAll(reverts) }
}

// admit applies an outcome to the quota and to the nodes.
func (a *asker) admit(outcome *quota.Outcome) (revert func()) {
	reverts := []func(){a.books.Mark(), a.room.settle(outcome)}
	a.books.Admit(a.job, outcome)
	return func() { revertAll(reverts) }
}

func (a *asker) isOwn(w *workload) bool {
	return slices.ContainsFunc(a.own, func(own *workload) bool { return own.ref() == w.ref() })
}

// rank finds a job's priority. It returns an answer if a missing class keeps Kueue from making a Workload.
func (r *request) rank(pass *rules.Pass) *answer {
	if pass.Kind == workloadKind {
		r.turn.priority = fieldpath.IntOr(pass.Object.Object, priorityField, 0)
		return nil
	}
	if name, _ := pass.Label(priorityLabel); name != "" {
		return r.rankByLabel(pass, cluster.Ref{Kind: priorityKind, Name: name})
	}
	if len(r.demands) == 0 {
		return nil
	}
	first := max(slices.IndexFunc(r.demands, func(d demand) bool { return d.pod.Spec.PriorityClassName != "" }), 0)
	d := r.demands[first]
	ref := cluster.Ref{Kind: kinds.PriorityClass, Name: d.pod.Spec.PriorityClassName}
	if priority := d.finished.Pod.Spec.Priority; priority != nil {
		r.turn.priority = int64(*priority)
	}
	// Files are not expected to say which class is the default.
	if d.finished.PriorityUnknown && (ref.Name != "" || !pass.Cluster.Local()) {
		r.unranked = undecided("its priority is not in view", pass.HowToSupply())
	}
	if ref.Name == "" || strings.HasPrefix(ref.Name, "system-") {
		return nil
	}
	if _, presence := pass.Cluster.Get(ref); presence == cluster.Absent {
		return missingClass(pass, ref)
	}
	return nil
}

func (r *request) rankByLabel(pass *rules.Pass, ref cluster.Ref) *answer {
	class, presence := cluster.GetAs[priorityClass](pass.Cluster, ref)
	switch presence {
	case cluster.Found:
		r.turn.priority = class.Value
		return nil
	case cluster.Absent:
		return missingClass(pass, ref)
	}
	r.unranked = unseen(pass, ref)
	if !pass.Cluster.Local() {
		return unseen(pass, ref)
	}
	pass.Assume(ref.String() + " is not in the input files, and is taken to exist.")
	return nil
}

func missingClass(pass *rules.Pass, ref cluster.Ref) *answer {
	result := never(rules.MissingObject, fmt.Sprintf("its %s %s, so Kueue makes no Workload for it", ref, pass.Cluster.Missing(ref)), "Name a class that exists, or have that one created.")
	var names []string
	for _, class := range pass.Cluster.All(cluster.Query{Kind: ref.Kind}) {
		names = append(names, class.GetName())
	}
	if len(names) > 0 && ref.Kind == priorityKind {
		nearest, _ := suggest.Nearest(ref.Name, names)
		result.Fix = fmt.Sprintf("Set the label %s to a class that exists, such as %s.", priorityLabel, nearest)
		result.Edits = []rules.Edit{{Field: rules.LabelField(priorityLabel), Value: nearest}}
	}
	return result
}
