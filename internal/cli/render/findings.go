package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// finding is a decision that someone should act on, as the formats of check need it.
type finding struct {
	rules.Decision
	source manifest.Source
	// subject is the input object; about also names the derived one that the decision is on.
	subject rules.Subject
	about   string
}

// findingsOf returns the findings of an input and all that derives from it, each once.
func findingsOf(root *rules.Result) (found []finding) {
	for result := range root.All() {
		for _, decision := range result.Decisions {
			if !decision.Outcome.IsFinding() || slices.ContainsFunc(found, func(f finding) bool {
				return f.Rule == decision.Rule && f.Line == decision.Line && f.Summary == decision.Summary
			}) {
				continue
			}
			f := finding{Decision: decision, subject: root.Subject, about: root.Subject.String()}
			if result != root {
				f.about += ", its " + result.Subject.Kind
			}
			if root.Kustomization != "" {
				f.about += ", as built in " + root.Kustomization
			}
			if root.Source != nil {
				f.source = manifest.Source{File: root.Source.File, Line: decision.Line}
			}
			found = append(found, f)
		}
	}
	slices.SortStableFunc(found, func(a, b finding) int { return a.Line - b.Line })
	return found
}

// unreadableRule stands in the rule column for a file that could not be read.
const unreadableRule = "input/unreadable"

func isOfCluster(fault *manifest.Error) bool { return fault.Source.File == "" }

func errorFindings(faults []*manifest.Error) (found []finding) {
	for _, fault := range faults {
		found = append(found, finding{
			source:   fault.Source,
			Decision: rules.Decision{Rule: unreadableRule, Outcome: rules.Deny, Line: fault.Source.Line, Summary: fault.Message, Fix: fault.Fix},
		})
	}
	return found
}

// message is a finding's cause and fix, of which the first sentence stands alone.
func (f finding) message() string {
	text := f.Summary
	if f.about != "" {
		text = f.about + ": " + text
	}
	if root := f.Root(); root != nil {
		text += fmt.Sprintf(" %s %s.", root.Subject, root.Fact)
	}
	if f.Fix != "" {
		if !strings.HasSuffix(text, "?") {
			text = strings.TrimSuffix(text, ".") + "."
		}
		text += " Fix: " + f.Fix
	}
	return Clean(text)
}

func worstFirst(found []finding) {
	slices.SortStableFunc(found, func(a, b finding) int { return b.Outcome.Severity() - a.Outcome.Severity() })
}

// tally counts what check has seen.
type tally struct {
	objects, withoutRules int
	byOutcome             map[rules.Outcome]int
	shared
}

func (t *tally) add(result *rules.Result) []finding {
	found := t.fresh(result)
	// A result without an API version stands for a file or a build that was not read.
	if result.Subject.APIVersion != "" {
		t.objects++
	}
	if len(result.Checked)+len(found) == 0 {
		t.withoutRules++
	}
	if t.byOutcome == nil {
		t.byOutcome = map[rules.Outcome]int{}
	}
	for _, f := range found {
		t.byOutcome[f.Outcome]++
	}
	return found
}

func (t *tally) sentence(ending Ending) string {
	var counts []string
	for _, outcome := range []rules.Outcome{rules.Deny, rules.Block, rules.Warn, rules.Unknown} {
		if n := t.byOutcome[outcome]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, outcome))
		}
	}
	if len(counts) == 0 {
		counts = []string{"no findings"}
	}
	inFiles := slices.DeleteFunc(slices.Clone(ending.Errors), isOfCluster)
	if len(inFiles) > 0 {
		counts = append(counts, phrase.Count(len(inFiles), "input error"))
	}
	if len(inFiles) < len(ending.Errors) {
		counts = append(counts, "but the cluster failed to answer")
	}
	checked := phrase.Count(t.objects, "object")
	if t.withoutRules > 0 {
		checked += fmt.Sprintf(" (%d to which no rule applies)", t.withoutRules)
	}
	return fmt.Sprintf("Checked %s%s: %s.", checked, walkClauses(ending.Walked), strings.Join(counts, ", "))
}

// FindingsOptions tune the text of check.
type FindingsOptions struct {
	// Fold prints alike findings once, with a count. All lists what a walk skipped.
	Fold, All bool
}

// Findings prints only what someone should act on, and then a count.
type Findings struct {
	*page
	tally
	options FindingsOptions
	held    []finding
}

// NewFindings returns the text printer of check.
func NewFindings(out io.Writer, terminal Terminal, options FindingsOptions) *Findings {
	return &Findings{page: newPage(out, terminal), options: options}
}

// Print implements Printer.
func (p *Findings) Print(result *rules.Result) error {
	for _, f := range p.add(result) {
		if p.options.Fold {
			p.held = append(p.held, f)
		} else {
			p.finding(f, nil)
		}
	}
	return nil
}

func (p *Findings) finding(f finding, alike []finding) {
	marker := p.marker(f.Outcome)
	p.line(0, span{p.bold, f.source.String() + ": "}, span{marker.style, string(f.Outcome)}, span{p.bold, " " + f.Rule}, span{p.plain, ": " + f.about})
	p.quote(f.Line, f.Quote)
	rest, _ := newSaid("").rest(f.Decision)
	p.reasons(rest)
	if len(alike) > 0 {
		var places []string
		for _, other := range alike {
			places = append(places, other.source.String())
		}
		p.paragraph(4, span{}, p.faint, fmt.Sprintf("%d more like this, which --all shows: %s.", len(alike), phrase.Few(places)))
	}
	p.blank()
}

// Close implements Printer.
func (p *Findings) Close(ending Ending) error {
	for _, group := range fold(p.held) {
		p.finding(group[0], group[1:])
	}
	lines := skippedLines(ending.Walked, p.options.All)
	for _, line := range lines {
		p.line(0, span{p.plain, line})
	}
	if len(lines) > 0 {
		p.blank()
	}
	p.line(0, span{p.bold, p.sentence(ending)})
	return nil
}
