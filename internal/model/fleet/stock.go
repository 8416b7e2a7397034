package fleet

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Stock is a node's accelerators of one sort. Used, Free, Stranded and Out add up to Total.
type Stock struct {
	Sort
	Total, Used, Free int64
	// Stranded are held by nobody, but the node has too little of Short left for a pod that would use them.
	Stranded int64
	Short    corev1.ResourceName
	// Out are out of service: unhealthy, tainted, or on a node that takes no pods.
	Out     int64
	Holders []Holder
}

// Holder is a pod, or a device claim without a single user, and how many of a stock it holds.
type Holder struct {
	Ref cluster.Ref
	// Resident is nil for a claim.
	Resident *scheduler.Resident
	Count    int64
}

// leastFor returns the least that a pod needs beside each accelerator for it to be of use.
func leastFor(unit Unit) scheduler.Amounts {
	const oneCPU, gibibyte = 1000, 1 << 30
	if unit == Share || unit == MIG {
		return scheduler.Amounts{{Resource: corev1.ResourceCPU, Value: oneCPU / 10}, {Resource: corev1.ResourceMemory, Value: gibibyte / 4}}
	}
	return scheduler.Amounts{{Resource: corev1.ResourceCPU, Value: oneCPU}, {Resource: corev1.ResourceMemory, Value: gibibyte}}
}

// Survey takes stock of one node. The state has to have read its pods.
func Survey(state *scheduler.State, node *scheduler.Node) []*Stock {
	stocks := pluginStocks(node)
	stocks = append(stocks, deviceStocks(state, node, len(stocks) > 0)...)
	// GPU Feature Discovery counts the GPUs of a node that offers none.
	if count, _ := strconv.ParseInt(node.Labels["nvidia.com/gpu.count"], 10, 32); len(stocks) == 0 && count > 0 && SeemsToHaveGPUs(node.Node) {
		stocks = append(stocks, &Stock{Sort: sortOf(node.Node, nvidiaGPU), Total: count, Out: count})
	}
	troubles := Troubles(node.Node)
	for _, stock := range stocks {
		switch {
		case len(troubles) > 0 && troubles[0].Down():
			stock.Used, stock.Free, stock.Out = 0, 0, stock.Total
			stock.Holders = nil
		case len(troubles) > 0:
			stock.Free, stock.Out = 0, stock.Out+stock.Free
		default:
			stock.strand(node)
		}
	}
	return stocks
}

func (s *Stock) strand(node *scheduler.Node) {
	usable := s.Free
	for _, least := range leastFor(s.Unit) {
		room := max(node.Free(least.Resource), 0) / least.Value
		if room < usable && node.Allocatable.Of(least.Resource) > 0 {
			usable, s.Short = room, least.Resource
		}
	}
	if usable > 0 && node.Free(corev1.ResourcePods) <= 0 && node.Allocatable.Of(corev1.ResourcePods) > 0 {
		usable, s.Short = 0, corev1.ResourcePods
	}
	s.Free, s.Stranded = usable, s.Free-usable
}

func pluginStocks(node *scheduler.Node) (stocks []*Stock) {
	for _, total := range pluginTotals(node) {
		stock := &Stock{Sort: sortOf(node.Node, total.Resource), Total: total.Value, Free: max(node.Free(total.Resource), 0)}
		for _, resident := range node.Residents {
			if count := resident.Requests.Of(total.Resource); count > 0 {
				stock.Holders = append(stock.Holders, Holder{resident.Ref(), resident, count})
				stock.Used += count
			}
		}
		// A pod keeps a GPU that fails under it.
		stock.Used = min(stock.Used, node.Allocatable.Of(total.Resource))
		stock.Out = stock.Total - stock.Used - stock.Free
		stocks = append(stocks, stock)
	}
	return stocks
}

// deviceStocks counts the DRA devices. Devices that are cut from the same counters overlap,
// so of those it counts what is held, and a whole GPU of which nothing is.
func deviceStocks(state *scheduler.State, node *scheduler.Node, pluginToo bool) (stocks []*Stock) {
	devices := state.DevicesOn(node)
	cut := sets.New[string]()
	for _, device := range devices {
		if len(state.Holdings(device)) > 0 {
			cut.Insert(counterSets(device)...)
		}
	}
	for _, device := range devices {
		sort, counts := sortOfDevice(device)
		holdings, counters := state.Holdings(device), counterSets(device)
		overlaps := len(counters) > 0 && (sort.Unit == MIG || cut.HasAny(counters...))
		if !counts || !device.Local() || (overlaps && len(holdings) == 0) {
			continue
		}
		if pluginToo && sort.Unit == Whole {
			sort.Unit = Claimable
		}
		i := slices.IndexFunc(stocks, func(stock *Stock) bool { return stock.Sort == sort })
		if i < 0 {
			i, stocks = len(stocks), append(stocks, &Stock{Sort: sort})
		}
		stocks[i].count(state, node, device)
	}
	return stocks
}

func counterSets(device *scheduler.Device) (names []string) {
	for _, consumed := range device.ConsumesCounters {
		names = append(names, device.Driver()+"/"+consumed.CounterSet)
	}
	return names
}

func (s *Stock) count(state *scheduler.State, node *scheduler.Node, device *scheduler.Device) {
	s.Total++
	holdings := state.Holdings(device)
	switch {
	case len(holdings) > 0:
		s.Used++
	case slices.ContainsFunc(device.Taints, func(taint resourcev1.DeviceTaint) bool { return taint.Effect != resourcev1.DeviceTaintEffectNone }):
		s.Out++
	default:
		s.Free++
	}
	for _, holding := range holdings {
		holder := Holder{Ref: holding.Claim, Count: 1}
		if holding.Pod.Name != "" {
			holder.Ref, holder.Resident = holding.Pod, state.Resident(node.Name, holding.Pod.Namespace, holding.Pod.Name)
		}
		s.Holders = append(s.Holders, holder)
	}
}
