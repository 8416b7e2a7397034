package autoscaler

import (
	"fmt"
	"math"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/clusterapi/internal/nodegroup"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// headroom is an upper bound of how many such pods the group's further nodes hold.
func (g *group) headroom(needs scheduler.Amounts) int64 {
	allocatable := g.template.Node.Status.Allocatable
	offers, perNode := scheduler.AmountsOf(allocatable), allocatable.Pods().Value()
	for _, need := range needs {
		perNode = min(perNode, offers.Of(need.Resource)/need.Value)
	}
	return min(perNode, math.MaxInt32) * min(g.bounds.Max-g.Replicas, math.MaxInt32)
}

// warnOfShortfall turns the promise of a node into a warning if the groups stop growing before a new workload's pods all have one.
func warnOfShortfall(pass *rules.Pass, decision *rules.Decision, answers []answer) {
	if pass.Result.Count == nil || pass.Root().Operation != rules.Create {
		return
	}
	count, room, needs := *pass.Result.Count, int64(0), scheduler.AmountsOf(scheduler.Requests(pass.Candidate().Pod))
	for _, each := range answers {
		switch each.rank {
		case unsure:
			return
		case grows:
			if room += each.group.headroom(needs); room >= count {
				return
			}
		}
	}
	cause := fmt.Sprintf("the autoscaler can add nodes for at most %d of %s", room, phrase.Count(count, "pod"))
	decision.Outcome, decision.Headline = rules.Warn, words.Pending(pass)+", and "+cause
	decision.Summary = fmt.Sprintf("Not all pods get a new node: %s before it reaches max-size.", cause)
	decision.Fix = fmt.Sprintf("Raise the annotation %s on %s, or run fewer pods.", nodegroup.MaxKey, answers[0].group.Home())
}

// growForTheRest is for a workload of which only some pods fit today. While a group may grow, that blocks nothing for certain.
func growForTheRest(root *rules.Pass) []rules.Decision {
	if !slices.ContainsFunc(root.Result.Decisions, lacksNode) || root.Schedule.Plan.Waiting == nil {
		return nil
	}
	plan := root.Schedule.Plan
	pod := root.Schedule.Pods[plan.Waiting[0].Group]
	answers := autoscalerOf(pod).judge(pod)
	if len(answers) == 0 || (answers[0].rank != grows && answers[0].rank != unsure) {
		return nil
	}
	best := answers[0]
	return []rules.Decision{{
		Outcome: rules.Warn, Cause: rules.NodeMayCome, Field: "spec", Fix: "Check that " + best.group.GetName() + " can grow far enough.",
		Headline: fmt.Sprintf("gets nodes for only %d of %d pods, unless the autoscaler adds nodes", plan.Placed, plan.Wanted),
		Summary:  "The autoscaler may add nodes for the other pods: " + best.group.GetName() + " " + best.reason + ".",
	}}
}
