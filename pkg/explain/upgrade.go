package explain

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// The types of a Change.
const (
	FindingAdded  = "findingAdded"
	FindingGone   = "findingGone"
	ObjectAdded   = "objectAdded"
	ObjectGone    = "objectGone"
	ObjectChanged = "objectChanged"
)

// Difference is what an upgrade does to one object and to those that derive from it.
type Difference struct {
	Summary  string        `json:"summary"`
	Changes  []Change      `json:"changes"`
	Today    *rules.Result `json:"today"`
	Upgraded *rules.Result `json:"-"`
}

// Change is one thing that is different after an upgrade.
type Change struct {
	Type     string          `json:"type"`
	Subject  rules.Subject   `json:"subject"`
	Summary  string          `json:"summary"`
	Decision *rules.Decision `json:"decision,omitempty"`
	// Template is where the subject is described in the input. Before and After are a changed object.
	Template      string         `json:"-"`
	Before, After map[string]any `json:"-"`
}

// Compare returns the difference between two results of one object, or nil if there is none.
// Wording that only names the release is no difference.
func Compare(today, upgraded *rules.Result) *Difference {
	difference := &Difference{Today: today, Upgraded: upgraded}
	difference.Changes = slices.Concat(
		findingsOnlyIn(upgraded, today, FindingAdded, "New"),
		findingsOnlyIn(today, upgraded, FindingGone, "Gone"),
	)
	// That nothing derives from a denied object goes without saying.
	if today.Verdict != rules.Denied && upgraded.Verdict != rules.Denied {
		difference.Changes = append(difference.Changes, objectChanges(today, upgraded)...)
	}
	if len(difference.Changes) == 0 {
		return nil
	}
	difference.Summary = "After the upgrade, " + difference.answer() + "."
	return difference
}

func findingsOnlyIn(result, other *rules.Result, change, label string) (changes []Change) {
	type identity struct {
		subject              rules.Subject
		rule, outcome, field string
	}
	known := map[identity]bool{}
	for each := range other.All() {
		for _, d := range each.Decisions {
			known[identity{each.Subject, d.Rule, string(d.Outcome), d.Field}] = true
		}
	}
	for each := range result.All() {
		for i, d := range each.Decisions {
			if d.Outcome.IsFinding() && !known[identity{each.Subject, d.Rule, string(d.Outcome), d.Field}] {
				changes = append(changes, Change{Type: change, Subject: each.Subject, Summary: label + ": " + d.Summary, Decision: &each.Decisions[i]})
			}
		}
	}
	return changes
}

func grantedOnlyIn(result, other *rules.Result) (grants []string) {
	for _, d := range result.Decisions {
		if d.Grants != "" && !slices.ContainsFunc(other.Decisions, func(o rules.Decision) bool { return o.Grants == d.Grants }) {
			grants = append(grants, d.Grants)
		}
	}
	return grants
}

func objectChanges(today, upgraded *rules.Result) (changes []Change) {
	before := map[rules.Subject]*rules.Result{}
	for each := range today.All() {
		before[each.Subject] = each
	}
	for after := range upgraded.All() {
		old := before[after.Subject]
		delete(before, after.Subject)
		change := Change{Subject: after.Subject, Template: after.Template, After: after.After()}
		switch {
		case old == nil:
			change.Type, change.Summary = ObjectAdded, fmt.Sprintf("%s is made.", after.Subject)
		case old.Verdict != rules.Denied && after.Verdict != rules.Denied && !reflect.DeepEqual(old.After(), after.After()):
			change.Type, change.Summary, change.Before = ObjectChanged, fmt.Sprintf("%s %s.", after.Subject, howChanged(old.After(), after.After())), old.After()
		default:
			continue
		}
		changes = append(changes, change)
	}
	for old := range today.All() {
		if before[old.Subject] != nil {
			changes = append(changes, Change{
				Type: ObjectGone, Subject: old.Subject, Template: old.Template, Before: old.After(),
				Summary: fmt.Sprintf("%s is no longer made.", old.Subject),
			})
		}
	}
	return changes
}

func howChanged(before, after map[string]any) string {
	differs := func(field string) bool {
		return !reflect.DeepEqual(fieldpath.Get(before, field), fieldpath.Get(after, field))
	}
	switch {
	case differs("spec.affinity"):
		return "gets another affinity"
	case differs("spec.nodeSelector"):
		return "gets another node selector"
	case differs("spec.tolerations"):
		return "gets other tolerations"
	case differs("spec.resourceClaims"), differs("spec.podSpec.resourceClaims"):
		return "gets other resource claims"
	case differs("spec.replicas"):
		return fmt.Sprintf("gets %v replicas, not %v", fieldpath.Get(after, "spec.replicas"), fieldpath.Get(before, "spec.replicas"))
	}
	return "is changed differently"
}

func (d *Difference) answer() string {
	subject, first := d.Upgraded.Subject, d.Changes[0]
	switch {
	case d.Upgraded.Verdict == rules.Denied && d.Today.Verdict != rules.Denied && d.Upgraded.Operation == rules.Update:
		return fmt.Sprintf("%s can no longer be updated: %s", subject, phrase.FirstSentence(d.Upgraded.Lead.Summary))
	case d.Today.Verdict == rules.Denied && d.Upgraded.Verdict == rules.Admitted:
		return fmt.Sprintf("%s is no longer denied", subject)
	case slices.ContainsFunc(d.Changes, func(c Change) bool { return c.Type == FindingAdded && c.Decision == d.Upgraded.Lead }):
		return strings.TrimSuffix(d.Upgraded.Summary, ".")
	}
	if lost := grantedOnlyIn(d.Today, d.Upgraded); len(lost) > 0 {
		return fmt.Sprintf("%s loses %s", subject, phrase.Few(lost))
	}
	if gained := grantedOnlyIn(d.Upgraded, d.Today); len(gained) > 0 && first.Type != FindingAdded {
		return fmt.Sprintf("%s gains %s", subject, phrase.Few(gained))
	}
	if i := slices.IndexFunc(d.Changes, func(c Change) bool { return c.Decision == nil }); i >= 0 && first.Type != FindingAdded {
		first = d.Changes[i]
	}
	switch {
	case first.Type == FindingAdded:
		return fmt.Sprintf("%s has a new finding: %s", subject, phrase.FirstSentence(first.Decision.Summary))
	case first.Type == FindingGone:
		return fmt.Sprintf("%s is rid of the finding %s", subject, first.Decision.Rule)
	case first.Subject == subject:
		return strings.TrimSuffix(first.Summary, ".")
	}
	return fmt.Sprintf("%s changes: its %s", subject, strings.TrimSuffix(first.Summary, "."))
}
