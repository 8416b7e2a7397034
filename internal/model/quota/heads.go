package quota

import "cmp"

// Head is the first job of a StrictFIFO queue, which is stuck and holds quota against the later heads of its tree.
type Head struct {
	*Job
	Name  string
	Level int
	Holds Amounts
}

// HeadOf returns what a queue's first job holds while it waits with an outcome, or nil.
func HeadOf(name string, job *Job, outcome *Outcome) *Head {
	queue := job.Queue
	if outcome.State != Waits || outcome.Mode == No || queue.Policy.Reclaim == Any {
		return nil
	}
	head := &Head{Job: job, Name: name, Level: outcome.Level, Holds: Amounts{}}
	for slot, amount := range outcome.Usage {
		unused, borrowing := queue.Quota(slot)-queue.Used(slot), queue.Limits[slot].Borrowing
		switch {
		case outcome.Level == 0:
			amount = min(amount, unused)
		case borrowing != nil:
			amount = min(amount, Sum(unused, *borrowing))
		}
		head.Holds[slot] = max(amount, 0)
	}
	return head
}

func (h *Head) precedes(job *Job, level int) bool {
	if order := cmp.Or(cmp.Compare(h.Level, level), cmp.Compare(job.Priority, h.Priority)); order != 0 {
		return order < 0
	}
	return !job.isBefore(h.Created)
}

// yieldToHeads makes a job wait that no longer fits after the heads before it.
// Fair sharing has an order of its own, so there any head may be before it.
func (t *Tree) yieldToHeads(job *Job, outcome *Outcome) {
	defer t.Mark()()
	var before []*Head
	for _, head := range job.Heads {
		if head.Queue == job.Queue || (len(t.Strategies) == 0 && !head.precedes(job, outcome.Level)) {
			continue
		}
		competes := false
		for slot, amount := range head.Holds {
			t.Charge(head.Queue, slot, amount)
			competes = competes || (amount > 0 && outcome.Usage[slot] > 0)
		}
		if competes {
			before = append(before, head)
		}
	}
	for _, victim := range outcome.Victims {
		t.Remove(victim.Workload)
	}
	if !job.Queue.hasFree(outcome.Usage) {
		outcome.State, outcome.Victims, outcome.HeldBy = Waits, nil, before
	}
}
