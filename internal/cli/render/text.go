package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// TextOptions say how much of a result is shown.
type TextOptions struct {
	// All shows what is otherwise folded or cut to a few examples.
	All bool
	// NoHunks leaves the diff to an external program.
	NoHunks bool
}

// Text prints the answer in the first line, then the evidence, then the fix.
type Text struct {
	*page
	options TextOptions
	// spaced is set when the last result had more than its first line.
	spaced, started bool
}

// NewText returns the printer for people.
func NewText(out io.Writer, terminal Terminal, options TextOptions) *Text {
	return &Text{page: newPage(out, terminal), options: options}
}

// Close implements Printer.
func (t *Text) Close(Ending) error { return nil }

// Print implements Printer.
func (t *Text) Print(result *rules.Result) error {
	sections := t.sections(result)
	if t.started && (t.spaced || len(sections) > 0) {
		t.blank()
	}
	t.started, t.spaced = true, len(sections) > 0
	// The first line is never wrapped, so that it can be pasted whole.
	t.line(0, span{t.bold, result.Summary})
	for _, section := range sections {
		if err := t.section(result, section, len(sections) > 1 || len(section.alike) > 0); err != nil {
			return err
		}
	}
	return nil
}

// section is what is shown of one object in a result's tree.
type section struct {
	*rules.Result
	decisions []rules.Decision
	changed   bool
	// alike names the siblings that this one stands for.
	alike []string
}

func (t *Text) sections(root *rules.Result) (sections []*section) {
	type likeness struct{ kind, template, cause string }
	type said struct {
		rule, summary string
		line          int
	}
	firstLike, seen := map[likeness]*section{}, map[said]bool{}
	for result := range root.All() {
		if !t.options.All && healthy(result) {
			continue
		}
		like := likeness{result.Subject.Kind, result.Template, causeOf(result)}
		if first := firstLike[like]; first != nil && !t.options.All && first.Result != root {
			first.alike = append(first.alike, result.Subject.Name)
			continue
		}
		// Who asks about a stored object asks why it waits, not what its pods would look like.
		showsChanges := root.Operation != rules.Stored || t.options.All
		s := &section{Result: result, changed: showsChanges && Changed(result)}
		for _, decision := range bySeverity(result.Decisions) {
			if decision.Outcome == rules.Changed && !showsChanges {
				continue
			}
			if key := (said{decision.Rule, decision.Summary, decision.Line}); !seen[key] && !repeatsFirstLine(root, decision) {
				seen[key], s.decisions = true, append(s.decisions, decision)
			}
		}
		if len(s.decisions) > 0 || s.changed || result.Placement != nil || showsCapacity(result) {
			firstLike[like], sections = s, append(sections, s)
		}
	}
	return sections
}

// causeOf is equal for siblings of which one is enough to show.
func causeOf(result *rules.Result) string {
	var cause strings.Builder
	for _, decision := range result.Decisions {
		if decision.Outcome.IsFinding() {
			cause.WriteString(decision.Rule + " " + string(decision.Outcome) + " ")
			if result.Operation == rules.Stored {
				cause.WriteString(strings.ReplaceAll(decision.Summary, result.Subject.Name, ""))
			}
		}
	}
	return cause.String()
}

// healthy reports whether a result is of a pod that runs or has finished, and about which nothing was found.
func healthy(result *rules.Result) bool {
	if result.Operation != rules.Stored || result.Subject.Kind != "Pod" || hasFinding(result) {
		return false
	}
	phase := fieldpath.String(result.Object, "status.phase")
	return phase == "Running" || phase == "Succeeded"
}

func hasFinding(result *rules.Result) bool {
	return slices.ContainsFunc(result.Decisions, func(d rules.Decision) bool { return d.Outcome.IsFinding() })
}

func repeatsFirstLine(root *rules.Result, decision rules.Decision) bool {
	return decision.Outcome == rules.Note && root.Lead != nil && root.Lead.Summary == decision.Summary &&
		decision.Fix == "" && len(decision.Because) == 0 && !strings.Contains(decision.Summary, ". ")
}

func bySeverity(decisions []rules.Decision) []rules.Decision {
	return slices.SortedStableFunc(slices.Values(decisions), func(a, b rules.Decision) int { return b.Outcome.Severity() - a.Outcome.Severity() })
}

func (t *Text) section(root *rules.Result, s *section, titled bool) error {
	if titled && s.Result != root {
		t.blank()
		t.paragraph(0, span{}, t.bold, title(s))
	}
	if s.changed && !t.options.NoHunks {
		from, to := diffLabels(root, s.Result)
		if err := t.hunks(from, to, s.Before, s.After()); err != nil {
			return err
		}
	}
	if s.Server != nil && s.Server.Object != nil {
		if err := t.hunks(s.Subject.String()+" (as predicted)", s.Subject.String()+" (as the server answered)", s.Server.Predicted, s.Server.Object); err != nil {
			return err
		}
	}
	t.formula(s.Result)
	if showsCapacity(s.Result) {
		t.capacity(s.Capacity)
	}
	if s.Placement != nil {
		t.placement(s.Result, t.options.All)
	}
	for i, decision := range s.decisions {
		if i == 0 || decision.Outcome.IsFinding() || s.decisions[i-1].Outcome.IsFinding() {
			t.blank()
		}
		t.decision(s.Result, decision)
	}
	return nil
}

func title(s *section) string {
	name := s.Subject.String()
	if s.Count != nil {
		name += fmt.Sprintf(" (%s)", phrase.Count(*s.Count, "pod"))
	}
	if len(s.alike) > 0 {
		name += fmt.Sprintf(", and %d more like it: %s", len(s.alike), phrase.Few(s.alike))
	}
	return name
}
