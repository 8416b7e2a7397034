package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// predict works out what a queue does with pod sets that Kueue has not answered for.
func predict(pass *rules.Pass, q *queue, demands []demand) *answer {
	if refused := uncovered(pass, q, demands); refused != nil {
		return refused
	}
	if pass.Cluster.Local() {
		pass.Assume("Queues are judged from the input files, as if nothing else used their quota.")
	}
	now := search{pass: pass, queue: q, ledger: ledgerOf(pass, q.clusterQueue), demands: demands}
	tried := now.run()
	if tried.failed == nil {
		return now.fits(tried)
	}
	idle := now
	idle.ledger = now.ledger.whenIdle()
	atBest := idle.run()
	byQuota := atBest.failed == nil || slices.ContainsFunc(atBest.refusals, func(r refusal) bool { return r.unsuited == "" })
	_, shrinks := pass.Annotation(minParallelismAnnotation)
	var result *answer
	switch {
	case byQuota && now.ledger.partial != nil:
		result = now.ledger.partial
	case byQuota && shrinks:
		result = undecided("it does not fit whole, and "+minParallelismAnnotation+" lets Kueue start it with fewer pods", askKueue)
	case byQuota && pass.Kind == kinds.LeaderWorkerSet && pass.Get("spec.replicas") != nil && pass.Get("spec.replicas") != int64(1):
		result = undecided("its groups do not fit all together, and Kueue admits them one by one", askKueue)
	case atBest.failed != nil:
		return idle.neverFits(atBest)
	case q.preempts():
		result = undecided(now.busy(tried).cause+"; "+q.ref().String()+" may preempt, which decides", askKueue)
	default:
		result = now.busy(tried)
	}
	if atBest.failed == nil && !atBest.several {
		result.assigned = atBest.assigned
	}
	return result
}

// fits is the answer for pod sets that have found their flavors.
func (s search) fits(found attempt) *answer {
	chosen := flavorsOf(found.assigned)
	if whenCanPreempt := s.Spec.FlavorFungibility.WhenCanPreempt; found.passedOver && s.preempts() && whenCanPreempt != "" && whenCanPreempt != "TryNextFlavor" {
		return undecided("an earlier flavor is busy, and "+s.ref().String()+" may preempt there rather than use "+phrase.And(chosen), askKueue)
	}
	result := s.stillOpen(found)
	if result == nil {
		result = noted(rules.Starts, "starts in "+s.ref().String()+onFlavorsNamed(chosen), "There is quota in "+s.ref().String()+s.describeTaken(found)+".")
		s.countReplicas(found, result)
	}
	result.assigned = found.assigned
	return result
}

func flavorsOf(assigned []assignment) (names []string) {
	for _, each := range assigned {
		names = append(names, each.flavors()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func onFlavorsNamed(names []string) string {
	if len(names) == 0 {
		return ", without a flavor"
	}
	return ", on " + phrase.Plural(len(names), "flavor ", "flavors ") + phrase.And(names)
}

func (s search) describeTaken(found attempt) string {
	var parts []string
	for _, at := range slices.SortedFunc(maps.Keys(found.taken), func(a, b slot) int {
		return cmp.Or(cmp.Compare(a.flavor, b.flavor), cmp.Compare(a.resource, b.resource))
	}) {
		how := number(at.resource, s.ledger.free(at)) + " free"
		if s.ledger.borrows(at, found.taken[at]) {
			how += ", by borrowing from cohort " + s.cohort()
		}
		parts = append(parts, fmt.Sprintf("%s of flavor %s (%s)", amountOf(at.resource, found.taken[at]), at.flavor, how))
	}
	if len(parts) == 0 {
		return ", of which it takes none"
	}
	return " for " + phrase.And(parts)
}

// stillOpen names what decides once there is quota, if anything does.
func (s search) stillOpen(found attempt) *answer {
	chosen := flavorsOf(found.assigned)
	if s.ledger.partial != nil && !s.pass.Cluster.Local() {
		for at, amount := range found.taken {
			if amount > 0 && s.ledger.own.used(at)+amount > s.ledger.own.kept(at) {
				return s.ledger.partial
			}
		}
	}
	for _, name := range chosen {
		for _, toleration := range s.flavors[name].Spec.Tolerations {
			if fault := invalidOnPod(toleration); fault != "" {
				return never(fmt.Sprintf("it gets quota, but flavor %s adds a toleration with %s, which a pod may not have", name, fault),
					"An administrator has to correct the tolerations of ResourceFlavor "+name+".")
			}
		}
		if s.topologies[name] != nil {
			return undecided(fmt.Sprintf("there is quota of flavor %s, and room in its Topology %s decides", name, s.flavors[name].Spec.TopologyName), askKueue)
		}
	}
	if s.Spec.QueueingStrategy == "StrictFIFO" && s.ledger.own.Status.PendingWorkloads > 0 {
		return undecided(fmt.Sprintf("there is quota, but %s is StrictFIFO with %s waiting, so their order decides", s.ref(), phrase.Count(s.ledger.own.Status.PendingWorkloads, "Workload")), askKueue)
	}
	for _, check := range s.checks() {
		if len(check.OnFlavors) > 0 && !slices.ContainsFunc(chosen, func(name string) bool { return slices.Contains(check.OnFlavors, name) }) {
			continue
		}
		// Every job of such a queue meets the check, so it is no finding.
		checked := undecided("there is quota, and then AdmissionCheck "+check.Name+" decides", askKueue)
		checked.Outcome = rules.Note
		return checked
	}
	return nil
}

// mostReplicas bounds the work for one Deployment.
const mostReplicas = 2000

// countReplicas is for a subject that stands for pods which are queued one by one.
// It makes the answer a warning if not all fit, and lets the subject stand only for those that get its flavors.
func (s search) countReplicas(first attempt, result *answer) {
	wanted := s.pass.Result.Count
	if s.pass.Kind != kinds.Pod || wanted == nil || s.demands[0].count != 1 || s.pass.Root().Operation != rules.Create {
		return
	}
	var others []assignment
	found, fitting := first, int64(1)
	for ; fitting < min(*wanted, mostReplicas); fitting++ {
		s.held = found.taken
		if found = s.run(); found.failed != nil {
			cause := fmt.Sprintf("%s has free quota for only %d of the %d pods", s.ref(), fitting, *wanted)
			result.Outcome, result.Headline, result.Summary = rules.Warn, "is queued, and "+cause, cause+", so the others stay SchedulingGated."
			result.Fix = fmt.Sprintf("Run %d, or ask an administrator for more quota.", fitting)
			break
		}
		if !maps.Equal(found.assigned[0], first.assigned[0]) {
			others = append(others, found.assigned[0])
		}
	}
	if n := int64(len(others)); n > 0 {
		s.pass.Result.Count = new(fitting - n)
		result.Summary += fmt.Sprintf(" Of the %d pods, %d %s %s instead; what is shown is for the first %d.",
			*wanted, n, phrase.Plural(n, "gets", "get"), phrase.And(flavorsOf(others)), fitting-n)
	}
}

// reasons has one fact for each flavor.
func (s search) reasons(failure attempt) (because []rules.Evidence) {
	for _, r := range failure.refusals {
		fact := r.unsuited
		if fact == "" && r.needs > s.ledger.most(r.slot) {
			fact = fmt.Sprintf("can give at most %s, and %s are needed", amountOf(r.resource, s.ledger.most(r.slot)), number(r.resource, r.needs))
		} else if fact == "" {
			fact = fmt.Sprintf("has %s free, and %s are needed", amountOf(r.resource, s.ledger.free(r.slot)), number(r.resource, r.needs))
		}
		because = append(because, rules.Fact(cluster.Ref{Kind: flavorKind, Name: r.flavor}, fact))
	}
	return because
}

// nearest returns the flavor that lacks the smallest share of what is needed.
func (s search) nearest(failure attempt) (best refusal, found bool) {
	rank := func(r refusal) float64 {
		if r.needs <= s.ledger.most(r.slot) {
			return 1 + s.ledger.free(r.slot)/r.needs
		}
		return s.ledger.free(r.slot) / r.needs
	}
	for _, r := range failure.refusals {
		if r.unsuited == "" && (!found || rank(r) > rank(best)) {
			best, found = r, true
		}
	}
	return best, found
}

func (s search) needs(failure attempt, short refusal) string {
	text := fmt.Sprintf("%s needs %s of flavor %s", who(*failure.failed, s.demands), amountOf(short.resource, short.needs-short.earlier), short.flavor)
	if short.earlier > 0 {
		text += " on top of " + number(short.resource, short.earlier) + " for earlier pod sets"
	}
	return text
}

// shrink proposes the largest count that the search admits.
func (s search) shrink(failure attempt) (action string, edits []rules.Edit) {
	d := *failure.failed
	s.demands = slices.Clone(s.demands)
	count := int64(sort.Search(int(d.count), func(fewer int) bool {
		s.demands[len(failure.assigned)].count = int64(fewer) + 1
		return s.run().failed != nil
	}))
	switch {
	case count < 1 || s.pass.Kind == kinds.Pod:
		return "request less", nil
	case s.pass.Kind == kinds.Job:
		return fmt.Sprintf("lower parallelism to %d", count), []rules.Edit{{Field: "spec.parallelism", Value: count}}
	}
	return fmt.Sprintf("shrink the pod set %s to %s", d.name, phrase.Count(count, "pod")), nil
}

func (s search) neverFits(failure attempt) *answer {
	short, byQuota := s.nearest(failure)
	if !byQuota {
		cause := fmt.Sprintf("no flavor of %s suits %s", s.ref(), who(*failure.failed, s.demands))
		if len(failure.refusals) == 1 {
			cause = fmt.Sprintf("%s can get only flavor %s, and that %s", who(*failure.failed, s.demands), failure.refusals[0].flavor, failure.refusals[0].unsuited)
		}
		return never(cause, "Change the pods' node selector, affinity, tolerations or topology annotation to suit a flavor, or use another queue.", s.reasons(failure)...)
	}
	action, edits := s.shrink(failure)
	result := never(fmt.Sprintf("%s, and %s can give at most %s", s.needs(failure, short), s.ref(), number(short.resource, s.ledger.most(short.slot))),
		strings.TrimSuffix(sentence(action), ".")+", or ask an administrator to raise the quota.", s.reasons(failure)...)
	result.Edits = edits
	return result
}

func (s search) busy(failure attempt) *answer {
	short, byQuota := s.nearest(failure)
	if !byQuota {
		return waiting("its pod sets do not fit together into what is free in "+s.ref().String(), "Wait for running Workloads to end.", s.reasons(failure)...)
	}
	cause := fmt.Sprintf("%s, and %s of %s are free", s.needs(failure, short), number(short.resource, s.ledger.free(short.slot)), number(short.resource, s.ledger.most(short.slot)))
	names, facts := s.holders(short.slot)
	if len(names) > 0 {
		cause += fmt.Sprintf("; %s %s %s the rest", phrase.Plural(len(names), "Workload", "Workloads"), phrase.Few(names), phrase.Plural(len(names), "holds", "hold"))
	}
	action, edits := s.shrink(failure)
	result := waiting(cause, "Wait for running Workloads to end, or "+action+".", append(s.reasons(failure), facts...)...)
	result.Edits = edits
	return result
}

// holders names the Workloads of the queue and its cohort that have reserved some of a slot.
func (s search) holders(at slot) (names []string, facts []rules.Evidence) {
	const shown = 5
	all := s.pass.Cluster.All(cluster.Query{Kind: workloadKind})
	for _, object := range all {
		if !reserves(object) {
			continue
		}
		w := cluster.Typed[workload](s.pass.Cluster, object)
		if w == nil || !slices.ContainsFunc(s.ledger.members, func(q *clusterQueue) bool { return q.Metadata.Name == w.Status.Admission.ClusterQueue }) {
			continue
		}
		held := w.holds()[at]
		if held == 0 {
			continue
		}
		names = append(names, strings.TrimPrefix(w.Metadata.Namespace+"/"+w.Metadata.Name, s.pass.Object.GetNamespace()+"/"))
		if len(facts) < shown {
			facts = append(facts, rules.Fact(w.ref(), "holds "+amountOf(at.resource, held)+" in ClusterQueue "+w.Status.Admission.ClusterQueue))
		}
	}
	return names, facts
}
