package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// showsCapacity leaves out a count that says no more than the first line does.
func showsCapacity(result *rules.Result) bool {
	capacity := result.Capacity
	if capacity == nil || capacity.Fit == nil || capacity.Wanted < 2 {
		return false
	}
	return result.Operation != rules.Stored || *capacity.Fit < capacity.Wanted
}

// capacity draws how many of a workload's pods get a node. The part that depends on the scheduler's choice is shaded.
func (p *page) capacity(capacity *rules.Capacity) {
	least, most := *capacity.Fit, *cmp.Or(capacity.FitAtMost, capacity.Fit)
	// Only all pods fill the bar, and any pod at all gets a sliver.
	cells := func(pods int64) int {
		if pods == 0 || pods == capacity.Wanted {
			return int(pods / capacity.Wanted * barWidth)
		}
		return min(max(int(float64(pods)/float64(capacity.Wanted)*barWidth), 1), barWidth-1)
	}
	bar := strings.Repeat("█", cells(least)) + strings.Repeat("▒", cells(most)-cells(least)) + strings.Repeat("░", barWidth-cells(most))
	count := fmt.Sprintf("%d %s a node", least, phrase.Plural(least, "gets", "get"))
	if most > least {
		count = fmt.Sprintf("%d to %d get a node", least, most)
	}
	if capacity.Holding != "" {
		count += "; its pods hold " + capacity.Holding
	}
	p.blank()
	p.line(2, span{p.plain, fmt.Sprintf("%d wanted  ", capacity.Wanted)}, span{p.accent, bar}, span{p.plain, "  " + count})
}
