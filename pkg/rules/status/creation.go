package status

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

var notCreated = rules.Rule{
	ID:    "placement/not-created",
	Stage: rules.Place,
	Reads: []rules.Read{
		{Kind: kinds.Job, Fields: []string{"status.succeeded"}}, {Kind: kinds.DaemonSet, Fields: []string{"status.desiredNumberScheduled"}},
		events.Read,
	},
	Doc: "A stored workload lacks pods because the API server refuses to create them. " +
		"The server's message is in the ReplicaFailure condition, or else in a FailedCreate event.",
	Run: checkCreation,
}

func checkCreation(pass *rules.Pass) []rules.Decision {
	if !storedWorkload(pass) || len(pass.PodSets) == 0 || demand.Ending(pass) != nil || pass.KindOf(pass.Object).SuspendedBy(pass.Object) != "" {
		return nil
	}
	own := demand.OwnPods(pass)
	has, want := int64(len(own.Pods)), demand.Expected(pass)
	message := replicaFailure(pass.Object)
	if message == "" && has < want && own.Complete {
		message = failedCreate(pass)
	}
	refused := readRefusal(message)
	// That is no cause, but follows from the leader's.
	if message == "" || (refused.awaitsLeader && own.Bound() < has) {
		return nil
	}
	lack := fmt.Sprintf("has %d of %d pods because their creation is denied", has, want)
	if has >= want || !own.Complete {
		lack = "gets no new pods because their creation is denied"
	}
	cause, fix := wordRefusal(pass, refused)
	return []rules.Decision{{
		Outcome: rules.Block, Leads: true, Headline: lack + ": " + cause, Gist: "cannot create its pods: " + cause, Fix: fix,
		Summary: fmt.Sprintf("The API server refuses its pods, and says: %s. The controller keeps trying by itself.", refused.reason),
	}}
}

func wordRefusal(pass *rules.Pass, refused refusal) (cause, fix string) {
	cause = events.Brief(refused.reason)
	switch predicted := refused.predicted(pass); {
	case refused.down:
		return "the webhook " + refused.webhook + " is down", "An administrator has to bring that webhook back up, or let the API server reach it."
	case refused.awaitsLeader:
		return "JobSet waits for the first pod to get a node", "Run this again in a moment: the refusals end by themselves."
	case pass.Kind == kinds.StatefulSet && longRevision.MatchString(refused.reason):
		return "its name is too long", "Create " + pass.Author() + " anew with a shorter name. A pod's label has the StatefulSet's name and a hash, in at most 63 characters."
	case predicted == nil:
		return cause, "Mend the cause that the message names."
	case predicted.Cause == rules.MissingObject:
		// Of a missing class the server speaks plainly, and with more certainty than a snapshot.
		return cause, predicted.Fix
	default:
		return cmp.Or(predicted.Gist, events.Brief(phrase.FirstSentence(predicted.Summary))), predicted.Fix
	}
}

func replicaFailure(object *unstructured.Unstructured) string {
	return events.Excerpt(fieldpath.String(workloads.TrueCondition(object, "ReplicaFailure"), "message"))
}

// failedCreate counts a Deployment's ReplicaSets as itself, as its controller does.
func failedCreate(pass *rules.Pass) string {
	creators := []*unstructured.Unstructured{pass.Object}
	if pass.Kind == kinds.Deployment {
		creators = append(creators, demand.Parts(pass)...)
	}
	for _, creator := range creators {
		message := cmp.Or(replicaFailure(creator), events.Latest(pass.Cluster, creator, events.FailedCreate).Message)
		if message != "" && fieldpath.IntOr(creator.Object, "spec.replicas", 1) > 0 {
			return message
		}
	}
	return ""
}
