package workloads

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

const kubeflowPrefix = "training.kubeflow.org/"

type (
	roleSpecs map[string]struct {
		Replicas int32                  `json:"replicas"`
		Template corev1.PodTemplateSpec `json:"template"`
	}
	kubeflowSpec struct {
		PyTorch roleSpecs `json:"pytorchReplicaSpecs"`
		MPI     roleSpecs `json:"mpiReplicaSpecs"`
		Elastic struct {
			MinReplicas int32 `json:"minReplicas"`
		} `json:"elasticPolicy"`
	}
)

// pyTorchPods lets an elastic job start with fewer workers.
func pyTorchPods(object *unstructured.Unstructured) []PodSet {
	sets := rolePods(object, "spec.pytorchReplicaSpecs", "replica-type", 1)
	for i, set := range sets {
		if set.Name == "worker" {
			sets[i].Minimum = min(set.Count, Size(object.Object, "spec.elasticPolicy.minReplicas", set.Count))
		}
	}
	return sets
}

func mpiPods(object *unstructured.Unstructured) []PodSet {
	return rolePods(object, "spec.mpiReplicaSpecs", "job-role", 0)
}

// rolePods returns one set for each role. All of them are one gang.
func rolePods(object *unstructured.Unstructured, path, roleLabel string, defaultWorkers int64) (sets []PodSet) {
	roles := fieldpath.Map(object.Object, path)
	for _, role := range slices.Sorted(maps.Keys(roles)) {
		name, count := strings.ToLower(role), Size(roles[role], "replicas", 1)
		if name == "worker" {
			count = Size(roles[role], "replicas", defaultWorkers)
		}
		member := func(_, index int64) Member {
			return Member{Labels: map[string]string{kubeflowPrefix + "job-name": Name(object), kubeflowPrefix + "replica-index": strconv.FormatInt(index, 10)}}
		}
		sets = append(sets, At(object, PodSet{
			Name: name, Path: path + "." + role + ".template", Count: count, Minimum: count, Member: member,
			Labels: map[string]string{kubeflowPrefix + roleLabel: name},
		})...)
	}
	return sets
}
