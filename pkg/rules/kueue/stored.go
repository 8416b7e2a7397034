package kueue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type (
	workloadsIn    string
	workloadsIndex struct {
		byOwner  map[[2]string][]*unstructured.Unstructured
		complete bool
	}
)

func indexWorkloads(pass *rules.Pass, namespace string) workloadsIndex {
	return rules.Memo(pass, workloadsIn(namespace), func() workloadsIndex {
		all, complete := pass.Cluster.List(cluster.Query{Kind: workloadKind, Namespace: namespace})
		index := workloadsIndex{map[[2]string][]*unstructured.Unstructured{}, complete}
		for _, candidate := range all {
			for _, owner := range candidate.GetOwnerReferences() {
				key := [2]string{owner.Kind, owner.Name}
				index.byOwner[key] = append(index.byOwner[key], candidate)
			}
		}
		return index
	})
}

// workloadsOfObject finds the Workloads of a stored object. Finished ones count only where there are no others.
func workloadsOfObject(pass *rules.Pass, object *unstructured.Unstructured) ([]*workload, cluster.Presence) {
	var candidates []*unstructured.Unstructured
	presence := cluster.Absent
	switch {
	case kindOf(object) == workloadKind:
		candidates = append(candidates, object)
	case kindOf(object) == kinds.Pod && groupOf(pass, object) != "":
		var named *unstructured.Unstructured
		named, presence = pass.Cluster.Get(pass.Ref(workloadKind, groupOf(pass, object)))
		if presence == cluster.Found {
			candidates = append(candidates, named)
		}
	default:
		index := indexWorkloads(pass, object.GetNamespace())
		candidates = slices.DeleteFunc(slices.Clone(index.byOwner[[2]string{object.GetKind(), object.GetName()}]), func(candidate *unstructured.Unstructured) bool {
			uid := candidate.GetLabels()[prefix+"job-uid"]
			return uid != "" && object.GetUID() != "" && uid != string(object.GetUID())
		})
		if !index.complete {
			presence = cluster.Unknown
		}
	}
	var found []*workload
	for _, candidate := range candidates {
		if w := cluster.Typed[workload](pass.Cluster, candidate); w != nil {
			found = append(found, w)
		}
	}
	if current := slices.DeleteFunc(slices.Clone(found), (*workload).finished); len(current) > 0 {
		found = current
	}
	return found, presence
}

// decideStored answers for an object that has Workloads. Of several, the first that is not admitted speaks.
func (s *subject) decideStored(old *unstructured.Unstructured) *answer {
	all := s.own
	held := slices.DeleteFunc(slices.Clone(all), func(w *workload) bool { return w.Status.Conditions.holds("Admitted") })
	s.stored = slices.Concat(held, all)[0]
	s.own, s.replicas = []*workload{s.stored}, 1
	if s.pass.Kind == kinds.Pod {
		s.queueName = cmp.Or(s.queueName, s.stored.Spec.QueueName)
	}
	result := s.decideByWorkload(old)
	result.Because = slices.Concat(result.Because, s.stored.troubles())
	if len(all) > 1 && s.pass.KindOf(old).QueuedByReplica {
		admitted := fmt.Sprintf("%d of %d groups admitted", len(all)-len(held), len(all))
		result.Summary = "It has " + admitted + ". " + result.Summary
		if result.blocks() {
			result.Headline = "has " + admitted + ", and the next " + result.Headline
		}
	}
	return result
}

func (s *subject) decideByWorkload(old *unstructured.Unstructured) *answer {
	pass, w := s.pass, s.stored
	reranked := old.GetLabels()[priorityLabel] != pass.Object.GetLabels()[priorityLabel]
	changed := pass.Old != nil && (reranked || s.queueName != w.Spec.QueueName || !slices.EqualFunc(s.demands, demandsOf(pass, old), demand.sameAs))
	if own := w.settled(pass, s.demands); own != nil {
		if pass.Kind == kinds.Pod && own.State == rules.Starts && w.Status.ClusterName == "" && !isSuspended(pass, old) {
			// Of a released pod, the news is where it runs.
			own.Headline = ""
		}
		if changed && own.State == rules.Starts {
			own.Summary += " That is for the stored pods; if this update changes their number or requests, Kueue may queue the job again."
		}
		return own
	}
	asked := *s
	asked.turn = w.turn()
	var unranked *answer
	if reranked || (pass.Kind == workloadKind && pass.Operation != rules.Stored) {
		unranked = asked.rank(pass)
	}
	// The Workload knows the pods of a group, and those of a kind that is not modelled.
	byWorkload := len(s.demands) == 0 || (pass.Kind == kinds.Pod && groupOf(pass, old) != "")
	if byWorkload {
		asked.demands = w.demands(pass)
	}
	predicted := foremost(unranked, asked.forecast())
	if len(asked.demands) != len(s.demands) {
		predicted.assigned = nil
	}
	if changed || (pass.Cluster.HasInputsOf(group) && pass.Kind != workloadKind) {
		return predicted
	}
	return w.overrule(pass, predicted)
}

// settled is Kueue's own answer, unless the Workload is simply waiting for quota.
func (w *workload) settled(pass *rules.Pass, demands []demand) *answer {
	status, name := w.Status.Conditions, w.ref().String()
	how, facts := w.eviction(pass)
	var result *answer
	switch finished := status.get("Finished"); {
	case finished.Status == "True" && finished.Reason == "FailedToStart":
		return never(rules.Queued, "Kueue gave its Workload up as FailedToStart", "Remove what contradicts an admission check's updates from the template, and submit it again.", said(w.ref(), finished.Message)...)
	case finished.Status == "True":
		return noted("", "has finished, and holds no quota", fmt.Sprintf("%s has finished (%s).", name, finished.Reason))
	case w.deactivated():
		_, open := w.openChecks(pass)
		if !strings.HasPrefix(status.get("Evicted").Reason, "DeactivatedDueTo") {
			how = ""
		}
		return never(rules.Queued, strings.TrimSpace(name+" is deactivated "+how), "Mend the cause, then set spec.active: true on the Workload, or submit the job again.", append(facts, open...)...)
	case how != "" && status.holds("QuotaReserved"):
		return waiting(rules.Queued, "it is being evicted "+how, "Wait: Kueue queues it again once its pods are gone.", facts...)
	case status.fails("Requeued") && w.Status.RequeueState.At != "":
		return waiting(rules.Queued, fmt.Sprintf("it backs off until %s, after it was evicted %s", w.Status.RequeueState.At, cmp.Or(how, "("+status.get("Requeued").Reason+")")),
			"Mend what got it evicted; the back-off doubles each time.", facts...)
	case status.holds("Admitted") && w.reserves():
		result = w.admitted()
	case status.holds("QuotaReserved"):
		result = w.checking(pass)
	default:
		return nil
	}
	for _, d := range demands {
		result.assigned = append(result.assigned, w.assignmentOf(cmp.Or(d.pod.Labels[podSetLabel], d.name)))
	}
	return result
}

func (w *workload) admitted() *answer {
	var all []assignment
	for _, set := range w.assignments() {
		all = append(all, set.Flavors)
	}
	where := "ClusterQueue " + w.Status.Admission.ClusterQueue + onFlavorsNamed(flavorsOf(all))
	result := noted(rules.Starts, "is admitted by "+where, fmt.Sprintf("%s is admitted by %s.", w.ref(), where))
	for _, set := range w.assignments() {
		if set.Topology != nil {
			result.setDomains(set.Name, set.Topology.entries())
			result.Summary += " " + sentence(podsOf(set.Name, len(all) > 1)+" are assigned to "+describeDomains(set.Topology.Levels, set.Topology.entries()))
		}
		w.addAdmittedCount(set, result)
	}
	if worker := w.Status.ClusterName; worker != "" {
		result.Headline = "runs on worker cluster " + worker + " through MultiKueue, so it has no pods here"
		result.Summary += " MultiKueue has sent it to worker cluster " + worker + "."
	}
	for _, check := range w.Status.AdmissionChecks {
		result.Because = append(result.Because, said(cluster.Ref{Kind: checkKind, Name: check.Name}, check.Message)...)
	}
	return result
}

func (w *workload) addAdmittedCount(assigned setAssignment, result *answer) {
	for _, set := range w.Spec.PodSets {
		if set.name() != assigned.Name || set.MinCount == 0 || set.Count == nil || assigned.Count == nil {
			continue
		}
		result.Counts = map[string]int64{assigned.Name: int64(*assigned.Count)}
		if *assigned.Count < *set.Count {
			result.Summary += fmt.Sprintf(" It got %d of its %d pods, and only an eviction restores the rest.", *assigned.Count, *set.Count)
		}
	}
}

// waitsAgain keeps the first line to the eviction. Why the job waits now is in the summary.
var waitsAgain = map[string]string{rules.Waits: "is waiting in its queue again"}

// overrule lets a pending Workload's own word win over a prediction that differs, and adds it to one that agrees.
func (w *workload) overrule(pass *rules.Pass, predicted *answer) *answer {
	reserved := w.Status.Conditions.get("QuotaReserved")
	result := predicted
	switch {
	case w.preempting():
		result = w.awaitsVictims(pass)
	case predicted.blocks():
	case !w.untried():
		result = w.refused(predicted)
		reserved.Message = ""
	case predicted.State != rules.QueueUnknown:
		result.Summary += " Kueue has not tried its Workload yet."
	}
	how, facts := w.eviction(pass)
	if how != "" {
		result.Summary += " It was evicted " + how + "."
		result.Headline = "was evicted " + how + ", and " + cmp.Or(waitsAgain[result.State], result.Headline)
	}
	result.Because = slices.Concat(result.Because, said(w.ref(), reserved.Message), facts)
	return result
}

// refused is for a Workload that Kueue keeps waiting, though the objects in view show no cause.
func (w *workload) refused(predicted *answer) *answer {
	reserved := w.Status.Conditions.get("QuotaReserved")
	result := waiting(rules.Queued, "Kueue has reserved no quota for it: "+cmp.Or(reserved.Message, reserved.Reason), "Mend what Kueue names, or wait for running Workloads to end.")
	if predicted.State == rules.QueueUnknown {
		result.Summary += " " + predicted.Summary
	} else {
		result.Summary += " By the objects in view it would get quota, so Kueue may be about to try again."
	}
	return result
}

// hasEnded reports whether a stored job or Pod needs no quota any more.
func hasEnded(pass *rules.Pass, object *unstructured.Unstructured) bool {
	phase := fieldpath.String(object.Object, "status.phase")
	return phase == "Succeeded" || phase == "Failed" || pass.KindOf(object).Ending(object) != nil
}
