package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// starts is the answer for a job that gets free quota.
func (a *asker) starts(outcome *quota.Outcome) *answer {
	chosen := flavorsOf(assignmentsOf(outcome))
	result := noted(rules.Starts, "starts in "+a.ref().String()+onFlavorsNamed(chosen), "There is quota in "+a.ref().String()+a.describeTaken(outcome)+".")
	a.addDomains(outcome, result)
	a.addCounts(outcome, result)
	a.addReplicas(outcome, result)
	if checks := a.pendingChecks(a.pass, a.demands, chosen); len(checks) > 0 {
		result = awaitsChecks(a.pass, checks, result)
	}
	result.asker = a
	return result
}

func onFlavorsNamed(names []string) string {
	if len(names) == 0 {
		return ", without a flavor"
	}
	return ", on " + phrase.Plural(len(names), "flavor ", "flavors ") + phrase.And(names)
}

func (a *asker) describeTaken(outcome *quota.Outcome) string {
	var parts []string
	for _, slot := range slotsOf(outcome.Usage) {
		node, amount := a.job.Queue, outcome.Usage[slot]
		how := number(slot.Resource, node.Available(slot)) + " free"
		if amount > 0 && !node.Within(slot, amount) {
			how += ", by borrowing from cohort " + node.Lender(slot, amount).Name
		}
		parts = append(parts, fmt.Sprintf("%s of flavor %s (%s)", amountOf(slot.Resource, amount), slot.Flavor, how))
	}
	if len(parts) == 0 {
		return ", of which it takes none"
	}
	return " for " + phrase.And(parts)
}

// addCounts is for a job that may start with fewer pods.
func (a *asker) addCounts(outcome *quota.Outcome, result *answer) {
	if !slices.ContainsFunc(a.demands, func(d demand) bool { return d.minimum > 0 }) {
		return
	}
	result.Counts = map[string]int64{}
	var wanted, admitted int64
	for i, d := range a.demands {
		result.Counts[d.name] = outcome.Grants[i].Count
		wanted, admitted = wanted+d.count, admitted+outcome.Grants[i].Count
	}
	if admitted == wanted {
		return
	}
	fewer := fmt.Sprintf("with %d of its %d pods", admitted, wanted)
	result.Headline += ", " + fewer
	result.Summary += " It starts " + fewer + ", and does not grow when more is free."
	result.Outcome = rules.Warn
	result.Fix = cmp.Or(result.Fix, "If it should wait for all its pods instead, remove the annotation "+minParallelismAnnotation+".")
}

// triedReplicas bounds the work for one subject. On a topology, each replica is held against all nodes.
func (a *asker) triedReplicas() int64 {
	const most, mostOnNodes = 20_000, 500
	if a.job.Room != nil {
		return min(a.replicas, mostOnNodes)
	}
	return min(a.replicas, most)
}

// admitReplicas admits the request's Workloads one by one, until one waits.
func (a *asker) admitReplicas() (outcomes []*quota.Outcome, revert func()) {
	var reverts []func()
	for range max(a.triedReplicas(), 1) {
		outcome := a.books.Assign(a.job)
		if outcome.State == quota.Waits {
			break
		}
		outcomes = append(outcomes, outcome)
		reverts = append(reverts, a.admit(outcome))
	}
	return outcomes, func() { revertAll(reverts) }
}

// addReplicas is for a subject whose pods or groups are queued one by one.
// It makes the answer a warning if not all fit, and lets a pod stand only for those that get its flavors.
func (a *asker) addReplicas(first *quota.Outcome, result *answer) {
	if a.replicas <= 1 {
		return
	}
	outcomes, revert := a.admitReplicas()
	revert()
	noun, fitting := "groups", int64(len(outcomes))
	if a.pass.Kind == kinds.Pod {
		noun = "pods"
	}
	var others []assignment
	var victims []quota.Victim
	for _, outcome := range outcomes {
		victims = append(victims, outcome.Victims...)
		if !maps.Equal(outcome.Grants[0].Flavors, first.Grants[0].Flavors) {
			others = append(others, outcome.Grants[0].Flavors)
		}
	}
	if len(victims) > len(first.Victims) {
		all := *first
		all.Victims, all.Tied = victims, slices.ContainsFunc(outcomes, func(o *quota.Outcome) bool { return o.Tied })
		all.SoughtVictims = true
		*result = *cmp.Or(a.doubtVictims(&all), a.evicts(&all))
	}
	if fitting == a.triedReplicas() && fitting < a.replicas {
		result.Outcome, result.Fix = rules.Unknown, "Check it with fewer replicas."
		result.Summary += fmt.Sprintf(" Only the first %d of the %d %s were tried, which is the limit.", fitting, a.replicas, noun)
	}
	if fitting < a.triedReplicas() {
		clause := fmt.Sprintf("%s has room for only %d of the %d %s", a.ref(), fitting, a.replicas, noun)
		if result.State == rules.Starts {
			result.Summary, result.Fix = "", ""
		}
		result.Outcome, result.Cause, result.Headline = rules.Warn, rules.NoQuota, "is queued, and "+clause
		result.Summary = strings.TrimSpace(clause + ", so the others stay SchedulingGated. " + result.Summary)
		result.Fix = fmt.Sprintf("Run %d, or ask an administrator for more quota.", fitting)
	}
	if n := int64(len(others)); n > 0 {
		result.Summary += fmt.Sprintf(" Of the %d %s, %d %s %s instead; what is shown is for the first %d.",
			a.replicas, noun, n, phrase.Plural(n, "gets", "get"), phrase.And(flavorsOf(others)), fitting-n)
	}
	if released := fitting - int64(len(others)); a.pass.Kind == kinds.Pod && released < a.triedReplicas() {
		a.pass.Result.Count = &released
	}
}
