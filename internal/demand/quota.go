package demand

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// applyQuotas bars the pods for which the namespace's quotas have no room, and returns the first entry that does so.
func applyQuotas(root *rules.Pass, schedule *rules.Schedule, quotas *apiserver.Quotas) *rules.QuotaStop {
	own := OwnPods(root)
	if quotas.Empty() || root.Operation == rules.Stored || (root.Kind == kinds.Pod && root.Old != nil) {
		return nil
	}
	// What is in use now says little about a later start, or if it is not known how much of it is the workload's own.
	later := slices.ContainsFunc(schedule.Pods, func(pod *rules.Pass) bool { return Of(pod).Later })
	if later || (root.Old != nil && !own.Complete) {
		quotas = quotas.Vacated()
	}
	GiveBack(root, schedule, quotas)
	return Charge(root, schedule.Groups, quotas)
}

// GiveBack takes a workload's pods of today out of what is in use, but for those that keep running.
func GiveBack(root *rules.Pass, schedule *rules.Schedule, quotas *apiserver.Quotas) {
	for _, object := range OwnPods(root).Pods {
		pod, ok := cluster.As[corev1.Pod](object)
		if !ok || (schedule.Stay && pod.Spec.NodeName != "") {
			continue
		}
		quotas.Charge(pod, -1)
		for _, claim := range root.Scheduler().NewDeviceClaims(&scheduler.Pod{Pod: pod}) {
			quotas.Charge(claim, -1)
		}
	}
}

// Charge counts the groups' new pods and their claims as in use, and bars those that find no room.
func Charge(pass *rules.Pass, groups []scheduler.Group, quotas *apiserver.Quotas) (stop *rules.QuotaStop) {
	before := quotas.Clone()
	for i := range groups {
		group := &groups[i]
		wanted := group.Count - group.Running - group.Barred
		if group.EveryNode {
			wanted = min(wanted, int64(len(pass.Scheduler().Evaluate(group.Pod).Selected())))
		}
		created, limit := chargeGroup(pass, group, wanted, quotas)
		if created == wanted {
			continue
		}
		group.Barred = group.Count - group.Running - created
		stop = cmp.Or(stop, &rules.QuotaStop{Limit: *limit, Group: i, UsedBefore: before.Used(*limit)})
		stop.Pods += wanted - created
	}
	return stop
}

// chargeGroup returns how many pods are created with all their claims, and the entry that stops the next.
func chargeGroup(pass *rules.Pass, group *scheduler.Group, wanted int64, quotas *apiserver.Quotas) (created int64, limit *apiserver.Limit) {
	if wanted == 0 {
		return 0, nil
	}
	all := needsOf(pass, group)
	// Several claims of one pod can count against one entry, so room for each alone is not enough.
	refusal := func(pods int64) *apiserver.Limit {
		trial := quotas.Clone()
		for _, each := range all {
			if room, tightest := trial.Room(each.object); room < pods-each.existing {
				_, asItIs := quotas.Room(each.object)
				return cmp.Or(asItIs, tightest)
			}
			trial.Charge(each.object, max(pods-each.existing, 0))
		}
		return nil
	}
	created = wanted
	if refusal(wanted) != nil {
		created = int64(sort.Search(int(wanted), func(pods int) bool { return refusal(int64(pods)+1) != nil }))
		limit = refusal(created + 1)
	}
	for _, each := range all {
		quotas.Charge(each.object, max(created-each.existing, 0))
	}
	return created, limit
}

// need is an object that is made for each pod, of which the first few exist already.
type need struct {
	object   runtime.Object
	existing int64
}

func needsOf(pass *rules.Pass, group *scheduler.Group) []need {
	all := []need{{object: group.Pod.Pod}}
	for _, volume := range slices.Sorted(maps.Keys(group.Pod.NewClaims)) {
		all = append(all, need{group.Pod.NewClaims[volume], existingClaims(pass, group, volume)})
	}
	for _, volume := range group.Pod.Spec.Volumes {
		if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
			all = append(all, need{object: &corev1.PersistentVolumeClaim{Spec: volume.Ephemeral.VolumeClaimTemplate.Spec}})
		}
	}
	for _, claim := range pass.Scheduler().NewDeviceClaims(group.Pod) {
		all = append(all, need{object: claim})
	}
	return all
}

// existingClaims counts the first new pods that need no new claim for a volume.
func existingClaims(pass *rules.Pass, group *scheduler.Group, volume string) (existing int64) {
	if group.Pod.SharedClaims {
		return group.Count
	}
	each := max(group.Count/max(group.Replicas, 1), 1)
	for i := group.Running; i < group.Count; i++ {
		_, presence := pass.Cluster.Stored(pass.Ref(kinds.VolumeClaim, group.Member(i/each, i%each).Claims[volume]))
		if presence != cluster.Found {
			break
		}
		existing++
	}
	return existing
}
