// Package autoscaling tells whether a node will come where the machines are not in view: from Karpenter,
// or from a cloud's cluster autoscaler. It says nothing where there is no sign of either.
package autoscaling

import (
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
)

// System returns the rules. They run after those that see an autoscaler's groups.
func System() rules.System { return rules.System{Rules: []rules.Rule{cloudRule, karpenterRule}} }

// onLackingPods asks an autoscaler about a subject's pods if there is a sign of it, or if the pods may have its events.
// A read that fails is no sign, and the answer names what it lacks itself.
func onLackingPods(sign func(*rules.Pass) bool, ask func(*scaling.Pods) *scaling.Answer) func(*rules.Pass) []rules.Decision {
	return func(root *rules.Pass) []rules.Decision {
		if !scaling.MayLack(root) {
			return nil
		}
		return cluster.Optional(root.Cluster, func() []rules.Decision {
			if root.Operation != rules.Stored && !sign(root) {
				return nil
			}
			pods := scaling.Lacking(root)
			if pods == nil {
				return nil
			}
			return pods.Decide(ask)
		})
	}
}

// hopeless reports whether some of the pods ask for what no new node has, whatever it is like.
func hopeless(pods *scaling.Pods) (found bool) {
	pods.Look(func() {
		found = slices.ContainsFunc(pods.Waiting, func(each scheduler.Waiting) bool {
			return autoscaler.BeyondNewNodes(pods.Scheduler().Evaluate(each.Pod)) != nil
		})
	})
	return found
}

// misspelt is the name that the pods have wrong, or "".
func misspelt(pods *scaling.Pods) string {
	if pods.Finding == nil {
		return ""
	}
	return pods.Finding.Misspelt
}

func comes(cause string) *scaling.Answer {
	return &scaling.Answer{Prospect: scaling.Comes, Cause: cause, ScaleUp: rules.ScaleUp{State: rules.Grows}}
}

func mayCome(cause, fix string) *scaling.Answer {
	return &scaling.Answer{Prospect: scaling.MayCome, Cause: cause, Fix: fix, ScaleUp: rules.ScaleUp{State: rules.MayGrow}}
}

func refused(cause, fix string) *scaling.Answer {
	return &scaling.Answer{Prospect: scaling.Refused, Cause: cause, Fix: fix, ScaleUp: rules.ScaleUp{State: rules.NoGrowth}}
}

const mostShown = 6
