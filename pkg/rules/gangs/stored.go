package gangs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

func explainStored(pass *rules.Pass) []rules.Decision {
	var fault *rules.Decision
	opening := "is not scheduled: "
	switch pass.Kind {
	case kinds.VolcanoGroup:
		fault = volcano.checkGroup(pass, pass.Object)
	case kinds.KAIGroup:
		fault = kai.checkGroup(pass, pass.Object)
	default:
		fault, opening = checkPod(pass), "is Pending: "
	}
	if fault == nil {
		return nil
	}
	decision := *fault
	if decision.Outcome == rules.Block {
		overrule(pass)
		decision.Headline, decision.Gist = opening+fault.Gist, opening+fault.Gist
	}
	return []rules.Decision{decision}
}

func (s *gangScheduler) groupOf(pod *rules.Pass) (*unstructured.Unstructured, cluster.Presence) {
	name, _ := pod.Annotation(s.groupAnnotation)
	var group *unstructured.Unstructured
	presence := cluster.Optional(pod.Cluster, func() (presence cluster.Presence) {
		group, presence = pod.Cluster.Get(pod.Ref(s.groupKind, name))
		return presence
	})
	return group, presence
}

type groupKey cluster.Ref

func checkPod(pass *rules.Pass) *rules.Decision {
	if pass.Operation != rules.Stored {
		return nil
	}
	pod := pass.Pod()
	s := schedulerOf(pass)
	if s == nil || pod.Spec.NodeName != "" || scheduler.Over(pod) || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	group, presence := s.groupOf(pass)
	if presence == cluster.Found {
		fault := rules.Memo(pass, groupKey(cluster.RefOf(group)), func() *rules.Decision { return s.checkGroup(pass, group) })
		// The nodes say more than the scheduler's word does.
		if fault != nil && fault.Cause == rules.Reported && slices.ContainsFunc(pass.Result.Decisions, func(d rules.Decision) bool { return d.Cause.LacksNode() }) {
			return nil
		}
		return fault
	}
	queue, _ := s.queueOf(pass)
	if fault := s.checkQueue(pass, queue, scheduler.Requests(pod)); fault != nil && fault.Outcome == rules.Block {
		return fault
	}
	name := pod.Annotations[s.groupAnnotation]
	if name == "" || presence != cluster.Absent || !s.queuesShown(pass) {
		return nil
	}
	ref := pass.Ref(s.groupKind, name)
	fault := withheld(fmt.Sprintf("its %s %s", ref, pass.Cluster.Missing(ref)), s.title+" schedules a pod only with its group.",
		"Create that PodGroup, or check that the controller which makes it runs.")
	fault.Rule, fault.Field = groupRule, rules.AnnotationField(s.groupAnnotation)
	return fault
}

// checkGroup returns what keeps a PodGroup from being scheduled, with the scheduler's own words.
func (s *gangScheduler) checkGroup(pass *rules.Pass, group *unstructured.Unstructured) *rules.Decision {
	ref := cluster.RefOf(group)
	members, complete := s.membersOf(pass, ref)
	minimum, phase := fieldpath.IntOr(group.Object, "spec.minMember", 1), fieldpath.String(group.Object, "status.phase")
	waiting := slices.DeleteFunc(slices.Clone(members), func(pod *unstructured.Unstructured) bool { return fieldpath.String(pod.Object, "spec.nodeName") != "" })
	if len(waiting) == 0 && (int64(len(members)) >= minimum || phase == "Running" || phase == "Completed") {
		return nil
	}
	need := quantities(fieldpath.Map(group.Object, "spec.minResources"))
	if len(need) == 0 {
		need = leastNeed(members, minimum)
	}
	queue := fieldpath.String(group.Object, "spec.queue")
	fault := s.checkQueue(pass, queue, need)
	blocked := fault != nil && fault.Outcome == rules.Block
	if pass.Cluster.IsInput(ref) {
		return fault
	}
	// Volcano's controllers make no pod before the group is let into its queue.
	mayHavePods := len(members) > 0 || (s == volcano && phase != "" && phase != "Pending")
	says := s.messagesOf(pass, group)
	switch {
	case blocked:
	case complete && mayHavePods && int64(len(members)) < minimum:
		fault = withheld(fmt.Sprintf("its gang has %d of the %s that it needs", len(members), phrase.Count(minimum, "pod")), s.title+" places none of them until all exist.",
			"Explain the workload to see why the others are missing, or lower minMember of "+ref.String()+".")
		fault.Rule = groupRule
	case len(says) > 0:
		fault = &rules.Decision{
			Rule: groupRule, Outcome: rules.Block, Cause: rules.Reported, Refines: true, Gist: s.title + " reports " + events.Brief(says[0]),
			Summary: fmt.Sprintf("%s reports %s. How it shares quota and chooses nodes is not modelled.", s.title, says[0]),
			Fix:     fmt.Sprintf("Go by that message. To see what the queue allows and uses: kubectl describe queues.%s %s.", s.queueKind.Group, cmp.Or(queue, "default")),
		}
		says = says[1:]
	default:
		return fault
	}
	for _, message := range says {
		fault.Because = append(fault.Because, rules.Evidence{Subject: rules.Subject{Kind: s.title}, Fact: "says: " + message})
	}
	return fault
}

type membersKey struct{ scheduler, namespace string }

// membersOf returns the pods of a group that have not failed.
func (s *gangScheduler) membersOf(pass *rules.Pass, group cluster.Ref) ([]*unstructured.Unstructured, bool) {
	type index struct {
		byGroup  map[string][]*unstructured.Unstructured
		complete bool
	}
	known := rules.Memo(pass, membersKey{s.name, group.Namespace}, func() index {
		pods, complete := pass.Cluster.List(cluster.Query{Kind: kinds.Pod, Namespace: group.Namespace})
		byGroup := map[string][]*unstructured.Unstructured{}
		for _, pod := range pods {
			name := fieldpath.String(pod.Object, rules.AnnotationField(s.groupAnnotation))
			if name != "" && fieldpath.String(pod.Object, "status.phase") != string(corev1.PodFailed) {
				byGroup[name] = append(byGroup[name], pod)
			}
		}
		return index{byGroup, complete}
	})
	return known.byGroup[group.Name], known.complete
}

// leastNeed is what any choice of so many of the pods needs.
func leastNeed(pods []*unstructured.Unstructured, count int64) corev1.ResourceList {
	amounts := map[corev1.ResourceName][]resource.Quantity{}
	for _, object := range pods {
		// What has the wrong type counts for nothing.
		pod, _ := cluster.As[corev1.Pod](object)
		for name, quantity := range scheduler.Requests(pod) {
			amounts[name] = append(amounts[name], quantity)
		}
	}
	need := corev1.ResourceList{}
	for name, all := range amounts {
		slices.SortFunc(all, func(a, b resource.Quantity) int { return a.Cmp(b) })
		without := len(pods) - len(all)
		for _, quantity := range all[:min(max(int(count)-without, 0), len(all))] {
			need = plus(need, corev1.ResourceList{name: quantity}, 1)
		}
	}
	return need
}

// messagesOf has the event first: Volcano's condition only says that the gang is not ready.
func (s *gangScheduler) messagesOf(pass *rules.Pass, group *unstructured.Unstructured) (says []string) {
	add := func(message string) {
		if message != "" && !slices.Contains(says, message) {
			says = append(says, message)
		}
	}
	add(events.Latest(pass.Cluster, group, events.Unschedulable).Message)
	for _, condition := range slices.Backward(fieldpath.List(group.Object, s.conditions)) {
		if strings.HasPrefix(fieldpath.String(condition, "type"), events.Unschedulable) && fieldpath.String(condition, "status") != string(corev1.ConditionFalse) {
			add(events.Excerpt(fieldpath.String(condition, "message")))
			break
		}
	}
	return says
}
