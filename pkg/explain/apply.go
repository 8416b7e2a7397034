package explain

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// unrecordedApply says that an answer turns on fields of which a snapshot does not tell whether they were applied.
type unrecordedApply struct {
	fields []string
	// removed tells on which guess the answer is otherwise.
	removed   bool
	otherwise string
}

func (u *unrecordedApply) Error() string { return "the snapshot does not say what was applied" }

func (u *unrecordedApply) decision() rules.Decision {
	them, guess := phrase.Plural(len(u.fields), "it", "them"), "keeps"
	if u.removed {
		guess = "removes"
	}
	return rules.Decision{
		Outcome: rules.Unknown, Field: u.fields[0],
		Summary: fmt.Sprintf("The file lacks the stored %s, and this snapshot does not say whether an apply removes %s. If it %s %s: %s",
			phrase.Few(u.fields), them, guess, them, u.otherwise),
		Fix: "Take a new snapshot, or pass --replace to judge the file as it stands.",
	}
}

func (e *Engine) submit(in input) *rules.Result {
	request, err := e.view.Submit(in.object)
	kept := e.judge(in, request, err)
	pruned := e.view.IfAllApplied(in.object, request)
	if pruned == nil || err != nil {
		return kept
	}
	without := request
	without.Object = pruned
	removed := e.judge(in, without, nil)
	if slices.Equal(findingKinds(kept), findingKinds(removed)) {
		return kept
	}
	// The milder answer is given, since the other may be a fault that the change mends.
	doubt := &unrecordedApply{fields: e.decisive(in, request, pruned, kept)}
	if worstSeverity(removed) < worstSeverity(kept) {
		doubt.otherwise = kept.Summary
		return e.judge(in, without, doubt)
	}
	doubt.removed, doubt.otherwise = true, removed.Summary
	return e.judge(in, request, doubt)
}

// decisive returns the fields whose removal alone changes the findings, or else all that are in doubt.
func (e *Engine) decisive(in input, request cluster.Request, pruned *unstructured.Unstructured, kept *rules.Result) (fields []string) {
	const mostTried = 20
	all := differingFields(request.Object.Object, pruned.Object, "")
	for _, field := range all[:min(len(all), mostTried)] {
		trial := request
		trial.Object = rules.Apply(request.Object, rules.Edit{Field: field, Value: fieldpath.Get(pruned.Object, field)})
		if !slices.Equal(findingKinds(kept), findingKinds(e.judge(in, trial, nil))) {
			fields = append(fields, field)
		}
	}
	if fields == nil {
		return all
	}
	return fields
}

// differingFields returns the paths at which pruned lacks something.
func differingFields(whole, pruned any, path string) (fields []string) {
	if pruned == nil && whole != nil {
		return []string{path}
	}
	entries := fieldpath.Map(whole, "")
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		fields = append(fields, differingFields(entries[key], fieldpath.Map(pruned, "")[key], fieldpath.Step(path, key))...)
	}
	items, left := fieldpath.List(whole, ""), fieldpath.List(pruned, "")
	if len(items) != len(left) {
		return []string{path}
	}
	for i := range items {
		fields = append(fields, differingFields(items[i], left[i], fieldpath.Index(path, i))...)
	}
	return fields
}

func findingKinds(root *rules.Result) (found []string) {
	for result := range root.All() {
		for _, decision := range result.Decisions {
			if decision.Outcome.IsFinding() {
				found = append(found, decision.Rule+" "+string(decision.Outcome))
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func worstSeverity(root *rules.Result) (worst int) {
	for result := range root.All() {
		for _, decision := range result.Decisions {
			worst = max(worst, decision.Outcome.Severity())
		}
	}
	return worst
}
