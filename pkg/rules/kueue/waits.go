package kueue

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// reasons has one fact for each flavor.
func (a *asker) reasons(shortage *quota.Shortage) (because []rules.Evidence) {
	node := a.job.Queue
	for _, r := range shortage.Refusals {
		var fact string
		switch {
		case r.Resource == "":
			fact = cmp.Or(a.unsuited(a.pass, a.demands[shortage.Set], r.Flavor), "does not suit another pod set of its group")
		case r.Needs > node.Most(r.Slot):
			fact = fmt.Sprintf("can give at most %s, and %s are needed", amountOf(r.Resource, node.Most(r.Slot)), number(r.Resource, r.Needs))
		default:
			fact = fmt.Sprintf("has %s free, and %s are needed", amountOf(r.Resource, node.Available(r.Slot)), number(r.Resource, r.Needs))
		}
		because = append(because, rules.Fact(cluster.Ref{Kind: flavorKind, Name: r.Flavor}, fact))
	}
	return because
}

// ofEachFlavor is reasons, unless the one shortage that the answer names is all there is.
func (a *asker) ofEachFlavor(shortage *quota.Shortage) []rules.Evidence {
	if len(shortage.Refusals) == 1 && shortage.Refusals[0].Resource != "" {
		return nil
	}
	return a.reasons(shortage)
}

// nearest returns the flavor that lacks the smallest share of what is needed, by some measure of what it has.
func (a *asker) nearest(shortage *quota.Shortage, has func(quota.Slot) int64) (best quota.Refusal, found bool) {
	rank := func(r quota.Refusal) float64 {
		share := float64(has(r.Slot)) / float64(r.Needs)
		if r.Needs <= a.job.Queue.Most(r.Slot) {
			return 1 + share
		}
		return share
	}
	for _, r := range shortage.Refusals {
		if r.Resource != "" && (!found || rank(r) > rank(best)) {
			best, found = r, true
		}
	}
	return best, found
}

func (a *asker) needs(shortage *quota.Shortage, short quota.Refusal) string {
	d := a.demands[shortage.Set]
	subject := who(d, a.demands)
	if a.replicas > 1 && len(a.demands) == 1 && a.pass.Kind != kinds.Pod {
		subject = "each group"
	}
	text := fmt.Sprintf("%s needs %s of flavor %s", subject, amountOf(short.Resource, short.Needs-short.Earlier), short.Flavor)
	if short.Earlier > 0 {
		text += " on top of " + number(short.Resource, short.Earlier) + " for earlier pod sets"
	}
	return text
}

// shrink proposes the largest count of a pod set with which the job starts.
func (a *asker) shrink(set int, assign func(*quota.Job) *quota.Outcome) (action string, edits []rules.Edit) {
	d, smaller := a.demands[set], *a.job
	smaller.Sets = slices.Clone(smaller.Sets)
	count := int64(sort.Search(int(d.count), func(fewer int) bool {
		smaller.Sets[set].Count = int64(fewer) + 1
		return assign(&smaller).State != quota.Starts
	}))
	switch {
	case count < 1 || a.pass.Kind == kinds.Pod:
		return "request less", nil
	case d.minimum > 0:
		field := rules.AnnotationField(minParallelismAnnotation)
		return fmt.Sprintf("lower %s to %d", minParallelismAnnotation, count), []rules.Edit{{Field: field, Value: fmt.Sprint(count)}}
	case a.pass.Kind == kinds.Job:
		return fmt.Sprintf("lower parallelism to %d", count), []rules.Edit{{Field: "spec.parallelism", Value: count}}
	case a.pass.Kind == kinds.StatefulSet:
		return fmt.Sprintf("lower replicas to %d", count), []rules.Edit{{Field: "spec.replicas", Value: count}}
	}
	return fmt.Sprintf("shrink the pod set %s to %s", d.name, phrase.Count(count, "pod")), nil
}

// neverFits is the answer for a job that waits even when nobody uses anything.
func (a *asker) neverFits(alone *quota.Outcome) *answer {
	shortage := alone.Shortage
	if shortage == nil {
		return a.noRoom(alone)
	}
	short, byQuota := a.nearest(shortage, a.job.Queue.Most)
	if !byQuota {
		subject, because := who(a.demands[shortage.Set], a.demands), a.reasons(shortage)
		clause := fmt.Sprintf("no flavor of %s suits %s", a.ref(), subject)
		if len(because) == 1 {
			clause = fmt.Sprintf("%s can get only flavor %s, and that %s", subject, because[0].Subject.Name, because[0].Fact)
		}
		return never(rules.Queued, clause, "Change the pods' node selector, affinity, tolerations or topology annotation to suit a flavor, or use another queue.", because...)
	}
	if a.books.unseen != nil {
		return unseen(a.pass, *a.books.unseen)
	}
	action, edits := a.shrink(shortage.Set, a.books.AssignAlone)
	result := never(rules.NoQuota, fmt.Sprintf("%s, and %s can give at most %s", a.needs(shortage, short), a.ref(), number(short.Resource, a.job.Queue.Most(short.Slot))),
		phrase.Capital(action)+", or ask an administrator to raise the quota.", a.ofEachFlavor(shortage)...)
	result.Edits = edits
	return result
}

// lacks words a shortage that can end: "it needs 16 GPUs of flavor h100, and 8 of 24 are free".
func (a *asker) lacks(shortage *quota.Shortage) (clause string, slot quota.Slot) {
	node := a.job.Queue
	short, byQuota := a.nearest(shortage, node.Available)
	if !byQuota {
		return "its pod sets do not fit together into what is free in " + a.ref().String(), slot
	}
	return fmt.Sprintf("%s, and %s of %s are free", a.needs(shortage, short), number(short.Resource, node.Available(short.Slot)), number(short.Resource, node.Most(short.Slot))), short.Slot
}

// busy is the answer for a job whose quota others hold.
func (a *asker) busy(outcome *quota.Outcome) *answer {
	clause, slot := a.lacks(outcome.Shortage)
	holders := a.holdersOf(slot)
	if len(holders) > 0 {
		clause += fmt.Sprintf("; %s %s %s the rest", phrase.Plural(len(holders), "Workload", "Workloads"), a.few(holders), phrase.Plural(len(holders), "holds", "hold"))
	}
	action, edits := a.shrink(outcome.Shortage.Set, a.books.Assign)
	result := waiting(rules.NoQuota, clause, "Wait for running Workloads to end, or "+action+".", a.ofEachFlavor(outcome.Shortage)...)
	result.Edits = edits
	idle := a.addHolders(result, slot)
	if len(holders) > 0 && !slices.ContainsFunc(holders, func(w *quota.Workload) bool { return !a.books.objects[w].serves(a.pass) }) {
		result.WaitingHelps = false
		result.Fix = "What holds the quota runs until it is deleted, so have it scaled down, ask an administrator for more quota, or " + action + "."
	}
	if minimum := a.demands[outcome.Shortage.Set].minimum; minimum > 0 {
		result.Summary += " Its minimum of " + phrase.Count(minimum, "pod") + " does not fit either."
	}
	if len(idle) > 0 {
		a.blameIdle(result, idle, action)
	}
	if outcome.SoughtVictims {
		result.Summary += fmt.Sprintf(" Its queue may preempt, but at priority %d it finds no victims that would make room.", a.turn.priority)
	}
	return result
}

// few is phrase.Few for a long list, with names as seen from the subject's namespace.
func (a *asker) few(all []*quota.Workload) string {
	var names []string
	for _, w := range all[:min(len(all), shown-1)] {
		names = append(names, strings.TrimPrefix(w.Name, a.pass.Object.GetNamespace()+"/"))
	}
	if len(all) > len(names) {
		names[len(names)-1] = fmt.Sprintf("%d more", len(all)-len(names)+1)
	}
	return phrase.And(names)
}
