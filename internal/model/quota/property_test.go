package quota

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

type generator struct {
	*rand.Rand
	names int
}

func (g *generator) chance() bool { return g.IntN(2) == 0 }

func (g *generator) limit() Limit {
	limit := Limit{Nominal: g.Int64N(4) * 4}
	if g.IntN(4) == 0 {
		limit.Borrowing = new(g.Int64N(12))
	}
	if g.IntN(4) == 0 {
		limit.Lending = new(g.Int64N(limit.Nominal + 1))
	}
	return limit
}

func (g *generator) node(depth int) *Node {
	g.names++
	node := queue(fmt.Sprint("n", g.names), Policy{
		Within: Reach(g.IntN(3)), Reclaim: []Reach{Never, LowerPriority, Any}[g.IntN(3)], PreemptsToBorrow: g.IntN(3) == 0,
		NextWhenBorrowing: g.chance(), StopWhenPreempting: g.chance(), LevelFirst: g.chance(),
	}, 0, 0)
	node.Limits[a], node.Limits[b], node.Weight = g.limit(), g.limit(), g.Int64N(4)*UnitWeight
	if depth == 0 || g.IntN(4) == 0 {
		return node
	}
	node.Policy = nil
	for range 1 + g.IntN(3) {
		node.Children = append(node.Children, g.node(depth-1))
	}
	return node
}

func (g *generator) job(tree *Tree) *Job {
	queues := tree.Root.Queues()
	made := &Job{Queue: queues[g.IntN(len(queues))], Priority: g.Int64N(4)}
	for range 1 + g.IntN(2) {
		made.Sets = append(made.Sets, PodSet{Count: 1 + g.Int64N(3), Minimum: g.Int64N(2), Each: map[string]int64{"gpu": 1 + g.Int64N(3)}})
	}
	return made
}

// eachDecision fills seeded trees with the jobs that they admit, and shows each answer before it is applied.
func eachDecision(t *testing.T, check func(*Tree, *Job, *Outcome) error) {
	t.Helper()
	states := map[State]int{}
	for seed := range uint64(100) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		tree := NewTree(g.node(2), [][]Strategy{nil, nil, {FinalShare}, {FinalShare, InitialShare}}[g.IntN(4)]...)
		for i := range 40 {
			asking := g.job(tree)
			outcome := tree.Assign(asking)
			states[outcome.State]++
			if err := check(tree, asking, outcome); err != nil {
				t.Fatalf("seed %d, job %d: %v", seed, i, err)
			}
			if outcome.State != Waits {
				evict(tree, outcome.Victims)
				tree.Add(&Workload{Name: fmt.Sprint(i), UID: fmt.Sprint(i), Queue: asking.Queue, Priority: asking.Priority, Usage: outcome.Usage})
			}
		}
	}
	if min(states[Starts], states[Preempts], states[Waits]) < 200 {
		t.Errorf("too few of some state: %v", states)
	}
}

func evict(tree *Tree, victims []Victim) {
	for _, victim := range victims {
		tree.Remove(victim.Workload)
	}
}

// recount works a node's use out from the workloads alone, and holds it to every limit.
func recount(node *Node, slot Slot) (use int64, err error) {
	for _, w := range node.Holders() {
		use += w.Usage[slot]
	}
	for _, child := range node.Children {
		below, err := recount(child, slot)
		if err != nil {
			return 0, err
		}
		use += max(below-child.keeps(slot), 0)
	}
	borrowing := node.Limits[slot].Borrowing
	switch {
	case use != node.Used(slot):
		return 0, fmt.Errorf("%s uses %d of %v, and counts %d", node.Name, use, slot, node.Used(slot))
	case node.Parent == nil && use > node.Quota(slot), borrowing != nil && use > node.Quota(slot)+*borrowing:
		return 0, fmt.Errorf("%s uses %d of %v, which is above its limit", node.Name, use, slot)
	}
	return use, nil
}

func TestNoLimitIsExceeded(t *testing.T) {
	eachDecision(t, func(tree *Tree, _ *Job, _ *Outcome) error {
		if _, err := recount(tree.Root, a); err != nil {
			return err
		}
		_, err := recount(tree.Root, b)
		return err
	})
}

func TestAJobFitsOnceItsVictimsAreGone(t *testing.T) {
	eachDecision(t, func(tree *Tree, asking *Job, outcome *Outcome) error {
		defer tree.Mark()()
		evict(tree, outcome.Victims)
		if outcome.State != Waits && !asking.Queue.hasFree(outcome.Usage) {
			return fmt.Errorf("%v is not free", outcome.Usage)
		}
		for _, victim := range outcome.Victims {
			reach := asking.Queue.Policy.Reclaim
			if victim.Queue == asking.Queue {
				reach = asking.Queue.Policy.Within
			}
			if reach == Never || (reach != Any && victim.Priority >= asking.Priority) {
				return fmt.Errorf("the policy protects %s", victim.Name)
			}
		}
		return nil
	})
}

// A job that ends within its nominal quota may have needed a victim only for that.
func TestNoVictimCouldHaveBeenSpared(t *testing.T) {
	eachDecision(t, func(tree *Tree, asking *Job, outcome *Outcome) error {
		defer tree.Mark()()
		evict(tree, outcome.Victims)
		mayBeModest := len(tree.Strategies) == 0 && asking.Queue.allWithin(outcome.Usage)
		for _, victim := range outcome.Victims {
			tree.Add(victim.Workload)
			if asking.Queue.hasFree(outcome.Usage) && (!mayBeModest || asking.Queue.allWithin(outcome.Usage)) {
				return fmt.Errorf("it fits beside %s", victim.Name)
			}
			tree.Remove(victim.Workload)
		}
		return nil
	})
}

func describe(node *Node) string {
	var text strings.Builder
	fmt.Fprint(&text, node.Name, node.Available(a), node.Available(b), len(node.Holders()))
	for _, child := range node.Children {
		text.WriteString(describe(child))
	}
	return text.String()
}

func TestARevertRestoresTheTree(t *testing.T) {
	eachDecision(t, func(tree *Tree, asking *Job, outcome *Outcome) error {
		before := describe(tree.Root)
		revert := tree.Mark()
		tree.Admit(asking, outcome)
		tree.Add(&Workload{Queue: asking.Queue, Usage: Amounts{a: 3}})
		tree.AssignAlone(asking)
		revert()
		if after := describe(tree.Root); after != before {
			return fmt.Errorf("%s became %s", before, after)
		}
		return nil
	})
}
