package render

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// column is a table's heading. Numbers stand to the right.
type column struct {
	title  string
	number bool
}

// columns writes a table: aligned on a terminal, and separated by tabs in a pipe.
func (p *page) columns(heading []column, rows [][]string) {
	titles, widths := make([]string, len(heading)), make([]int, len(heading))
	for i, each := range heading {
		titles[i] = each.title
	}
	rows = append([][]string{titles}, rows...)
	for _, row := range rows {
		for i := range row {
			row[i] = Clean(row[i])
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	p.blank()
	look := p.faint
	for _, row := range rows {
		if p.width == 0 {
			fmt.Fprintln(p.out, disarm(strings.Join(row, "\t")))
			continue
		}
		for i, cell := range row {
			row[i] = pad(cell, widths[i])
			if heading[i].number {
				row[i] = strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)) + cell
			}
		}
		p.line(2, span{look, strings.Join(row, "  ")})
		look = p.plain
	}
}

// tableWidth is the number of columns that a table takes on a terminal.
func tableWidth(heading []column, rows [][]string) (total int) {
	for i, each := range heading {
		widest := len(each.title)
		for _, row := range rows {
			widest = max(widest, ansi.StringWidth(Clean(row[i])))
		}
		total += 2 + widest
	}
	return total
}
