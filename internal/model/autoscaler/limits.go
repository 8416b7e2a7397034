package autoscaler

import (
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Limit is a flag that bounds the whole cluster.
type Limit struct {
	// Flag is empty for no limit.
	Flag string
	// Most, Used and Each are in the flag's unit. Each is what one new node takes.
	Most, Used, Each float64
	// takes measures a node.
	takes func(*corev1.Node) float64
}

func (s Settings) limits() (limits []Limit) {
	const gibibyte = 1 << 30
	if most := s.number(MaxNodesFlag, 0); most > 0 {
		limits = append(limits, Limit{Flag: MaxNodesFlag, Most: most, takes: func(*corev1.Node) float64 { return 1 }})
	}
	add := func(flag, written string, takes func(*corev1.Node) float64) {
		most, err := strconv.ParseFloat(written[strings.LastIndex(written, ":")+1:], 64)
		if err == nil {
			limits = append(limits, Limit{Flag: flag, Most: most, takes: takes})
		}
	}
	add(CoresFlag, s.last(CoresFlag), func(node *corev1.Node) float64 { return sizeOf(node, corev1.ResourceCPU) })
	add(MemoryFlag, s.last(MemoryFlag), func(node *corev1.Node) float64 { return sizeOf(node, corev1.ResourceMemory) / gibibyte })
	for _, written := range s.values(GPUsFlag) {
		model, _, _ := strings.Cut(written, ":")
		add(GPUsFlag, written, func(node *corev1.Node) float64 {
			if node.Labels[AcceleratorLabel] != model {
				return 0
			}
			return sizeOf(node, GPU)
		})
	}
	return limits
}

// sizeOf goes by capacity. A node that was written by hand may state only what is allocatable.
func sizeOf(node *corev1.Node, name corev1.ResourceName) float64 {
	amount, stated := node.Status.Capacity[name]
	if !stated {
		amount = node.Status.Allocatable[name]
	}
	return float64(amount.Value())
}

// room returns how many more nodes like one the limits allow, and the limit that allows the fewest.
// Every node of the state counts, be it real or on its way.
func (c *Cluster) room(like *corev1.Node) (nodes int64, tightest Limit) {
	nodes = math.MaxInt32
	for _, limit := range c.limits() {
		limit.Each = limit.takes(like)
		if limit.Each == 0 {
			continue
		}
		for _, node := range c.state.Nodes {
			limit.Used += limit.takes(node.Node)
		}
		if allowed := max((limit.Most-limit.Used)/limit.Each, 0); allowed < float64(nodes) {
			nodes, tightest = int64(allowed), limit
		}
	}
	return nodes, tightest
}
