package scheduler_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// exclusive is replicas of so many pods, each of which has a zone to itself.
func exclusive(replicas, each, gpus int64) scheduler.Group {
	pod := newPod("a", gpus)
	pod.Labels["replica"] = "0"
	term := func(operator metav1.LabelSelectorOperator) []corev1.PodAffinityTerm {
		return []corev1.PodAffinityTerm{{TopologyKey: zone, LabelSelector: &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "replica", Operator: operator, Values: []string{"0"}}},
		}}}
	}
	pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution = term(metav1.LabelSelectorOpIn)
	pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution = term(metav1.LabelSelectorOpNotIn)
	group := copies(replicas*each, pod)
	group.Replicas, group.Minimum, group.ExclusiveLabel, group.ExclusiveKey = replicas, each, "replica", zone
	group.Member = func(replica, _ int64) scheduler.Member {
		return scheduler.Member{Labels: map[string]string{"replica": fmt.Sprint(replica)}}
	}
	return group
}

func TestSchedule(t *testing.T) {
	type groups = []scheduler.Group
	with := func(group scheduler.Group, change func(*scheduler.Group)) scheduler.Group {
		change(&group)
		return group
	}
	for name, tc := range map[string]struct {
		cluster     *store
		groups      groups
		least, most int64
		impossible  bool
		idle        int64
	}{
		"all fit":                           {cluster: fleet("aa"), groups: groups{copies(4, newPod("a", 4))}, least: 4, most: 4},
		"scattered GPUs":                    {cluster: fleet("aa"), groups: groups{copies(4, newPod("a", 5))}, least: 2, most: 2},
		"more pods than can be told apart":  {cluster: fleet("aa"), groups: groups{copies(1<<31, newPod("a", 1))}, least: 16, most: 16},
		"a leader and a worker on one node": {fleet("a"), groups{gang(1, newPod("a", 8)), gang(1, newPod("b", 8))}, 1, 1, true, 8},
		"no node holds both sizes":          {fleet("aa"), groups{gang(1, newPod("a", 4)), gang(2, newPod("b", 5))}, 2, 2, true, 10},
		"small pods can spoil a node":       {cluster: fleet("aa"), groups: groups{copies(2, newPod("a", 1)), copies(1, newPod("b", 8))}, least: 2, most: 3},
		"the first pod picks the zone":      {cluster: fleet("abbb"), groups: groups{gang(3, newPod("a", 8, near("a", zone)))}, least: 1, most: 3},
		"no zone holds the gang":            {fleet("aabb"), groups{gang(1, newPod("a", 8, near("a", zone))), gang(2, newPod("b", 8, near("a", zone)))}, 2, 2, true, 16},
		"workers follow their leader":       {cluster: fleet("a"), groups: groups{copies(2, newPod("b", 2, near("a", host))), copies(1, newPod("a", 1))}, least: 3, most: 3},
		"one for each zone":                 {cluster: fleet("aab"), groups: groups{copies(3, newPod("a", 1, awayFrom("a", zone)))}, least: 2, most: 2},
		"a host port":                       {cluster: fleet("aa"), groups: groups{copies(3, newPod("a", 1, hostPort))}, least: 2, most: 2},
		"the smallest zone holds back":      {cluster: fleet("abbb"), groups: groups{copies(4, newPod("a", 8, spread("a", zone)))}, least: 3, most: 3},
		"a zone for each replica":           {cluster: fleet("aabb"), groups: groups{exclusive(2, 2, 8)}, least: 4, most: 4},
		"one zone for two replicas":         {fleet("aaaa"), groups{exclusive(2, 2, 4)}, 2, 2, true, 0},
		"barred pods get no node":           {fleet("aa"), groups{with(gang(2, newPod("a", 8)), func(g *scheduler.Group) { g.Barred = 1 })}, 1, 1, true, 8},
		"running pods count": {
			cluster: fleet("aa", newPod("a", 8, on("n0"))), groups: groups{with(gang(2, newPod("a", 8)), func(g *scheduler.Group) { g.Running = 1 })}, least: 2, most: 2,
		},
		"a gang needs only its minimum": {cluster: fleet("aa"), groups: groups{with(gang(4, newPod("a", 8)), func(g *scheduler.Group) { g.Minimum = 2 })}, least: 2, most: 2},
		"a daemon for each node": {
			cluster: fleet("aaa", newPod("b", 8, on("n0"))), groups: groups{with(copies(100, newPod("a", 1)), func(g *scheduler.Group) { g.EveryNode = true })}, least: 2, most: 2,
		},
		"the only daemon may be for a full node": {
			cluster: fleet("aaa", newPod("b", 8, on("n0"))), least: 0, most: 1,
			groups: groups{with(copies(100, newPod("a", 1)), func(g *scheduler.Group) { g.EveryNode, g.Barred = true, 99 })},
		},
		"a daemon is spread over its own node only": {
			cluster: fleet("abbb"), least: 4, most: 4,
			groups: groups{with(copies(100, newPod("a", 1, spread("a", zone))), func(g *scheduler.Group) { g.EveryNode, g.Pod.Daemon = true, true })},
		},
		"two templates share the devices": {
			fleet("aa").withDevices(1).withTemplate("t", request(1)), groups{gang(1, newPod("a", 1, claims)), gang(2, newPod("b", 2, claims))}, 2, 2, true, 4,
		},
	} {
		t.Run(name, func(t *testing.T) {
			plan := tc.cluster.state().Schedule(tc.groups)
			if plan.Least != tc.least || plan.Most != tc.most || plan.Gangs.Impossible != tc.impossible {
				t.Errorf("%d to %d, gangs %+v; want %d to %d, impossible %t", plan.Least, plan.Most, plan.Gangs, tc.least, tc.most, tc.impossible)
			}
			if idle := plan.Gangs.Idle.Of(gpu); idle != tc.idle {
				t.Errorf("%d GPUs are idle, want %d", idle, tc.idle)
			}
		})
	}
}

func TestDevices(t *testing.T) {
	sameRoot := func(count int64) resourcev1.DeviceClaim {
		wanted := request(count)
		wanted.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: new(resourcev1.FullyQualifiedName(driver + "/root"))}}
		return wanted
	}
	allOnOneRoot := sameRoot(0)
	allOnOneRoot.Requests[0].Exactly.AllocationMode = resourcev1.DeviceAllocationModeAll
	const attributes = "device.attributes['" + driver + "']"
	for name, tc := range map[string]struct {
		wanted   resourcev1.DeviceClaim
		feasible []string
		problem  scheduler.Problem
		doubt    bool
	}{
		"all that a node has":                 {wanted: request(24), feasible: []string{"n0", "n1"}},
		"one too many takes no time":          {wanted: request(25)},
		"one too many on a root takes none":   {wanted: sameRoot(13)},
		"all of one root":                     {wanted: sameRoot(12), feasible: []string{"n0", "n1"}},
		"all devices, and of one root":        {wanted: allOnOneRoot, problem: scheduler.AllocationError},
		"alike nodes differ in one attribute": {wanted: request(1, attributes+".uuid == 'n13'"), feasible: []string{"n1"}},
		"an attribute that is not named":      {wanted: request(1, attributes+".exists(name, "+attributes+"[name] == 'n03')"), feasible: []string{"n0"}},
		"a selector that does not compile":    {wanted: request(1, "device."), problem: scheduler.BadSelector},
		"a selector that always fails":        {wanted: request(1, attributes+".absent"), problem: scheduler.AllocationError},
		"a selector that fails on some":       {wanted: request(1, attributes+".root == 1 || "+attributes+".absent"), feasible: []string{"n0", "n1"}, doubt: true},
	} {
		t.Run(name, func(t *testing.T) {
			found := fleet("aa").withDevices(24).withTemplate("t", tc.wanted).state().Evaluate(&scheduler.Pod{Pod: newPod("a", 0, claims)})
			if !slices.Equal(found.Feasible, tc.feasible) {
				t.Errorf("feasible %v, want %v", found.Feasible, tc.feasible)
			}
			if fault := found.Unusable(); (fault != nil) != (tc.problem != 0) || (fault != nil && fault.Problem != tc.problem) {
				t.Errorf("fault %+v, want problem %d", fault, tc.problem)
			}
			if wanted := scheduler.First[*scheduler.Devices](found.Constraints); wanted != nil && (wanted.DoubtAmong(found.Fitting) != nil) != tc.doubt {
				t.Errorf("want doubt %t", tc.doubt)
			}
		})
	}
}

func TestEviction(t *testing.T) {
	for name, tc := range map[string]struct {
		cluster *store
		pods    int64
		victims []string
		open    bool
	}{
		"the lowest priority goes": {fleet("aa", newPod("x", 8, on("n0"), priority(2)), newPod("y", 8, on("n1"), priority(1))), 1, []string{"y"}, false},
		"the younger goes":         {fleet("aa", newPod("x", 8, on("n0"), started(2)), newPod("y", 8, on("n1"), started(1))), 1, []string{"x"}, false},
		"equal nodes tie":          {fleet("aa", newPod("x", 8, on("n0")), newPod("y", 8, on("n1"))), 1, []string{"x"}, true},
		"a tie of which all go":    {fleet("aa", newPod("x", 8, on("n0")), newPod("y", 8, on("n1"))), 4, []string{"x", "y"}, false},
		"equal pods tie":           {fleet("a", newPod("x", 4, on("n0")), newPod("y", 4, on("n0"))), 1, []string{"y"}, true},
		"one victim frees for two": {fleet("aa", newPod("x", 8, on("n0"), priority(1)), newPod("y", 8, on("n1"), priority(2))), 2, []string{"x"}, false},
		"an equal priority stays":  {fleet("a", newPod("x", 8, on("n0"), priority(9))), 1, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			eviction := cmp.Or(tc.cluster.state().Schedule([]scheduler.Group{copies(tc.pods, newPod("a", 4, priority(9)))}).Eviction, &scheduler.Eviction{})
			var victims []string
			for _, victim := range eviction.Victims() {
				victims = append(victims, victim.Name)
			}
			if !slices.Equal(victims, tc.victims) || eviction.Open != tc.open {
				t.Errorf("victims %v, open %t; want %v, %t", victims, eviction.Open, tc.victims, tc.open)
			}
		})
	}
}

func BenchmarkStateOf5000NodesAnd150000Pods(b *testing.B) {
	cluster := fleet(strings.Repeat("abcde", 1000))
	for i := range 150000 {
		cluster.pods = append(cluster.pods, newPod(fmt.Sprint("app-", i%499), 0, on(fmt.Sprint("n", i%5000))))
	}
	for b.Loop() {
		cluster.state().Evaluate(&scheduler.Pod{Pod: newPod("a", 8)})
	}
}
