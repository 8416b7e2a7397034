package render

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// pool is the accelerators of one sort on the nodes of one pool.
type pool struct {
	name string
	rules.GPUStock
	nodes int
	// largest is the most that one pod can get now.
	largest int64
}

// holding is what one workload holds of one sort.
type holding struct {
	workload rules.Subject
	sort     rules.GPUSort
}

// fleet sums up the reports of nodes.
type fleet struct {
	pools []*pool
	held  map[holding]int64
	// partial says that less may be free.
	partial bool
}

func (f *fleet) add(node *rules.NodeReport) {
	f.partial = f.partial || (node.Partial && len(node.GPUs) > 0)
	for _, stock := range node.GPUs {
		i := slices.IndexFunc(f.pools, func(p *pool) bool { return p.name == node.Pool && p.GPUSort == stock.GPUSort })
		if i < 0 {
			i, f.pools = len(f.pools), append(f.pools, &pool{name: node.Pool, GPUStock: rules.GPUStock{GPUSort: stock.GPUSort}})
		}
		f.pools[i].add(stock)
		for _, holder := range stock.Holders {
			f.held[holding{holder.Workload, stock.GPUSort}] += holder.Count
		}
	}
}

func (p *pool) add(stock rules.GPUStock) {
	p.nodes++
	p.Total += stock.Total
	p.Used += stock.Used
	p.Free += stock.Free
	p.Stranded += stock.Stranded
	p.OutOfService += stock.OutOfService
	p.largest = max(p.largest, stock.Free)
}

const wholeGPU = "GPU"

// unitNoun names several of a unit.
func unitNoun(unit string) string {
	return cmp.Or(map[string]string{wholeGPU: "GPUs", "MIG": "MIG devices", "share": "GPU shares", "DRA device": "DRA devices"}[unit], unit)
}

var productNoise = regexp.MustCompile(`(?i)^(nvidia|tesla)[- ]`)

// sortName is short, and tells apart what is not a whole GPU.
func sortName(sort rules.GPUSort) string {
	product := productNoise.ReplaceAllString(sort.Product, "")
	switch {
	case product == "" && sort.Unit == "share":
		return sort.Resource + " shares"
	case product == "":
		return sort.Resource
	case sort.Unit == wholeGPU:
		return product
	case sort.Unit == "MIG" && strings.Contains(product, "MIG"):
		return product
	}
	return product + " " + cmp.Or(map[string]string{"MIG": "MIG", "share": "shares", "DRA device": "by DRA"}[sort.Unit], sort.Unit)
}

// headline counts each unit by itself, whole GPUs first.
func (f *fleet) headline() string {
	sums := map[string]*pool{}
	var units []string
	for _, each := range f.pools {
		if sums[each.Unit] == nil {
			sums[each.Unit], units = &pool{}, append(units, each.Unit)
		}
		sum := sums[each.Unit]
		sum.Total, sum.Free, sum.largest = sum.Total+each.Total, sum.Free+each.Free, max(sum.largest, each.largest)
	}
	slices.Sort(units)
	if i := slices.Index(units, wholeGPU); i > 0 {
		units = slices.Insert(slices.Delete(units, i, i+1), 0, wholeGPU)
	}
	count := func(unit string) string {
		return fmt.Sprintf("%d of %d %s", sums[unit].Free, sums[unit].Total, unitNoun(unit))
	}
	first := sums[units[0]]
	text := count(units[0]) + phrase.Plural(first.Free, " is free", " are free")
	if f.partial {
		text = "At most " + text
	}
	if first.Free > 0 {
		text += fmt.Sprintf(", and a pod can get at most %d", first.largest)
	}
	var others []string
	for _, unit := range units[1:] {
		others = append(others, count(unit))
	}
	if len(others) > 0 {
		text += "; also free: " + phrase.And(others)
	}
	return text + "."
}

// The marks of a bar, which differ in shape and not only in colour.
const (
	usedMark     = "█"
	freeMark     = "░"
	strandedMark = "▒"
	outMark      = "x"
)

// bar gives each state that has any GPU at least one cell.
func (p *pool) bar(width int) string {
	counts := []int64{p.Used, p.Free, p.Stranded, p.OutOfService}
	cells, left := make([]int, len(counts)), width
	for i, count := range counts {
		if count > 0 {
			cells[i] = max(int(math.Round(float64(count)/float64(p.Total)*float64(width))), 1)
		}
		left -= cells[i]
	}
	cells[slices.Index(cells, slices.Max(cells))] += left
	var bar strings.Builder
	for i, mark := range []string{usedMark, freeMark, strandedMark, outMark} {
		bar.WriteString(strings.Repeat(mark, max(cells[i], 0)))
	}
	return bar.String()
}
