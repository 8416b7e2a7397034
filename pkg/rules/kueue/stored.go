package kueue

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func reserves(workload *unstructured.Unstructured) bool {
	return fieldpath.Get(workload.Object, "status.admission") != nil
}

type (
	workloadsIn    string
	workloadsIndex struct {
		byOwner  map[[2]string][]*unstructured.Unstructured
		complete bool
	}
)

// workloadOf finds the Workload of a stored object.
func workloadOf(pass *rules.Pass, object *unstructured.Unstructured) (*workload, cluster.Presence) {
	if kindOf(object) == workloadKind {
		return cluster.Typed[workload](pass.Cluster, object), cluster.Found
	}
	if name := object.GetLabels()[podGroupLabel]; name != "" && kindOf(object) == kinds.Pod {
		return cluster.GetAs[workload](pass.Cluster, pass.Ref(workloadKind, name))
	}
	index := rules.Memo(pass, workloadsIn(object.GetNamespace()), func() workloadsIndex {
		all, complete := pass.Cluster.List(cluster.Query{Kind: workloadKind, Namespace: object.GetNamespace()})
		index := workloadsIndex{map[[2]string][]*unstructured.Unstructured{}, complete}
		for _, candidate := range all {
			if owner, owned := cluster.OwnerOf(candidate); owned {
				key := [2]string{owner.Kind.Kind, owner.Name}
				index.byOwner[key] = append(index.byOwner[key], candidate)
			}
		}
		return index
	})
	var found *workload
	for _, candidate := range index.byOwner[[2]string{object.GetKind(), object.GetName()}] {
		if uid := candidate.GetLabels()[prefix+"job-uid"]; uid != "" && object.GetUID() != "" && uid != string(object.GetUID()) {
			continue
		}
		// A job that was resized may have a finished Workload beside its current one.
		if w := cluster.Typed[workload](pass.Cluster, candidate); w != nil && (found == nil || found.Status.Conditions.holds("Finished")) {
			found = w
		}
	}
	switch {
	case found != nil:
		return found, cluster.Found
	case index.complete:
		return nil, cluster.Absent
	}
	return nil, cluster.Unknown
}

func (w *workload) assignmentOf(set string) assignment {
	for _, assigned := range w.Status.Admission.PodSetAssignments {
		// The sets of a pod group are named by hashes.
		if assigned.Name == set || len(w.Status.Admission.PodSetAssignments) == 1 {
			return assigned.Flavors
		}
	}
	return nil
}

// holds returns the quota that the Workload has reserved.
func (w *workload) holds() map[slot]float64 {
	if w.Status.Conditions.holds("Finished") {
		return nil
	}
	held := map[slot]float64{}
	for _, set := range w.Status.Admission.PodSetAssignments {
		for resource, flavor := range set.Flavors {
			held[slot{flavor, resource}] += units(resource, set.ResourceUsage[resource])
		}
	}
	return held
}

// settled is Kueue's own answer, unless the Workload is simply waiting for quota.
func (w *workload) settled(demands []demand) *answer {
	status, name := w.Status.Conditions, w.ref().String()
	var result *answer
	switch finished, evicted := status.get("Finished"), status.get("Evicted"); {
	case finished.Status == "True" && finished.Reason == "FailedToStart":
		return never("Kueue gave its Workload up as FailedToStart", "Remove what contradicts an admission check's updates from the template, and submit it again.", said(w.ref(), finished.Message)...)
	case finished.Status == "True":
		return noted("", "has finished, and holds no quota", fmt.Sprintf("%s has finished (%s).", name, finished.Reason))
	case w.Spec.Active != nil && !*w.Spec.Active:
		return never(name+" is deactivated", "Mend the cause, then set spec.active: true on the Workload, or submit the job again.", append(said(w.ref(), evicted.Message), w.openChecks()...)...)
	case evicted.Status == "True" && status.holds("QuotaReserved"):
		return waiting(fmt.Sprintf("it is being evicted (%s)", evicted.Reason), "Wait: Kueue queues it again once its pods are gone.", said(w.ref(), evicted.Message)...)
	case status.holds("Admitted"):
		result = w.admitted()
	case status.holds("QuotaReserved"):
		result = w.checking()
	default:
		return nil
	}
	for _, d := range demands {
		result.assigned = append(result.assigned, w.assignmentOf(d.name))
	}
	return result
}

func (w *workload) admitted() *answer {
	var all []assignment
	for _, set := range w.Status.Admission.PodSetAssignments {
		all = append(all, set.Flavors)
	}
	where := "ClusterQueue " + w.Status.Admission.ClusterQueue + onFlavorsNamed(flavorsOf(all))
	result := noted(rules.Starts, "is admitted by "+where, fmt.Sprintf("%s is admitted by %s.", w.ref(), where))
	if worker := w.Status.ClusterName; worker != "" {
		result.Headline = "runs on worker cluster " + worker + " through MultiKueue, so it has no pods here"
		result.Summary += " MultiKueue has sent it to worker cluster " + worker + "."
	}
	for _, check := range w.Status.AdmissionChecks {
		result.Because = append(result.Because, said(cluster.Ref{Kind: checkKind, Name: check.Name}, check.Message)...)
	}
	return result
}

func (w *workload) openChecks() (facts []rules.Evidence) {
	for _, check := range w.Status.AdmissionChecks {
		if check.State != "Ready" {
			facts = append(facts, rules.Fact(cluster.Ref{Kind: checkKind, Name: check.Name}, "is "+check.State+": "+cmp.Or(check.Message, "it gives no message")))
		}
	}
	return facts
}

func (w *workload) checking() *answer {
	for _, check := range w.Status.AdmissionChecks {
		if check.State == "Rejected" {
			return never("AdmissionCheck "+check.Name+" has rejected it", "Mend what the check's message names, and submit it again.", w.openChecks()...)
		}
	}
	for _, check := range w.Status.AdmissionChecks {
		if check.State != "Ready" {
			return waiting(fmt.Sprintf("it has quota, and AdmissionCheck %s is %s", check.Name, check.State), "Wait for the check; if it stays so, look at the check's controller.", w.openChecks()...)
		}
	}
	return waiting("it has quota, and Kueue has not admitted it yet", "Wait; if it stays so, look at the Workload's events.")
}

// overrule lets a pending Workload's own word win over a prediction that differs, and adds it to one that agrees.
func (w *workload) overrule(predicted *answer) *answer {
	reserved, evicted := w.Status.Conditions.get("QuotaReserved"), w.Status.Conditions.get("Evicted")
	result := predicted
	switch {
	case predicted.state == rules.Waits:
	case reserved.Status == "False":
		result = waiting("Kueue has reserved no quota for it: "+cmp.Or(reserved.Message, reserved.Reason), "Mend what Kueue names, or wait for running Workloads to end.")
		if predicted.state == rules.Starts {
			result.Summary += " By the objects in view it would fit, so Kueue may be about to try again."
		} else {
			result.Summary += " " + predicted.Summary
		}
		reserved.Message = ""
	case predicted.state == rules.Starts:
		result.Summary += " Kueue has not tried its Workload yet."
	}
	result.Because = slices.Concat(result.Because, said(w.ref(), reserved.Message))
	if evicted.Status == "True" {
		result.Because = append(result.Because, rules.Fact(w.ref(), fmt.Sprintf("was evicted (%s): %s", evicted.Reason, evicted.Message)))
	}
	return result
}

// hasEnded reports whether a stored Job or Pod needs no quota any more.
func hasEnded(object *unstructured.Unstructured) bool {
	phase := fieldpath.String(object.Object, "status.phase")
	return phase == "Succeeded" || phase == "Failed" || slices.ContainsFunc(fieldpath.List(object.Object, "status.conditions"), func(c any) bool {
		kind := fieldpath.String(c, "type")
		return (kind == "Complete" || kind == "Failed") && fieldpath.String(c, "status") == "True"
	})
}
