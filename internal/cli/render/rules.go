package render

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// RuleEntry is a rule as the manual describes it.
type RuleEntry struct {
	ID    string   `json:"id"`
	Stage string   `json:"stage"`
	Kinds []string `json:"kinds"`
	Reads []string `json:"reads"`
	Doc   string   `json:"doc"`
}

// Describe returns the manual's entry for a rule.
func Describe(rule rules.Rule) RuleEntry {
	entry := RuleEntry{ID: rule.ID, Stage: rule.Stage.String(), Kinds: []string{}, Reads: []string{}, Doc: rule.Doc}
	for _, kind := range rule.Kinds {
		entry.Kinds = append(entry.Kinds, kind.Kind)
	}
	for _, read := range rule.Reads {
		if read.Kind.Kind != "" && !slices.Contains(rule.Kinds, read.Kind) {
			entry.Reads = append(entry.Reads, read.Kind.Kind)
		}
	}
	slices.Sort(entry.Reads)
	entry.Reads = slices.Compact(entry.Reads)
	return entry
}

// AppliesTo lists the entry's kinds.
func (e RuleEntry) AppliesTo() string {
	if len(e.Kinds) == 0 {
		return "every kind"
	}
	return strings.Join(e.Kinds, ", ")
}

// FirstSentence returns the part of a rule's manual that stands alone.
func FirstSentence(doc string) string {
	paragraph, _, _ := strings.Cut(doc, "\n")
	if first, _, more := strings.Cut(paragraph, ". "); more {
		return first + "."
	}
	return paragraph
}

// RuleList writes a line for each rule.
func RuleList(out io.Writer, terminal Terminal, entries []RuleEntry) error {
	if terminal.Width == 0 {
		table := printers.GetNewTabWriter(out)
		fmt.Fprintln(table, "RULE\tSTAGE\tABOUT")
		for _, entry := range entries {
			fmt.Fprintf(table, "%s\t%s\t%s\n", entry.ID, entry.Stage, FirstSentence(entry.Doc))
		}
		return table.Flush()
	}
	p, widest := newPage(out, terminal), 0
	for _, entry := range entries {
		widest = max(widest, len(entry.ID))
	}
	for _, entry := range entries {
		p.paragraph(0, span{p.bold, pad(entry.ID, widest+2)}, p.plain, FirstSentence(entry.Doc))
	}
	return nil
}

// RulePage writes all that is known of one rule.
func RulePage(out io.Writer, terminal Terminal, entry RuleEntry) {
	p := newPage(out, terminal)
	p.line(0, span{p.bold, entry.ID})
	for paragraph := range strings.SplitSeq(entry.Doc, "\n\n") {
		p.blank()
		p.paragraph(2, span{}, p.plain, strings.ReplaceAll(paragraph, "\n", " "))
	}
	p.blank()
	p.labelled("Stage", 0, entry.Stage)
	p.labelled("Kinds", 0, entry.AppliesTo())
	if len(entry.Reads) > 0 {
		p.labelled("Reads", 0, strings.Join(entry.Reads, ", "))
	}
}
