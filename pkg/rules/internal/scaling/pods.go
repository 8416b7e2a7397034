// Package scaling is what the rules about autoscalers share: which pods of a subject lack a node,
// where an autoscaler shows, and what its answer means for the subject.
package scaling

import (
	"fmt"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// Pods are those of one subject that lack a node, even after preemption.
type Pods struct {
	// Pass is that of the subject.
	*rules.Pass
	Waiting []scheduler.Waiting
	// Finding is the worst that says why they have no node, or nil. Field is where it points in the subject.
	Finding *rules.Decision
	Field   string
	// NoNodes says that no node is in view, so that all pods count as waiting.
	NoNodes bool

	passes []*rules.Pass
	groups []scheduler.Group
	// surges says that the pod is the first of a rollout, and so lacks a node beside the old pods.
	surges   bool
	byGroups bool
}

// MayLack is a cheap test of whether a pass is of a subject with such pods.
func MayLack(pass *rules.Pass) bool {
	schedule := pass.Schedule
	if pass.Parent != nil || len(schedule.All) == 0 {
		return false
	}
	return schedule.Plan == nil || schedule.Plan.Waiting != nil || len(schedule.Replaced) > 0
}

// Lacking returns nil unless there are such pods.
func Lacking(root *rules.Pass) *Pods {
	type key struct{}
	return rules.Once(root, key{}, func() *Pods {
		p := &Pods{Pass: root, NoNodes: root.Schedule.Plan == nil, passes: root.Schedule.Pods, groups: root.Schedule.Groups}
		if p.groups == nil {
			p.group()
		}
		p.Waiting = slices.DeleteFunc(p.withoutNode(), func(each scheduler.Waiting) bool { return !p.counts(each) })
		// A stored workload's own pods say more than one that it might make.
		if slices.ContainsFunc(p.Waiting, isStored) {
			p.Waiting = slices.DeleteFunc(p.Waiting, func(each scheduler.Waiting) bool { return !isStored(each) })
		}
		if len(p.Waiting) == 0 {
			return nil
		}
		p.note(root)
		for _, each := range p.Waiting {
			p.note(p.passes[each.Group])
		}
		return p
	})
}

// group does what the schedule leaves out when no node is in view.
func (p *Pods) group() {
	for _, pod := range p.Schedule.All {
		if group, looks := demand.GroupOf(pod); looks && pod.Decoded {
			p.passes, p.groups = append(p.passes, pod), append(p.groups, group)
		}
	}
}

func isStored(each scheduler.Waiting) bool { return each.Pod.Stored }

func (p *Pods) withoutNode() (waiting []scheduler.Waiting) {
	if plan := p.Schedule.Plan; plan != nil && plan.Waiting != nil {
		return slices.Clone(plan.Left())
	}
	for i, group := range p.groups {
		count := group.Count - group.Running - group.Barred
		switch {
		case p.NoNodes && count > 0 && len(p.Scheduler().Nodes) == 0:
			waiting = append(waiting, scheduler.Waiting{Group: i, Pod: group.Pod, Count: count})
		case !p.NoNodes && slices.ContainsFunc(p.passes[i].Result.Decisions, lacksNode):
			waiting, p.surges = append(waiting, scheduler.Waiting{Group: i, Pod: group.Pod, Count: 1}), true
		}
	}
	return waiting
}

func lacksNode(d rules.Decision) bool { return d.Outcome.IsFinding() && d.Cause.LacksNode() }

// counts reports whether an autoscaler looks at a pod, now or once it is created.
func (p *Pods) counts(each scheduler.Waiting) bool {
	pass, pod := p.passes[each.Group], each.Pod
	owner, _ := cluster.OwnerOf(pod)
	unusable := func(d rules.Decision) bool {
		return d.Outcome == rules.Block && (d.Cause == rules.MissingObject || d.Cause == rules.Outdated)
	}
	switch {
	case p.groups[each.Group].EveryNode || owner.Kind == kinds.DaemonSet || pod.Spec.NodeName != "":
		return false
	case slices.ContainsFunc(pass.Result.Decisions, unusable):
		return false
	case pod.Stored:
		return autoscaler.Counts(pod.Pod)
	}
	return !demand.Of(pass).Idle
}

func (p *Pods) note(pass *rules.Pass) {
	for i := range pass.Result.Decisions {
		decision := &pass.Result.Decisions[i]
		if lacksNode(*decision) && (p.Finding == nil || decision.Outcome.Severity() > p.Finding.Outcome.Severity()) {
			p.Finding = new(*decision)
			p.Field, _ = pass.RootField(decision.Field)
		}
	}
}

// Look runs a function in the state in which the subject's other pods have their nodes.
func (p *Pods) Look(look func()) {
	state := p.Scheduler()
	p.Schedule.AsPlanned(state, func() {
		if p.surges {
			for _, old := range p.Schedule.Replaced {
				state.Restore(old)
			}
		} else if !p.NoNodes {
			p.Schedule.Plan.EnactWithEviction()
		}
		look()
	})
}

// First returns the pass of the first of the pods.
func (p *Pods) First() *rules.Pass { return p.passes[p.Waiting[0].Group] }

// Stored reports whether the pods exist, and so may have events.
func (p *Pods) Stored() bool { return isStored(p.Waiting[0]) }

// Count is the number of the pods.
func (p *Pods) Count() (count int64) {
	for _, each := range p.Waiting {
		count += each.Count
	}
	return count
}

// Them gives "the pod" or "the pods".
func (p *Pods) Them() string { return phrase.Plural(p.Count(), "the pod", "the pods") }

// held reports whether something keeps the pods from the scheduler for now.
func (p *Pods) held() bool {
	for at := p.First(); at != nil && !p.Stored(); at = at.Parent {
		queue := at.Result.Queue
		gated := queue == nil && fieldpath.List(at.Result.Before, "spec.schedulingGates") != nil
		if gated || demand.SuspendedByAuthor(at) || (queue != nil && queue.State == rules.Waits) {
			return true
		}
	}
	return false
}

// opening is how a first line says that the pods have no node.
func (p *Pods) opening() string {
	verb := "will have"
	if p.Operation == rules.Stored {
		verb = "has"
	}
	switch count, wanted := p.Count(), p.Schedule.Wanted; {
	case p.Kind == kinds.Pod:
		return words.Pending(p.Pass)
	case count < wanted:
		return fmt.Sprintf("%s %d of %d pods Pending", verb, count, wanted)
	}
	return fmt.Sprintf("%s %s Pending", verb, phrase.Count(p.Count(), "pod"))
}

// Stuck reports whether the subject cannot run if only some of the pods get a node: it lacks all pods of
// one sort, or a gang is not whole. Served counts them, for each entry of Waiting.
func (p *Pods) Stuck(served []int64) bool {
	left := map[int]int64{}
	for i, each := range p.Waiting {
		left[each.Group] += each.Count - served[i]
	}
	for i, lacking := range left {
		group := p.groups[i]
		each := max(group.Count/max(group.Replicas, 1), 1)
		if lacking > 0 && !p.Stored() && group.Count-group.Barred-lacking < max(min(group.Minimum, each), 1) {
			return true
		}
	}
	return false
}
