package kuberay

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
)

const (
	createdByLabel = "app.kubernetes.io/created-by"
	operatorName   = "kuberay-operator"
	metricsPort    = int64(8080)
)

func amounts(cpu, memory string) map[string]any { return map[string]any{"cpu": cpu, "memory": memory} }

func container(name string, image any, requests, limits map[string]any) map[string]any {
	return map[string]any{"name": name, "image": image, "resources": map[string]any{"requests": requests, "limits": limits}}
}

func submitterContainer(image any) map[string]any {
	return container("ray-job-submitter", image, amounts("500m", "200Mi"), amounts("1", "1Gi"))
}

func withItem(object map[string]any, list string, item map[string]any) map[string]any {
	return fieldpath.With(object, list, append(slices.Clip(fieldpath.List(object, list)), item))
}

// rayPod makes the operator's changes to the pod of a head or worker group.
func (l layout) rayPod(object *unstructured.Unstructured, set workloads.PodSet, pod map[string]any, with settings) map[string]any {
	labels := map[string]any{"ray.io/is-ray-node": "yes", "app.kubernetes.io/name": "kuberay", createdByLabel: operatorName}
	maps.Copy(labels, fieldpath.Map(pod, "metadata.labels"))
	maps.Copy(labels, fieldpath.Map(object.Object, groupOf(set)+".labels"))
	labels[clusterLabel], labels[nodeTypeLabel], labels[groupLabel] = l.clusterName(object), set.Labels[nodeTypeLabel], set.Labels[groupLabel]
	pod = fieldpath.With(pod, "metadata.labels", labels)

	ray := fieldpath.Map(pod, "spec.containers[0]")
	if ray == nil {
		return pod
	}
	if fieldpath.Get(ray, "ports[metrics]") == nil {
		pod = withItem(pod, "spec.containers[0].ports", map[string]any{"name": "metrics", "containerPort": metricsPort})
	}
	switch {
	case set.Labels[nodeTypeLabel] == "head":
		return l.withSidecars(object, pod, ray["image"])
	case with.withoutWait:
		return pod
	}
	wait := container("wait-gcs-ready", ray["image"], amounts("200m", "256Mi"), amounts("200m", "256Mi"))
	return withItem(pod, "spec.initContainers", fieldpath.With(wait, "securityContext", ray["securityContext"]))
}

func (l layout) withSidecars(object *unstructured.Unstructured, head map[string]any, image any) map[string]any {
	if l.mode(object) == sidecarMode {
		head = withItem(head, "spec.containers", submitterContainer(image))
	}
	if !fieldpath.Bool(object.Object, l.cluster+".enableInTreeAutoscaling") {
		return head
	}
	autoscaler := container("autoscaler", image, amounts("500m", "512Mi"), amounts("500m", "512Mi"))
	for _, field := range []string{"image", "resources", "securityContext"} {
		if own := fieldpath.Get(object.Object, l.cluster+".autoscalerOptions."+field); own != nil {
			autoscaler[field] = own
		}
	}
	return withItem(head, "spec.containers", autoscaler)
}

// batchScheduler is what the operator does to pods for one value of --batch-scheduler.
type batchScheduler struct {
	schedulerName string
	// copied maps labels of the object to those of its pods.
	copied map[string]string
}

const (
	schedulerPlugins = "scheduler-plugins"
	priorityLabel    = "ray.io/priority-class-name"
)

var batchSchedulers = map[string]batchScheduler{
	workloads.VolcanoScheduler: {workloads.VolcanoScheduler, map[string]string{workloads.VolcanoQueueKey: workloads.VolcanoQueueKey, priorityLabel: priorityLabel}},
	workloads.KAIScheduler:     {workloads.KAIScheduler, map[string]string{workloads.KAIQueueKey: workloads.KAIQueueKey}},
	"yunikorn":                 {"yunikorn", map[string]string{"yunikorn.apache.org/queue": "queue", "yunikorn.apache.org/app-id": "applicationId"}},
	schedulerPlugins:           {schedulerName: "scheduler-plugins-scheduler"},
}

func (s settings) scheduler() string {
	if s.Volcano {
		return cmp.Or(s.Scheduler, workloads.VolcanoScheduler)
	}
	return s.Scheduler
}

// forScheduler hands any pod of an object to the operator's batch scheduler.
func (l layout) forScheduler(object *unstructured.Unstructured, pod map[string]any, name string) map[string]any {
	scheduler, known := batchSchedulers[name]
	if !known {
		return pod
	}
	pod = fieldpath.With(pod, "spec.schedulerName", scheduler.schedulerName)
	labels, gang := object.GetLabels(), l.clusterName(object)
	if l.submits {
		gang = workloads.Name(object)
	}
	for from, to := range scheduler.copied {
		if value, present := labels[from]; present {
			pod = fieldpath.With(pod, fieldpath.Key("metadata.labels", to), value)
		}
	}
	_, gangScheduled := labels["ray.io/gang-scheduling-enabled"]
	switch {
	case name == workloads.VolcanoScheduler:
		return fieldpath.With(pod, fieldpath.Key("metadata.annotations", workloads.VolcanoGroupKey), "ray-"+gang+"-pg")
	case name == schedulerPlugins && gangScheduled:
		return fieldpath.With(pod, "metadata.labels[scheduling.x-k8s.io/pod-group]", gang)
	}
	return pod
}
