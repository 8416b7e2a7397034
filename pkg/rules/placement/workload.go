package placement

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/demand"
)

var notCreated = rules.Rule{
	ID:    "placement/not-created",
	Stage: rules.Place,
	Reads: append([]rules.Read{
		{Kind: kinds.Deployment, Fields: conditions}, {Kind: kinds.ReplicaSet, Fields: conditions},
		{Kind: kinds.Job, Fields: append([]string{"status.succeeded"}, conditions...)},
		{Kind: kinds.DaemonSet, Fields: []string{"status.desiredNumberScheduled"}},
		{Kind: kinds.JobSet, Fields: conditions},
		{Kind: kinds.PyTorchJob, Fields: append([]string{"spec.runPolicy.suspend"}, conditions...)},
		{Kind: kinds.MPIJob, Fields: append([]string{"spec.runPolicy.suspend"}, conditions...)},
	}, eventReads...),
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
	if !storedWorkload(pass) || demand.Ending(pass) != "" || fieldpath.Bool(pass.Object.Object, "spec.suspend") {
		return nil
	}
	own := demand.OwnPods(pass)
	has, want := int64(len(own.Pods)), demand.Expected(pass)
	message := excerpt(fieldpath.String(demand.TrueCondition(pass.Object, "ReplicaFailure"), "message"))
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
		if reason, _, _ := strings.Cut(predicted.Summary, ". "); predicted.Cause != rules.MissingObject {
			decision.Headline = lack + ": " + strings.TrimSuffix(reason, ".")
		}
	}
	return []rules.Decision{decision}
}

// refusal looks at the objects that create a workload's pods.
func refusal(pass *rules.Pass) (message string) {
	between := kinds.Job
	switch pass.Kind {
	case kinds.Deployment:
		between = kinds.ReplicaSet
	case kinds.ReplicaSet, kinds.StatefulSet, kinds.DaemonSet, kinds.Job:
		return lastWarning(pass, pass.Object)
	}
	creators, _ := pass.Owned(pass.Object, between)
	for _, creator := range creators {
		if message == "" && fieldpath.IntOr(creator.Object, "spec.replicas", 1) > 0 && demand.TrueCondition(creator, "Complete") == nil && demand.TrueCondition(creator, "Failed") == nil {
			if message = excerpt(fieldpath.String(demand.TrueCondition(creator, "ReplicaFailure"), "message")); message == "" {
				message = lastWarning(pass, creator)
			}
		}
	}
	return message
}

func predictedDenial(pass *rules.Pass) *rules.Decision {
	if pass.Trial {
		return nil
	}
	for _, derived := range pass.Derived {
		if result := pass.Try(derived.Object, nil); result.Lead != nil && result.Lead.Outcome == rules.Deny {
			denial := *result.Lead
			denial.Fix = strings.ReplaceAll(denial.Fix, derived.Object.GetKind()+" "+derived.Object.GetName(), pass.Author())
			return &denial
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
	case ended == "Failed":
		why := cmp.Or(fieldpath.String(demand.TrueCondition(pass.Object, ended), "message"), fieldpath.String(pass.Object.Object, "status.reason"))
		headline := strings.TrimSuffix("has failed: "+excerpt(why), ": ")
		return []rules.Decision{{Outcome: rules.Warn, Headline: headline, Summary: "It " + headline + ".", Fix: "Mend the cause, then delete it and create it again."}}
	case ended != "":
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
	case len(own.Pods) == 0 && own.Complete && pass.Kind != kinds.CronJob && !pass.Result.Queue.Elsewhere():
		return state("has no pod, and nothing in view says why; check that its controller runs")
	}
	return nil
}
