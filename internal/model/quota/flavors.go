package quota

import (
	"maps"
	"slices"
)

// rank is how good a flavor is for a resource.
type rank struct {
	mode  Mode
	level int
}

func (p *Policy) prefers(a, b rank) bool {
	byLevel := p.LevelFirst && min(a.mode, b.mode) > Stuck && a.level != b.level
	if byLevel || (a.mode == b.mode && a.mode != No) {
		return a.level < b.level
	}
	return a.mode > b.mode
}

func (p *Policy) stopsAt(r rank) bool {
	good := r.mode == Fit || (r.mode > Stuck && p.StopWhenPreempting)
	return good && (r.level == 0 || !p.NextWhenBorrowing)
}

// units returns the pod sets that choose their flavors together.
func (j *Job) units() (units [][]int) {
	byGroup := map[string]int{}
	for i, set := range j.Sets {
		if at, known := byGroup[set.Group]; known && set.Group != "" {
			units[at] = append(units[at], i)
			continue
		}
		byGroup[set.Group] = len(units)
		units = append(units, []int{i})
	}
	return units
}

func (s PodSet) request(resource string) (amount int64, named bool) {
	if resource == Pods {
		return 1, true
	}
	amount, named = s.Each[resource]
	return amount, named
}

// search is the choice of one flavor from one resource group.
type search struct {
	tree    *Tree
	job     *Job
	outcome *Outcome
	unit    []int
	// named are the group's resources that the unit asks for, in the group's order.
	named    []string
	asked    map[string]int64
	refusals []Refusal
}

// offer is a flavor, as good as its worst resource.
type offer struct {
	rank
	flavor string
	// highest is the highest level of any resource.
	highest int
	short   []Slot
}

func (t *Tree) chooseFlavors(job *Job, from cursors, counts []int64) *Outcome {
	outcome := &Outcome{Mode: Fit, Usage: Amounts{}, next: cursors{}}
	for _, count := range counts {
		outcome.Grants = append(outcome.Grants, Grant{Count: count, Flavors: map[string]string{}})
	}
	for _, unit := range job.units() {
		for g, group := range job.Queue.Policy.Groups {
			s := search{tree: t, job: job, outcome: outcome, unit: unit}
			s.gather(group)
			if len(s.named) == 0 {
				continue
			}
			at := [2]int{unit[0], g}
			best, last := s.choose(group.Flavors, from[at])
			if best.mode == No || (best.mode != Fit && outcome.Shortage == nil) {
				outcome.Shortage = &Shortage{Set: unit[0], Refusals: s.refusals}
			}
			outcome.Mode = min(outcome.Mode, best.mode)
			if best.mode == No {
				maps.DeleteFunc(outcome.next, func(other [2]int, _ int) bool { return other[0] == unit[0] })
				return outcome
			}
			if last+1 < len(group.Flavors) {
				outcome.next[at] = last + 1
			}
			s.take(best)
		}
	}
	return outcome
}

func (s *search) gather(group Group) {
	s.asked = map[string]int64{}
	for _, resource := range group.Resources {
		for _, set := range s.unit {
			each, named := s.job.Sets[set].request(resource)
			if named {
				s.asked[resource] = Sum(s.asked[resource], Product(each, s.outcome.Grants[set].Count))
			}
		}
		if _, named := s.asked[resource]; named {
			s.named = append(s.named, resource)
		}
	}
}

func (s *search) suits(flavor string) bool {
	return s.job.Suits == nil || !slices.ContainsFunc(s.unit, func(set int) bool { return !s.job.Suits(set, flavor) })
}

// choose also returns the index of the last flavor that it looked at.
func (s *search) choose(flavors []string, from int) (best offer, last int) {
	suited := slices.DeleteFunc(slices.Clone(flavors), func(flavor string) bool { return !s.suits(flavor) })
	s.outcome.HadChoice = s.outcome.HadChoice || len(suited) > 1
	policy := s.job.Queue.Policy
	for i := from; i < len(flavors); i++ {
		if !slices.Contains(suited, flavors[i]) {
			s.refusals = append(s.refusals, Refusal{Slot: Slot{Flavor: flavors[i]}})
			continue
		}
		candidate := s.weigh(flavors[i])
		if policy.stopsAt(candidate.rank) {
			return candidate, i
		}
		if policy.prefers(candidate.rank, best.rank) {
			best = candidate
		}
	}
	return best, len(flavors) - 1
}

func (s *search) weigh(flavor string) offer {
	queue := s.job.Queue
	result := offer{rank: rank{mode: Fit}, flavor: flavor}
	var worst *Refusal
	for _, resource := range s.named {
		slot := Slot{flavor, resource}
		refusal := &Refusal{Slot: slot, Earlier: s.outcome.Usage[slot], Needs: Sum(s.outcome.Usage[slot], s.asked[resource])}
		own := s.rankOf(slot, refusal.Needs)
		if queue.Policy.prefers(result.rank, own) {
			result.rank = own
		}
		result.highest = max(result.highest, own.level)
		if own.mode == Fit {
			continue
		}
		result.short = append(result.short, slot)
		// What can never fit says more than what is busy.
		if worst == nil || (refusal.Needs > queue.Most(slot) && worst.Needs <= queue.Most(worst.Slot)) {
			worst = refusal
		}
	}
	if worst != nil {
		s.refusals = append(s.refusals, *worst)
	}
	return result
}

func (s *search) rankOf(slot Slot, amount int64) rank {
	queue := s.job.Queue
	lender := queue.Lender(slot, amount)
	if amount <= queue.Available(slot) {
		return rank{Fit, lender.height}
	}
	fair := len(s.tree.Strategies) > 0 && queue.Policy.Reclaim != Never
	mayPreempt := amount <= queue.Quota(slot) || lender.Parent != nil || queue.Policy.PreemptsToBorrow || fair
	if amount > queue.Most(slot) || !mayPreempt {
		return rank{No, lender.height}
	}
	s.outcome.SoughtVictims = s.outcome.SoughtVictims || queue.preempts()
	alone := need{Job: s.job, tree: s.tree, amounts: Amounts{slot: amount}, short: []Slot{slot}}
	victims := alone.victims()
	if len(victims) == 0 {
		return rank{Stuck, lender.height}
	}
	defer s.tree.Mark()()
	mode := Reclaim
	for _, victim := range victims {
		s.tree.Remove(victim.Workload)
		if victim.Queue == queue {
			mode = Preempt
		}
	}
	return rank{mode, queue.Lender(slot, amount).height}
}

func (s *search) take(chosen offer) {
	outcome := s.outcome
	outcome.Level = max(outcome.Level, chosen.highest)
	outcome.short = append(outcome.short, chosen.short...)
	if len(chosen.short) > 0 {
		// With LevelFirst, the worst resource may be one that fits.
		outcome.Mode = min(outcome.Mode, Reclaim)
	}
	for _, resource := range s.named {
		slot := Slot{chosen.flavor, resource}
		outcome.Usage[slot] = Sum(outcome.Usage[slot], s.asked[resource])
		for _, set := range s.unit {
			if _, named := s.job.Sets[set].request(resource); named {
				outcome.Grants[set].Flavors[resource] = chosen.flavor
			}
		}
	}
}
