package explain

import (
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// cause is how the engine treats the decisions of one cause.
type cause struct {
	// rank decides the first line among blocks: the higher lies deeper.
	rank int
	// settles are the causes that no longer hold anything up beside this one. Their decisions become
	// notes, on the object and on all that derive from it.
	settles []rules.Cause
}

var (
	onlyReported = []rules.Cause{rules.Reported}
	lackOfNodes  = []rules.Cause{rules.Shortfall, rules.Busy, rules.NoNode}
)

// causes is the one place where causes are weighed against each other.
var causes = map[rules.Cause]cause{
	rules.Reported:      {rank: 1},
	rules.Shortfall:     {rank: 2},
	rules.Gated:         {rank: 3},
	rules.Busy:          {rank: 3, settles: onlyReported},
	rules.NoNode:        {rank: 3, settles: onlyReported},
	rules.NotStarted:    {rank: 3, settles: onlyReported},
	rules.NoCause:       {rank: 3},
	rules.OutOfService:  {rank: 3},
	rules.MissingObject: {rank: 4, settles: onlyReported},
	rules.Outdated:      {rank: 4, settles: onlyReported},
	rules.NoNodeComes:   {rank: 5},
	rules.NoQuota:       {rank: 6},
	rules.Queued:        {rank: 6},
	rules.Withheld:      {rank: 6, settles: onlyReported},
	rules.SharesDevice:  {settles: lackOfNodes},
	rules.Preempts:      {settles: lackOfNodes},
	rules.NodeComes:     {settles: append([]rules.Cause{rules.Reported, rules.NodeMayCome, rules.NoNodeComes}, lackOfNodes...)},
	rules.NodeMayCome:   {settles: append([]rules.Cause{rules.NoNodeComes}, lackOfNodes...)},
}

// settleCauses drops the decisions that another words better, and demotes those that another settles.
func settleCauses(result *rules.Result, settled ...rules.Cause) {
	var refined []rules.Cause
	for _, decision := range result.Decisions {
		settled = append(slices.Clip(settled), causes[decision.Cause].settles...)
		if decision.Refines {
			refined = append(refined, decision.Cause)
		}
	}
	result.Decisions = slices.DeleteFunc(result.Decisions, func(d rules.Decision) bool { return !d.Refines && slices.Contains(refined, d.Cause) })
	for i := range result.Decisions {
		decision := &result.Decisions[i]
		if slices.Contains(settled, decision.Cause) {
			decision.Outcome, decision.Leads = rules.Note, false
			decision.Headline, decision.Fix, decision.Edits = "", "", nil
		}
	}
	for _, derived := range result.Derived {
		settleCauses(derived, settled...)
	}
}
