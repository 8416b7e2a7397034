package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// ignoreAnnotation lists the rules whose warnings one object does without.
const ignoreAnnotation = "gpupolicy/ignore"

func (r *run) ignored(pass *rules.Pass, id string) bool {
	for ; pass != nil; pass = pass.Parent {
		if slices.Contains(ignoredBy(pass), id) {
			return true
		}
	}
	return slices.Contains(r.engine.options.Ignore, id)
}

func ignoredBy(pass *rules.Pass) []string {
	listed, _ := pass.Annotation(ignoreAnnotation)
	return strings.Fields(strings.ReplaceAll(listed, ",", " "))
}

// tightened makes a warning a denial where a team has asked for that.
func (e *Engine) tightened(pass *rules.Pass, decision rules.Decision) rules.Decision {
	if decision.Outcome == rules.Warn && pass.Operation != rules.Stored && slices.Contains(e.options.Deny, decision.Rule) {
		decision.Outcome, decision.Headline = rules.Deny, "is denied by --deny "+decision.Rule+": "+phrase.FirstSentence(decision.Summary)
		decision.Fix = cmp.Or(decision.Fix, "Run without --deny "+decision.Rule+".")
	}
	return decision
}

// applyPolicy comes last, so that a warning which is ignored changes nothing that other rules say.
func (r *run) applyPolicy(pass *rules.Pass) {
	result := pass.Result
	for i := range result.Decisions {
		result.Decisions[i] = r.engine.tightened(pass, result.Decisions[i])
	}
	if hasOwn(result, rules.Deny) {
		result.Verdict = rules.Denied
	}
	result.Decisions = slices.DeleteFunc(result.Decisions, func(d rules.Decision) bool { return d.Outcome == rules.Warn && r.ignored(pass, d.Rule) })
}
