// Package status says how a stored workload stands: why its pods are not created, how many run, or how it ended.
package status

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

// System returns the rules.
func System() rules.System { return rules.System{Rules: []rules.Rule{notCreated, workloadState}} }

var notCreated = rules.Rule{
	ID:    "placement/not-created",
	Stage: rules.Place,
	Reads: []rules.Read{
		{Kind: kinds.Deployment, Fields: workloads.ConditionFields}, {Kind: kinds.ReplicaSet, Fields: workloads.ConditionFields},
		{Kind: kinds.Job, Fields: []string{"status.succeeded"}}, {Kind: kinds.DaemonSet, Fields: []string{"status.desiredNumberScheduled"}},
		events.Read,
	},
	Doc: "A stored workload lacks pods because the API server refuses to create them. " +
		"The server's message is in the ReplicaFailure condition, or else in a FailedCreate event.",
	Run: checkCreation,
}

var workloadState = rules.Rule{
	ID:    "placement/workload-state",
	Stage: rules.Place,
	Doc:   "Says how many of a stored workload's pods run, or how it ended.",
	Run:   describeWorkload,
}

func storedWorkload(pass *rules.Pass) bool {
	return pass.Operation == rules.Stored && pass.Kind != kinds.Pod && len(pass.PodSets) > 0
}

// refusalPrefix is what controllers put before the server's reason. The pod's name in it differs with each try.
var refusalPrefix = regexp.MustCompile(`^(\(combined from similar events\): )?(Error creating: |create Pod \S+ in StatefulSet \S+ failed error: )?(pods "[^"]*" is forbidden: )?(pod rejected: )?`)

var failedWebhook = regexp.MustCompile(`failed calling webhook "([^"]+)"`)

func checkCreation(pass *rules.Pass) []rules.Decision {
	if !storedWorkload(pass) || demand.Ending(pass) != nil || pass.KindOf(pass.Object).SuspendedBy(pass.Object) != "" {
		return nil
	}
	own := demand.OwnPods(pass)
	has, want := int64(len(own.Pods)), demand.Expected(pass)
	message := events.Excerpt(fieldpath.String(workloads.TrueCondition(pass.Object, "ReplicaFailure"), "message"))
	if message == "" && has < want && own.Complete {
		message = refusal(pass)
	}
	if message == "" {
		return nil
	}
	message = refusalPrefix.ReplaceAllString(message, "")
	lack := fmt.Sprintf("has %d of %d pods because their creation is denied", has, want)
	if has >= want || !own.Complete {
		lack = "gets no new pods because their creation is denied"
	}
	decision := rules.Decision{
		Outcome: rules.Block, Leads: true, Headline: lack + ": " + message,
		Summary: fmt.Sprintf("The API server refuses its pods, and says: %s. The controller keeps trying by itself.", message),
		Fix:     "Mend the cause that the message names.",
	}
	if failed := failedWebhook.FindStringSubmatch(message); failed != nil {
		decision.Headline = fmt.Sprintf("%s: the webhook %s is down, or the API server cannot reach it", lack, failed[1])
		decision.Fix = "An administrator has to bring that webhook back up."
	} else if predicted := predictedDenial(pass); predicted != nil && agrees(predicted, message) {
		decision.Fix = predicted.Fix
		// Of a missing class the server speaks plainly, and with more certainty than a snapshot.
		if predicted.Cause != rules.MissingObject {
			decision.Headline = lack + ": " + phrase.FirstSentence(predicted.Summary)
		}
	}
	return []rules.Decision{decision}
}

// refusal looks at the objects that create a workload's pods: the workload itself, and the owners in between.
func refusal(pass *rules.Pass) string {
	creators := []*unstructured.Unstructured{pass.Object}
	for _, between := range pass.KindOf(pass.Object).Between {
		owned, _ := pass.Owned(pass.Object, between)
		creators = append(creators, owned...)
	}
	for _, creator := range creators {
		if fieldpath.IntOr(creator.Object, "spec.replicas", 1) == 0 || pass.KindOf(creator).Ending(creator) != nil {
			continue
		}
		failure := events.Excerpt(fieldpath.String(workloads.TrueCondition(creator, "ReplicaFailure"), "message"))
		if message := cmp.Or(failure, events.Latest(pass.Cluster, creator, events.FailedCreate).Message); message != "" {
			return message
		}
	}
	return ""
}

// predictedDenial returns the denial of a pod that the workload would make next.
func predictedDenial(pass *rules.Pass) *rules.Decision {
	for derived := range pass.Result.All() {
		if i := slices.IndexFunc(derived.Decisions, func(d rules.Decision) bool { return d.Outcome == rules.Deny }); i >= 0 {
			return &derived.Decisions[i]
		}
	}
	return nil
}

// agrees reports whether the server's message is about the denial that the model predicts.
func agrees(predicted *rules.Decision, message string) bool {
	system, _, _ := strings.Cut(predicted.Rule, "/")
	return strings.Contains(strings.ToLower(message), strings.ToLower(cmp.Or(predicted.ServerWord, system)))
}

func describeWorkload(pass *rules.Pass) []rules.Decision {
	if !storedWorkload(pass) || slices.ContainsFunc(pass.Result.Decisions, func(d rules.Decision) bool { return d.Outcome == rules.Block }) {
		return nil
	}
	switch ended := demand.Ending(pass); {
	case ended != nil && ended.Failed:
		headline := strings.TrimSuffix("has failed: "+events.Excerpt(ended.Message), ": ")
		return []rules.Decision{{Outcome: rules.Warn, Headline: headline, Summary: "It " + headline + ".", Fix: "Mend the cause, then delete it and create it again."}}
	case ended != nil:
		return state("has finished")
	case demand.SuspendedByAuthor(pass):
		return state("is suspended")
	}
	var nodes []string
	own := demand.OwnPods(pass)
	for _, pod := range own.Pods {
		if fieldpath.String(pod.Object, "status.phase") == string(corev1.PodRunning) {
			nodes = append(nodes, fieldpath.String(pod.Object, "spec.nodeName"))
		}
	}
	slices.Sort(nodes)
	running, want := int64(len(nodes)), demand.Expected(pass)
	switch {
	case running > 0 && running >= want:
		return state(fmt.Sprintf("has %s Running on %s", phrase.Count(running, "pod"), phrase.Few(slices.Compact(nodes))))
	case running > 0:
		return state(fmt.Sprintf("has %d of %d pods Running on %s", running, want, phrase.Few(slices.Compact(nodes))))
	case want == 0 && len(own.Pods) == 0:
		return state("wants no pod")
	case len(own.Pods) == 0 && own.Complete && !pass.KindOf(pass.Object).Timed && !pass.Result.Queue.Elsewhere():
		return state("has no pod, and nothing in view says why; check that its controller runs")
	}
	return nil
}

func state(headline string) []rules.Decision {
	return []rules.Decision{{Outcome: rules.Note, Headline: headline, Summary: "It " + headline + "."}}
}
