package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	mostHoldersShown  = 8
	mostConcernsShown = 6
	shortestBar       = 8
)

// Fleet prints nodes as one picture: the GPUs of each pool, who holds them, and the nodes that need a look.
type Fleet struct {
	*page
	fleet
	all      bool
	nodes    int
	concerns []*concern
}

// concern is the nodes that have one finding.
type concern struct {
	rules.Decision
	nodes []string
}

// NewFleet returns the printer for a list of nodes. With all, no list is cut short.
func NewFleet(out io.Writer, terminal Terminal, all bool) *Fleet {
	return &Fleet{page: newPage(out, terminal), fleet: fleet{held: map[holding]int64{}}, all: all}
}

// Print implements Printer.
func (f *Fleet) Print(result *rules.Result) error {
	f.nodes++
	if result.Node != nil {
		f.add(result.Node)
	}
	for _, decision := range result.Decisions {
		if !decision.Outcome.IsFinding() {
			continue
		}
		if decision.Outcome == rules.Unknown {
			decision.Headline = ""
		}
		i := slices.IndexFunc(f.concerns, func(c *concern) bool {
			return c.Rule == decision.Rule && c.fact() == (&concern{Decision: decision}).fact()
		})
		if i < 0 {
			i, f.concerns = len(f.concerns), append(f.concerns, &concern{Decision: decision})
		}
		f.concerns[i].nodes = append(f.concerns[i].nodes, result.Subject.Name)
	}
	return nil
}

// daemonOf leaves out the random end of a pod's name, so that nodes with the same fault stay one concern.
func daemonOf(subject rules.Subject) string {
	end := strings.LastIndex(subject.Name, "-")
	if subject.Kind != "Pod" || end < 0 {
		return "its " + subject.Kind
	}
	return "its " + subject.Name[:end] + " pod"
}

func (c *concern) fact() string {
	if root := c.Root(); root != nil {
		return c.Waits.Opening + " " + daemonOf(root.Subject) + " " + root.Fact
	}
	return c.Headline
}

// Close implements Printer.
func (f *Fleet) Close(Ending) error {
	switch {
	case f.nodes == 0:
		return nil
	case len(f.pools) == 0:
		f.line(0, span{f.bold, fmt.Sprintf("No GPU is on offer, on %s.", phrase.Count(f.nodes, "node"))})
	default:
		f.line(0, span{f.bold, f.headline()})
		f.poolTable(f.pools)
		f.holderTable()
	}
	f.concernList()
	return nil
}

// poolTable gives the bar what the terminal has left. Where that is too little, each pool's name gets a line of its own.
func (p *page) poolTable(pools []*pool) {
	slices.SortFunc(pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Product, b.Product), cmp.Compare(a.Resource, b.Resource))
	})
	heading := []column{{title: "POOL"}, {"NODES", true}, {title: "GPUS"}, {}, {"USED", true}, {"FREE", true}, {"STRANDED", true}, {"OUT", true}, {"LARGEST", true}}
	const barColumn = 3
	var rows [][]string
	for _, each := range pools {
		row := []string{cmp.Or(each.name, "-"), strconv.Itoa(each.nodes), fmt.Sprintf("%d %s", each.Total, sortName(each.GPUSort)), ""}
		for _, count := range []int64{each.Used, each.Free, each.Stranded, each.OutOfService, each.largest} {
			row = append(row, strconv.FormatInt(count, 10))
		}
		rows = append(rows, row)
	}
	bar := barWidth
	if p.width > 0 {
		bar = min(bar, p.width-tableWidth(heading, rows))
	}
	if bar < shortestBar {
		p.stackedPools(pools, heading, rows)
		return
	}
	heading[barColumn].title = "BAR"
	for i, each := range pools {
		rows[i][barColumn] = each.bar(bar)
	}
	p.columns(heading, rows)
	p.legend()
}

func (p *page) stackedPools(pools []*pool, heading []column, rows [][]string) {
	const firstNumber = 4
	bar := max(min(barWidth, p.width-tableWidth(heading[firstNumber:], nil)-6), shortestBar)
	p.blank()
	titles := strings.Repeat(" ", bar)
	for _, each := range heading[firstNumber:] {
		titles += fmt.Sprintf("  %5s", each.title)
	}
	p.line(2, span{p.faint, "POOL" + titles[2:]})
	for i, each := range pools {
		p.paragraph(2, span{}, p.plain, fmt.Sprintf("%s: %s on %s", rows[i][0], rows[i][2], phrase.Count(each.nodes, "node")))
		numbers := ""
		for j, title := range heading[firstNumber:] {
			numbers += fmt.Sprintf("  %*s", max(len(title.title), 5), rows[i][firstNumber+j])
		}
		p.line(4, span{p.plain, each.bar(bar) + numbers})
	}
	p.legend()
}

func (p *page) legend() {
	if p.width > 0 {
		p.paragraph(2, span{}, p.faint, fmt.Sprintf("%s used  %s free  %s stranded  %s out of service", usedMark, freeMark, strandedMark, outMark))
	}
}

func (f *Fleet) holderTable() {
	if len(f.held) == 0 {
		return
	}
	// Whole GPUs come first, since a count of shares says little beside them.
	holdings := slices.SortedFunc(maps.Keys(f.held), func(a, b holding) int {
		whole := func(h holding) int { return map[string]int{wholeGPU: 1}[h.sort.Unit] }
		return cmp.Or(whole(b)-whole(a), cmp.Compare(f.held[b], f.held[a]), cmp.Compare(a.workload.String(), b.workload.String()), cmp.Compare(sortName(a.sort), sortName(b.sort)))
	})
	shown := len(holdings)
	if !f.all && shown > mostHoldersShown+1 {
		shown = mostHoldersShown
	}
	var rows [][]string
	for _, each := range holdings[:shown] {
		rows = append(rows, []string{each.workload.Namespace, each.workload.Kind + " " + each.workload.Name, strconv.FormatInt(f.held[each], 10), sortName(each.sort)})
	}
	f.columns([]column{{title: "HELD BY"}, {title: "WORKLOAD"}, {"GPUS", true}, {title: "OF"}}, rows)
	if shown < len(holdings) {
		f.line(2, span{f.faint, fmt.Sprintf("%d more, which --all shows", len(holdings)-shown)})
	}
}

func (f *Fleet) concernList() {
	slices.SortStableFunc(f.concerns, func(a, b *concern) int { return len(b.nodes) - len(a.nodes) })
	names := phrase.Few
	if f.all {
		names = phrase.And
	}
	for i, c := range f.concerns {
		if i == 0 {
			f.blank()
		}
		switch {
		case i == mostConcernsShown && !f.all && len(f.concerns) > i+1:
			f.line(2, span{f.faint, fmt.Sprintf("%d more findings, which --all shows", len(f.concerns)-i)})
			return
		case c.fact() == "":
			f.paragraph(2, span{f.caution, "? "}, f.plain, c.Summary+" "+c.Fix)
		default:
			f.paragraph(2, span{f.caution, "! "}, f.plain, names(c.nodes)+phrase.Plural(len(c.nodes), " ", ": each ")+c.fact()+".")
		}
	}
	if slices.ContainsFunc(f.concerns, func(c *concern) bool { return c.fact() != "" }) {
		f.paragraph(2, span{}, f.faint, "For the fix: kubectl gpupolicy explain node NAME")
	}
}

// node draws the stock of one node, and its holders.
func (p *page) node(node *rules.NodeReport) {
	one := fleet{held: map[holding]int64{}}
	one.add(node)
	if len(one.pools) > 0 {
		p.poolTable(one.pools)
	}
	var rows [][]string
	for _, stock := range node.GPUs {
		for _, holder := range stock.Holders {
			workload := holder.Workload
			rows = append(rows, []string{workload.Namespace, workload.Kind + " " + workload.Name, strconv.FormatInt(holder.Count, 10), sortName(stock.GPUSort), phrase.Few(holder.Pods)})
		}
	}
	if len(rows) > 0 {
		p.columns([]column{{title: "HELD BY"}, {title: "WORKLOAD"}, {"GPUS", true}, {title: "OF"}, {title: "PODS"}}, rows)
	}
	p.blank()
	p.labelled("Left", 0, fmt.Sprintf("%s CPU and %s memory", node.FreeCPU, node.FreeMemory))
}
