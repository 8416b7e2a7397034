package kueue

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type (
	workload struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			QueueName string        `json:"queueName"`
			Active    *bool         `json:"active"`
			Priority  int64         `json:"priority"`
			PodSets   []workloadSet `json:"podSets"`
		} `json:"spec"`
		Status struct {
			Conditions  conditions `json:"conditions"`
			ClusterName string     `json:"clusterName"`
			Nominated   []string   `json:"nominatedClusterNames"`
			Admission   *struct {
				ClusterQueue      string          `json:"clusterQueue"`
				PodSetAssignments []setAssignment `json:"podSetAssignments"`
			} `json:"admission"`
			AdmissionChecks []struct {
				Name    string `json:"name"`
				State   string `json:"state"`
				Message string `json:"message"`
			} `json:"admissionChecks"`
			Reclaimable []struct {
				Name  string `json:"name"`
				Count int32  `json:"count"`
			} `json:"reclaimablePods"`
			Unhealthy []identity `json:"unhealthyNodes"`
			Stats     struct {
				Evictions []struct {
					Reason string `json:"reason"`
					Count  int64  `json:"count"`
				} `json:"evictions"`
			} `json:"schedulingStats"`
			RequeueState struct {
				At string `json:"requeueAt"`
			} `json:"requeueState"`
		} `json:"status"`
	}
	workloadSet struct {
		Name     string                 `json:"name"`
		Count    *int32                 `json:"count"`
		MinCount int32                  `json:"minCount"`
		Template corev1.PodTemplateSpec `json:"template"`
	}
	setAssignment struct {
		Name          string                       `json:"name"`
		Count         *int32                       `json:"count"`
		Flavors       map[string]string            `json:"flavors"`
		ResourceUsage map[string]resource.Quantity `json:"resourceUsage"`
		Topology      *topologyAssignment          `json:"topologyAssignment"`
	}
)

const (
	priorityField    = "spec.priority"
	reclaimableField = "status.reclaimablePods"
)

var workloadReads = []rules.Read{{Kind: workloadKind, Everywhere: true, Templates: []string{"spec.podSets[*].template"}, Fields: []string{
	"spec.queueName", "spec.active", priorityField, "spec.podSets[*].name", "spec.podSets[*].count", "spec.podSets[*].minCount",
	"status.conditions", "status.clusterName", "status.nominatedClusterNames", "status.admission", reclaimableField, "status.requeueState",
	"status.unhealthyNodes", "status.schedulingStats.evictions",
	"status.admissionChecks[*].name", "status.admissionChecks[*].state", "status.admissionChecks[*].message", rules.AnnotationField(gatedByAnnotation),
}}}

func (s workloadSet) name() string { return cmp.Or(s.Name, workloads.MainSet) }

func (w *workload) ref() cluster.Ref {
	return cluster.Ref{Kind: workloadKind, Namespace: w.Metadata.Namespace, Name: w.Metadata.Name}
}

func (w *workload) key() string { return w.Metadata.Namespace + "/" + w.Metadata.Name }

// needed is the pods of a set that have not finished for good.
func (w *workload) needed(set workloadSet) int64 {
	count := int64(1)
	if set.Count != nil {
		count = int64(*set.Count)
	}
	for _, done := range w.Status.Reclaimable {
		if done.Name == set.name() {
			count -= int64(done.Count)
		}
	}
	return max(count, 0)
}

func (w *workload) finished() bool    { return w.Status.Conditions.holds("Finished") }
func (w *workload) deactivated() bool { return w.Spec.Active != nil && !*w.Spec.Active }
func (w *workload) reserves() bool    { return w.Status.Admission != nil && !w.finished() }

func (w *workload) assignments() []setAssignment {
	if w.Status.Admission == nil {
		return nil
	}
	return w.Status.Admission.PodSetAssignments
}

func (w *workload) assignmentOf(set string) assignment {
	for _, assigned := range w.assignments() {
		// The sets of a pod group are named by hashes.
		if assigned.Name == set || len(w.assignments()) == 1 {
			return assigned.Flavors
		}
	}
	return nil
}

// usage is the quota that the Workload has reserved, less the share of the pods that it no longer needs.
func (w *workload) usage() quota.Amounts {
	held := quota.Amounts{}
	for _, assigned := range w.assignments() {
		admitted, needed := w.countsOf(assigned)
		for name, flavor := range assigned.Flavors {
			amount := units(name, assigned.ResourceUsage[name])
			if needed < admitted {
				amount = amount / admitted * needed
			}
			slot := quota.Slot{Flavor: flavor, Resource: name}
			held[slot] = quota.Sum(held[slot], amount)
		}
	}
	return held
}

func (w *workload) countsOf(assigned setAssignment) (admitted, needed int64) {
	for _, set := range w.Spec.PodSets {
		count := cmp.Or(assigned.Count, set.Count)
		if set.name() == assigned.Name && count != nil && len(w.Status.Reclaimable) > 0 {
			return int64(*count), w.needed(set)
		}
	}
	return 0, 0
}

// inLine reports whether a Workload without quota is in its queue, if that is not stopped.
func (w *workload) inLine() bool {
	_, gated := w.Metadata.Annotations[gatedByAnnotation]
	return !w.finished() && !w.deactivated() && !gated && !w.Status.Conditions.fails("Requeued")
}

// queuedAt is the time by which it is ordered among equals.
func (w *workload) queuedAt() time.Time {
	evicted := w.Status.Conditions.get("Evicted")
	if evicted.Status == "True" && (evicted.Reason == "PodsReadyTimeout" || evicted.Reason == "AdmissionCheck") {
		return evicted.Since.Time
	}
	return w.Metadata.CreationTimestamp.Time
}

func (w *workload) untried() bool {
	reserved := w.Status.Conditions.get("QuotaReserved")
	return reserved.Status == "" || reserved.Reason == "PendingEvaluation"
}

// preempting goes by Kueue's message, since the reason that says so is behind a feature gate.
func (w *workload) preempting() bool {
	reserved := w.Status.Conditions.get("QuotaReserved")
	return reserved.Status == "False" && (reserved.Reason == "WaitingForPreemptedWorkloads" || strings.Contains(reserved.Message, "Pending the preemption"))
}

// aboutToMove says why Kueue is about to try a waiting Workload, or is "".
func (w *workload) aboutToMove() string {
	switch {
	case w.untried():
		return "has not been tried yet"
	case w.preempting():
		return "is preempting"
	case w.Status.Conditions.get("Requeued").Reason == "BackoffFinished":
		return "has ended its back-off"
	}
	return ""
}
