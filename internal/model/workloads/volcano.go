package workloads

import (
	"cmp"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

// How a pod names its scheduler, its group and its queue, for Volcano and for KAI.
const (
	VolcanoScheduler = "volcano"
	VolcanoGroupKey  = "scheduling.k8s.io/group-name"
	VolcanoQueueKey  = "volcano.sh/queue-name"
	KAIScheduler     = "kai-scheduler"
	KAIQueueKey      = "kai.scheduler/queue"
)

type volcanoSpec struct {
	MinAvailable  int32  `json:"minAvailable"`
	Queue         string `json:"queue"`
	SchedulerName string `json:"schedulerName"`
	Tasks         []struct {
		Name         string                 `json:"name"`
		Replicas     int32                  `json:"replicas"`
		MinAvailable int32                  `json:"minAvailable"`
		Template     corev1.PodTemplateSpec `json:"template"`
	} `json:"tasks"`
}

var volcanoJob = Kind{
	GroupKind: kinds.VolcanoJob, Versions: []string{"v1alpha1"}, Shape: shapeOf[volcanoSpec](),
	Templates: []string{"spec.tasks[*].template"}, PodSets: volcanoPods, Refuses: volcanoFaults,
	Fields: []string{
		"spec.minAvailable", "spec.queue", "spec.schedulerName", "spec.priorityClassName",
		"spec.tasks[*].name", "spec.tasks[*].replicas", "spec.tasks[*].minAvailable",
	},
	SuspendWhen: map[string]string{"status.state.phase": "Aborted"},
	Ends:        &Ends{Field: "status.state.phase", Reason: "status.state.message", Succeeded: []string{"Completed"}, Failed: []string{"Failed", "Terminated"}},
}

func volcanoPods(object *unstructured.Unstructured) (sets []PodSet) {
	spec := fieldpath.Map(object.Object, "spec")
	defaults := merge(map[string]any{"schedulerName": VolcanoScheduler}, pick(spec, "schedulerName", "priorityClassName"))
	complete := func(pod map[string]any) map[string]any {
		pod = withEntries(pod, "metadata.annotations", map[string]string{VolcanoGroupKey: Name(object) + "-" + Generated(Name(object))})
		return fieldpath.With(pod, "spec", merge(defaults, fieldpath.Map(pod, "spec")))
	}
	member := func(_, index int64) Member {
		return Member{Labels: map[string]string{
			"volcano.sh/job-name": Name(object), "volcano.sh/job-namespace": object.GetNamespace(), "volcano.sh/task-index": strconv.FormatInt(index, 10),
			VolcanoQueueKey: cmp.Or(fieldpath.String(spec, "queue"), "default"),
		}}
	}
	tasks := fieldpath.List(spec, "tasks")
	total := volcanoReplicas(tasks)
	for i, task := range tasks {
		name := cmp.Or(fieldpath.String(task, "name"), fmt.Sprintf("default%d", i))
		count := Size(task, "replicas", 0)
		minimum := Size(task, "minAvailable", count)
		if gang := Size(spec, "minAvailable", 0); gang > 0 {
			// Of a task, the gang needs what the other tasks cannot supply.
			minimum = max(gang-(total-count), Size(task, "minAvailable", 0))
		}
		sets = append(sets, At(object, PodSet{
			Name: name, Path: fieldpath.Index("spec.tasks", i) + ".template", Count: count, Minimum: min(minimum, count),
			Labels: map[string]string{"volcano.sh/task-spec": name}, Member: member, Complete: complete,
		})...)
	}
	return sets
}

func volcanoReplicas(tasks []any) (total int64) {
	for _, task := range tasks {
		total += Size(task, "replicas", 0)
	}
	return total
}

func volcanoFaults(object, _ *unstructured.Unstructured) []Fault {
	if Size(object.Object, "spec.minAvailable", 0) > volcanoReplicas(fieldpath.List(object.Object, "spec.tasks")) {
		return []Fault{{Problem: MinimumAboveReplicas, Field: "spec.minAvailable"}}
	}
	return nil
}
