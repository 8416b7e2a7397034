package workload

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var otherKind = rules.Rule{
	ID: "workload/other-kind", Stage: rules.Derive,
	Doc: "Of a kind that is not modelled, one pod of each pod template is judged. Its controller may change that pod, so the worst outcome is a warning. " +
		"If the object asks for GPUs outside any template, the answer is unknown.\n\n" +
		"A stored object is followed down to its pods by owner references.",
	Run: guessPods,
}

func guessPods(pass *rules.Pass) []rules.Decision {
	if !pass.KindOf(pass.Object).Unmodelled || pass.Result.Queue.Elsewhere() {
		return nil
	}
	if pass.Operation == rules.Stored && (len(demand.OwnPods(pass).Pods) > 0 || len(demand.Parts(pass)) > 0) {
		return nil
	}
	guess := workloads.GuessPods(pass.Object)
	for _, set := range guess.Sets {
		name := pass.DerivedName()
		if len(guess.Sets) > 1 {
			name += "-" + set.Name
		}
		pod := set.Pod(set.Template, pass.Object.GetNamespace(), name)
		paths := set.Paths()
		if set.BareSpec {
			// The pod has none of the object's own labels.
			delete(paths, "metadata")
		}
		pass.Derived = append(pass.Derived, rules.Derived{Object: pod, Before: pod, Paths: paths, Set: &set, Knowledge: rules.Guessed})
	}
	asked, fields := "GPUs", guess.GPUFields
	if len(fields) == 0 {
		asked, fields = "devices", guess.ClaimFields
	}
	switch kind := pass.Kind.Kind; {
	case len(fields) > 0 && pass.Operation == rules.Stored:
		return []rules.Decision{{
			Outcome: rules.Unknown, Field: fields[0], Headline: "asks for " + asked + ", and owns no pod or workload in view",
			Summary: fmt.Sprintf("The kind %s is not modelled, so it is not known which pods it should have.", kind),
			Fix:     "If it should have some, see the log of its controller. Otherwise explain the workload that the controller has made.",
		}}
	case len(fields) > 0:
		return []rules.Decision{{
			Outcome: rules.Unknown, Field: fields[0], Headline: "asks for " + asked + ", but its kind is not modelled",
			Summary: fmt.Sprintf("It asks for %s in %s. The kind %s is not modelled, so its pods were not checked.", asked, phrase.Few(fields), kind),
			Fix:     "Check the workload that its controller makes, or apply it and run explain on the stored object.",
		}}
	case len(guess.Sets) > 0:
		return []rules.Decision{{
			Outcome: rules.Note, Field: guess.Sets[0].Path, Headline: "is of a kind that is not modelled; one pod of each template was judged",
			Summary: fmt.Sprintf("The controller of a %s may change those pods, and how many it makes is not known.", kind),
		}}
	}
	return nil
}
