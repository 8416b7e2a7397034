package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// predict works out what the queue does with a request that Kueue has not answered.
func (a *asker) predict() *answer {
	if a.pass.Cluster.Local() {
		a.pass.Assume("Queues are judged from the input files, as if nothing else used their quota.")
	}
	// What all subjects share is worked out before the books are changed for this one.
	a.job.Heads = a.books.heads(a.pass)
	upcoming := a.books.upcoming(a.pass)
	defer a.withoutOwn()()

	outcome := a.books.Assign(a.job)
	alone := outcome
	if outcome.State == quota.Waits {
		alone = a.books.AssignAlone(a.job)
	}
	if alone.State == quota.Waits {
		return a.neverFits(alone)
	}
	result := cmp.Or(a.doubt(outcome), a.race(outcome, upcoming))
	if result == nil {
		result = a.word(outcome)
	}
	result = a.inTurn(result, outcome)
	switch {
	case outcome.State != quota.Waits && (result.State != rules.QueueUnknown || !outcome.HadChoice):
		result.assigned = assignmentsOf(outcome)
	case !alone.HadChoice:
		result.assigned = assignmentsOf(alone)
	}
	return result
}

func (a *asker) word(outcome *quota.Outcome) *answer {
	switch {
	case outcome.State == quota.Waits && len(outcome.HeldBy) > 0:
		return a.heldByHead(outcome.HeldBy[0])
	case outcome.State == quota.Waits && outcome.Shortage == nil:
		return a.noRoom(outcome)
	case outcome.State == quota.Waits:
		return a.busy(outcome)
	}
	if fault := a.unreleasable(outcome); fault != nil {
		return fault
	}
	if outcome.State == quota.Preempts {
		return a.preempts(outcome)
	}
	return a.starts(outcome)
}

func assignmentsOf(outcome *quota.Outcome) (assigned []assignment) {
	for _, grant := range outcome.Grants {
		assigned = append(assigned, grant.Flavors)
	}
	return assigned
}

// doubt names what is out of view or not modelled, if the outcome turns on it.
func (a *asker) doubt(outcome *quota.Outcome) *answer {
	onTopology := slices.ContainsFunc(outcome.Grants, a.room.due)
	if onTopology && outcome.State != quota.Waits {
		if hidden := unseenSites(a.pass); hidden != nil {
			return hidden.given("there is quota, and room in its topology decides")
		}
	}
	if gates := configOf(a.pass).changedGates(onTopology); len(gates) > 0 {
		return undecided("Kueue runs with "+phrase.And(gates)+", whose effect is not modelled", askKueue)
	}
	if len(outcome.HeldBy) > 0 && len(a.books.Strategies) > 0 {
		return undecided("it competes with Workload "+outcome.HeldBy[0].Name+", the head of a StrictFIFO queue, in an order that fair sharing decides", askKueue)
	}
	return cmp.Or(a.doubtCohort(outcome), a.doubtHeads(outcome), a.doubtVictims(outcome))
}

// doubtCohort spares a job that stays within what its queue keeps to itself.
func (a *asker) doubtCohort(outcome *quota.Outcome) *answer {
	if a.books.unseen == nil || (outcome.State == quota.Starts && a.pass.Cluster.Local()) {
		return nil
	}
	draws := outcome.State != quota.Starts
	for slot, amount := range outcome.Usage {
		draws = draws || amount > a.job.Queue.Spare(slot)
	}
	if !draws {
		return nil
	}
	return unseen(a.pass, *a.books.unseen)
}

// doubtVictims is for a job whose queue may preempt, and that does not simply get its first choice.
func (a *asker) doubtVictims(outcome *quota.Outcome) *answer {
	if !outcome.SoughtVictims {
		return nil
	}
	var hidden *answer
	switch {
	case !a.census.complete:
		hidden = unseen(a.pass, cluster.Ref{Kind: workloadKind})
	case a.books.unlisted:
		hidden = undecided("not all the Workloads that hold the quota are in view", a.pass.HowToSupply())
	case !a.census.ranked:
		hidden = notKept("the priorities of Workloads")
	default:
		hidden = cmp.Or(a.unranked, a.doubtSharing(outcome))
	}
	if hidden == nil {
		return nil
	}
	return hidden.given(a.ref().String() + " may preempt for it")
}

// doubtSharing tries the job with fair sharing too, where the configuration is out of view.
func (a *asker) doubtSharing(outcome *quota.Outcome) *answer {
	config := configOf(a.pass)
	if config.presence != cluster.Unknown {
		return nil
	}
	a.books.Strategies = bothStrategies
	defer func() { a.books.Strategies = nil }()
	if alike(outcome, a.books.Assign(a.job)) {
		return nil
	}
	return unseen(a.pass, config.ref)
}

func alike(a, b *quota.Outcome) bool {
	if a.State == quota.Waits || b.State == quota.Waits {
		return a.State == b.State
	}
	return maps.Equal(a.Usage, b.Usage) && slices.Equal(victimNames(a), victimNames(b))
}

func victimNames(outcome *quota.Outcome) (names []string) {
	for _, victim := range outcome.Victims {
		names = append(names, victim.Name)
	}
	slices.Sort(names)
	return names
}

func (a *asker) unreleasable(outcome *quota.Outcome) *answer {
	for _, name := range flavorsOf(assignmentsOf(outcome)) {
		for _, toleration := range a.flavors[name].Spec.Tolerations {
			if fault := invalidOnPod(toleration); fault != "" {
				return never(rules.Queued, fmt.Sprintf("it gets quota, but flavor %s adds a toleration with %s, which a pod may not have", name, fault),
					"An administrator has to correct the tolerations of ResourceFlavor "+name+".")
			}
		}
	}
	return nil
}
