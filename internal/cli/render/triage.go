package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Triage prints many pods as one table, with a row for each root cause.
type Triage struct {
	*page
	all     bool
	causes  []*rootCause
	byKey   map[causeKey]*rootCause
	healthy int
}

// causeKey is equal for the pods of one root cause. Holder is set if that lies with one other object, as a node.
type causeKey struct {
	rule, gist string
	holder     rules.Subject
}

type rootCause struct {
	causeKey
	lead      rules.Decision
	workloads []*troubled
	byName    map[rules.Subject]*troubled
	pods      int
	gpus      int64
	// fixesDiffer is set when the workloads share the cause, and each has a fix of its own.
	fixesDiffer bool
}

// troubled is the pods of one workload that have one root cause.
type troubled struct {
	rules.Subject
	pods []string
	gpus int64
}

// NewTriage returns the printer for a list of pods. With all, each row names all of its workloads and pods.
func NewTriage(out io.Writer, terminal Terminal, all bool) *Triage {
	return &Triage{page: newPage(out, terminal), all: all, byKey: map[causeKey]*rootCause{}}
}

// CountHealthy counts pods that needed no evaluation.
func (t *Triage) CountHealthy(pods int) { t.healthy += pods }

// Print implements Printer.
func (t *Triage) Print(result *rules.Result) error {
	if healthy(result) {
		t.healthy++
		return nil
	}
	lead := *cmp.Or(result.Lead, &rules.Decision{Outcome: rules.Note, Headline: "has no finding"})
	if !lead.Outcome.IsFinding() && hasFinding(result) {
		lead = bySeverity(result.Decisions)[0]
	}
	key := causeKey{rule: lead.Rule, gist: cmp.Or(lead.Gist, lead.Headline, lead.Summary)}
	if root := lead.Root(); root != nil {
		key = causeKey{rule: root.Rule, gist: root.Fact}
		// A pod that others wait for stands in the same row as they do.
		if root.Subject.Kind != "Pod" {
			key.holder = root.Subject
		}
	}
	if t.byKey[key] == nil {
		t.byKey[key] = &rootCause{causeKey: key, lead: lead, byName: map[rules.Subject]*troubled{}}
		t.causes = append(t.causes, t.byKey[key])
	}
	t.byKey[key].add(result, lead)
	return nil
}

func (c *rootCause) add(result *rules.Result, lead rules.Decision) {
	stake := cmp.Or(result.Stake, &rules.Stake{Workload: result.Subject})
	workload := c.byName[stake.Workload]
	if workload == nil {
		workload = &troubled{Subject: stake.Workload, gpus: stake.GangGPUs}
		c.byName[stake.Workload], c.workloads = workload, append(c.workloads, workload)
		c.gpus += stake.GangGPUs
		c.fixesDiffer = c.fixesDiffer || (lead.Fix != c.lead.Fix && lead.Root() == nil && c.lead.Root() == nil)
	}
	workload.pods, workload.gpus = append(workload.pods, result.Subject.Name), workload.gpus+stake.GPUs
	c.pods, c.gpus = c.pods+1, c.gpus+stake.GPUs
	if root := lead.Root(); root != nil && c.lead.Root() == nil {
		c.lead = lead
	}
}

func (c *rootCause) text() string {
	if root := c.lead.Root(); root != nil {
		return root.Subject.String() + " " + c.gist
	}
	return c.gist
}

func (c *rootCause) fix() string {
	if c.fixesDiffer && c.lead.Fix != "" {
		return "For " + c.workloads[0].String() + ", as one example: " + c.lead.Fix
	}
	return c.lead.Fix
}

// Close implements Printer.
func (t *Triage) Close(Ending) error {
	isFinding := func(c *rootCause) int { return min(c.lead.Outcome.Severity(), rules.Unknown.Severity()) }
	slices.SortStableFunc(t.causes, func(a, b *rootCause) int {
		return cmp.Or(isFinding(b)-isFinding(a), cmp.Compare(b.gpus, a.gpus), b.lead.Outcome.Severity()-a.lead.Outcome.Severity(), b.pods-a.pods)
	})
	pods := 0
	for _, c := range t.causes {
		pods += c.pods
	}
	switch {
	case pods+t.healthy == 0:
		t.line(0, span{t.bold, "No pods found."})
	case pods == 0:
		t.line(0, span{t.bold, fmt.Sprintf("No pod needs a look: %d %s running or finished.", t.healthy, phrase.Plural(t.healthy, "is", "are"))})
	default:
		t.line(0, span{t.bold, fmt.Sprintf("%d of %s %s a look, for %s.", pods, phrase.Count(pods+t.healthy, "pod"),
			phrase.Plural(pods, "needs", "need"), phrase.Count(len(t.causes), "cause"))})
		t.table()
	}
	return nil
}

func (t *Triage) table() {
	if t.width == 0 {
		fmt.Fprintln(t.out, "PODS\tRULE\tCAUSE\tNAMES\tFIX\tGPUS")
		for _, c := range t.causes {
			fmt.Fprintf(t.out, "%d\t%s\t%s\t%s\t%s\t%d\n", c.pods, c.rule, Clean(c.text()), Clean(t.names(c)), Clean(c.fix()), c.gpus)
		}
		return
	}
	const heading = "GPUS  PODS  "
	t.blank()
	t.line(0, span{t.faint, heading + "ROOT CAUSE"})
	for _, c := range t.causes {
		t.paragraph(0, span{t.marker(c.lead.Outcome).style, fmt.Sprintf("%4d  %4d  ", c.gpus, c.pods)}, t.plain, c.text())
		t.paragraph(len(heading), span{}, t.faint, t.names(c))
		if c.lead.Fix != "" {
			t.paragraph(len(heading), span{t.bold, "Fix: "}, t.plain, c.fix())
		}
	}
}

// names has the workloads with the most at stake first. A lone pod is named beside its workload.
func (t *Triage) names(c *rootCause) string {
	var names []string
	for _, workload := range slices.SortedStableFunc(slices.Values(c.workloads), func(a, b *troubled) int { return cmp.Compare(b.gpus, a.gpus) }) {
		switch {
		case workload.Kind == "Pod":
			names = append(names, workload.String())
		case t.all || len(workload.pods) == 1:
			names = append(names, fmt.Sprintf("%s (%s)", workload, strings.Join(workload.pods, ", ")))
		default:
			names = append(names, fmt.Sprintf("%s (%d pods)", workload, len(workload.pods)))
		}
	}
	if t.all {
		return phrase.And(names)
	}
	return phrase.Few(names)
}
