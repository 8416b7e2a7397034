package demand

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Schedule groups the pods that follow from a subject, and places them in one call. It takes the
// subject's pods of today off their nodes, so the caller holds a Mark.
func Schedule(root *rules.Pass, pods []*rules.Pass) *rules.Schedule {
	schedule := &rules.Schedule{All: pods, Wanted: wantedOf(root, pods)}
	state := root.Scheduler()
	quotas := apiserver.NewQuotas(root.Cluster, root.Object.GetNamespace())
	undecoded := func(pod *rules.Pass) bool { return !pod.Decoded && pod.Result.Verdict != rules.Denied }
	if (len(state.Nodes) == 0 && quotas.Empty()) || slices.ContainsFunc(pods, undecoded) {
		return schedule
	}
	if root.Operation != rules.Stored {
		schedule.Replaced = Residents(root, OwnPods(root))
		schedule.Stay = root.Old != nil && !TemplatesChanged(root) && schedule.Wanted != workloads.UnknownCount
	}
	for _, pod := range pods {
		if group, looks := GroupOf(pod); looks {
			schedule.Pods, schedule.Groups = append(schedule.Pods, pod), append(schedule.Groups, group)
		}
		if pod.Result.Count != nil && pod.From.Set != nil {
			schedule.Unlike += pod.From.Set.Count - *pod.Result.Count
		}
	}
	if schedule.Stay {
		countRunning(schedule, OwnPods(root))
	}
	schedule.Stay = schedule.Stay || Doubles(root)
	schedule.Quota = applyQuotas(root, schedule, quotas)
	for _, resident := range schedule.Replaced {
		state.Retire(resident)
	}
	if len(state.Nodes) > 0 {
		schedule.AsPlanned(state, func() { schedule.Plan = state.Schedule(schedule.Groups) })
	}
	if schedule.Plan != nil && schedule.Wanted == workloads.UnknownCount && root.Operation != rules.Stored {
		schedule.Wanted = schedule.Plan.Wanted
	}
	return schedule
}

// Doubles reports whether an update starts all of a workload's pods anew, while the old ones keep running.
func Doubles(root *rules.Pass) bool {
	doubles := root.KindOf(root.Object).Doubles
	return doubles != nil && TemplatesChanged(root) && doubles(root.Object, root.Old)
}

func wantedOf(root *rules.Pass, pods []*rules.Pass) (wanted int64) {
	if root.Operation == rules.Stored && root.Kind != kinds.Pod {
		return max(Expected(root), 0)
	}
	for _, pod := range pods {
		count, copies := int64(1), copiesOf(pod)
		if set := pod.From.Set; set != nil {
			count = set.Count
		}
		if count == workloads.UnknownCount {
			return count
		}
		wanted += min(count, math.MaxInt32) * min(copies, math.MaxInt32)
	}
	return wanted
}

// copiesOf counts a pod's parent and those like it that are not listed.
func copiesOf(pod *rules.Pass) int64 {
	if pod.Parent == nil {
		return 1
	}
	return 1 + pod.Parent.From.Unlisted
}

type residentsKey cluster.Ref

// Residents returns the scheduler's records of a workload's pods, whether or not they are off their nodes just now.
func Residents(pass *rules.Pass, own Owned) []*scheduler.Resident {
	if len(own.bound) == 0 {
		return nil
	}
	return rules.Memo(pass, residentsKey(own.Ref), func() (residents []*scheduler.Resident) {
		for _, pod := range own.bound {
			resident := pass.Scheduler().Resident(fieldpath.String(pod.Object, "spec.nodeName"), pod.GetNamespace(), pod.GetName())
			if resident != nil {
				residents = append(residents, resident)
			}
		}
		return residents
	})
}

// GroupOf returns what a pod stands for, unless it does not look for a node.
func GroupOf(pod *rules.Pass) (group scheduler.Group, looks bool) {
	if !pod.Decoded {
		// Nothing is known of it but that it is not created.
		group.Pod = &scheduler.Pod{Pod: &corev1.Pod{}}
	} else {
		group.Pod = pod.Candidate()
	}
	stored := pod.Old
	if pod.Operation == rules.Stored {
		stored = pod.Object
	}
	if stored != nil && (fieldpath.String(stored.Object, "spec.nodeName") != "" || scheduler.Over(group.Pod.Pod) || stored.GetDeletionTimestamp() != nil) {
		return group, false
	}
	group.Count = 1
	if set := pod.From.Set; set != nil {
		describe(&group, pod, set)
	}
	gated := pod.Operation == rules.Stored && len(group.Pod.Spec.SchedulingGates) > 0 && pod.Result.Queue == nil
	if pod.Result.Verdict == rules.Denied || gated {
		group.Barred = group.Count
	}
	return group, true
}

func describe(group *scheduler.Group, pod *rules.Pass, set *workloads.PodSet) {
	from := pod.Parent.From
	// A queue may release only some of the pods in the form at hand.
	group.Count, group.Replicas = ptr.Deref(pod.Result.Count, set.Count), max(set.Replicas, 1)
	group.Minimum, group.Ordered = set.Minimum, set.Ordered
	if from.Together {
		group.Minimum = set.Each()
	}
	group.Gang = pod.Root().Result.Subject.String() + " " + cmp.Or(from.Gang, pod.Parent.Result.Subject.Name)
	if set.Count == workloads.UnknownCount {
		group.Count, group.EveryNode = math.MaxInt32, true
	}
	if set.Exclusive != nil {
		group.ExclusiveLabel, group.ExclusiveKey = set.Exclusive.Label, set.Exclusive.TopologyKey
	}
	if set.Member != nil {
		group.Member = func(replica, index int64) scheduler.Member { return scheduler.Member(set.Member(replica, index)) }
	}
	if from.Unlisted > 0 {
		group.Replicas = min(copiesOf(pod), math.MaxInt32)
		group.Count *= group.Replicas
		group.Member = numbered(group.Pod.Labels, from.Numbered)
	}
}

// numbered gives each copy but the first other values of some labels.
func numbered(first map[string]string, keys []string) func(replica, index int64) scheduler.Member {
	return func(replica, _ int64) scheduler.Member {
		own := map[string]string{}
		for _, key := range keys {
			own[key] = first[key]
			if replica > 0 {
				own[key] += "." + strconv.FormatInt(replica, 10)
			}
		}
		return scheduler.Member{Labels: own}
	}
}

// countRunning gives each pod that has a node to the first group whose labels it has, and that has room.
func countRunning(schedule *rules.Schedule, own Owned) {
	selectors := make([]labels.Selector, len(schedule.Pods))
	for i, pod := range schedule.Pods {
		selectors[i] = labels.SelectorFromValidatedSet(pod.From.Set.Labels)
	}
	for _, pod := range own.bound {
		has := labels.Set(pod.GetLabels())
		i := -1
		for j, selector := range selectors {
			full := i >= 0 && schedule.Groups[i].Running >= schedule.Groups[i].Count
			if (i < 0 || full) && (len(selectors) == 1 || selector.Matches(has)) {
				i = j
			}
		}
		if i < 0 {
			// It is of a replica that is not listed.
			i = slices.IndexFunc(schedule.Groups, func(group scheduler.Group) bool { return group.Replicas > 1 && group.Running < group.Count })
		}
		if i >= 0 {
			group := &schedule.Groups[i]
			group.Running = min(group.Running+1, group.Count)
			group.Barred = min(group.Barred, group.Count-group.Running)
		}
	}
}
