package rules

import (
	"reflect"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
)

// Edits returns the fixes of the findings from an outcome up, as changes to the result's own object.
// The later come first, so that taking an item out of a list does not move those that other edits mean.
func (r *Result) Edits(lowest Outcome) (edits []Edit) {
	var taken [][]Edit
	for each := range r.All() {
		for _, decision := range each.Decisions {
			repeated := slices.ContainsFunc(taken, func(other []Edit) bool { return reflect.DeepEqual(other, decision.Edits) })
			if decision.Outcome.Severity() >= lowest.Severity() && decision.Target == r.Subject && !repeated {
				taken = append(taken, decision.Edits)
			}
		}
	}
	slices.Reverse(taken)
	return slices.Concat(taken...)
}

// HoldsUp reports whether a decision keeps some or all of an object's pods from running, or may do so.
func (d *Decision) HoldsUp() bool {
	if d.Outcome.Severity() >= Block.Severity() {
		return true
	}
	return d.Outcome.IsFinding() && d.Cause != NoCause && d.Cause != Preempts
}

// Obstacle returns the worst decision that holds up the object or one that derives from it, or nil.
func (r *Result) Obstacle() *Decision { return r.Behind(&Result{}) }

// Behind is Obstacle for the result of a fix. It leaves out what the result before the fix says already.
func (r *Result) Behind(before *Result) (worst *Decision) {
	said := map[string]bool{}
	for each := range before.All() {
		for _, decision := range each.Decisions {
			said[decision.Summary] = decision.Outcome.IsFinding()
		}
	}
	for each := range r.All() {
		for i := range each.Decisions {
			decision := &each.Decisions[i]
			if decision.HoldsUp() && !said[decision.Summary] && (worst == nil || decision.Outcome.Severity() > worst.Outcome.Severity()) {
				worst = decision
			}
		}
	}
	return worst
}

// SecondCause is the sentence by which a fix names what stands behind it.
func SecondCause(behind *Decision) string {
	if behind.Outcome == Unknown {
		return "That may not be enough. " + phrase.FirstSentence(behind.Summary) + "."
	}
	return "That is not enough: " + phrase.FirstSentence(behind.Summary) + "."
}
