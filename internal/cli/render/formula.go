package render

import (
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	formulaLabelWidth = len("Prefers  ")
	mostTermsShown    = 8
)

// formula writes a changed node affinity as AND and OR, before and after, and who added what.
func (t *Text) formula(result *rules.Result) {
	if result.Operation == rules.Stored || result.Verdict == rules.Denied || result.Before == nil {
		return
	}
	before, after := fieldpath.Get(result.Before, rules.RequiredTermsField), fieldpath.Get(result.After(), rules.RequiredTermsField)
	required := !reflect.DeepEqual(before, after)
	preferred := fieldpath.List(result.After(), rules.PreferredTermsField)
	preferred = preferred[min(len(fieldpath.List(result.Before, rules.PreferredTermsField)), len(preferred)):]
	if !required && len(preferred) == 0 {
		return
	}
	t.blank()
	if required {
		t.alternatives("Before", terms.Read(before), t.options.All)
		t.alternatives("After", terms.Read(after), t.options.All)
	}
	for i, term := range preferred {
		text := fmt.Sprintf("%s (weight %d)", terms.DescribeTerm(terms.ReadTerm(fieldpath.Get(term, "preference"))), fieldpath.IntOr(term, "weight", 0))
		t.labelled("Prefers", i, text)
	}
	for i, origin := range origins(result.Additions) {
		t.labelled("Added", i, origin)
	}
}

// labelled writes the i-th line of a list whose first line has the label.
func (p *page) labelled(label string, i int, text string) {
	if i > 0 {
		label = ""
	}
	p.paragraph(2, span{p.bold, pad(label, formulaLabelWidth)}, p.plain, text)
}

func (p *page) alternatives(label string, all []corev1.NodeSelectorTerm, showAll bool) {
	if len(all) == 0 {
		p.labelled(label, 0, "any node")
	}
	for i, term := range all {
		text := terms.DescribeTerm(term)
		if len(all) > 1 && len(term.MatchExpressions)+len(term.MatchFields) > 1 {
			text = "(" + text + ")"
		}
		switch {
		case i == 0:
			p.labelled(label, 0, text)
		case i == mostTermsShown && !showAll:
			p.labelled("     OR", 0, phrase.Count(len(all)-i, "more term")+", which --all shows")
			return
		default:
			p.labelled("     OR", 0, text)
		}
	}
}

func origins(additions []rules.Addition) (lines []string) {
	for _, addition := range additions {
		if addition.Part != rules.RequiredAffinity && addition.Part != rules.PreferredAffinity {
			continue
		}
		line := terms.Describe(addition.Requirement) + " by " + addition.By
		if addition.Cause != "" {
			line += ", because of " + addition.Cause
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
