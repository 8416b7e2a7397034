package workload

import (
	"cmp"
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	runtimeRule    = "workload/runtime"
	controllerRule = "workload/controller"
)

// deriveMade derives the workloads that the object's controller makes.
func deriveMade(pass *rules.Pass) (decisions []rules.Decision) {
	kind := pass.KindOf(pass.Object)
	switch by := fieldpath.String(pass.Object.Object, "spec.managedBy"); {
	case pass.Result.Queue.Elsewhere():
		return nil
	case kind.Controller != "" && by != "" && by != kind.Controller:
		return []rules.Decision{{
			Outcome: rules.Unknown, Field: "spec.managedBy", Headline: "is left to " + by + ", which is not modelled",
			Summary: "Its own controller skips it, so it runs only if " + by + " takes it.", Fix: "Remove spec.managedBy, unless that controller is meant to run it.",
		}}
	}
	made := pass.MadeOf(pass.Object)
	for _, fault := range made.Faults {
		decisions = append(decisions, wordFault(fault))
	}
	sets := pass.PodSets
	for _, child := range made.Children {
		own := pass.KindOf(child.Object).OwnSets(child.Object)
		pass.Derived = append(pass.Derived, deriveChild(made, child, sets[:len(own)]))
		sets = sets[len(own):]
	}
	if len(made.Children) == 0 && pass.Operation != rules.Stored {
		decisions = append(decisions, rules.Decision{
			Outcome: rules.Warn, Field: "spec", Headline: "makes no pod",
			Summary: "The " + pass.Kind.Kind + " describes no part with a replica.", Fix: "Add one, or check the indentation.",
		})
	}
	return append(decisions, wordGaps(pass, made.Gaps)...)
}

// deriveChild takes the child's templates as a queue has left them.
func deriveChild(made workloads.Made, child workloads.Child, sets []rules.PodSet) rules.Derived {
	derived := rules.Derived{Object: child.Object, Before: child.Object, Paths: child.Paths, Together: child.Gang}
	if child.Partial {
		derived.Knowledge = rules.Partial
	}
	for _, set := range sets {
		if set.Written != nil {
			derived.Object = rules.Apply(derived.Object, rules.Edit{Field: set.Path, Value: set.Template})
			derived.Additions = append(derived.Additions, set.Additions...)
		}
	}
	for name, spec := range made.ClaimTemplates {
		claim, _ := cluster.As[resourcev1.ResourceClaimSpec](&unstructured.Unstructured{Object: spec})
		derived.ClaimTemplates = map[string]*resourcev1.ResourceClaimSpec{name: claim}
	}
	return derived
}

// wordGaps gives a block for each object that does not exist, and one unknown for all that are out of view.
func wordGaps(pass *rules.Pass, gaps []workloads.Gap) (decisions []rules.Decision) {
	// The workloads that a stored object has got show what the runtime gave.
	if pass.Operation == rules.Stored && demand.Expected(pass) > 0 && len(demand.Parts(pass)) > 0 {
		return nil
	}
	var unseen []string
	field := ""
	for _, gap := range gaps {
		if gap.Absent {
			decisions = append(decisions, wordAbsent(pass, gap))
			continue
		}
		name := gap.Ref.Kind.Kind + " " + gap.Ref.Name
		switch {
		case gap.Ref.Name == "":
			name = "the serving runtime for the format " + gap.Format
		case unseen != nil:
			name = gap.Ref.Name
		}
		if !slices.Contains(unseen, name) {
			unseen, field = append(unseen, name), cmp.Or(field, gap.Field)
		}
	}
	if unseen == nil {
		return decisions
	}
	return append(decisions, rules.Decision{
		Rule: runtimeRule, Outcome: rules.Unknown, Field: field, Fix: pass.HowToSupply(),
		Headline: "is judged only in part: " + unseen[0] + " is not in view",
		Summary: fmt.Sprintf("Its pods are completed by %s, which %s not in view. Only what is known of them was judged.",
			phrase.And(unseen), phrase.Plural(len(unseen), "is", "are")),
	})
}

func wordAbsent(pass *rules.Pass, gap workloads.Gap) rules.Decision {
	decision := rules.Decision{
		Rule: runtimeRule, Outcome: rules.Block, Cause: rules.MissingObject, Field: gap.Field,
		Summary: fmt.Sprintf("%s %s. The controller makes no pod without it.", gap.Ref, pass.Cluster.Missing(gap.Ref)),
		Fix:     "Name a runtime that exists, or have an administrator install this one.",
	}
	if gap.Ref.Name == "" {
		decision.Summary = fmt.Sprintf("No serving runtime offers itself for the format %s. The controller makes no pod without one.", gap.Format)
		decision.Fix = "Correct the format, name a runtime, or have an administrator install one."
	}
	return decision
}
