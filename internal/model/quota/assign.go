package quota

import (
	"fmt"
	"slices"
	"sort"
)

// cursors say from which flavor a pod set searches a resource group, both by index.
type cursors map[[2]int]int

// mostRounds ends a search in which the pod sets never reach their last flavors together.
const mostRounds = 1000

// Assign answers a job, and leaves the tree as it is.
func (t *Tree) Assign(job *Job) *Outcome {
	first := t.round(job, nil)
	latest, heldBy, sought := first, first.HeldBy, first.SoughtVictims
	seen := map[string]bool{}
	for latest.State == Waits && len(latest.next) > 0 && len(seen) < mostRounds {
		key := fmt.Sprint(latest.next)
		if seen[key] {
			break
		}
		seen[key] = true
		latest = t.round(job, latest.next)
		sought = sought || latest.SoughtVictims
		if heldBy == nil {
			heldBy = latest.HeldBy
		}
	}
	if latest.State == Waits {
		latest = first
	}
	latest.HeldBy, latest.SoughtVictims = heldBy, sought
	return latest
}

// AssignAlone answers a job as if nobody used anything. If it waits then, waiting does not help.
func (t *Tree) AssignAlone(job *Job) *Outcome {
	defer t.whileIdle()()
	return t.Assign(job)
}

// round is one scheduling cycle: the whole job, then fewer pods, and then the heads that come before it.
func (t *Tree) round(job *Job, from cursors) *Outcome {
	outcome := t.attempt(job, from, job.counts(0, 1))
	if outcome.State == Waits {
		outcome = t.shrink(job, from, outcome)
	}
	if outcome.State != Waits && !t.idle {
		t.yieldToHeads(job, outcome)
	}
	return outcome
}

// counts gives up a fraction of the pods that each pod set can do without.
func (j *Job) counts(fraction, of int64) []int64 {
	counts := make([]int64, len(j.Sets))
	for i, set := range j.Sets {
		counts[i] = set.Count - set.dispensable()*fraction/of
	}
	return counts
}

func (s PodSet) dispensable() int64 {
	if s.Minimum <= 0 {
		return 0
	}
	return max(s.Count-s.Minimum, 0)
}

// shrink bisects for the most pods that fit or have victims.
func (t *Tree) shrink(job *Job, from cursors, whole *Outcome) *Outcome {
	var total int64
	for _, set := range job.Sets {
		total += set.dispensable()
	}
	if total == 0 {
		return whole
	}
	best := whole
	sort.Search(int(total)+1, func(fewer int) bool {
		outcome := t.attempt(job, from, job.counts(int64(fewer), total))
		if outcome.State != Waits {
			best = outcome
		}
		return outcome.State != Waits
	})
	best.SoughtVictims = best.SoughtVictims || whole.SoughtVictims
	return best
}

func (t *Tree) attempt(job *Job, from cursors, counts []int64) *Outcome {
	outcome := t.chooseFlavors(job, from, counts)
	if outcome.Mode != No {
		t.place(job, outcome)
	}
	switch {
	case outcome.Mode == Fit:
		outcome.State = Starts
	case outcome.Mode != No:
		outcome.SoughtVictims = job.Queue.preempts()
		whole := need{Job: job, tree: t, amounts: outcome.Usage, short: outcome.short, grants: outcome.Grants}
		outcome.Victims, outcome.Tied = whole.certainVictims()
		if len(outcome.Victims) > 0 {
			outcome.State = Preempts
		}
	}
	return outcome
}

// place holds the flavors, which were chosen on quota alone, against their topologies.
func (t *Tree) place(job *Job, outcome *Outcome) {
	if job.Room == nil || !slices.ContainsFunc(outcome.Grants, job.Room.Places) {
		return
	}
	if outcome.Mode == Fit && !t.idle && job.Room.Fits(outcome.Grants, nil) {
		return
	}
	switch {
	case !job.Room.FitsAlone(outcome.Grants):
		outcome.Mode, outcome.NoRoom = No, true
		return
	case t.idle:
		return
	case outcome.Mode == Fit:
		outcome.Mode, outcome.NoRoom = Stuck, true
	}
	for _, grant := range outcome.Grants {
		if !job.Room.Places(grant) {
			continue
		}
		for resource, flavor := range grant.Flavors {
			outcome.short = append(outcome.short, Slot{flavor, resource})
		}
	}
}
