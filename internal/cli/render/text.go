package render

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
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
	// withoutRules are the results that wait to be counted.
	withoutRules []*rules.Result
}

// NewText returns the printer for people.
func NewText(out io.Writer, terminal Terminal, options TextOptions) *Text {
	return &Text{page: newPage(out, terminal), options: options}
}

// Close implements Printer.
func (t *Text) Close(Ending) error {
	if len(t.withoutRules) == 1 {
		return t.print(t.withoutRules[0])
	}
	var kinds []string
	for _, result := range t.withoutRules {
		kinds = append(kinds, result.Subject.Kind)
	}
	if len(kinds) == 0 {
		return nil
	}
	if t.spaced {
		t.blank()
	}
	slices.Sort(kinds)
	t.paragraph(0, span{}, t.plain, fmt.Sprintf("No rule applies to %d objects, which --all lists: %s.", len(kinds), phrase.Few(slices.Compact(slices.Clone(kinds)))))
	return nil
}

// Print implements Printer.
func (t *Text) Print(result *rules.Result) error {
	if len(result.Checked)+len(result.Decisions)+len(result.Derived) == 0 && result.Server == nil && !t.options.All {
		t.withoutRules = append(t.withoutRules, &rules.Result{Subject: result.Subject, Summary: result.Summary})
		return nil
	}
	return t.print(result)
}

func (t *Text) print(result *rules.Result) error {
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
	// placement is nil if an earlier section has drawn the same.
	placement *rules.Placement
	// alike names the siblings that this one stands for.
	alike []string
}

func (t *Text) sections(root *rules.Result) (sections []*section) {
	type likeness struct{ kind, template, cause string }
	firstLike, told := map[likeness]*section{}, newSaid(root.Summary)
	var drawn []*rules.Placement
	for result := range root.All() {
		if !t.options.All && (healthy(result) || isImagined(root, result)) {
			continue
		}
		like := likeness{result.Subject.Kind, result.Template, causeOf(result)}
		if first := firstLike[like]; first != nil && !t.options.All && first.Result != root {
			first.alike = append(first.alike, result.Subject.Name)
			continue
		}
		// Who asks about a stored object asks why it waits, not what its pods would look like.
		showsChanges := root.Operation != rules.Stored || t.options.All
		s := &section{Result: result, changed: showsChanges && Changed(result), placement: result.Placement}
		for i, decision := range leadFirst(root, result.Decisions) {
			if (decision.Outcome == rules.Changed && !showsChanges) || (!t.options.All && isAside(root, decision)) {
				continue
			}
			rest, adds := told.rest(decision)
			// A finding keeps its place, with its rule and line, although the first line has said it all.
			if adds || (i == 0 && decision.Outcome.IsFinding() && !slices.ContainsFunc(sections, hasDecisions)) {
				s.decisions = append(s.decisions, rest)
			}
		}
		alike := func(other *rules.Placement) bool { return samePicture(other, s.placement) }
		if s.placement != nil && !t.options.All && (slices.ContainsFunc(drawn, alike) || s.placement.Overruled || hasNode(result) || isSecondCause(root, result)) {
			s.placement = nil
		} else if s.placement != nil {
			drawn = append(drawn, s.placement)
		}
		switch {
		case len(s.decisions) > 0 || s.changed || s.placement != nil || showsCapacity(result) || result.Node != nil:
			firstLike[like], sections = s, append(sections, s)
		case result.Placement != nil && len(sections) > 0 && (!hasNode(result) || hasFinding(result)):
			last := sections[len(sections)-1]
			last.alike = append(last.alike, result.Subject.Name)
		}
	}
	return sections
}

// isSecondCause reports whether a pod without a node stands beside another that gives the first line. One funnel fills a screen.
func isSecondCause(root, result *rules.Result) bool {
	if len(result.Placement.Feasible) > 0 || !hasFinding(result) {
		return false
	}
	for other := range root.All() {
		for i := range other.Decisions {
			if &other.Decisions[i] == root.Lead {
				return other != result && other.Placement != nil && other.Placement.Funnel != nil && causeOf(other) != causeOf(result)
			}
		}
	}
	return false
}

func hasDecisions(s *section) bool { return len(s.decisions) > 0 }

// isImagined reports whether a result is of what a stored object that is held up might make later, and has no finding.
func isImagined(root, result *rules.Result) bool {
	heldUp := root.Operation == rules.Stored && root.Lead != nil && root.Lead.Outcome == rules.Block
	return heldUp && result.Operation != rules.Stored && !hasFinding(result)
}

// leadFirst puts the decision that gave the first line before the others of its severity.
func leadFirst(root *rules.Result, decisions []rules.Decision) []rules.Decision {
	isLead := func(d rules.Decision) bool {
		return root.Lead != nil && d.Rule == root.Lead.Rule && d.Summary == root.Lead.Summary
	}
	if i := slices.IndexFunc(decisions, isLead); i > 0 {
		decisions = slices.Concat(decisions[i:i+1], decisions[:i], decisions[i+1:])
	}
	return bySeverity(decisions)
}

// isAside reports whether a note has no bearing on an answer that is about something else.
func isAside(root *rules.Result, decision rules.Decision) bool {
	if decision.Outcome != rules.Note || decision.Cause != rules.NoCause || root.Lead == nil {
		return false
	}
	// A note with a headline is an answer that a finding has taken the place of.
	return root.Lead.Outcome == rules.Block || (root.Lead.Outcome.IsFinding() && decision.Headline != "")
}

func samePicture(a, b *rules.Placement) bool {
	return slices.Equal(a.Feasible, b.Feasible) && (b.Like != "" || slices.Equal(a.Funnel, b.Funnel)) &&
		reflect.DeepEqual([]*rules.NodeChange{a.SinceWritten, a.SinceStored}, []*rules.NodeChange{b.SinceWritten, b.SinceStored})
}

// causeOf is equal for siblings of which one is enough to show.
func causeOf(result *rules.Result) string {
	var cause strings.Builder
	for _, decision := range result.Decisions {
		if decision.Outcome.IsFinding() {
			cause.WriteString(decision.Rule + " " + string(decision.Outcome) + " ")
			if result.Operation == rules.Stored {
				cause.WriteString(cmp.Or(decision.Gist, strings.ReplaceAll(decision.Summary, result.Subject.Name, "")))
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
	if s.Node != nil {
		t.node(s.Node)
	}
	if showsCapacity(s.Result) {
		t.capacity(s.Capacity)
	}
	if s.placement != nil {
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
