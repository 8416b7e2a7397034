package render

import (
	"fmt"
	"reflect"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// DifferencePrinter is a Printer that can also show what an upgrade does to an object.
type DifferencePrinter interface {
	Printer
	PrintDifference(*explain.Difference) error
}

// PrintDifference writes the result after the upgrade, with today's and the changes beside it.
func (r *Report) PrintDifference(difference *explain.Difference) error {
	return r.print(struct {
		*rules.Result
		Upgrade *explain.Difference `json:"upgrade"`
	}{difference.Upgraded, difference})
}

// PrintDifference writes what changes with the upgrade, and nothing else.
func (t *Text) PrintDifference(difference *explain.Difference) error {
	if t.started {
		t.blank()
	}
	t.started = true
	t.line(0, span{t.bold, difference.Summary})
	type likeness struct{ change, kind, template string }
	folded, shown := 0, map[likeness]bool{}
	for _, change := range difference.Changes {
		like := likeness{change.Type, change.Subject.Kind, change.Template}
		switch {
		case change.Decision != nil:
		case shown[like] && !t.options.All:
			folded++
		default:
			shown[like] = true
			if err := t.objectChange(change); err != nil {
				return err
			}
		}
	}
	if folded > 0 {
		t.line(2, span{t.faint, fmt.Sprintf("%s like these, which --all shows.", phrase.Count(folded, "more change"))})
	}
	t.findingChanges(difference)
	return nil
}

func (t *Text) objectChange(change explain.Change) error {
	if change.Type != explain.ObjectChanged {
		t.paragraph(2, span{}, t.plain, change.Summary)
		return nil
	}
	if !t.options.NoHunks {
		if err := t.hunks(change.Subject.String()+" (today)", change.Subject.String()+" (after the upgrade)", change.Before, change.After); err != nil {
			return err
		}
	}
	if before, after := fieldpath.Get(change.Before, rules.RequiredTermsField), fieldpath.Get(change.After, rules.RequiredTermsField); !reflect.DeepEqual(before, after) {
		t.blank()
		t.alternatives("Today", terms.Read(before), t.options.All)
		t.alternatives("After", terms.Read(after), t.options.All)
	}
	return nil
}

func (t *Text) findingChanges(difference *explain.Difference) {
	said := map[string]bool{}
	for _, change := range difference.Changes {
		if change.Decision == nil || said[change.Summary] {
			continue
		}
		said[change.Summary] = true
		t.blank()
		if change.Type == explain.FindingAdded {
			t.decision(difference.Upgraded, *change.Decision)
		} else {
			t.line(2, span{t.good, "✓ gone"}, span{t.bold, "  " + change.Decision.Rule})
			t.paragraph(4, span{}, t.faint, "Today: "+change.Decision.Summary)
		}
	}
}

// Conclude writes a last line.
func (t *Text) Conclude(sentence string) {
	if t.started {
		t.blank()
	}
	t.line(0, span{t.plain, sentence})
}
