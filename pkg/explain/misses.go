package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const unreadRule = "input/unread"

// reportMisses makes one finding of the failed lookups that the rules of a pass went on without,
// and reports whether there were any. Each is named once for a subject and all that derives from it.
func (r *run) reportMisses(pass *rules.Pass) bool {
	missed := r.missed
	r.missed = nil
	var fresh []cluster.Miss
	for _, miss := range missed {
		// Of a stored object the rules word their partial answers, and one note lists the failed reads.
		if pass.Root().Operation == rules.Stored && miss.Field == "" {
			continue
		}
		if !slices.Contains(r.named, miss) {
			r.named = append(r.named, miss)
			fresh = append(fresh, miss)
		}
	}
	if len(fresh) > 0 {
		pass.Result.Decisions = append(pass.Result.Decisions, wordMisses(pass, fresh))
	}
	return len(missed) > 0 && pass.Root().Operation != rules.Stored
}

func wordMisses(pass *rules.Pass, misses []cluster.Miss) rules.Decision {
	var reasons, clauses, fixes []string
	subjects := map[string][]string{}
	for _, miss := range misses {
		what, why, fix := describeMiss(pass, miss)
		reasons = appendNew(reasons, why)
		subjects[why] = appendNew(subjects[why], what)
		fixes = appendNew(fixes, fix)
	}
	for _, why := range reasons {
		each := phrase.Plural(len(subjects[why]), "which", "each of which")
		clauses = append(clauses, fmt.Sprintf("%s, %s %s", phrase.And(subjects[why]), each, why))
	}
	return rules.Decision{
		Rule: unreadRule, Outcome: rules.Unknown,
		Summary: "The answer depends on " + strings.Join(clauses, "; and on ") + ".",
		Fix:     strings.Join(fixes, " "),
	}
}

func describeMiss(pass *rules.Pass, miss cluster.Miss) (what, why, fix string) {
	switch {
	case miss.Doubt != cluster.Doubt{}:
		return miss.Ref.String(), miss.Doubt.Why, miss.Doubt.Fix
	case miss.Malformed:
		return miss.Ref.String(), "has a field of the wrong type", "Check that object to see which field, and correct it."
	case miss.Field != "":
		return miss.Field + " of each " + miss.Kind.Kind, "this snapshot does not hold", "Take a new snapshot."
	case miss.Name == "":
		what = "the list of " + phrase.Plurals(miss.Kind.Kind)
	default:
		what = miss.Ref.String()
	}
	return what, miss.View().Missing(miss.Ref), pass.HowToSupply()
}
