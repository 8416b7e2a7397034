package kuberay

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var autoscaledSize = rules.Rule{
	ID: "kuberay/autoscaled-replicas", Stage: rules.Validate, Kinds: []schema.GroupKind{rayCluster},
	Doc: "Applying a file undoes the size that Ray's autoscaler gave a worker group. " +
		"The list of groups is replaced whole, so leaving replicas out does not keep the stored size.",
	Run: checkAutoscaledSize,
}

func checkAutoscaledSize(pass *rules.Pass) (decisions []rules.Decision) {
	const autoscaling, groups = "spec.enableInTreeAutoscaling", "spec.workerGroupSpecs"
	if pass.Old == nil || !fieldpath.Bool(pass.Old.Object, autoscaling) || pass.Get(autoscaling) != true {
		return nil
	}
	var applied map[string]any
	// Without a readable record of the last apply, any stored size may be the autoscaler's.
	_ = json.Unmarshal([]byte(pass.Old.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied)
	for i, workers := range fieldpath.List(pass.Object.Object, groups) {
		name := fieldpath.String(workers, "groupName")
		stored := workerGroup(pass.Old.Object, name)
		size := workloads.Size(stored, "replicas", 0)
		if stored == nil || size == workloads.Size(workers, "replicas", 0) || replicas(stored) == replicas(workers) ||
			fieldpath.Get(workerGroup(applied, name), "replicas") == float64(size) {
			continue
		}
		field := fieldpath.Index(groups, i) + ".replicas"
		change := fmt.Sprintf("worker group %s from %d to %d replicas and undoes Ray's autoscaler", name, replicas(stored), replicas(workers))
		decisions = append(decisions, rules.Decision{
			Outcome: rules.Warn, Field: field, Headline: "is admitted, but that takes " + change, Summary: "Applying this takes " + change + ".",
			Fix:   fmt.Sprintf("Write replicas: %d for this apply, or make your deployment tool ignore the field. Leaving it out resets it too.", size),
			Edits: []rules.Edit{{Field: field, Value: size}},
		})
	}
	return decisions
}

func workerGroup(cluster map[string]any, name string) any {
	for _, workers := range fieldpath.List(cluster, "spec.workerGroupSpecs") {
		if fieldpath.String(workers, "groupName") == name {
			return workers
		}
	}
	return nil
}
