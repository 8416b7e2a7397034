package quota

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

var a, b = Slot{"a", "gpu"}, Slot{"b", "gpu"}

func cohort(name string, limits map[Slot]Limit, children ...*Node) *Node {
	return &Node{Name: name, Limits: limits, Children: children, Weight: UnitWeight}
}

// queue lists flavor a, and flavor b if it has a second quota.
func queue(name string, policy Policy, nominal ...int64) *Node {
	node := cohort(name, map[Slot]Limit{})
	policy.Groups = []Group{{Resources: []string{"gpu"}}}
	for i, amount := range nominal {
		slot := []Slot{a, b}[i]
		node.Limits[slot] = Limit{Nominal: amount}
		policy.Groups[0].Flavors = append(policy.Groups[0].Flavors, slot.Flavor)
	}
	node.Policy = &policy
	return node
}

// hold adds workloads that are named after their queue, each later than the one before.
func hold(node *Node, slot Slot, amounts ...int64) (last *Workload) {
	for _, amount := range amounts {
		n := len(node.listed) + 1
		at := time.Unix(int64(n), 0)
		last = &Workload{Name: fmt.Sprint(node.Name, n), Queue: node, Created: at, Reserved: at, Usage: Amounts{slot: amount}}
		last.UID = last.Name
		node.tree.Add(last)
	}
	return last
}

func job(node *Node, priority, gpus int64) *Job {
	return &Job{Queue: node, Priority: priority, Sets: []PodSet{{Count: 1, Each: map[string]int64{"gpu": gpus}}}}
}

func expect(t *testing.T, asking *Job, want string) {
	t.Helper()
	outcome := asking.Queue.tree.Assign(asking)
	var victims []string
	for _, victim := range outcome.Victims {
		victims = append(victims, victim.Name)
	}
	slices.Sort(victims)
	got := "waits"
	switch {
	case outcome.Tied:
		got = "tied"
	case outcome.State == Starts:
		got = "starts on " + outcome.Grants[0].Flavors["gpu"]
	case outcome.State == Preempts:
		got = fmt.Sprint("evicts ", victims)
	}
	if got != want {
		t.Errorf("it %s; want: %s", got, want)
	}
}

func TestLimitsOfATree(t *testing.T) {
	own, sibling, cousin := queue("own", Policy{}, 4), queue("sibling", Policy{}, 8), queue("cousin", Policy{}, 16)
	sibling.Limits[a] = Limit{Nominal: 8, Lending: new(int64(2))}
	lab := cohort("lab", map[Slot]Limit{a: {Borrowing: new(int64(5))}}, own, sibling)
	NewTree(cohort("org", nil, lab, cousin))
	hold(sibling, a, 7)
	if most, free := own.Most(a), own.Available(a); most != 11 || free != 10 {
		t.Errorf("most %d and free %d, want 11 and 10", most, free)
	}
	if lender := own.Lender(a, 6); lender.Name != "org" {
		t.Errorf("6 are lent by %s", lender.Name)
	}
}

func TestPreemptionOverBorrowing(t *testing.T) {
	for levelFirst, want := range map[bool]string{false: "starts on b", true: "evicts [own1]"} {
		own := queue("own", Policy{Within: LowerPriority, NextWhenBorrowing: true, LevelFirst: levelFirst}, 8, 0)
		NewTree(cohort("org", map[Slot]Limit{b: {Nominal: 8}}, own))
		hold(own, a, 8)
		expect(t, job(own, 1, 8), want)
	}
}

func TestNewerEqualsAreVictimsOnlyOfAnOlderJob(t *testing.T) {
	own := queue("own", Policy{Within: LowerOrNewer}, 8)
	NewTree(own)
	hold(own, a, 8)
	asking := job(own, 0, 8)
	expect(t, asking, "waits")
	asking.Created = time.Unix(0, 0)
	expect(t, asking, "evicts [own1]")
}

func TestOrderOfVictims(t *testing.T) {
	own := queue("own", Policy{Within: LowerPriority}, 8)
	NewTree(own)
	first, second := hold(own, a, 4), hold(own, a, 4)
	expect(t, job(own, 1, 4), "evicts [own2]")
	second.Reserved = first.Reserved
	expect(t, job(own, 1, 4), "evicts [own1]")
	first.UID = ""
	expect(t, job(own, 1, 4), "tied")
	expect(t, job(own, 1, 8), "evicts [own1 own2]")
	second.Evicted = true
	expect(t, job(own, 1, 4), "evicts [own2]")
}

func TestFairSharing(t *testing.T) {
	pool := map[Slot]Limit{a: {Nominal: 16}}
	for weight, want := range map[int64]string{UnitWeight: "evicts [other3 other4]", 3 * UnitWeight: "waits", 0: "evicts [other3 other4]"} {
		own, other := queue("own", Policy{Reclaim: Any}, 0), queue("other", Policy{}, 0)
		other.Weight = weight
		NewTree(cohort("org", pool, own, other), FinalShare, InitialShare)
		hold(other, a, 4, 4, 4, 4)
		expect(t, job(own, 0, 8), want)
	}
	own, left, right := queue("own", Policy{Reclaim: Any}, 0), queue("left", Policy{}, 0), queue("right", Policy{}, 0)
	NewTree(cohort("org", pool, own, cohort("l", nil, left), cohort("r", nil, right)), FinalShare)
	hold(left, a, 4, 4)
	hold(right, a, 4, 4)
	expect(t, job(own, 0, 4), "tied")
}

func TestAStuckHeadHoldsQuota(t *testing.T) {
	for name, tc := range map[string]struct {
		strict  Policy
		nominal []int64
		want    string
	}{
		"against a borrower":      {Policy{}, []int64{0}, "waits"},
		"which tries again":       {Policy{}, []int64{0, 4}, "starts on b"},
		"unless it could reclaim": {Policy{Reclaim: Any}, []int64{0}, "starts on a"},
	} {
		t.Run(name, func(t *testing.T) {
			own, strict := queue("own", Policy{}, tc.nominal...), queue("strict", tc.strict, 16)
			tree := NewTree(cohort("org", nil, own, strict))
			hold(strict, a, 8)
			first, asking := job(strict, 0, 16), job(own, 0, 4)
			if head := HeadOf("head", first, tree.Assign(first)); head != nil {
				asking.Heads = []*Head{head}
			}
			expect(t, asking, tc.want)
		})
	}
}

func TestHugeAmountsDoNotOverflow(t *testing.T) {
	own, other := queue("own", Policy{}, Limitless), queue("other", Policy{}, Limitless)
	NewTree(cohort("org", nil, own, other))
	expect(t, job(own, 0, 8), "starts on a")
	small := queue("small", Policy{}, 8)
	NewTree(small)
	asking := job(small, 0, 1<<61)
	asking.Sets[0].Count = 8
	expect(t, asking, "waits")
}
