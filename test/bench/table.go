//go:build unix

package main

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// table is printed as Markdown, a line as soon as it is measured.
type table struct {
	out   io.Writer
	short int
}

func (t *table) line(cells ...string) { fmt.Fprintf(t.out, "| %s |\n", strings.Join(cells, " | ")) }

func (t *table) header() {
	t.line("work", "baseline", "measure", "work takes", "baseline takes", "ratio", "at most", "met")
	t.line("---", "---", "---", "--:", "--:", "--:", "--:", "---")
}

func (t *table) verdict(met bool) string {
	if met {
		return "yes"
	}
	t.short++
	return "NO"
}

// row is one piece of work beside its baseline, which is another tool or a smaller piece of our own work.
type row struct {
	*table
	work, baseline string
}

// newRow continues the work of the row before it if work is empty.
func (t *table) newRow(work, baseline string) *row { return &row{t, work, baseline} }

// add names the work and the baseline only on the row's first line.
func (r *row) add(cells ...string) {
	r.line(append([]string{r.work, r.baseline}, cells...)...)
	r.work, r.baseline = "", ""
}

const noLimit = 0

func (r *row) ratio(measure, format string, work, baseline, most float64) {
	ratio := work / baseline
	limit, met := "", ""
	if most != noLimit {
		limit, met = fmt.Sprintf("%g×", most), r.verdict(ratio <= most)
	}
	r.add(measure, fmt.Sprintf(format, work), fmt.Sprintf(format, baseline), fmt.Sprintf("%.2f×", ratio), limit, met)
}

func (r *row) time(measure string, work, baseline time.Duration, most float64) {
	r.ratio(measure, "%.3g s", work.Seconds(), baseline.Seconds(), most)
}

// amount is for a measure that has a limit of its own. A baseline of zero is left out.
func (r *row) amount(measure string, work, baseline, most int64) {
	other := ""
	if baseline > 0 {
		other = fmt.Sprint(baseline)
	}
	r.add(measure, fmt.Sprint(work), other, "", fmt.Sprint(most), r.verdict(work <= most))
}
