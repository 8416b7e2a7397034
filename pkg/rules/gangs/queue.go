package gangs

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	nvidiaGPU corev1.ResourceName = "nvidia.com/gpu"
	// deepestQueue ends a walk through queues that are each other's parents.
	deepestQueue = 16
)

// checkQueue returns why a queue never starts a gang with a need, or that it is not in view. It is nil if nothing is found.
func (s *gangScheduler) checkQueue(pass *rules.Pass, name string, need corev1.ResourceList) *rules.Decision {
	role := ""
	for depth := 0; name != "" && depth < deepestQueue; depth++ {
		ref := cluster.Ref{Kind: s.queueKind, Name: name}
		queue, presence := pass.Cluster.Get(ref)
		// Volcano makes these two itself.
		if presence != cluster.Found && s == volcano && (name == "default" || name == "root") {
			return nil
		}
		switch {
		case presence == cluster.Unknown || (presence == cluster.Absent && !s.queuesShown(pass)):
			unseen := pass.NotInView("", "Whether "+s.title+" takes its pods", ref)
			unseen.Rule = queueRule
			return &unseen
		case presence == cluster.Absent:
			return withheld(fmt.Sprintf("%s%s %s", ref, role, pass.Cluster.Missing(ref)), s.title+" skips the jobs of such a queue.",
				"Name a queue that exists, or have an administrator create this one.")
		}
		if fault := s.faultOf(pass, queue, depth == 0, need); fault != nil {
			return fault
		}
		name, role = fieldpath.String(queue.Object, s.parentField), ", the parent of "+name+","
	}
	return nil
}

// queuesShown is false for a List that somebody wrote without a thought of queues.
func (s *gangScheduler) queuesShown(pass *rules.Pass) bool {
	return pass.Cluster.Live() || pass.Cluster.Serves(s.queueKind.Group) == cluster.Found
}

func withheld(cause, more, fix string) *rules.Decision {
	return &rules.Decision{Rule: queueRule, Outcome: rules.Block, Cause: rules.Withheld, Gist: cause, Summary: phrase.Capital(cause) + ". " + more, Fix: fix}
}

func (s *gangScheduler) faultOf(pass *rules.Pass, queue *unstructured.Unstructured, own bool, need corev1.ResourceList) *rules.Decision {
	ref := cluster.RefOf(queue)
	if state := fieldpath.String(queue.Object, "status.state"); state == "Closed" || state == "Closing" {
		return withheld(fmt.Sprintf("%s is %s", ref, state), "Such a queue starts no job.",
			"Name another queue, or have an administrator open this one: vcctl queue operate -a open -n "+ref.Name+".")
	}
	if leaves := s.leavesBelow(pass, ref.Name); own && len(leaves) > 0 {
		return withheld(ref.String()+" is no leaf", s.title+" schedules only from queues without children.", "Name a leaf queue below it: "+phrase.Or(leaves[:min(len(leaves), 4)])+".")
	}
	limits, word := s.limitsOf(queue)
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if needed, limit := need[name], limits[name]; needed.Cmp(limit) > 0 {
			amount := func(quantity resource.Quantity) scheduler.Amount {
				return scheduler.Amount{Resource: name, Value: scheduler.AmountsOf(corev1.ResourceList{name: quantity}).Of(name)}
			}
			return withheld(fmt.Sprintf("%s has a %s of %s, and it needs %s", ref, word, amount(limit), amount(needed).Quantity()), "That much has to be granted at once, so waiting does not help.",
				fmt.Sprintf("Ask for less, name a larger queue, or have an administrator raise the %s.", word))
		}
	}
	return nil
}

// leavesBelow returns the queues without children that descend from one.
func (s *gangScheduler) leavesBelow(pass *rules.Pass, top string) (leaves []string) {
	children := rules.Memo(pass, childrenKey(s.name), func() map[string][]string {
		children := map[string][]string{}
		for _, queue := range pass.Cluster.All(cluster.Query{Kind: s.queueKind}) {
			parent := fieldpath.String(queue.Object, s.parentField)
			children[parent] = append(children[parent], queue.GetName())
		}
		return children
	})
	for next := slices.Clone(children[top]); len(next) > 0; next = next[1:] {
		if name := next[0]; children[name] == nil {
			leaves = append(leaves, name)
		} else if name != top {
			next = append(next, children[name]...)
		}
	}
	return leaves
}

type childrenKey string

// limitsOf returns what a queue never exceeds, and the scheduler's word for that.
func (s *gangScheduler) limitsOf(queue *unstructured.Unstructured) (corev1.ResourceList, string) {
	if s == volcano {
		limits := quantities(fieldpath.Map(queue.Object, "spec.capability"))
		// A zero of these two counts as unset.
		maps.DeleteFunc(limits, func(name corev1.ResourceName, limit resource.Quantity) bool {
			return limit.IsZero() && !scheduler.IsExtended(name)
		})
		return limits, "capability"
	}
	// A negative limit is none, and releases differ in what a zero means.
	limits := quantities(map[string]any{string(nvidiaGPU): fieldpath.Get(queue.Object, "spec.resources.gpu.limit")})
	maps.DeleteFunc(limits, func(_ corev1.ResourceName, limit resource.Quantity) bool { return limit.Sign() <= 0 })
	return limits, "limit"
}

// quantities leaves out what is no quantity, and what is too large to compare.
func quantities(amounts map[string]any) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range amounts {
		if quantity, ok := workloads.Quantity(amount); ok {
			list[corev1.ResourceName(name)] = quantity
		}
	}
	return list
}
