package render

import (
	"cmp"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Printer takes results one at a time, and then what is known only at the end.
type Printer interface {
	Print(*rules.Result) error
	Close(Ending) error
}

// Ending is the part of a report that is not about one object.
type Ending struct {
	Components []rules.Release `json:"components"`
	// Upgrade is the release that an upgrade preview compares with.
	Upgrade *rules.Release    `json:"upgrade,omitempty"`
	Notes   []string          `json:"notes,omitempty"`
	Unread  []explain.Unread  `json:"unread,omitempty"`
	Errors  []*manifest.Error `json:"errors"`
	// Walked is nil unless a directory was walked.
	*Walked
}

// Remarks writes an ending's notes and errors, for standard error.
func Remarks(out io.Writer, terminal Terminal, ending Ending) {
	p := newPage(out, terminal)
	for _, note := range ending.Notes {
		p.paragraph(0, span{p.faint, "Note: "}, p.faint, note)
	}
	for _, fault := range ending.Errors {
		p.line(0, span{p.bad, "error: "}, span{p.plain, fault.Error()})
		p.quote(fault.Source.Line, fault.Quote)
		if fault.Fix != "" {
			p.paragraph(2, span{p.bold, "Fix: "}, p.plain, fault.Fix)
		}
	}
}

var openLineEnd = regexp.MustCompile(`([^\s.:?,])\n`)

// Failure writes the one line of an error that ends a command.
func Failure(out io.Writer, terminal Terminal, err error) {
	p, sentences := newPage(out, terminal), openLineEnd.ReplaceAllString(strings.TrimSpace(err.Error()), "$1. ")
	p.line(0, span{p.bad, "error: "}, span{p.plain, strings.Join(strings.Fields(sentences), " ")})
}

func (p *page) quote(line int, text string) {
	if text != "" {
		p.line(4, span{p.faint, strconv.Itoa(line) + " | "}, span{p.plain, strings.ReplaceAll(text, "\t", "→")})
	}
}

// place gives "file:line" for a decision, or "" for a stored object.
func place(result *rules.Result, decision rules.Decision) string {
	if result.Source == nil {
		return ""
	}
	return manifest.Source{File: result.Source.File, Line: decision.Line}.String()
}

func (p *page) marker(outcome rules.Outcome) span {
	switch outcome {
	case rules.Deny, rules.Block:
		return span{p.bad, "✗ " + string(outcome)}
	case rules.Warn:
		return span{p.caution, "! warn"}
	case rules.Unknown:
		return span{p.caution, "? unknown"}
	case rules.Changed:
		return span{p.accent, "~ mutate"}
	default:
		return span{p.faint, "· note"}
	}
}

// decision writes a decision's heading, cause, evidence and fix.
func (p *page) decision(result *rules.Result, decision rules.Decision) {
	heading := []span{p.marker(decision.Outcome), {p.bold, "  " + decision.Rule}}
	if where := place(result, decision); where != "" {
		heading = append(heading, span{p.plain, "  " + where})
	}
	p.line(2, heading...)
	p.reasons(decision)
}

func (p *page) reasons(decision rules.Decision) {
	if decision.Summary != "" {
		p.paragraph(4, span{}, p.plain, decision.Summary)
	}
	p.evidence(4, decision.Because)
	p.chain(decision.Chain)
	if decision.Outcome == rules.Deny && decision.Field != "" && !strings.Contains(decision.Summary, decision.Field) {
		p.paragraph(4, span{p.bold, "Field: "}, p.plain, decision.Field)
	}
	if decision.Fix != "" {
		p.paragraph(4, span{p.bold, "Fix: "}, p.plain, decision.Fix)
	}
}

func (p *page) evidence(indent int, all []rules.Evidence) {
	for _, evidence := range all {
		p.paragraph(indent, span{p.faint, "- "}, p.plain, wordEvidence(evidence))
	}
}

// chain draws the objects that wait for each other, down to the root cause. Only that has its details shown.
func (p *page) chain(links []rules.Link) {
	for depth, link := range links {
		indent, name := 4+2*depth, link.Subject.String()
		if len(link.Alike) > 0 {
			name += ", like " + phrase.Few(link.Alike) + ","
		}
		if depth < len(links)-1 {
			p.paragraph(indent, span{p.accent, "└ "}, p.plain, name+" "+cmp.Or(link.Fact, "waits too")+".")
			continue
		}
		p.paragraph(indent, span{p.accent, "└ "}, p.plain, strings.TrimSpace(name+" "+cmp.Or(link.Fact, "is the root cause")+". "+link.Summary))
		p.evidence(indent+2, link.Because)
	}
}
