package gangs

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// admitJob is the part of Volcano's webhook that looks at the queue.
func admitJob(pass *rules.Pass) []rules.Decision {
	if pass.Operation != rules.Create {
		return nil
	}
	name := cmp.Or(fieldpath.String(pass.Object.Object, "spec.queue"), "default")
	fault := cluster.Optional(pass.Cluster, func() *rules.Decision { return volcano.checkQueue(pass, name, nil) })
	if fault == nil || fault.Outcome != rules.Block {
		return nil
	}
	fault.Outcome, fault.Field = rules.Deny, "spec.queue"
	fault.Summary = fault.Gist + ". Volcano's webhook refuses a Job for such a queue."
	return []rules.Decision{*fault}
}

// asker is the pods of one subject that name the same queue.
type asker struct {
	*gangScheduler
	queue string
}

// predictQueue holds the pods that are yet to be made against their queue.
func predictQueue(root *rules.Pass) (decisions []rules.Decision) {
	if root.Parent != nil || (root.Operation == rules.Stored && hasGroup(root)) {
		return nil
	}
	var askers []asker
	members, fields := map[asker][]scheduler.Group{}, map[asker]string{}
	for _, pod := range root.Schedule.All {
		a := asker{gangScheduler: schedulerOf(pod)}
		if a.gangScheduler == nil || !pod.Decoded || pod.Operation == rules.Stored || demand.Of(pod).Idle {
			continue
		}
		group, looks := demand.GroupOf(pod)
		if !looks {
			continue
		}
		queue, field := a.queueOf(pod)
		a.queue = queue
		if members[a] == nil {
			askers, fields[a] = append(askers, a), field
		}
		members[a] = append(members[a], group)
	}
	for _, a := range askers {
		fault := a.checkQueue(root, a.queue, largestNeed(members[a]))
		if fault == nil {
			continue
		}
		if fault.Field = fields[a]; fault.Outcome == rules.Block {
			fault.Headline, fault.Gist = "will never start: "+fault.Gist, ""
			overrule(root.Schedule.All...)
		}
		decisions = append(decisions, *fault)
	}
	return decisions
}

func hasGroup(root *rules.Pass) bool {
	if root.Kind == kinds.Pod || !slices.ContainsFunc(root.Schedule.All, func(pod *rules.Pass) bool { return schedulerOf(pod) != nil }) {
		return true
	}
	groups, _ := root.Owned(root.Object, kinds.VolcanoGroup)
	return len(groups) > 0
}

// queueOf returns the queue that a pod or its workload names, and where the latter does. It is empty where a default holds.
func (s *gangScheduler) queueOf(pod *rules.Pass) (name, field string) {
	root := pod.Root()
	label := rules.LabelField(s.queueLabel)
	ofWorkload, ofPod := []string{label}, []string{label}
	if s == volcano {
		annotation := rules.AnnotationField(volcanoQueueAnnotation)
		ofWorkload, ofPod = []string{annotation, "spec.runPolicy.schedulingPolicy.queue"}, []string{annotation, label}
	}
	if root.Kind == kinds.VolcanoJob {
		ofWorkload = []string{"spec.queue"}
	}
	if group, presence := s.groupOf(pod); presence == cluster.Found {
		return fieldpath.String(group.Object, "spec.queue"), ""
	}
	for _, field := range ofWorkload {
		if name := fieldpath.String(root.Object.Object, field); name != "" {
			return name, field
		}
	}
	for _, field := range ofPod {
		if name := fieldpath.String(pod.Object.Object, field); name != "" {
			field, _ = pod.RootField(field)
			return name, field
		}
	}
	return "", ""
}

// largestNeed returns the most of each resource that has to be granted at once: to a gang, or to a pod outside any.
func largestNeed(groups []scheduler.Group) corev1.ResourceList {
	largest, gangs := corev1.ResourceList{}, map[string]corev1.ResourceList{}
	raise := func(need corev1.ResourceList) {
		for name, quantity := range need {
			if quantity.Cmp(largest[name]) > 0 {
				largest[name] = quantity
			}
		}
	}
	for _, group := range groups {
		requests := scheduler.Requests(group.Pod.Pod)
		raise(requests)
		gangs[group.Gang] = plus(gangs[group.Gang], requests, group.Minimum)
	}
	for _, gang := range slices.Sorted(maps.Keys(gangs)) {
		raise(gangs[gang])
	}
	return largest
}

func plus(sum, each corev1.ResourceList, times int64) corev1.ResourceList {
	total := corev1.ResourceList{}
	maps.Copy(total, sum)
	for name, quantity := range each {
		quantity = quantity.DeepCopy()
		quantity.Mul(times)
		quantity.Add(total[name])
		total[name] = quantity
	}
	return total
}
