package kueue

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// shown is the most Workloads of one sort that an answer describes.
const shown = 5

// job is the Workload's owner, or the Workload itself if it has none.
func (w *workload) job() cluster.Ref {
	if owner, owned := cluster.OwnerOf(&w.Metadata); owned {
		return owner
	}
	return w.ref()
}

// title names a Workload by its job, which is what people know it as.
func (w *workload) title() string { return w.job().String() }

// ofOwner follows the Workload's name in a fact: "(Job train) ".
func (w *workload) ofOwner() string {
	if owner, owned := cluster.OwnerOf(&w.Metadata); owned {
		return "(" + owner.Kind.Kind + " " + owner.Name + ") "
	}
	return ""
}

// describe leaves the ClusterQueue of a waiting Workload to its caller.
func (w *workload) describe(pass *rules.Pass) rules.QueuedWorkload {
	described := rules.QueuedWorkload{Workload: w.key(), Ref: w.ref()}
	if owner, owned := cluster.OwnerOf(&w.Metadata); owned {
		described.OwnerRef, described.Owner = owner, &rules.Subject{Kind: owner.Kind.Kind, Namespace: owner.Namespace, Name: owner.Name}
	}
	if censusOf(pass).ranked {
		described.Priority = &w.Spec.Priority
	}
	if w.reserves() {
		described.ClusterQueue, described.GPUs, described.Activity = w.Status.Admission.ClusterQueue, gpusIn(w.usage()), w.activity(pass)
		return described
	}
	for _, d := range othersDemands(pass, w) {
		for name, each := range d.raw {
			if isGPU(name) {
				described.GPUs = quota.Sum(described.GPUs, quota.Product(each, d.count))
			}
		}
	}
	return described
}

// serves reports whether a Workload is of a kind that never ends by itself.
func (w *workload) serves(pass *rules.Pass) bool {
	ref, _ := cluster.OwnerOf(&w.Metadata)
	if ref.Kind == kinds.Pod {
		return slices.ContainsFunc(w.Spec.PodSets, func(set workloadSet) bool { return set.Template.Annotations[parentAnnotation] != "" })
	}
	owner := &unstructured.Unstructured{}
	owner.SetGroupVersionKind(ref.Kind.WithVersion("v1"))
	kind := pass.KindOf(owner)
	return kind.GroupKind == ref.Kind && ref.Name != "" && kind.Ends == nil
}

type activityKey struct{ *workload }

func (w *workload) activity(pass *rules.Pass) rules.Activity {
	switch status := w.Status.Conditions; {
	case status.holds("Evicted"):
		return rules.BeingEvicted
	case !status.holds("Admitted") && len(w.Status.AdmissionChecks) > 0:
		return rules.Checking
	case status.holds("PodsReady"):
		return rules.Running
	case status.fails("PodsReady"):
		return rules.NotRunning
	case w.Status.ClusterName != "":
		return ""
	}
	return cluster.Optional(pass.Cluster, func() rules.Activity {
		return rules.Memo(pass, activityKey{w}, func() rules.Activity { return w.activityOfPods(pass) })
	})
}

// activityOfPods serves where Kueue does not track whether pods are ready.
func (w *workload) activityOfPods(pass *rules.Pass) rules.Activity {
	ref, _ := cluster.OwnerOf(&w.Metadata)
	owner, presence := pass.Cluster.Stored(ref)
	if presence != cluster.Found {
		return ""
	}
	pods, complete := []*unstructured.Unstructured{owner}, true
	if ref.Kind != kinds.Pod {
		pods, complete = pass.Owned(owner, kinds.Pod)
	}
	runs := func(pod *unstructured.Unstructured) bool {
		return fieldpath.String(pod.Object, "status.phase") == string(corev1.PodRunning)
	}
	switch {
	case slices.ContainsFunc(pods, runs):
		return rules.Running
	case complete && len(pods) > 0:
		return rules.NotRunning
	}
	return ""
}

func (a *answer) addHolder(pass *rules.Pass, w *workload, fact string) {
	described := w.describe(pass)
	if described.Activity != "" {
		fact += ", and is " + string(described.Activity)
	}
	a.Holders = append(a.Holders, described)
	a.Because = append(a.Because, rules.Fact(w.ref(), w.ofOwner()+fact))
}

// addHolders describes the first few that hold a slot, and returns those of them that do not run.
func (a *asker) addHolders(result *answer, slot quota.Slot) (idle []*quota.Workload) {
	holders := a.holdersOf(slot)
	for _, holder := range holders[:min(len(holders), shown)] {
		w := a.books.objects[holder]
		result.addHolder(a.pass, w, "holds "+amountOf(slot.Resource, holder.Usage[slot])+" in ClusterQueue "+holder.Queue.Name)
		if w.activity(a.pass) == rules.NotRunning {
			idle = append(idle, holder)
		}
	}
	return idle
}

// blameIdle points at the holders that do not run. If the job fits without them, their own fault is its root cause.
func (a *asker) blameIdle(result *answer, idle []*quota.Workload, action string) {
	var titles []string
	var jobs []cluster.Ref
	for _, holder := range idle {
		w := a.books.objects[holder]
		titles, jobs = append(titles, w.title()), append(jobs, w.job())
	}
	named, them := phrase.Few(titles), phrase.Plural(len(idle), "it", "them")
	see := fmt.Sprintf("%s %s not running, so see why, and mend or delete %s", named, phrase.Plural(len(idle), "is", "are"), them)
	if !a.fitsWithout(idle) {
		result.Fix += " " + see + "."
		return
	}
	result.Fix = see + "; or " + action + "."
	result.Waits = &rules.Wait{
		For:     jobs,
		Opening: "is waiting for quota that is held idle:",
		Besides: fmt.Sprintf("To free the quota now, delete %s.", named),
	}
}

func (a *asker) fitsWithout(holders []*quota.Workload) bool {
	defer a.books.Mark()()
	for _, holder := range holders {
		a.books.Remove(holder)
	}
	return a.books.Assign(a.job).State == quota.Starts
}

type holdersKey struct {
	queue *quota.Node
	slot  quota.Slot
}

// holdersOf returns the Workloads of the tree that have some of a slot: those of the queue itself, then borrowers, then the rest.
func (a *asker) holdersOf(slot quota.Slot) []*quota.Workload {
	own := a.job.Queue
	distance := func(queue *quota.Node) int {
		switch {
		case queue == own:
			return 0
		case queue.Borrowed(slot) > 0:
			return 1
		}
		return 2
	}
	find := func() (holders []*quota.Workload) {
		queues := a.books.Root.Queues()
		slices.SortStableFunc(queues, func(a, b *quota.Node) int { return cmp.Compare(distance(a), distance(b)) })
		for _, queue := range queues {
			holders = append(holders, slices.DeleteFunc(queue.Holders(), func(w *quota.Workload) bool { return w.Usage[slot] == 0 })...)
		}
		return holders
	}
	if slices.ContainsFunc(a.own, (*workload).reserves) {
		// The books lack these now, so the list is not for other subjects.
		return find()
	}
	return rules.Memo(a.pass, holdersKey{own, slot}, find)
}
