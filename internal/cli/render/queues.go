package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// QueueTree prints ClusterQueues as one table, below their cohorts.
type QueueTree struct {
	*page
	options TextOptions
	results []*rules.Result
}

// NewQueueTree returns the printer for a list of ClusterQueues.
func NewQueueTree(out io.Writer, terminal Terminal, options TextOptions) *QueueTree {
	return &QueueTree{page: newPage(out, terminal), options: options}
}

// Print implements Printer.
func (q *QueueTree) Print(result *rules.Result) error {
	q.results = append(q.results, result)
	return nil
}

// Close implements Printer.
func (q *QueueTree) Close(Ending) error {
	if len(q.results) == 0 {
		return nil
	}
	q.line(0, span{q.bold, q.headline()})
	q.quotaTable(q.results)
	for _, result := range q.results {
		if !hasFinding(result) {
			continue
		}
		q.blank()
		q.paragraph(0, span{}, q.bold, result.Subject.String())
		for _, decision := range bySeverity(result.Decisions) {
			if decision.Outcome.IsFinding() || q.options.All {
				q.decision(result, decision)
			}
		}
	}
	return nil
}

func (q *QueueTree) headline() string {
	var pending int64
	var waitingIn, closed []string
	for _, result := range q.results {
		if result.Has(rules.Block) {
			closed = append(closed, result.Subject.Name)
		}
		if result.Quota != nil && result.Quota.Pending > 0 {
			pending += result.Quota.Pending
			waitingIn = append(waitingIn, result.Subject.Name)
		}
	}
	text := phrase.Count(len(q.results), "ClusterQueue") + ": no Workload waits"
	if pending > 0 {
		text = fmt.Sprintf("%s: %s %s, in %s", phrase.Count(len(q.results), "ClusterQueue"), phrase.Count(pending, "Workload"), phrase.Plural(pending, "waits", "wait"), phrase.Few(waitingIn))
	}
	if len(closed) > 0 {
		text += fmt.Sprintf("; %s %s no work", phrase.Few(closed), phrase.Plural(len(closed), "takes", "take"))
	}
	return text + "."
}

// branch is a cohort or a queue of the table.
type branch struct {
	name     string
	cohort   bool
	quotas   []rules.Quota
	children []*branch
}

func (b *branch) cohortNamed(cohort rules.CohortReport) *branch {
	for _, child := range b.children {
		if child.cohort && child.name == cohort.Name {
			return child
		}
	}
	child := &branch{name: cohort.Name, cohort: true, quotas: cohort.Quotas}
	b.children = append(b.children, child)
	return child
}

var quotaColumns = []column{
	{title: "QUEUE"}, {title: "FLAVOR"}, {title: "RESOURCE"}, {"QUOTA", true}, {"USED", true}, {"BORROWED", true}, {"FREE", true}, {"WAITING", true},
}

func (p *page) quotaTable(results []*rules.Result) {
	top := &branch{}
	for _, result := range results {
		report, parent := cmp.Or(result.Quota, &rules.QuotaReport{}), top
		for _, cohort := range report.Cohorts {
			parent = parent.cohortNamed(cohort)
		}
		parent.children = append(parent.children, &branch{name: result.Subject.Name, quotas: report.Quotas})
	}
	var rows [][]string
	for _, root := range top.children {
		rows = append(rows, p.branchRows(root, "", "")...)
	}
	p.columns(quotaColumns, rows)
}

// branchRows starts the first row with lead, and those below it with indent. In a pipe, each row has the whole path instead.
func (p *page) branchRows(b *branch, lead, indent string) (rows [][]string) {
	name, more := lead+b.name, indent
	switch {
	case p.width == 0 && b.cohort:
		name += "/"
		more = name
	case p.width == 0:
		more = name
	case b.cohort:
		name, more = name+" (cohort)", indent+"│"
	}
	for _, quota := range b.quotas {
		rows = append(rows, []string{name, quota.Flavor, quota.Resource, quota.Quota, quota.Used, quota.Borrowed, cmp.Or(quota.Free, "?"), cmp.Or(quota.Waiting, "?")})
		name = more
	}
	if len(b.quotas) == 0 {
		rows = append(rows, append([]string{name}, slices.Repeat([]string{"-"}, len(quotaColumns)-1)...))
	}
	for i, child := range b.children {
		switch {
		case p.width == 0:
			rows = append(rows, p.branchRows(child, more, "")...)
		case i == len(b.children)-1:
			rows = append(rows, p.branchRows(child, indent+"└ ", indent+"  ")...)
		default:
			rows = append(rows, p.branchRows(child, indent+"├ ", indent+"│ ")...)
		}
	}
	return rows
}

// QueueDetails prints each ClusterQueue with its quota, who holds that, and who is next.
type QueueDetails struct{ *Text }

// NewQueueDetails returns the printer for ClusterQueues that were asked for by name.
func NewQueueDetails(out io.Writer, terminal Terminal, options TextOptions) QueueDetails {
	return QueueDetails{NewText(out, terminal, options)}
}

// Print implements Printer.
func (q QueueDetails) Print(result *rules.Result) error {
	if err := q.Text.Print(result); err != nil || result.Quota == nil {
		return err
	}
	q.spaced = true
	q.quotaTable([]*rules.Result{result})
	q.workloads("HELD BY", "STATE", result.Quota.Holders, func(_ int, w rules.QueuedWorkload) string { return cmp.Or(string(w.Activity), "admitted") })
	q.workloads("NEXT", "PLACE", result.Quota.Next, func(i int, _ rules.QueuedWorkload) string { return strconv.Itoa(i + 1) })
	if result.Quota.Partial {
		q.blank()
		q.paragraph(2, span{}, q.faint, "Not all of its Workloads are in view, so more may hold quota or wait.")
	}
	return nil
}

func (q QueueDetails) workloads(title, lastTitle string, all []rules.QueuedWorkload, last func(int, rules.QueuedWorkload) string) {
	const few = 10
	listed := all
	if !q.options.All {
		listed = all[:min(len(all), few)]
	}
	var rows [][]string
	for i, w := range listed {
		owner, priority := "-", "?"
		if w.Owner != nil {
			owner = w.Owner.Kind + " " + w.Owner.Name
		}
		if w.Priority != nil {
			priority = strconv.FormatInt(*w.Priority, 10)
		}
		rows = append(rows, []string{w.Workload, owner, priority, strconv.FormatInt(w.GPUs, 10), last(i, w)})
	}
	if len(rows) > 0 {
		q.columns([]column{{title: title}, {title: "OWNER"}, {"PRIORITY", true}, {"GPUS", true}, {title: lastTitle}}, rows)
	}
	if len(listed) < len(all) {
		q.line(2, span{q.faint, fmt.Sprintf("and %d more; --all lists them", len(all)-len(listed))})
	}
}
