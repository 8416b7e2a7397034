package placement

import (
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

const mostTaintSteps = 3

// funnel takes what others added last, so that it shows what the author's own constraints leave.
func (s *subject) funnel(found *scheduler.Evaluation) (steps []rules.FunnelStep) {
	remaining, left, taints := slices.Clone(found.Rejected), len(s.state.Nodes), 0
	for _, added := range []bool{false, true} {
		for _, constraint := range found.Constraints {
			fails := func(r *scheduler.Rejection) bool { return r.Fails(constraint) }
			if !slices.ContainsFunc(remaining, fails) {
				continue
			}
			from := s.originOf(constraint)
			if (from.addition != nil) != added {
				continue
			}
			for _, rejection := range remaining {
				if fails(rejection) {
					left -= len(rejection.Nodes)
				}
			}
			remaining = slices.DeleteFunc(remaining, fails)
			step := rules.FunnelStep{Constraint: words.Wants(constraint), SetBy: from.by, Left: left}
			// Taints follow each other, and a large cluster has many.
			if scheduler.Is[*scheduler.Taint](constraint) {
				taints++
				if taints > mostTaintSteps {
					steps = steps[:len(steps)-1]
					step.Constraint = fmt.Sprintf("none of %d more taints", taints-mostTaintSteps+1)
				}
			}
			steps = append(steps, step)
		}
	}
	return steps
}

type rejectedKey struct{ found *scheduler.Evaluation }

func (s *subject) rejectedNodes(found *scheduler.Evaluation) []rules.RejectedNodes {
	return rules.Memo(s, rejectedKey{found}, func() (all []rules.RejectedNodes) {
		for _, rejection := range slices.Concat(found.Where(isSelected), found.Where(func(r *scheduler.Rejection) bool { return !isSelected(r) })) {
			entry := rules.RejectedNodes{Nodes: scheduler.Names(rejection.Nodes), Named: words.Nodes(rejection.Nodes)}
			for _, failure := range rejection.Failures {
				entry.Reasons = append(entry.Reasons, words.Reason(failure, s.Cluster))
			}
			all = append(all, entry)
		}
		return all
	})
}

// isSelected reports whether nodes pass all by which the pod chooses among them.
func isSelected(r *scheduler.Rejection) bool {
	return !slices.ContainsFunc(r.Failures, func(failure scheduler.Failure) bool { return scheduler.Steers(failure.Constraint) })
}
