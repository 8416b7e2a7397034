package kueue

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// grounds say of a victim why it may be evicted.
var grounds = map[quota.Ground]string{
	quota.InQueue:        "it ranks lower in the same queue",
	quota.Reclaimed:      "its queue borrows quota that the other takes back",
	quota.WhileBorrowing: "both queues borrow, and it has the lower priority",
	quota.FairShare:      "its queue has more than its fair share",
}

// reasonGrounds are by the reason of the condition Preempted.
var reasonGrounds = map[string]quota.Ground{
	"InClusterQueue": quota.InQueue, "InCohortReclamation": quota.Reclaimed,
	"InCohortReclaimWhileBorrowing": quota.WhileBorrowing, "InCohortFairSharing": quota.FairShare,
}

var groundSettings = map[quota.Ground]string{
	quota.InQueue: "withinClusterQueue", quota.Reclaimed: "reclaimWithinCohort", quota.WhileBorrowing: "borrowWithinCohort", quota.FairShare: "fairSharing",
}

func allowedBy(ground quota.Ground) string {
	return fmt.Sprintf("%s (%s)", grounds[ground], groundSettings[ground])
}

// preempts is the answer for a job that gets its quota by evicting others.
func (a *asker) preempts(outcome *quota.Outcome) *answer {
	result := a.evicts(outcome)
	a.addCounts(outcome, result)
	a.addReplicas(outcome, result)
	if checks := a.pendingChecks(a.pass, a.demands, flavorsOf(assignmentsOf(outcome))); len(checks) > 0 {
		result.Summary += " It then waits for " + checksNamed(checks) + "."
	}
	result.asker = a
	return result
}

func (a *asker) evicts(outcome *quota.Outcome) *answer {
	where := a.ref().String() + onFlavorsNamed(flavorsOf(assignmentsOf(outcome)))
	if outcome.Tied {
		result := undecided("it starts in "+where+" by evicting others, but which ones turns on a tie in Kueue's order",
			"Where Workloads tie, their UIDs decide: run against the cluster, or a snapshot that has them.")
		result.State, result.Headline = rules.QueuePreempts, "preempts to start in "+a.ref().String()+", and whom is unknown: the candidates tie"
		return result
	}
	result := noted(rules.QueuePreempts, "", "")
	result.Outcome, result.Preempts = rules.Warn, victimNames(outcome)
	result.Fix = "If they should keep running, submit it with a lower priority, to another queue, or when quota is free."
	if a.job.Queue.Policy.Reclaim == quota.Any || a.job.Queue.Policy.Within == quota.Any {
		result.Fix = "If they should keep running, submit it to another queue, or when quota is free."
	}
	var names []string
	var gpus int64
	for _, victim := range slices.SortedFunc(slices.Values(outcome.Victims), func(a, b quota.Victim) int { return cmp.Compare(a.Name, b.Name) }) {
		w := a.books.objects[victim.Workload]
		described := w.describe(a.pass)
		names, gpus = append(names, w.title()), gpus+described.GPUs
		result.Victims = append(result.Victims, described)
		result.Because = append(result.Because, rules.Fact(w.ref(), fmt.Sprintf("%sloses %s in ClusterQueue %s, at priority %d: %s",
			w.ofOwner(), chiefly(victim.Usage), victim.Queue.Name, victim.Priority, allowedBy(victim.Ground))))
	}
	result.Headline = "starts by evicting " + phrase.Few(names)
	if gpus > 0 {
		result.Headline += fmt.Sprintf(", which %s %s", phrase.Plural(len(names), "holds", "hold"), phrase.Count(gpus, "GPU"))
	}
	result.Summary = fmt.Sprintf("At priority %d it preempts %s to get into %s. It starts when their pods are gone, unless another job gets there first.",
		a.turn.priority, phrase.Count(len(names), "Workload"), where)
	return result
}

// Kueue names the preemptor only in the message of the condition Preempted.
var preemptorUID = regexp.MustCompile(`\bUID: ([\w-]+)`)

func (w *workload) preemptorUID() string {
	preempted := w.Status.Conditions.get("Preempted")
	match := preemptorUID.FindStringSubmatch(preempted.Message)
	if preempted.Status != "True" || match == nil {
		return ""
	}
	return match[1]
}

// evictions say what each reason of the condition Evicted means.
var evictions = map[string]string{
	"PodsReadyTimeout":    "its pods were not ready in time (waitForPodsReady)",
	"AdmissionCheck":      "an admission check asked for a retry",
	"ClusterQueueStopped": "its ClusterQueue was stopped",
	"LocalQueueStopped":   "its LocalQueue was stopped",
	"NodeFailures":        "a node of its topology failed, and none could replace it",
	"Deactivated":         "it was deactivated",

	"DeactivatedDueToRequeuingLimitExceeded":       "it was queued again too often",
	"DeactivatedDueToAdmissionCheck":               "an admission check rejected it",
	"DeactivatedDueToMaximumExecutionTimeExceeded": "it ran for longer than " + maxTimeLabel + " allows",
}

// eviction follows the word "evicted": "by Job ml/train", or "because …". It is "" for a Workload that is not evicted.
func (w *workload) eviction(pass *rules.Pass) (how string, facts []rules.Evidence) {
	evicted, preempted := w.Status.Conditions.get("Evicted"), w.Status.Conditions.get("Preempted")
	switch {
	case evicted.Status != "True":
		return "", nil
	case evicted.Reason != "Preempted" && evictions[evicted.Reason] != "":
		return "because " + evictions[evicted.Reason], said(w.ref(), evicted.Message)
	case evicted.Reason != "Preempted":
		return "(" + evicted.Reason + ")", said(w.ref(), evicted.Message)
	}
	how, facts = "by a Workload that is not in view", said(w.ref(), cmp.Or(preempted.Message, evicted.Message))
	if uid := w.preemptorUID(); uid != "" && censusOf(pass).byUID[uid] != nil {
		preemptor := censusOf(pass).byUID[uid]
		how, facts = "by "+preemptor.title(), nil
		if censusOf(pass).ranked {
			facts = append(facts, rules.Fact(preemptor.ref(), fmt.Sprintf("%shas priority %d, and the evicted one %d", preemptor.ofOwner(), preemptor.Spec.Priority, w.Spec.Priority)))
		}
	}
	if ground, known := reasonGrounds[preempted.Reason]; known {
		facts = append(facts, rules.Fact(w.ref(), "could be preempted because "+allowedBy(ground)))
	}
	return how, facts
}

// troubles are what has got a Workload evicted so far, and what may do so next.
func (w *workload) troubles() (facts []rules.Evidence) {
	var evicted, nodes []string
	for _, each := range w.Status.Stats.Evictions {
		evicted = append(evicted, fmt.Sprintf("%s (%s)", phrase.Count(each.Count, "time"), each.Reason))
	}
	if len(evicted) > 0 {
		facts = append(facts, rules.Fact(w.ref(), "has been evicted "+phrase.And(evicted)))
	}
	for _, node := range w.Status.Unhealthy {
		nodes = append(nodes, node.Name)
	}
	if len(nodes) > 0 {
		facts = append(facts, rules.Fact(w.ref(), "has lost "+phrase.Few(nodes)+", and is evicted unless its topology has a replacement"))
	}
	if status := w.Status.Conditions; status.holds("Admitted") && status.fails("PodsReady") && !status.holds("Evicted") {
		facts = append(facts, rules.Fact(w.ref(), "has pods that are not ready, and is evicted if the timeout of waitForPodsReady runs out"))
	}
	return facts
}

// awaitsVictims is the answer for a stored Workload for which Kueue has begun to evict others.
func (w *workload) awaitsVictims(pass *rules.Pass) *answer {
	result := waiting(rules.NoQuota, "it is preempting, and starts when its victims' pods are gone", "Wait; if it stays so, see why their pods do not end.")
	result.State = rules.QueuePreempts
	for _, victim := range censusOf(pass).holders {
		if uid := victim.preemptorUID(); uid != "" && uid == string(w.Metadata.UID) {
			result.Preempts = append(result.Preempts, victim.key())
			result.Victims = append(result.Victims, victim.describe(pass))
			result.Because = append(result.Because, rules.Fact(victim.ref(), fmt.Sprintf("%sstill holds %s in ClusterQueue %s", victim.ofOwner(), chiefly(victim.usage()), victim.Status.Admission.ClusterQueue)))
		}
	}
	slices.Sort(result.Preempts)
	return result
}
