package ruletest

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
)

// addBoilerplate fills in what the API server demands and a test of another rule does not care about:
// images, a Job's restartPolicy, a CronJob's schedule, and a selector with its label.
func addBoilerplate(object *unstructured.Unstructured) {
	addImages(object.Object)
	fill := func(path string, value any) {
		if fieldpath.Get(object.Object, path) == nil {
			object.Object = fieldpath.With(object.Object, path, value)
		}
	}
	has := func(path string) bool { return fieldpath.Map(object.Object, path) != nil }
	switch object.GroupVersionKind().GroupKind() {
	case kinds.Job:
		if has("spec.template.spec") {
			fill("spec.template.spec.restartPolicy", "Never")
		}
	case kinds.CronJob:
		if has("spec.jobTemplate.spec.template.spec") {
			fill("spec.jobTemplate.spec.template.spec.restartPolicy", "Never")
			fill("spec.schedule", "@daily")
		}
	case kinds.Deployment, kinds.ReplicaSet, kinds.StatefulSet, kinds.DaemonSet:
		if has("spec.template") && !has("spec.selector") {
			fill("spec.template.metadata.labels.workload", object.GetName())
			fill("spec.selector.matchLabels.workload", object.GetName())
		}
	}
}

func addImages(value any) {
	for _, item := range fieldpath.List(value, "") {
		addImages(item)
	}
	for key, entry := range fieldpath.Map(value, "") {
		addImages(entry)
		if !strings.EqualFold(strings.TrimPrefix(key, "init"), "containers") {
			continue
		}
		for _, item := range fieldpath.List(entry, "") {
			container := fieldpath.Map(item, "")
			if container != nil && container["image"] == nil {
				container["image"] = "i"
			}
		}
	}
}
