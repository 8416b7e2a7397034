package explain

import (
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// aimEdits maps each fix to the object that was asked about. One that this object does not describe has no edits.
func aimEdits(pass *rules.Pass) {
	for i := range pass.Result.Decisions {
		decision := &pass.Result.Decisions[i]
		if decision.Edits == nil || decision.Target.Kind != "" {
			continue
		}
		decision.Target = pass.Root().Result.Subject
		decision.Edits = slices.Clone(decision.Edits)
		for j, edit := range decision.Edits {
			field, exact := pass.RootField(edit.Field)
			if !exact {
				decision.Edits, decision.Target = nil, rules.Subject{}
				break
			}
			decision.Edits[j].Field = field
		}
	}
}

// lookBehind tries the fixes of an input that will not run, through every stage, and names the cause that stands behind them.
func (r *run) lookBehind(root *rules.Pass) {
	lead := root.Result.Lead
	if r.file == nil || lead == nil || lead.Outcome.Severity() < rules.Block.Severity() || lead.Edits == nil || lead.Tried {
		return
	}
	edits := root.Result.Edits(rules.Block)
	tried := r.Try(rules.Apply(root.Submitted, edits...), root.Old)
	lead.Tried = true
	behind := tried.Behind(root.Result)
	if behind == nil {
		return
	}
	// An edit may only take a faulty field away, which its author will write anew.
	touched := func(edit rules.Edit) bool { return overlap(edit.Field, behind.Field) }
	if behind.Cause == rules.NoCause && (slices.ContainsFunc(edits, touched) || !root.Decoded) {
		return
	}
	lead.Fix += " " + rules.SecondCause(behind)
}

func overlap(a, b string) bool { return fieldpath.Covers(a, b) || fieldpath.Covers(b, a) }
