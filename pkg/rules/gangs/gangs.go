// Package gangs follows the pods of the schedulers Volcano and KAI to their PodGroup and its Queue.
// It does not model how either shares quota or chooses nodes.
package gangs

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

const (
	queueRule = "gang/queue"
	groupRule = "gang/pod-group"

	volcanoQueueAnnotation = "scheduling.volcano.sh/queue-name"
)

// gangScheduler says where one scheduler keeps what both have.
type gangScheduler struct {
	name, title          string
	groupKind, queueKind schema.GroupKind
	// groupAnnotation and queueLabel are on a pod, and the other two are fields of a Queue and a PodGroup.
	groupAnnotation, queueLabel string
	parentField, conditions     string
}

var (
	volcano = &gangScheduler{
		name: workloads.VolcanoScheduler, title: "Volcano", groupKind: kinds.VolcanoGroup, queueKind: kinds.VolcanoQueue,
		groupAnnotation: workloads.VolcanoGroupKey, queueLabel: workloads.VolcanoQueueKey, parentField: "spec.parent", conditions: "status.conditions",
	}
	kai = &gangScheduler{
		name: workloads.KAIScheduler, title: "KAI", groupKind: kinds.KAIGroup, queueKind: kinds.KAIQueue,
		groupAnnotation: "pod-group-name", queueLabel: workloads.KAIQueueKey, parentField: "spec.parentQueue", conditions: "status.schedulingConditions",
	}
	byName = map[string]*gangScheduler{volcano.name: volcano, kai.name: kai}
)

// schedulerOf is nil for a pod of any other scheduler.
func schedulerOf(pod *rules.Pass) *gangScheduler {
	return byName[fieldpath.String(pod.Object.Object, "spec.schedulerName")]
}

var reads = []rules.Read{
	events.Read,
	{Kind: kinds.Pod, Fields: []string{
		"spec.schedulerName", rules.AnnotationField(volcano.groupAnnotation), rules.AnnotationField(kai.groupAnnotation), rules.AnnotationField(volcanoQueueAnnotation),
	}},
	{Kind: kinds.VolcanoGroup, Fields: []string{"spec.queue", "spec.minMember", "spec.minResources", "status.phase", volcano.conditions}},
	{Kind: kinds.KAIGroup, Fields: []string{"spec.queue", "spec.minMember", kai.conditions}},
	{Kind: kinds.VolcanoQueue, Fields: []string{volcano.parentField, "spec.capability", "status.state"}},
	{Kind: kinds.KAIQueue, Fields: []string{kai.parentField, "spec.resources.gpu"}},
}

// System returns the rules.
func System() rules.System {
	return rules.System{Keys: []string{kai.queueLabel}, Rules: []rules.Rule{{
		ID: queueRule, Stage: rules.Validate, Kinds: []schema.GroupKind{kinds.VolcanoJob}, Reads: reads, Run: admitJob,
		Doc: "The Queue of a pod of Volcano or KAI does not exist, is closed, is no leaf, or has a limit below what the gang needs at once. " +
			"For the first three, Volcano's webhook refuses a new Job of its own kind. How either scheduler shares quota among queues is not modelled.",
	}, {
		ID: queueRule, Stage: rules.Place, Run: predictQueue,
	}, {
		ID: groupRule, Stage: rules.Place, Kinds: []schema.GroupKind{kinds.Pod, kinds.VolcanoGroup, kinds.KAIGroup}, Reads: reads, Run: explainStored,
		Doc: "A Pending pod of Volcano or KAI is followed to its PodGroup, and that to its Queue. " +
			"The rule says when the group is missing or has fewer pods than its minMember, and quotes the scheduler's condition and event.",
	}, sharedGPU}}
}

// overrule keeps an answer from saying that pods fit, where their scheduler has the last word.
func overrule(pods ...*rules.Pass) {
	for _, pod := range pods {
		if placement := pod.Result.Placement; placement != nil && len(placement.Feasible) > 0 {
			placement.Overruled = true
		}
	}
}
