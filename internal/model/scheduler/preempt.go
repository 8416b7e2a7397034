package scheduler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// sampledFrom is the number of nodes above which the scheduler tries only a sample.
const sampledFrom = 100

// Eviction is what waiting pods do by preemption.
type Eviction struct {
	// Placed is the number of pods that get a node by it.
	Placed int64
	// Steps are in the order in which they are taken.
	Steps []*Preemption
	// Open says that other victims are as likely, since nodes or pods tie, or since the scheduler samples the nodes.
	Open bool
	// Left are the pods that get no node even so.
	Left []Waiting
}

// Preemption is the pods that have to leave one node for one pod.
type Preemption struct {
	Group   int
	Node    *Node
	Victims []*Resident
	// Broken is the number of victims that break a PodDisruptionBudget.
	Broken int
	// tied says that a victim and a pod that stays are equally important.
	tied bool
}

// Victims returns all that are evicted.
func (e *Eviction) Victims() (victims []*Resident) {
	for _, step := range e.Steps {
		victims = append(victims, step.Victims...)
	}
	return victims
}

// MayPreempt reports whether a pod's class lets it evict others, and whether any pod has a lower priority.
func (s *State) MayPreempt(pod *Pod) bool {
	s.AllPods()
	never := ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever
	return !never && pod.Spec.NodeName == "" && scheduling.PodPriority(pod.Pod) > s.residents.lowestPriority
}

// Left returns the pods that get no node, not even by preemption.
func (p *Plan) Left() []Waiting {
	if p.Eviction != nil {
		return p.Eviction.Left
	}
	return p.Waiting
}

// EnactWithEviction is Enact, after which the waiting pods preempt.
func (p *Plan) EnactWithEviction() {
	p.Enact()
	if p.Eviction != nil {
		p.work.evict(p.Waiting)
	}
}

// evict lets each waiting pod preempt in turn, and leaves the state changed.
func (s *State) evict(waiting []Waiting) *Eviction {
	eviction := &Eviction{}
	for _, each := range waiting {
		before := eviction.Placed
		if s.MayPreempt(each.Pod) {
			s.evictFor(each, eviction)
		}
		each.Count -= eviction.Placed - before
		if each.Count > 0 {
			eviction.Left = append(eviction.Left, each)
		}
	}
	if len(eviction.Steps) == 0 {
		return nil
	}
	return eviction
}

func (s *State) evictFor(waiting Waiting, eviction *Eviction) {
	found := s.Evaluate(waiting.Pod)
	found.Follow()
	// Earlier victims may have left room.
	placed := newSupply(found.Fitting, found.Check, false).fill(found.Check, waiting.Count)
	var candidates []*Preemption
	for _, node := range NodesOf(found.Where((*Rejection).OnlyBusy)) {
		if candidate := found.preemptOn(node); candidate != nil {
			candidates = append(candidates, candidate)
		}
	}
	slices.SortStableFunc(candidates, compareCandidates)
	sampled := len(candidates) > sampledFrom
	var last *Preemption
	for placed < waiting.Count && len(candidates) > 0 {
		// What other nodes have got since may have changed this one's victims.
		chosen := found.preemptOn(candidates[0].Node)
		candidates = candidates[1:]
		if chosen == nil {
			continue
		}
		for _, victim := range chosen.Victims {
			s.Remove(victim)
		}
		placed += newSupply([]*Node{chosen.Node}, found.Check, false).fill(found.Check, waiting.Count-placed)
		chosen.Group, last = waiting.Group, chosen
		eviction.Steps = append(eviction.Steps, chosen)
		eviction.Open = eviction.Open || chosen.tied
		if again := found.preemptOn(chosen.Node); again != nil && placed < waiting.Count {
			i, _ := slices.BinarySearchFunc(candidates, again, compareCandidates)
			candidates = slices.Insert(candidates, i, again)
		}
	}
	eviction.Placed += placed
	if last != nil && len(candidates) > 0 && (sampled || compareCandidates(last, candidates[0]) == 0) {
		eviction.Open = true
	}
}

// preemptOn returns nil if evicting pods of lower priority does not help on a node, or is not needed.
func (c *Check) preemptOn(node *Node) *Preemption {
	s := c.state
	lower := slices.DeleteFunc(slices.Clone(node.Residents), func(r *Resident) bool { return r.New || r.Priority >= scheduling.PodPriority(c.Pod.Pod) })
	if len(lower) == 0 {
		return nil
	}
	defer s.Mark()()
	for _, resident := range lower {
		s.Remove(resident)
	}
	if !c.Passes(node) {
		return nil
	}
	// Who goes depends on the times at which they started.
	s.view.Holds(cluster.Ref{Kind: kinds.Pod}, "status.startTime")
	slices.SortFunc(lower, func(a, b *Resident) int {
		return cmp.Or(compareImportance(a, b), cmp.Compare(a.Ref().String(), b.Ref().String()))
	})
	breaking, others := s.byBudget(lower)
	made := &Preemption{Node: node}
	var spared []*Resident
	for i, resident := range slices.Concat(breaking, others) {
		s.Restore(resident)
		if c.Passes(node) {
			spared = append(spared, resident)
			continue
		}
		s.Remove(resident)
		made.Victims = append(made.Victims, resident)
		made.Broken += int(btoi(i < len(breaking)))
	}
	for _, victim := range made.Victims {
		made.tied = made.tied || slices.ContainsFunc(spared, func(other *Resident) bool { return c.couldSwap(victim, other) })
	}
	if len(made.Victims) == 0 {
		return nil
	}
	slices.SortStableFunc(made.Victims, compareImportance)
	return made
}

// couldSwap reports whether a pod that is spared could as well have gone in a victim's place.
func (c *Check) couldSwap(victim, spared *Resident) bool {
	if compareImportance(victim, spared) != 0 {
		return false
	}
	defer c.state.Mark()()
	c.state.Restore(victim)
	c.state.Remove(spared)
	return c.Passes(victim.Node)
}

// compareImportance puts the higher priority first, and then the earlier start.
func compareImportance(a, b *Resident) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.started, b.started))
}

// compareCandidates puts first the node that the scheduler chooses. The first victim of each is its most important.
func compareCandidates(a, b *Preemption) int {
	return cmp.Or(
		a.Broken-b.Broken,
		cmp.Compare(a.Victims[0].Priority, b.Victims[0].Priority),
		cmp.Compare(a.cost(), b.cost()),
		len(a.Victims)-len(b.Victims),
		cmp.Compare(b.Victims[0].started, a.Victims[0].started),
	)
}

// cost raises each priority above zero, so that fewer victims nearly always cost less.
func (p *Preemption) cost() (sum int64) {
	for _, victim := range p.Victims {
		sum += int64(victim.Priority) + 1<<31
	}
	return sum
}

type budget struct {
	selector labels.Selector
	allowed  int32
}

type budgetsKey struct{}

// budgets returns the PodDisruptionBudgets by namespace. For preemption, an empty selector selects no pod.
func (s *State) budgets() map[string][]*budget {
	return cluster.Memo(s.view, budgetsKey{}, func() map[string][]*budget {
		byNamespace := map[string][]*budget{}
		for _, each := range cluster.AllAs[policyv1.PodDisruptionBudget](s.view, cluster.Query{Kind: kinds.DisruptionBudget}) {
			if selector := selectorOf(each.Spec.Selector); !selector.Empty() {
				byNamespace[each.Namespace] = append(byNamespace[each.Namespace], &budget{selector, each.Status.DisruptionsAllowed})
			}
		}
		return byNamespace
	})
}

// byBudget lets each pod in turn take one from the budgets that select it, and sets apart those that take one too many.
func (s *State) byBudget(pods []*Resident) (breaking, others []*Resident) {
	budgets, taken := s.budgets(), map[*budget]int32{}
	for _, pod := range pods {
		breaks := false
		for _, each := range budgets[pod.Namespace] {
			if each.selector.Matches(pod.Labels()) {
				taken[each]++
				breaks = breaks || taken[each] > each.allowed
			}
		}
		if breaks {
			breaking = append(breaking, pod)
		} else {
			others = append(others, pod)
		}
	}
	return breaking, others
}
