package kueue

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var queueHealth = rules.Rule{
	ID: "kueue/queue-health", Stage: rules.Queue, Kinds: []schema.GroupKind{localQueueKind, clusterQueueKind, cohortKind},
	Doc: "Says whether a LocalQueue, ClusterQueue or Cohort admits anything, and how much of a queue's quota is in use. " +
		"A ClusterQueue admits nothing without a namespaceSelector, while it is stopped, below a cycle of Cohorts, " +
		"or while any one of its flavors, topologies or admission checks is missing.",
	Run: checkQueueHealth,
}

func checkQueueHealth(pass *rules.Pass) []rules.Decision {
	var resolved *queue
	var fault *answer
	switch pass.Kind {
	case cohortKind:
		return checkCohort(pass)
	case localQueueKind:
		local, _ := cluster.As[localQueue](pass.Object)
		resolved, fault = followLocal(pass, cluster.RefOf(pass.Object), local)
	default:
		own := ownQueue(pass)
		resolved, fault = resolve(pass, own)
		fault = foremost(noSelector(own), fault)
		if pass.Operation == rules.Stored {
			pass.Result.Quota = reportQuota(pass, resolved)
		}
	}
	if fault != nil {
		return unhealthy(pass, fault)
	}
	decision := rules.Decision{Outcome: rules.Note, Summary: resolved.ref().String() + " has all that it refers to."}
	if used := describeUse(withStoredStatus(pass, resolved.clusterQueue)); len(used) > 0 && pass.Result.Quota == nil {
		decision.Summary += " In use: " + phrase.And(used) + "."
	}
	switch {
	case pass.Result.Quota != nil:
		decision.Headline = "is active, with " + phrase.Count(pass.Result.Quota.Pending, "Workload") + " waiting"
	case pass.Operation == rules.Stored:
		decision.Headline = "is active, with " + phrase.Count(resolved.Status.PendingWorkloads, "Workload") + " waiting in " + resolved.ref().String()
	}
	return []rules.Decision{decision}
}

// ownQueue prefers the view's copy of a stored queue, so that all of a cohort share one set of books.
func ownQueue(pass *rules.Pass) *clusterQueue {
	own, _ := cluster.As[clusterQueue](pass.Object)
	if pass.Operation != rules.Stored || own.cohort() == "" {
		return own
	}
	members := forestOf(pass.Cluster).queuesIn[own.cohort()]
	if i := slices.IndexFunc(members, func(q *clusterQueue) bool { return q.Metadata == own.Metadata }); i >= 0 {
		return members[i]
	}
	return own
}

func unhealthy(pass *rules.Pass, fault *answer) []rules.Decision {
	fault.Headline = ""
	if fault.blocks() {
		fault.Headline = "takes no work: " + fault.clause
	}
	decisions := fault.decisions("spec")
	// Whoever writes a stopPolicy means it.
	if policy, _ := pass.Get("spec.stopPolicy").(string); stopped(policy) && pass.Operation != rules.Stored {
		for i := range decisions {
			if decisions[i].Outcome == rules.Block {
				decisions[i].Outcome = rules.Note
			}
		}
	}
	return decisions
}

func checkCohort(pass *rules.Pass) []rules.Decision {
	_, cycle := forestOf(pass.Cluster).rootOf(pass.Object.GetName())
	if cycle == nil {
		return nil
	}
	return unhealthy(pass, cycleOf("no queue below it admits anything, because its parents", cycle))
}

func describeUse(q *clusterQueue) (parts []string) {
	limits, used := nodeOf(q).Limits, q.reserved()
	for _, slot := range slotsOf(limits) {
		parts = append(parts, fmt.Sprintf("%s of %s of flavor %s", number(slot.Resource, used[slot]), amountOf(slot.Resource, limits[slot].Nominal), slot.Flavor))
	}
	return parts
}

func reportQuota(pass *rules.Pass, q *queue) *rules.QuotaReport {
	b, all, name := booksOf(pass, q.clusterQueue), censusOf(pass), q.Metadata.Name
	node, line := b.nodes[name], all.waiting[name]
	report := &rules.QuotaReport{Pending: max(int64(len(line)), q.Status.PendingWorkloads)}
	report.Partial = !all.complete || !all.traced || (len(line) == 0 && report.Pending > 0)
	report.Quotas = b.quotasOf(pass, node, slotsOf(node.Limits), !report.Partial || report.Pending == 0)
	for cohort := node.Parent; cohort != nil; cohort = cohort.Parent {
		quotas := rules.Memo(pass, cohortQuotasKey{cohort}, func() []rules.Quota {
			return b.quotasOf(pass, cohort, slotsOf(cohort.Quotas()), all.complete && all.traced)
		})
		report.Cohorts = slices.Insert(report.Cohorts, 0, rules.CohortReport{Name: cohort.Name, Quotas: quotas})
	}
	for _, w := range all.holding[name] {
		report.Holders = append(report.Holders, w.describe(pass))
	}
	slices.SortStableFunc(report.Holders, func(a, b rules.QueuedWorkload) int { return cmp.Compare(b.GPUs, a.GPUs) })
	for _, w := range line {
		described := w.describe(pass)
		described.ClusterQueue = name
		report.Next = append(report.Next, described)
	}
	if len(line) > 1 && (!all.ranked || q.ordersByUse()) {
		pass.Assume("The order of " + q.ref().String() + " turns on priorities or past use that are not in view, so those that wait may go in another order.")
	}
	return report
}

type cohortQuotasKey struct{ *quota.Node }

func (b *books) quotasOf(pass *rules.Pass, node *quota.Node, slots []quota.Slot, withWaiting bool) []rules.Quota {
	asked := quota.Amounts{}
	for _, queue := range node.Queues() {
		for slot, amount := range b.askedOf(pass, queue) {
			asked[slot] = quota.Sum(asked[slot], amount)
		}
	}
	quotas := []rules.Quota{}
	for _, slot := range slots {
		name := slot.Resource
		row := rules.Quota{
			Flavor: slot.Flavor, Resource: name,
			Quota: number(name, node.Quota(slot)), Used: number(name, node.Used(slot)), Borrowed: number(name, node.Borrowed(slot)),
		}
		if b.unseen == nil {
			row.Free = number(name, node.Available(slot))
		}
		if withWaiting {
			row.Waiting = number(name, asked[slot])
		}
		quotas = append(quotas, row)
	}
	return quotas
}

type askedKey struct{ *quota.Node }

// askedOf adds up what waits in a queue. Each pod set counts on the first flavor that suits it.
func (b *books) askedOf(pass *rules.Pass, node *quota.Node) quota.Amounts {
	return rules.Memo(pass, askedKey{node}, func() quota.Amounts {
		q, _ := resolve(pass, b.queues[node])
		asked := quota.Amounts{}
		for _, w := range censusOf(pass).waiting[node.Name] {
			for _, d := range othersDemands(pass, w) {
				q.addAsked(pass, d, asked)
			}
		}
		return asked
	})
}

func (q *queue) addAsked(pass *rules.Pass, d demand, asked quota.Amounts) {
	for _, group := range q.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			if q.unsuited(pass, d, flavor.Name) != "" {
				continue
			}
			for _, name := range d.named(group) {
				slot := quota.Slot{Flavor: flavor.Name, Resource: name}
				asked[slot] = quota.Sum(asked[slot], d.amount(name))
			}
			break
		}
	}
}
