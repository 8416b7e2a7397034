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
	t.line("work", "against", "measure", "ours", "theirs", "ratio", "at most", "met")
	t.line("---", "---", "---", "--:", "--:", "--:", "--:", "---")
}

func (t *table) verdict(met bool) string {
	if met {
		return "yes"
	}
	t.short++
	return "NO"
}

// row is one piece of work beside its peer.
type row struct {
	*table
	work, against string
}

func (r row) time(measure string, ours, theirs time.Duration, most float64) {
	seconds := func(d time.Duration) string { return fmt.Sprintf("%.3g s", d.Seconds()) }
	ratio := ours.Seconds() / theirs.Seconds()
	r.line(r.work, r.against, measure, seconds(ours), seconds(theirs), fmt.Sprintf("%.2f×", ratio), fmt.Sprintf("%g×", most), r.verdict(ratio <= most))
}

// amount continues the row with a measure that has a limit of its own.
func (r row) amount(measure string, ours, theirs, most int64) {
	r.line("", "", measure, fmt.Sprint(ours), fmt.Sprint(theirs), "", fmt.Sprint(most), r.verdict(ours <= most))
}
