// Package dryrun holds the prediction against the API server's own answer to a dry run.
package dryrun

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Rule returns the rule that asks the cluster. Without one it does nothing.
func Rule(live *source.Live) rules.Rule {
	return rules.Rule{
		ID:    "server/dry-run",
		Stage: rules.Validate,
		Doc: "With diff --dry-run=server, each input and each pod derived from it is submitted as a server-side dry run, and the answer compared with the prediction. " +
			"Ordinary defaults are left out.\n\nThe server sees the cluster as it is, without the other inputs. " +
			"Secrets are not submitted, and neither are Fluid's serverless pods: its webhook creates ConfigMaps for them even in a dry run.",
		Run: func(pass *rules.Pass) []rules.Decision {
			if live == nil || pass.Trial || (pass.Parent != nil && pass.Kind != kinds.Pod) {
				return nil
			}
			return []rules.Decision{ask(live, pass)}
		},
	}
}

func note(summary string) rules.Decision {
	return rules.Decision{Outcome: rules.Note, Summary: summary}
}

func serverless(pass *rules.Pass) bool {
	labels := pass.Submitted.GetLabels()
	return pass.Kind == kinds.Pod && (labels["serverless.fluid.io/inject"] == "true" || labels["fuse.sidecar.fluid.io/inject"] == "true")
}

func ask(live *source.Live, pass *rules.Pass) rules.Decision {
	switch {
	case pass.Kind == kinds.Secret:
		return note("Not sent to the server: its answer would hold the Secret's values.")
	case serverless(pass):
		return note("Not sent to the server: for a serverless pod, Fluid's webhook creates ConfigMaps even in a dry run.")
	}
	answer, err := live.DryRun(submission(pass), pass.Old != nil)
	predictedDenial := slices.ContainsFunc(pass.Result.Decisions, func(d rules.Decision) bool { return d.Outcome == rules.Deny })
	if err != nil {
		return refused(pass, err, predictedDenial)
	}
	pass.Result.Server = &rules.ServerAnswer{Verdict: rules.Admitted}
	if predictedDenial {
		return rules.Decision{
			Outcome: rules.Warn, Summary: "The server admits it, against the prediction.",
			Fix: "The server is right about today's cluster. Check --assume and --deny, and whether the denial comes from another input.",
		}
	}
	predicted, answered := withoutDefaults(pass.Object.Object, answer.Object)
	if reflect.DeepEqual(predicted, answered) {
		return note("The server's dry run agrees with the prediction.")
	}
	pass.Result.Server.Predicted, pass.Result.Server.Object = predicted, answered
	return rules.Decision{
		Outcome: rules.Warn, Headline: "is changed by the server in a way that was not predicted",
		Summary: "The server's answer differs from the prediction, as the diff shows. A webhook or policy that is not modelled acts on it, a modelled one is not running, or the release is not the one assumed.",
		Fix:     "Go by the server's answer.",
	}
}

func submission(pass *rules.Pass) *unstructured.Unstructured {
	switch {
	case pass.Parent != nil:
		// A stored pod may have the derived one's name.
		return rules.Apply(pass.Submitted, rules.Edit{Field: "metadata.name"}, rules.Edit{Field: "metadata.generateName", Value: pass.Submitted.GetName() + "-"})
	case pass.Old != nil:
		return rules.Apply(pass.Submitted, rules.Edit{Field: "metadata.resourceVersion", Value: pass.Old.GetResourceVersion()})
	}
	return rules.Apply(pass.Submitted, rules.Edit{Field: "metadata.resourceVersion"})
}

func refused(pass *rules.Pass, err error, predicted bool) rules.Decision {
	message := strings.TrimSuffix(strings.Join(strings.Fields(err.Error()), " "), ".")
	_, answered := errors.AsType[*apierrors.StatusError](err)
	lacksRights := apierrors.IsForbidden(err) && strings.Contains(message, " resource ") && strings.Contains(message, "cannot ")
	if !answered || lacksRights || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsUnauthorized(err) {
		pass.Result.Server = &rules.ServerAnswer{Verdict: rules.Undecided}
		return rules.Decision{
			Outcome: rules.Unknown, Summary: fmt.Sprintf("The server gave no verdict: %s.", message),
			Fix: "A dry run needs the right to create or update the object, and its namespace has to exist.",
		}
	}
	pass.Result.Server = &rules.ServerAnswer{Verdict: rules.Denied}
	if predicted {
		return note(fmt.Sprintf("The server refuses it too: %s.", message))
	}
	return rules.Decision{
		Outcome: rules.Deny, Summary: fmt.Sprintf("The server refuses it, which was not predicted: %s.", message),
		Fix: "Mend what the message names. The server does not see the other inputs, so apply first what this one depends on.",
	}
}
