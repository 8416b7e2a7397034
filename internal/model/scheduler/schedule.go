package scheduler

import "maps"

// Group is the pods that a controller makes of one template.
type Group struct {
	// Pod is the first of them.
	Pod *Pod
	// Count is how many it wants. The first Running have their nodes already, and the last Barred are not created.
	Count, Running, Barred int64
	// Replicas is the number of equal parts that Count falls into. Zero means one.
	Replicas int64
	// Minimum is how many pods of a replica work only together, and with the same replica of the other groups of its Gang.
	Minimum int64
	Gang    string
	// Ordered says that the first pod without a node keeps the later ones from being made.
	Ordered bool
	// EveryNode says that there is a pod for each node that it selects, whatever Count is.
	EveryNode bool
	// Member returns what the controller gives to one pod of one replica. It may be nil.
	Member func(replica, index int64) Member
	// ExclusiveLabel is the label whose value tells the replicas apart, if each has a domain of ExclusiveKey to itself.
	ExclusiveLabel, ExclusiveKey string
}

// Member is what a controller gives to one pod.
type Member struct {
	Labels, NodeSelector map[string]string
	// Claims are the names of its volume claims, by the name of the volume.
	Claims map[string]string
}

// Plan is how a workload's pods meet the nodes. Its counts include the pods that run already.
type Plan struct {
	Wanted int64
	// Least is the lowest count of pods with a node, over the orders and choices of node that were tried.
	// Most is a bound that no choice can pass. They are equal where the scheduler's choice does not matter.
	Least, Most int64
	// Placed is the count of the best choice that was found. The rest of the plan describes that choice.
	Placed int64
	// Waiting are the pods that are created and left without a node.
	Waiting []Waiting
	// Stop is what holds up the next pod, in the best choice or else in the worst. It is nil if nothing does.
	Stop  *Stop
	Gangs Gangs
	// Eviction is what the waiting pods do by preemption. It is nil if they evict nobody.
	Eviction *Eviction

	work *work
	best strategy
}

// Waiting is alike pods of one group.
type Waiting struct {
	Group int
	Pod   *Pod
	Count int64
}

// Stop is a smallest set of constraints that leaves the next pod of a group no node.
type Stop struct {
	Group    int
	Conflict []Constraint
}

// Gangs counts the sets of two or more pods that work only together.
type Gangs struct {
	Total, Whole int64
	// Impossible says that no choice makes all of them whole.
	Impossible bool
	// Stranded is the number of pods that get a node although their gang is not whole, and Idle is what they hold.
	Stranded int64
	Idle     Amounts
}

// Schedule places groups of pods one by one, and leaves the state as it was.
//
// A greedy packing that fails proves nothing. So where the choice of nodes matters, it tries
// helpful and harmful ones, and finds the most that can fit by a bound.
func (s *State) Schedule(groups []Group) *Plan {
	defer s.Mark()()
	w := s.newWork(groups)
	plan := &Plan{Wanted: w.wanted, work: w}
	var best, worst *trial
	for _, each := range w.strategies() {
		tried := w.try(each)
		if best == nil || tried.total > best.total {
			best = tried
		}
		if worst == nil || tried.total < worst.total {
			worst = tried
		}
	}
	plan.best, plan.Placed = best.strategy, w.running+best.total
	plan.Least, plan.Most = w.running+worst.total, plan.Placed
	plan.Waiting = best.waiting()
	if plan.Waiting != nil && !w.exact() {
		plan.Most = max(plan.Placed, w.running+w.bound(w.batches))
	}
	plan.Gangs = w.gangs(best)
	if plan.Waiting == nil {
		best = worst
	}
	if best.waiting() != nil {
		plan.Stop = w.run(best.strategy).stop()
	}
	if plan.Waiting != nil {
		plan.Eviction = s.evict(plan.Waiting)
	}
	return plan
}

// Enact puts the pods on the nodes of the best choice, for a caller that goes on from there under a Mark of its own.
// The state must be as it was for Schedule.
func (p *Plan) Enact() {
	p.work.follow()
	p.work.run(p.best)
}

// gangs tells which gangs a trial leaves whole.
func (w *work) gangs(best *trial) (gangs Gangs) {
	short, size := map[gang]bool{}, maps.Clone(w.runningInGang)
	var essential []*batch
	need := int64(0)
	for i, each := range w.batches {
		if each.essential {
			size[each.gang] += each.count
			short[each.gang] = short[each.gang] || best.placed[i] < each.count
		}
	}
	for each, pods := range size {
		if pods > 1 {
			gangs.Total++
		}
		if pods > 1 && !short[each] {
			gangs.Whole++
		}
	}
	for i, each := range w.batches {
		if each.essential && size[each.gang] > 1 {
			essential, need = append(essential, each), need+each.count
		}
		if short[each.gang] && size[each.gang] > 1 {
			gangs.strand(each.class.pod, best.placed[i])
		}
	}
	switch {
	case gangs.Whole == gangs.Total:
	case w.exact():
		gangs.Impossible = true
	default:
		gangs.Impossible = w.bound(essential) < need
	}
	return gangs
}

func (g *Gangs) strand(pod *Pod, copies int64) {
	g.Stranded += copies
	for _, amount := range AmountsOf(Requests(pod.Pod)) {
		g.Idle = g.Idle.plus(Amount{amount.Resource, amount.Value * copies})
	}
}
