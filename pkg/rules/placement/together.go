package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var togetherRule = rules.Rule{
	ID: "placement/together", Stage: rules.Place, Run: shareRoom, Together: checkTogether,
	Doc: "Each of several inputs fits alone, but the nodes or a ResourceQuota have no room for all of them. " +
		"That is a warning, since a repository may hold jobs that never run at once. It stands on one of them, whatever the order of the files.",
}

// tenant is what one input that fits alone needs.
type tenant struct {
	namespace string
	groups    []scheduler.Group
	// leaving are its pods of today that the new ones replace, and giveBack frees their quota.
	leaving  []*scheduler.Resident
	giveBack func(*apiserver.Quotas)
}

func shareRoom(root *rules.Pass) []rules.Decision {
	schedule := root.Schedule
	if root.Parent != nil || len(schedule.Pods) == 0 || root.Result.Obstacle() != nil || (schedule.Plan != nil && schedule.Plan.Stop != nil) {
		return nil
	}
	// A queue makes its jobs take turns.
	apart := func(pod *rules.Pass) bool { return demand.Of(pod) != demand.Demand{} || pod.Result.Queue != nil }
	if root.Result.Queue != nil || slices.ContainsFunc(schedule.Pods, apart) {
		return nil
	}
	own := tenant{namespace: root.Object.GetNamespace(), groups: schedule.Groups}
	if !schedule.Stay {
		own.leaving = schedule.Replaced
	}
	if root.Old != nil {
		own.giveBack = func(quotas *apiserver.Quotas) { demand.GiveBack(root, schedule, quotas) }
	}
	root.Share(own)
	return nil
}

func checkTogether(pass *rules.Pass, shares []rules.Share) (joints []rules.Joint) {
	byNamespace := map[string][]rules.Share{}
	for _, share := range shares {
		namespace := share.Value.(tenant).namespace
		byNamespace[namespace] = append(byNamespace[namespace], share)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		joints = append(joints, quotaTogether(pass, namespace, byNamespace[namespace])...)
	}
	if state := pass.Scheduler(); len(state.Nodes) > 0 && state.AllNodes {
		joints = append(joints, nodesTogether(state, shares)...)
	}
	return joints
}

// groupsOf joins the groups of several inputs, and says whose each is.
func groupsOf(shares []rules.Share) (groups []scheduler.Group, owners []*rules.Result) {
	for _, share := range shares {
		for _, group := range share.Value.(tenant).groups {
			groups, owners = append(groups, group), append(owners, share.Result)
		}
	}
	return groups, owners
}

func quotaTogether(pass *rules.Pass, namespace string, shares []rules.Share) []rules.Joint {
	quotas := apiserver.NewQuotas(pass.Cluster, namespace)
	if quotas.Empty() || len(shares) < 2 {
		return nil
	}
	for _, share := range shares {
		if giveBack := share.Value.(tenant).giveBack; giveBack != nil {
			giveBack(quotas)
		}
	}
	groups, owners := groupsOf(shares)
	stop := demand.Charge(pass, groups, quotas)
	if stop == nil {
		return nil
	}
	cause := fmt.Sprintf("%s allows %s %s, which leaves out %s", stop.Quota, &stop.Hard, stop.Entry, phrase.Count(stop.Pods, "pod"))
	return jointWarning(owners[stop.Group], owners, cause, "have an administrator raise the quota")
}

func nodesTogether(state *scheduler.State, shares []rules.Share) []rules.Joint {
	defer state.Mark()()
	for _, share := range shares {
		for _, resident := range share.Value.(tenant).leaving {
			state.Retire(resident)
		}
	}
	groups, owners := groupsOf(shares)
	plan := state.Schedule(groups)
	if plan.Waiting == nil {
		return nil
	}
	left := plan.Waiting[0]
	cause := fmt.Sprintf("the nodes have room for at most %d of their %d pods", plan.Most, plan.Wanted)
	if plan.Most == plan.Wanted {
		cause = fmt.Sprintf("no way was found to place more than %d of their %d pods", plan.Placed, plan.Wanted)
	}
	// Those that need none of what runs out are no part of it.
	var rivals []*rules.Result
	for i, group := range groups {
		if i == left.Group || competes(group.Pod, plan.Stop.Conflict) {
			rivals = append(rivals, owners[i])
		}
	}
	return jointWarning(owners[left.Group], rivals, cause, "have an administrator add nodes")
}

func competes(pod *scheduler.Pod, conflict []scheduler.Constraint) bool {
	short := scheduler.First[*scheduler.Resource](conflict)
	return short == nil || short.Need.Resource == corev1.ResourcePods || scheduler.AmountsOf(scheduler.Requests(pod.Pod)).Of(short.Need.Resource) > 0
}

func jointWarning(bearer *rules.Result, rivals []*rules.Result, cause, remedy string) []rules.Joint {
	var others []string
	for _, rival := range slices.Compact(slices.Clone(rivals)) {
		if rival != bearer {
			others = append(others, rival.Subject.String())
		}
	}
	with := cmp.Or(phrase.Few(others), "the other inputs")
	return []rules.Joint{{Result: bearer, Decision: rules.Decision{
		Outcome: rules.Warn, Field: "spec", Headline: "fits alone, but not together with " + with,
		Summary: fmt.Sprintf("It fits alone, but not together with %s: %s.", with, cause),
		Fix:     "If they are to run at once, ask for less in some of them, or " + remedy + ".",
	}}}
}
