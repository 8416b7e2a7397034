package scheduler_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) pod(app string, apps ...string) *corev1.Pod {
	traits := []trait{priority(d.Int32N(3)), started(d.Int64N(1000))}
	for range d.IntN(3) {
		other, key := pick(d, append(apps, app, app)...), pick(d, host, zone)
		traits = append(traits, pick(d, near(other, key), awayFrom(other, key), spread(other, key), hostPort, claims))
	}
	pod := newPod(app, pick[int64](d, 0, 2, 4, 5, 8), traits...)
	pod.Spec.ResourceClaims = pod.Spec.ResourceClaims[:min(len(pod.Spec.ResourceClaims), 1)]
	return pod
}

func (d dice) cluster() *store {
	s := &store{}
	for i := range 2 + d.IntN(3) {
		s.nodes = append(s.nodes, newNode(fmt.Sprint("n", i), pick(d, "a", "b"), pick[int64](d, 0, 4, 8, 8)))
	}
	for i := range d.IntN(4) {
		pod, node := d.pod(pick(d, "x", "a"), "x"), pick(d, s.nodes...)
		pod.Name, pod.Spec.NodeName = fmt.Sprint("stored-", i), node.Name
		pod.Spec.Containers[0].Resources.Requests = amounts(1, min(node.Status.Allocatable.Name(gpu, "").Value(), 2), 0)
		s.pods = append(s.pods, pod)
	}
	return s.withDevices(2).withTemplate("t", request(1))
}

func eachSeed(t *testing.T, seeds uint64, check func(*testing.T, dice)) {
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { check(t, dice{rand.New(rand.NewPCG(seed, 14))}) })
	}
}

// answers is all that a check says of the nodes, as plain values.
func answers(state *scheduler.State, check *scheduler.Check) (all []string) {
	for _, node := range state.Nodes {
		all = append(all, fmt.Sprint(node.Name, node.Free(gpu), len(node.Residents)))
		for _, failure := range check.On(node) {
			all = append(all, fmt.Sprintf("%T %s %t %d", failure.Constraint, failure.Field(), failure.Busy, len(scheduler.Blockers(failure.Constraint, node))))
		}
	}
	return all
}

// change makes one random change to the pods of a state.
func (d dice) change(state *scheduler.State) {
	node := pick(d, state.Nodes...)
	check := state.Check(&scheduler.Pod{Pod: d.pod(pick(d, "a", "b"), "a", "b", "x")})
	switch {
	case len(node.Residents) > 0 && d.IntN(2) == 0:
		pick(d, state.Remove, state.Retire)(pick(d, node.Residents...))
	case check.Passes(node):
		check.Place(node)
	default:
		state.Add(check.Pod, node)
	}
}

func TestAfterARevertTheStateAnswersAsBefore(t *testing.T) {
	eachSeed(t, 300, func(t *testing.T, d dice) {
		state, pod := d.cluster().state(), &scheduler.Pod{Pod: d.pod("a", "b", "x")}
		follower := state.Check(pod)
		before := answers(state, follower)
		revert := state.Mark()
		follower.Follow()
		for i := range 8 {
			switch d.IntN(6) {
			case 0:
				state.AddNode(newNode(fmt.Sprint("new-", i), "c", 8))
			case 1:
				state.Schedule([]scheduler.Group{copies(3, d.pod("a", "x"))})
			default:
				d.change(state)
			}
		}
		revert()
		for _, check := range []*scheduler.Check{follower, state.Check(pod), state.Evaluate(pod).Check} {
			if diff := cmp.Diff(before, answers(state, check)); diff != "" {
				t.Errorf("(-before +after):\n%s", diff)
			}
		}
	})
}

func TestACheckThatFollowsAnswersAsANewOne(t *testing.T) {
	eachSeed(t, 300, func(t *testing.T, d dice) {
		state, pod := d.cluster().state(), &scheduler.Pod{Pod: d.pod("a", "b", "x")}
		follower := state.Check(pod)
		defer state.Mark()()
		follower.Follow()
		for range 8 {
			d.change(state)
			if diff := cmp.Diff(answers(state, state.Check(pod)), answers(state, follower)); diff != "" {
				t.Fatalf("(-new +following):\n%s", diff)
			}
		}
	})
}

// extremes tries every order of pods and every choice of node, and returns the lowest and the highest count.
func extremes(state *scheduler.State, groups []scheduler.Group, placed [][]int, known map[string][2]int64) (least, most int64) {
	key := fmt.Sprint(placed)
	if found, seen := known[key]; seen {
		return found[0], found[1]
	}
	least = math.MaxInt64
	for g := range groups {
		check := state.Check(groups[g].Pod)
		for n, node := range state.Nodes {
			if groups[g].Count == 0 || !check.Passes(node) {
				continue
			}
			revert := state.Mark()
			check.Place(node)
			groups[g].Count--
			placed[g][n]++
			low, high := extremes(state, groups, placed, known)
			least, most = min(least, low+1), max(most, high+1)
			placed[g][n]--
			groups[g].Count++
			revert()
		}
	}
	least = min(least, most)
	known[key] = [2]int64{least, most}
	return least, most
}

func TestThePlanAgreesWithTryingEveryChoice(t *testing.T) {
	const seeds = 1500
	missedLeast, looseMost := 0, 0
	eachSeed(t, seeds, func(t *testing.T, d dice) {
		state := d.cluster().state()
		groups := []scheduler.Group{copies(1+d.Int64N(5), d.pod("a", "x"))}
		if d.IntN(2) == 0 {
			groups = append(groups, copies(1+d.Int64N(2), d.pod("b", "a", "x")))
		}
		plan := state.Schedule(groups)
		least, most := extremes(state, groups, [][]int{make([]int, 4), make([]int, 4)}, map[string][2]int64{})
		if plan.Most < most || plan.Placed > most || plan.Least < least {
			t.Errorf("the plan has %d to %d, at best %d; the truth is %d to %d", plan.Least, plan.Most, plan.Placed, least, most)
		}
		if plan.Least > least {
			missedLeast++
		}
		if plan.Most > most {
			looseMost++
		}
	})
	// The upper end is a bound. The lower one is found by trying, and may miss a worse choice.
	t.Logf("of %d plans, %d miss the worst choice and %d have a bound above the best", seeds, missedLeast, looseMost)
	if missedLeast > seeds/100 || looseMost > seeds/10 {
		t.Error("that is too many")
	}
}

func TestVictimsAreLowerAndEnoughAndNoneCanBeSpared(t *testing.T) {
	evictions := 0
	eachSeed(t, 600, func(t *testing.T, d dice) {
		state, group := d.cluster().state(), copies(1, d.pod("a", "x"))
		eviction := state.Schedule([]scheduler.Group{group}).Eviction
		if eviction == nil {
			return
		}
		evictions++
		step := eviction.Steps[0]
		fitsWithout := func(gone []*scheduler.Resident) bool {
			defer state.Mark()()
			for _, victim := range gone {
				state.Remove(victim)
			}
			return state.Check(group.Pod).Passes(step.Node)
		}
		if !fitsWithout(step.Victims) {
			t.Error("the victims are not enough")
		}
		for i, victim := range step.Victims {
			if victim.Priority >= *group.Pod.Spec.Priority || fitsWithout(slices.Delete(slices.Clone(step.Victims), i, i+1)) {
				t.Errorf("%s need not go, or may not", victim.Name)
			}
		}
	})
	if evictions < 10 {
		t.Errorf("only %d evictions were seen", evictions)
	}
}
