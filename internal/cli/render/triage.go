package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Triage prints many pods as one table, with a row for each root cause.
type Triage struct {
	*page
	all     bool
	causes  []*cause
	byText  map[string]*cause
	healthy int
}

type cause struct {
	text string
	lead rules.Decision
	pods []string
	// fixesDiffer is set when the pods share the cause, but belong to several workloads.
	fixesDiffer bool
}

func (c *cause) fix() string {
	if c.fixesDiffer && c.lead.Fix != "" {
		return "For " + c.pods[0] + ", as one example: " + c.lead.Fix
	}
	return c.lead.Fix
}

// NewTriage returns the printer for a list of pods. With all, each row names all of its pods.
func NewTriage(out io.Writer, terminal Terminal, all bool) *Triage {
	return &Triage{page: newPage(out, terminal), all: all, byText: map[string]*cause{}}
}

// CountHealthy counts pods that needed no evaluation.
func (t *Triage) CountHealthy(pods int) { t.healthy += pods }

// Print implements Printer.
func (t *Triage) Print(result *rules.Result) error {
	if healthy(result) {
		t.healthy++
		return nil
	}
	text := strings.TrimLeft(strings.TrimPrefix(result.Summary, result.Subject.String()), ": ")
	lead := rules.Decision{Outcome: rules.Note}
	if result.Lead != nil {
		lead = *result.Lead
	}
	if worst := bySeverity(result.Decisions); !lead.Outcome.IsFinding() && hasFinding(result) {
		lead, text = worst[0], worst[0].Summary
	}
	if t.byText[text] == nil {
		t.byText[text] = &cause{text: text, lead: lead}
		t.causes = append(t.causes, t.byText[text])
	}
	c := t.byText[text]
	c.pods, c.fixesDiffer = append(c.pods, result.Subject.Namespace+"/"+result.Subject.Name), c.fixesDiffer || lead.Fix != c.lead.Fix
	return nil
}

// Close implements Printer.
func (t *Triage) Close(Ending) error {
	slices.SortStableFunc(t.causes, func(a, b *cause) int {
		return cmp.Or(b.lead.Outcome.Severity()-a.lead.Outcome.Severity(), len(b.pods)-len(a.pods))
	})
	troubled := 0
	for _, c := range t.causes {
		troubled += len(c.pods)
	}
	switch {
	case troubled+t.healthy == 0:
		t.line(0, span{t.bold, "No pods found."})
	case troubled == 0:
		t.line(0, span{t.bold, fmt.Sprintf("No pod needs a look: %d %s running or finished.", t.healthy, phrase.Plural(t.healthy, "is", "are"))})
	default:
		t.line(0, span{t.bold, fmt.Sprintf("%d of %s %s a look, for %s.", troubled, phrase.Count(troubled+t.healthy, "pod"),
			phrase.Plural(troubled, "needs", "need"), phrase.Count(len(t.causes), "cause"))})
		t.table()
	}
	return nil
}

func (t *Triage) table() {
	if t.width == 0 {
		fmt.Fprintln(t.out, "PODS\tRULE\tCAUSE\tNAMES\tFIX")
		for _, c := range t.causes {
			fmt.Fprintf(t.out, "%d\t%s\t%s\t%s\t%s\n", len(c.pods), c.lead.Rule, Clean(c.text), Clean(t.names(c)), Clean(c.fix()))
		}
		return
	}
	const countWidth = len("PODS    ")
	t.blank()
	t.line(0, span{t.faint, pad("PODS", countWidth) + "CAUSE"})
	for _, c := range t.causes {
		t.paragraph(0, span{t.marker(c.lead.Outcome).style, pad(strconv.Itoa(len(c.pods)), countWidth)}, t.plain, c.text)
		t.paragraph(countWidth, span{}, t.faint, t.names(c))
		if c.lead.Fix != "" {
			t.paragraph(countWidth, span{t.bold, "Fix: "}, t.plain, c.fix())
		}
	}
}

func (t *Triage) names(c *cause) string {
	if t.all {
		return phrase.And(c.pods)
	}
	return phrase.Few(c.pods)
}
