package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// The claims of a decision to the first line, weakest first.
const (
	noClaim = iota
	claimNote
	claimChange
	claimUnknown
	claimWarning
	claimUndecided
	claimBlock
	claimLeads
	claimDenial
)

func claim(result *rules.Result, decision *rules.Decision) int {
	switch {
	case decision.Outcome == rules.Deny:
		return claimDenial
	case decision.Leads:
		return claimLeads
	case decision.Outcome == rules.Block:
		return claimBlock
	case decision.Outcome == rules.Unknown && result.Verdict == rules.Undecided:
		return claimUndecided
	case decision.Headline == "" && decision.Outcome == rules.Changed:
		return claimChange
	case decision.Headline == "":
		return noClaim
	case decision.Outcome == rules.Warn:
		return claimWarning
	case decision.Outcome == rules.Note && result.Operation == rules.Stored:
		return claimNote
	case decision.Outcome == rules.Note:
		return claimChange
	}
	return claimUnknown
}

// summarize writes the answer in one sentence, from the decision that matters most.
func summarize(result *rules.Result) {
	var holder *rules.Result
	strongest := noClaim
	result.Lead = nil
	for candidate := range result.All() {
		for i := range candidate.Decisions {
			decision := &candidate.Decisions[i]
			strength := claim(candidate, decision)
			if result.Operation == rules.Stored && holder == result && candidate != result && strongest == claimLeads {
				continue // What holds a stored object now comes before the denial of a pod that it might make.
			}
			if strength > strongest || (strength == strongest && breaksTie(strength, decision, result.Lead, candidate == holder)) {
				strongest, holder, result.Lead = strength, candidate, decision
			}
		}
	}
	subject := result.Subject.String()
	switch {
	case holder == nil:
		result.Summary = subject + quietAnswer(result) + findingCount(result) + "."
	case strongest == claimChange && result.Lead.Headline == "":
		result.Summary = subject + changeAnswer(result) + findingCount(result) + "."
	case holder == result && strongest == claimNote:
		result.Summary = subject + " " + result.Lead.Headline + addedRequirements(result) + findingCount(result) + "."
	case holder == result:
		result.Summary = subject + " " + headline(holder, result.Lead) + "."
	default:
		result.Summary = subject + ": " + relative(result, holder) + " " + headline(holder, result.Lead) + "."
	}
}

// breaksTie reports whether a later decision takes the first line from an earlier one with the same claim.
func breaksTie(strength int, later, earlier *rules.Decision, sameObject bool) bool {
	switch strength {
	case claimLeads:
		return sameObject
	case claimBlock:
		return cmp.Or(causes[later.Cause].rank-causes[earlier.Cause].rank, len(later.Chain)-len(earlier.Chain)) > 0
	case claimChange:
		return earlier.Headline == "" && later.Headline != ""
	}
	return false
}

// headline lets the root cause lead, where a decision waits for another object.
func headline(holder *rules.Result, decision *rules.Decision) string {
	root := decision.Root()
	if root == nil || decision.Outcome == rules.Deny {
		return ownHeadline(holder, decision)
	}
	return decision.Waits.Opening + " " + root.Subject.String() + " " + root.Fact
}

func ownHeadline(holder *rules.Result, decision *rules.Decision) string {
	switch {
	case decision.Headline != "":
		return decision.Headline
	case decision.Outcome == rules.Deny:
		if faults := count(holder, rules.Deny); faults > 1 {
			return fmt.Sprintf("is denied for %d faults, the first: %s", faults, phrase.FirstSentence(decision.Summary))
		}
		return "is denied: " + phrase.FirstSentence(decision.Summary)
	case decision.Outcome == rules.Block:
		return "will not run: " + phrase.FirstSentence(decision.Summary)
	case decision.Outcome == rules.Unknown:
		return "cannot be judged: " + phrase.FirstSentence(decision.Summary)
	}
	return "is admitted: " + phrase.FirstSentence(decision.Summary)
}

// addedRequirements keeps a healthy pod's one line from hiding that part of its affinity is not its author's.
func addedRequirements(result *rules.Result) string {
	var keys []string
	by := ""
	for _, addition := range result.Additions {
		if addition.Part == rules.RequiredAffinity && (by == "" || by == addition.By) {
			by, keys = addition.By, appendNew(keys, addition.Requirement.Key)
		}
	}
	if by == "" {
		return ""
	}
	return fmt.Sprintf("; %s added its requirement of %s", by, phrase.Few(keys))
}

// relative names a derived object as seen from the subject.
func relative(result, holder *rules.Result) string {
	if holder.Subject.Kind != "Pod" {
		return "its " + holder.Subject.Kind + " " + holder.Subject.Name
	}
	if holder.Operation != rules.Stored && len(result.Derived) == 1 && result.Derived[0] == holder {
		return "its pod"
	}
	return "its pod " + holder.Subject.Name
}

func count(result *rules.Result, outcome rules.Outcome) int {
	n := 0
	for i := range result.Decisions {
		if result.Decisions[i].Outcome == outcome {
			n++
		}
	}
	return n
}

func changeAnswer(result *rules.Result) string {
	var changers []string
	own, others := false, false
	for changed := range result.All() {
		for i := range changed.Decisions {
			if decision := &changed.Decisions[i]; decision.Outcome == rules.Changed {
				own, others = own || changed == result, others || changed != result
				changers = appendNew(changers, cmp.Or(decision.By, decision.Rule))
			}
		}
	}
	switch {
	case own && others:
		return " and its pods are changed by " + phrase.And(changers)
	case own:
		return " is changed by " + phrase.And(changers)
	}
	return ": its pods are changed by " + phrase.And(changers)
}

func quietAnswer(result *rules.Result) string {
	switch {
	case len(result.Checked) == 0 && len(result.Decisions) == 0:
		return ": no rule for this kind is modelled"
	case result.Operation == rules.Stored:
		return ": the modelled rules find nothing that holds it back"
	}
	if len(result.Checked) == 0 {
		return " is admitted unchanged by the modelled rules"
	}
	return " is admitted unchanged by the modelled rules of " + phrase.And(result.Checked)
}

func findingCount(result *rules.Result) string {
	var seen []*rules.Decision
	counts := map[rules.Outcome]int{}
	for each := range result.All() {
		for i := range each.Decisions {
			decision := &each.Decisions[i]
			if decision.Outcome.IsFinding() && !slices.ContainsFunc(seen, func(d *rules.Decision) bool { return d.Summary == decision.Summary }) {
				seen = append(seen, decision)
				counts[decision.Outcome]++
			}
		}
	}
	var parts []string
	if n := counts[rules.Warn]; n > 0 {
		parts = append(parts, phrase.Count(n, "warning"))
	}
	if n := counts[rules.Unknown]; n > 0 {
		parts = append(parts, phrase.Count(n, "unknown"))
	}
	if len(parts) == 0 {
		return ""
	}
	return ", with " + phrase.And(parts)
}
