package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	barWidth         = 20
	narrowBarWidth   = 6
	mostStepsShown   = 7
	mostGroupsShown  = 3
	mostReasonsShown = 3
)

// placement writes where a pod can run. With all, nothing is cut to a few examples.
func (p *page) placement(result *rules.Result, all bool) {
	placement, names := result.Placement, phrase.Few
	if all {
		names = phrase.And
	} else if placement.Untried || hasNode(result) {
		return
	}
	if placement.Like != "" && len(placement.Feasible) == 0 {
		p.blank()
		p.labelled("Fits", 0, "no node, like "+placement.Like)
		return
	}
	stuck := len(placement.Feasible) == 0
	if len(placement.Funnel) > 0 && (all || stuck || placement.SinceWritten != nil || placement.SinceStored != nil) {
		p.blank()
		p.funnel(placement, all)
	}
	p.blank()
	if !stuck || len(placement.Rejected) == 0 {
		fits := fmt.Sprintf("%d of %s", len(placement.Feasible), phrase.Count(placement.Nodes, "node"))
		p.labelled("Fits", 0, strings.TrimSuffix(fits+": "+named(placement.Feasible, placement.Named, all), ": "))
	}
	if all || stuck {
		p.rejected(placement.Rejected, all)
	}
	p.nodeChange(placement.SinceWritten, "the pod as written", names)
	p.nodeChange(placement.SinceStored, "the stored version", names)
	if !stuck && len(placement.UpperBound) > 0 {
		p.labelled("At most", 0, "Fewer may fit: "+strings.Join(placement.UpperBound, "; ")+".")
	}
}

func hasNode(result *rules.Result) bool {
	return result.Operation == rules.Stored && fieldpath.String(result.Object, "spec.nodeName") != ""
}

func (p *page) nodeChange(change *rules.NodeChange, against string, names func([]string) string) {
	if change == nil {
		return
	}
	for i, nodes := range [][]string{change.Lost, change.Gained} {
		if len(nodes) > 0 {
			p.labelled([]string{"Lost", "Gained"}[i], 0, fmt.Sprintf("%s against %s: %s", phrase.Count(len(nodes), "node"), against, names(nodes)))
		}
	}
}

// named lets the words for some nodes stand in for their names, unless all are asked for.
func named(nodes []string, words string, all bool) string {
	if all {
		return phrase.And(nodes)
	}
	return cmp.Or(words, phrase.Few(nodes))
}

func (p *page) rejected(groups []rules.RejectedNodes, all bool) {
	for i, group := range groups {
		if i == mostGroupsShown && len(groups) > i+1 && !all {
			rest := 0
			for _, other := range groups[i:] {
				rest += len(other.Nodes)
			}
			p.labelled("", i, fmt.Sprintf("%d more nodes fail in %d other ways, which --all shows", rest, len(groups)-i))
			return
		}
		reasons := group.Reasons
		if len(reasons) > mostReasonsShown+1 && !all {
			reasons = append(reasons[:mostReasonsShown:mostReasonsShown], fmt.Sprintf("fails %d more", len(reasons)-mostReasonsShown))
		}
		p.labelled("Not on", i, named(group.Nodes, group.Named, all)+phrase.Plural(len(group.Nodes), ": it ", ": each ")+strings.Join(reasons, "; "))
	}
}

// funnel draws how many nodes each constraint leaves.
func (p *page) funnel(placement *rules.Placement, all bool) {
	steps := append([]rules.FunnelStep{{Constraint: "all nodes", Left: placement.Nodes}}, placement.Funnel...)
	if !all {
		steps = folded(steps)
	}
	digits, widest, widestOrigin := len(strconv.Itoa(placement.Nodes)), 0, 0
	for _, step := range steps {
		widest, widestOrigin = max(widest, ansi.StringWidth(step.Constraint)), max(widestOrigin, ansi.StringWidth(step.SetBy))
	}
	bar := barWidth
	beside := func() int { return 2 + bar + 2 + digits + 2 }
	if p.width > 0 && beside()+widest+2+widestOrigin > p.width {
		bar = narrowBarWidth
	}
	const heading = "Nodes left after each constraint"
	widest = max(widest, len(heading)+2-beside())
	columns := p.width == 0 || beside()+widest+2+widestOrigin <= p.width
	if columns {
		p.line(2, span{p.faint, pad(heading, beside()+widest) + "set by"})
	} else {
		p.line(2, span{p.faint, heading})
	}
	for _, step := range steps {
		// Any node at all gets a sliver, so that few and none look different.
		filled := (step.Left*bar + placement.Nodes - 1) / max(placement.Nodes, 1)
		blocks, count := pad(strings.Repeat("█", filled), bar), span{p.plain, fmt.Sprintf("  %*d  ", digits, step.Left)}
		if step.Left == 0 {
			count.style = p.bad
		}
		lead := span{count.style, blocks + count.text}
		switch {
		case columns:
			p.line(2, span{p.accent, blocks}, count, span{p.plain, pad(step.Constraint, widest+2)}, span{p.faint, step.SetBy})
		case step.SetBy == "":
			p.paragraph(2, lead, p.plain, step.Constraint)
		default:
			p.paragraph(2, lead, p.plain, step.Constraint+", set by "+step.SetBy)
		}
	}
}

// folded keeps a long funnel's first steps and its last, and sums up the others.
func folded(steps []rules.FunnelStep) []rules.FunnelStep {
	if len(steps) <= mostStepsShown+1 {
		return steps
	}
	last, shown := len(steps)-1, mostStepsShown-2
	others := rules.FunnelStep{Constraint: fmt.Sprintf("%d more, which --all shows", last-shown), Left: steps[last-1].Left}
	return append(steps[:shown:shown], others, steps[last])
}
