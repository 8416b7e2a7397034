package kueue

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// inTurn puts before an answer what keeps Kueue from trying the job at all, and adds its place in the queue.
func (a *asker) inTurn(result *answer, outcome *quota.Outcome) *answer {
	ahead := a.census.before(a.Metadata.Name, a.turn)
	if slices.ContainsFunc(a.own, func(w *workload) bool { return w.turn() != a.turn }) {
		ahead = slices.DeleteFunc(slices.Clone(ahead), a.isOwn)
	}
	hidden := cluster.Optional(a.pass.Cluster, a.unseenTurn)
	var first *answer
	switch {
	case a.strict() && hidden != nil:
		first = hidden.given("its turn decides under StrictFIFO")
	case a.strict() && len(ahead) > 0:
		first = a.behindHead(ahead[0])
	}
	if outcome.State == quota.Starts {
		first = foremost(first, a.blockedByUnready())
	}
	result = foremost(first, result)
	if result.blocks() && hidden == nil {
		a.addPosition(result, ahead)
	}
	return result
}

func (a *asker) unseenTurn() *answer {
	hidden := a.census.unseenLine(a.pass, withStoredStatus(a.pass, a.clusterQueue))
	if len(a.census.waiting[a.Metadata.Name]) == 0 {
		return hidden
	}
	return cmp.Or(hidden, a.unranked)
}

func (a *asker) addPosition(result *answer, ahead []*workload) {
	result.Position = len(ahead) + 1
	var names []string
	for _, w := range ahead[:min(len(ahead), 3)] {
		described := w.describe(a.pass)
		described.ClusterQueue = a.Metadata.Name
		result.Ahead, names = append(result.Ahead, described), append(names, w.title())
	}
	if more := len(ahead) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	fact := "has it first in line"
	if len(ahead) > 0 {
		fact = fmt.Sprintf("has it at place %d, behind %s", result.Position, phrase.And(names))
	}
	if len(ahead) > 0 && !a.strict() {
		fact += "; it passes them if it fits first"
	}
	result.Because = append(slices.Clip(result.Because), rules.Fact(a.ref(), fact))
}

// headState is why the head of a queue waits.
type headState struct {
	clause string
	// short is what it lacks, if that is quota.
	short quota.Slot
	// hopeless says that it does not fit even when nobody uses anything.
	hopeless bool
}

type headKey struct{ *workload }

func (b *books) stateOf(pass *rules.Pass, node *quota.Node, head *workload) headState {
	return rules.Memo(pass, headKey{head}, func() headState {
		a := b.askerFor(pass, node, head)
		if a == nil {
			return headState{clause: "Kueue cannot admit it in this queue", hopeless: true}
		}
		outcome := b.Assign(a.job)
		if outcome.State != quota.Waits {
			return headState{clause: "it is about to get its quota"}
		}
		if alone := b.AssignAlone(a.job); alone.State == quota.Waits {
			why := a.neverFits(alone)
			return headState{clause: why.clause, hopeless: why.blocks() && !why.WaitingHelps}
		}
		if outcome.Shortage == nil {
			return headState{clause: a.noRoom(outcome).clause}
		}
		clause, short := a.lacks(outcome.Shortage)
		return headState{clause: clause, short: short}
	})
}

func (a *asker) blockedBy(result *answer, w *workload, queue string) *answer {
	described := w.describe(a.pass)
	described.ClusterQueue = cmp.Or(described.ClusterQueue, queue)
	result.BlockedBy = &described
	return result
}

func (a *asker) behindHead(head *workload) *answer {
	state := cluster.Optional(a.pass.Cluster, func() headState { return a.books.stateOf(a.pass, a.job.Queue, head) })
	rank := "is older at the same priority"
	if head.Spec.Priority > a.turn.priority {
		rank = fmt.Sprintf("has the higher priority %d", head.Spec.Priority)
	}
	result := waiting(rules.Queued, fmt.Sprintf("it is behind %s, the head of the StrictFIFO %s", head.ref(), a.ref()),
		fmt.Sprintf("Give it a priority above %d, or ask an administrator for queueingStrategy: BestEffortFIFO, or for a ClusterQueue for each flavor.", head.Spec.Priority),
		rules.Fact(head.ref(), fmt.Sprintf("%s%s, and waits: %s", head.ofOwner(), rank, state.clause)))
	result.Summary += " Kueue tries nothing behind the head, not even for another flavor."
	a.addHolders(result, state.short)
	if state.hopeless {
		result.WaitingHelps = false
		result.Fix = fmt.Sprintf("The head can never start, so have %s mended or deleted; or give this job a priority above %d.", head.title(), head.Spec.Priority)
	}
	return a.blockedBy(result, head, a.Metadata.Name)
}

func (a *asker) blockedByUnready() *answer {
	if !configOf(a.pass).blocksAdmission() {
		return nil
	}
	i := slices.IndexFunc(a.census.notReady, func(w *workload) bool { return !a.isOwn(w) })
	switch {
	case i < 0 && !a.census.complete:
		return unseen(a.pass, cluster.Ref{Kind: workloadKind}).given("with blockAdmission it starts only if the pods of all admitted Workloads are ready")
	case i < 0:
		return nil
	}
	w := a.census.notReady[i]
	result := waiting(rules.Queued, "Kueue admits nothing in any queue until the pods of "+w.title()+" are ready",
		"Wait, or see why those pods are not ready. Kueue evicts that job when its waitForPodsReady.timeout runs out.",
		rules.Fact(configOf(a.pass).ref, "sets waitForPodsReady.blockAdmission"), rules.Fact(w.ref(), "is admitted, and lacks the condition PodsReady"))
	result.Waits = &rules.Wait{For: []cluster.Ref{w.job()}, Opening: "is waiting until another job's pods are ready:", Besides: "Kueue evicts " + w.title() + " when its waitForPodsReady.timeout runs out."}
	return a.blockedBy(result, w, "")
}

type headsKey struct{ *books }

// heads returns the stuck heads of the tree's StrictFIFO queues.
func (b *books) heads(pass *rules.Pass) []*quota.Head {
	return rules.Memo(pass, headsKey{b}, func() (heads []*quota.Head) {
		for _, node := range b.Root.Queues() {
			line := censusOf(pass).waiting[node.Name]
			if node.Parent == nil || !b.queues[node].strict() || len(line) == 0 {
				continue
			}
			a := b.askerFor(pass, node, line[0])
			if a == nil {
				continue
			}
			if head := quota.HeadOf(line[0].key(), a.job, b.Assign(a.job)); head != nil {
				heads = append(heads, head)
			}
		}
		return heads
	})
}

// doubtHeads is for a job that fits, while the head of another StrictFIFO queue may hold quota against it.
func (a *asker) doubtHeads(outcome *quota.Outcome) *answer {
	if outcome.State == quota.Waits && len(outcome.HeldBy) == 0 {
		return nil
	}
	for _, node := range a.books.Root.Queues() {
		q := a.books.queues[node]
		shares := slices.ContainsFunc(slotsOf(node.Limits), func(slot quota.Slot) bool { return outcome.Usage[slot] > 0 })
		if node == a.job.Queue || !q.strict() || node.Policy.Reclaim == quota.Any || !shares {
			continue
		}
		hidden := a.census.unseenLine(a.pass, q)
		if hidden == nil && len(a.census.waiting[node.Name]) > 0 {
			hidden = a.unranked
		}
		if hidden != nil {
			return hidden.given("the head of the StrictFIFO " + q.ref().String() + " may hold quota against it")
		}
	}
	return nil
}

func (a *asker) heldByHead(head *quota.Head) *answer {
	w := a.census.waiting[head.Queue.Name][0]
	result := waiting(rules.NoQuota, fmt.Sprintf("the free quota is held for %s, the head of the StrictFIFO ClusterQueue %s", w.ref(), head.Queue.Name),
		"Wait for that job to start, or ask an administrator to give its queue BestEffortFIFO or reclaimWithinCohort: Any.",
		rules.Fact(w.ref(), fmt.Sprintf("%sdoes not fit yet, and keeps up to %s from those that Kueue tries after it", w.ofOwner(), chiefly(head.Holds))))
	return a.blockedBy(result, w, head.Queue.Name)
}
