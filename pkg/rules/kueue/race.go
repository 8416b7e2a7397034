package kueue

import (
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// upcoming is what is about to change in a tree without the subject's doing.
type upcoming struct {
	// leaving are evicted, and still have their quota.
	leaving []*quota.Workload
	// arriving are the waiting Workloads that Kueue is about to try, and that then get quota.
	arriving []arrival
}

type arrival struct {
	*asker
	outcome *quota.Outcome
}

type upcomingKey struct{ *books }

func (b *books) upcoming(pass *rules.Pass) upcoming {
	return rules.Memo(pass, upcomingKey{b}, func() (next upcoming) {
		reverts := []func(){b.Mark()}
		defer func() { revertAll(reverts) }()
		for _, node := range b.Root.Queues() {
			next.leaving = append(next.leaving, slices.DeleteFunc(node.Holders(), func(w *quota.Workload) bool { return !w.Evicted })...)
		}
		for _, w := range next.leaving {
			b.Remove(w)
		}
		for _, node := range b.Root.Queues() {
			for _, w := range censusOf(pass).waiting[node.Name] {
				arrived := b.arrive(pass, node, w)
				if arrived == nil && b.queues[node].strict() {
					break
				}
				if arrived != nil {
					next.arriving = append(next.arriving, *arrived)
					reverts = append(reverts, arrived.admit(arrived.outcome))
				}
			}
		}
		return next
	})
}

func (b *books) arrive(pass *rules.Pass, node *quota.Node, w *workload) *arrival {
	if w.aboutToMove() == "" {
		return nil
	}
	a := b.askerFor(pass, node, w)
	if a == nil {
		return nil
	}
	outcome := b.Assign(a.job)
	if outcome.State == quota.Waits {
		return nil
	}
	return &arrival{a, outcome}
}

// race is the answer if the job's outcome changes once Kueue has done what it is about to do.
func (a *asker) race(outcome *quota.Outcome, next upcoming) *answer {
	answered := slices.ContainsFunc(a.own, func(w *workload) bool { return !w.reserves() && !w.untried() })
	if answered || len(next.leaving)+len(next.arriving) == 0 {
		return nil
	}
	reverts := []func(){a.books.Mark()}
	defer func() { revertAll(reverts) }()
	why := ""
	for _, w := range next.leaving {
		a.books.Remove(w)
		why = "Workload " + w.Name + " is being evicted, and still has its quota"
	}
	for flavor := range a.levels {
		reverts = append(reverts, a.siteOf(a.pass, siteKey{flavor: flavor}).vacate(everyone, next.leaving))
	}
	for _, other := range next.arriving {
		w := other.own[0]
		if a.isOwn(w) {
			break
		}
		reverts = append(reverts, other.admit(other.outcome))
		why = w.ref().String() + " " + w.aboutToMove() + ", and may take the quota first"
	}
	if why == "" || alike(outcome, a.books.Assign(a.job)) {
		return nil
	}
	return undecided("it is a race: "+why, "Ask again in a moment, when Kueue has settled.")
}
