package node

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

var stockRule = rules.Rule{
	ID: "node/stock", Stage: rules.Place, Kinds: onNodes, Run: onStored(takeStock),
	Reads: []rules.Read{{Kind: kinds.Node, Fields: []string{rules.AnnotationField(fleet.OwnerAnnotation)}}},
	Doc:   "Counts a node's GPUs as in use, free, stranded or out of service, and names the workloads that hold them.",
	Also: []rules.Topic{{
		ID: strandedRule,
		Doc: "Nobody holds some of the node's GPUs, but other pods hold what a pod would need to use them. " +
			"That is 1 CPU and 1Gi of memory for each GPU, 100m and 256Mi for a MIG device or a share, and one pod slot.",
	}},
}

const strandedRule = "node/stranded"

func takeStock(s subject) (decisions []rules.Decision) {
	var stocks []*fleet.Stock
	misses := s.Cluster.Watch(func() {
		s.state.AllPods()
		stocks = fleet.Survey(s.state, s.node)
	})
	report := &rules.NodeReport{
		Pool: fleet.Pool(s.node.Node), GPUs: []rules.GPUStock{}, Partial: !s.state.AllPods() || (len(misses) > 0 && len(stocks) == 0),
		FreeCPU: s.free(corev1.ResourceCPU), FreeMemory: s.free(corev1.ResourceMemory),
	}
	s.Result.Node = report
	var free []string
	for _, stock := range stocks {
		report.GPUs = append(report.GPUs, s.describe(stock))
		free = append(free, fmt.Sprintf("%d of %s", stock.Free, words.Stock(stock.Total, stock.Sort)))
		if stock.Stranded > 0 {
			decisions = append(decisions, s.stranded(stock))
		}
	}
	decision := rules.Decision{Outcome: rules.Note, Headline: "has " + phrase.And(free) + " free"}
	switch {
	case report.Partial && len(stocks) > 0:
		decision.Outcome, decision.Headline, decision.Fix = rules.Unknown, "has at most "+phrase.And(free)+" free", s.HowToSupply()
		decision.Summary = "How many are in use is unknown: " + words.Missing(cluster.Ref{Kind: kinds.Pod}, s.Cluster) + "."
	case report.Partial && len(misses) > 0:
		decision.Headline = "has no GPU in view"
	case len(stocks) == 0:
		decision.Headline = "has no GPU"
	}
	decision.Summary = cmp.Or(decision.Summary, "It "+decision.Headline+".")
	return append(decisions, decision)
}

func (s subject) free(name corev1.ResourceName) string {
	return scheduler.Amount{Resource: name, Value: max(s.node.Free(name), 0)}.Quantity()
}

func (s subject) describe(stock *fleet.Stock) rules.GPUStock {
	described := rules.GPUStock{
		GPUSort: rules.GPUSort{Resource: stock.Resource, Product: stock.Product, Unit: string(stock.Unit)},
		Total:   stock.Total, Used: stock.Used, Free: stock.Free, Stranded: stock.Stranded, OutOfService: stock.Out,
	}
	for _, holder := range stock.Holders {
		workload := rules.SubjectAt(holder.Ref)
		if holder.Resident != nil {
			workload = rules.SubjectAt(demand.WorkloadOf(s.Cluster, holder.Resident))
		}
		i := slices.IndexFunc(described.Holders, func(known rules.GPUHolder) bool { return known.Workload == workload })
		if i < 0 {
			i, described.Holders = len(described.Holders), append(described.Holders, rules.GPUHolder{Workload: workload})
		}
		entry := &described.Holders[i]
		entry.Count += holder.Count
		if holder.Ref.Kind == kinds.Pod && !slices.Contains(entry.Pods, holder.Ref.Name) {
			entry.Pods = append(entry.Pods, holder.Ref.Name)
			slices.Sort(entry.Pods)
		}
	}
	slices.SortFunc(described.Holders, func(a, b rules.GPUHolder) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Workload.String(), b.Workload.String()))
	})
	return described
}

// stranded names the workload that holds the most of what is short.
func (s subject) stranded(stock *fleet.Stock) rules.Decision {
	held := map[string]int64{}
	for _, resident := range s.node.Residents {
		held[demand.WorkloadOf(s.Cluster, resident).String()] += resident.Requests.Of(stock.Short)
	}
	short := scheduler.Amount{Resource: stock.Short}.Noun()
	cause, fix := "it has too little "+short+" for them", "An administrator can use a larger machine."
	if names := slices.Sorted(maps.Keys(held)); len(names) > 0 {
		holder := slices.MaxFunc(names, func(a, b string) int { return cmp.Compare(held[a], held[b]) })
		cause, fix = holder+" holds its "+short, "Have the owners of "+holder+" move it to other nodes, or ask for less "+short+"."
	}
	fact := fmt.Sprintf("has %s stranded: %s", words.Stock(stock.Stranded, stock.Sort), cause)
	return rules.Decision{Rule: strandedRule, Outcome: rules.Warn, Headline: fact, Summary: "It " + fact + ".", Fix: fix}
}
