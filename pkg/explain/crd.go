package explain

import (
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// heedCRD sets what an installed CRD finds against the decisions so far. It drops those that the CRD
// overrules, and returns the CRD's findings that add something.
func heedCRD(pass *rules.Pass, found []rules.Decision) []rules.Decision {
	decides := pass.CRDDecides
	pass.CRDDecides = nil
	confirms := func(earlier rules.Decision) func(rules.Decision) bool {
		return func(own rules.Decision) bool { return sameBranch(own.Field, earlier.Field) }
	}
	pass.Result.Decisions = slices.DeleteFunc(pass.Result.Decisions, func(earlier rules.Decision) bool {
		confirmed := slices.ContainsFunc(found, confirms(earlier))
		// A near miss that the CRD refuses outright needs no warning beside the denial.
		guess := earlier.Outcome == rules.Warn && slices.ContainsFunc(found, func(own rules.Decision) bool { return own.Field == earlier.Field && own.Edits != nil })
		return guess || (earlier.ModelsCRD && !confirmed && decides(earlier.Field))
	})
	for _, earlier := range pass.Result.Decisions {
		if earlier.Outcome == rules.Deny {
			found = slices.DeleteFunc(found, confirms(earlier))
		}
	}
	return found
}

// sameBranch reports whether one field lies within the other. A CRD's errors write a map's key after a dot, and ours in brackets.
func sameBranch(a, b string) bool {
	dotted := func(path string) string { return strings.Join(fieldpath.Split(path), ".") + "." }
	return a != "" && b != "" && (strings.HasPrefix(dotted(a), dotted(b)) || strings.HasPrefix(dotted(b), dotted(a)))
}
