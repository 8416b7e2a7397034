// Package decode words the faults of a malformed object as decisions, alike for every system.
package decode

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Version returns an unknown decision if the object's API version is none of the modelled ones.
func Version(pass *rules.Pass, modelled ...string) []rules.Decision {
	if slices.Contains(modelled, pass.Object.GroupVersionKind().Version) {
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Unknown, Field: "apiVersion",
		Summary: fmt.Sprintf("API version %s of %s is not modelled, so nothing was checked.", pass.Object.GetAPIVersion(), pass.Kind.Kind),
		Fix:     fmt.Sprintf("Use %s, or ask the server with diff --dry-run=server.", phrase.Or(modelled)),
	}}
}

// Types checks the object against T, which needs only the fields that rules read. It denies a
// wrong type, notes a null in place of a map or list, and warns of a near miss of a known field.
func Types[T any](pass *rules.Pass) []rules.Decision { return TypesOf(pass, reflect.TypeFor[T]()) }

// TypesOf is Types for a type that is known only at run time.
func TypesOf(pass *rules.Pass, t reflect.Type) []rules.Decision {
	var decisions []rules.Decision
	for _, fault := range shape.CheckType(pass.Object.Object, "", t) {
		if fault.Problem != shape.UnknownField {
			decisions = append(decisions, Decide(pass, fault))
		} else if fault.Want != "" && pass.Operation != rules.Stored {
			decision := Decide(pass, fault)
			decision.Outcome = rules.Warn
			decision.Summary = fmt.Sprintf("%s is probably a mistake, which kubectl would refuse. Did you mean %s?", fault.Field, fault.Want)
			decisions = append(decisions, decision)
		}
	}
	return decisions
}

// Decide words one fault: a denial, or for a null a note.
func Decide(pass *rules.Pass, fault shape.Fault) rules.Decision {
	decision := rules.Decision{Outcome: rules.Deny, Field: fault.Field, Edits: []rules.Edit{{Field: fault.Field}}}
	switch fault.Problem {
	case shape.Null:
		return rules.Decision{
			Outcome: rules.Note, Field: fault.Field,
			Summary: fmt.Sprintf("%s is null where %s belongs, so it counts as absent.", fault.Field, fault.Want),
		}
	case shape.UnknownField:
		decision.Summary = fmt.Sprintf("%s is not a field of %s, and kubectl asks for strict validation.", fault.Field, pass.Kind.Kind)
		decision.Fix = "Remove it, or check its indentation."
		if fault.Want != "" {
			steps := fieldpath.Split(fault.Field)
			meant := strings.TrimSuffix(fault.Field, steps[len(steps)-1]) + fault.Want
			decision.Summary += fmt.Sprintf(" Did you mean %s?", fault.Want)
			decision.Fix = fmt.Sprintf("Rename it to %s.", fault.Want)
			decision.Edits = append(decision.Edits, rules.Edit{Field: meant, Value: fault.Value})
		}
	default:
		decision.Summary = fmt.Sprintf("%s is %s, but it must be %s.", fault.Field, shape.Describe(fault.Value), fault.Want)
		decision.Fix = fmt.Sprintf("Write %s there, or remove it.", fault.Want)
		if pass.Kind != kinds.Secret {
			suggestSpelling(&decision, fault)
		}
	}
	return decision
}

// NotSubdomain denies a name that is no DNS subdomain, and proposes the nearest that is.
func NotSubdomain(field, what, name string) rules.Decision {
	decision := rules.Decision{
		Outcome: rules.Deny, Field: field, Summary: fmt.Sprintf("%s %.80q is not a DNS subdomain.", what, name),
		Fix: `Use at most 253 lower-case letters, digits, "-" and ".", with a letter or digit at each end.`,
	}
	if meant := strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(name)); len(validation.IsDNS1123Subdomain(meant)) == 0 {
		decision.Fix, decision.Edits = "Write it as "+meant+".", []rules.Edit{{Field: field, Value: meant}}
	}
	return decision
}

// suggestSpelling shows the value, so it is not for Secrets.
func suggestSpelling(decision *rules.Decision, fault shape.Fault) {
	switch value := fault.Value.(type) {
	case bool, int64, float64:
		if fault.Want == "a string" {
			// The file may spell the value another way, such as y for true or 1.10 for 1.1.
			decision.Fix = "Put it in quotes, as you wrote it."
			decision.Edits[0].Value = fmt.Sprint(value)
		}
	case string:
		decision.Summary = fmt.Sprintf("%s is the text %.60q, but it must be %s.", fault.Field, value, fault.Want)
		if n, err := strconv.ParseInt(value, 10, 32); err == nil && strings.HasSuffix(fault.Want, "integer") {
			decision.Fix = fmt.Sprintf("Write it without quotes: %d.", n)
			decision.Edits[0].Value = n
		}
	}
}
