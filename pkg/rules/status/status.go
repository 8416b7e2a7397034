// Package status says how a stored workload stands: why its pods are not created, how many run, or how it ended.
package status

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

// System returns the rules.
func System() rules.System {
	return rules.System{Rules: []rules.Rule{notCreated, reported, workloadState}}
}

var workloadState = rules.Rule{
	ID:    "placement/workload-state",
	Stage: rules.Place,
	Doc: "Says how many of a stored workload's pods run, or how it ended. " +
		"If pods are missing, the owners in between and its PodGroup are explained in turn, and the one that says why gives the answer.",
	Run: describeWorkload,
}

func storedWorkload(pass *rules.Pass) bool {
	return pass.Operation == rules.Stored && pass.Kind != kinds.Pod && (len(pass.PodSets) > 0 || pass.KindOf(pass.Object).Indirect())
}

func describeWorkload(pass *rules.Pass) []rules.Decision {
	if !storedWorkload(pass) || slices.ContainsFunc(pass.Result.Decisions, func(d rules.Decision) bool { return d.Outcome == rules.Block }) {
		return nil
	}
	switch ended := demand.Ending(pass); {
	case ended != nil && ended.Failed:
		headline := strings.TrimSuffix("has failed: "+events.Excerpt(ended.Message), ": ")
		return []rules.Decision{{
			Outcome: rules.Warn, Headline: headline, Summary: "It " + headline + ".", Fix: "Mend the cause, then delete it and create it again.",
			Waits: &rules.Wait{For: failedPods(pass), Opening: "has failed, and", Besides: "Delete the " + pass.Kind.Kind + " and create it again."},
		}}
	case ended != nil:
		return []rules.Decision{state("has finished")}
	case demand.SuspendedByAuthor(pass):
		return []rules.Decision{state("is suspended")}
	}
	own, want := demand.OwnPods(pass), demand.Expected(pass)
	decision := state(countRunning(pass, own, want))
	// Where the queue's state is unknown, an owner may still say why.
	held := isQueued(pass) && pass.Result.Queue.State != rules.QueueUnknown
	if has := int64(len(own.Pods)); has < want && own.Complete && !held {
		followOwners(pass, &decision, has, want)
	}
	if decision.Headline == "" && decision.Waits == nil {
		return nil
	}
	return []rules.Decision{decision}
}

// failedPods names a workload's pods that have failed, the newest first.
func failedPods(pass *rules.Pass) (failed []cluster.Ref) {
	pods, _ := pass.Owned(pass.Object, kinds.Pod)
	newestFirst := func(a, b *unstructured.Unstructured) int {
		return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time)
	}
	for _, pod := range slices.SortedStableFunc(slices.Values(pods), newestFirst) {
		if fieldpath.String(pod.Object, "status.phase") == string(corev1.PodFailed) {
			failed = append(failed, cluster.RefOf(pod))
		}
	}
	return failed
}

// isQueued reports whether it is for a queue to say why pods are missing.
func isQueued(pass *rules.Pass) bool {
	queue := pass.Result.Queue
	return queue != nil && (queue.State != rules.Starts || queue.Elsewhere())
}

// countRunning is empty where the pods speak for themselves.
func countRunning(pass *rules.Pass, own demand.Owned, want int64) string {
	var nodes []string
	for _, pod := range own.Pods {
		if fieldpath.String(pod.Object, "status.phase") == string(corev1.PodRunning) {
			nodes = append(nodes, fieldpath.String(pod.Object, "spec.nodeName"))
		}
	}
	slices.Sort(nodes)
	kind := pass.KindOf(pass.Object)
	switch running := int64(len(nodes)); {
	case running > 0 && running >= want:
		return fmt.Sprintf("has %s Running on %s", phrase.Count(running, "pod"), phrase.Few(slices.Compact(nodes)))
	case running > 0:
		return fmt.Sprintf("has %d of %d pods Running on %s", running, want, phrase.Few(slices.Compact(nodes)))
	case len(own.Pods) > 0:
		return ""
	case want == 0 && (!kind.Unmodelled || len(demand.Parts(pass)) > 0):
		return "wants no pod"
	case want > 0 && own.Complete && !kind.Timed && !isQueued(pass):
		return "has no pod, and nothing in view says why; check that its controller runs"
	}
	return ""
}

// followOwners lets the owners that lack pods, and the workload's PodGroups, say why.
func followOwners(pass *rules.Pass, decision *rules.Decision, has, want int64) {
	count := fmt.Sprintf("has %d of %d pods", has, want)
	wait := &rules.Wait{Adopts: true, Opening: count + ":"}
	for _, part := range demand.Parts(pass) {
		if pass.KindOf(part).PodSets == nil || int64(len(demand.PodsOf(pass, part).Pods)) < demand.ExpectedOf(pass, part) {
			wait.For = append(wait.For, cluster.RefOf(part))
		}
	}
	for _, kind := range []schema.GroupKind{kinds.VolcanoGroup, kinds.KAIGroup} {
		groups, _ := pass.Owned(pass.Object, kind)
		for _, group := range groups {
			wait.For = append(wait.For, cluster.RefOf(group))
		}
	}
	if len(wait.For) > 0 {
		decision.Waits = wait
	}
	if decision.Waits != nil || decision.Headline == "" {
		decision.Summary = "It " + count + "."
	}
	if awaitsLeader(pass) {
		decision.Cause, decision.Summary = rules.Reported, "It "+count+". The others are made only once the first pod of their group has a node."
		decision.Waits = wait
	}
}

// awaitsLeader reports whether a pod without a node keeps the rest of an exclusive group from being made.
func awaitsLeader(pass *rules.Pass) bool {
	own := demand.OwnPods(pass)
	exclusive := func(set rules.PodSet) bool { return set.Exclusive != nil }
	return own.Bound() < int64(len(own.Pods)) && slices.ContainsFunc(pass.PodSets, exclusive)
}

func state(headline string) rules.Decision {
	return rules.Decision{Outcome: rules.Note, Headline: headline, Summary: "It " + headline + "."}
}
