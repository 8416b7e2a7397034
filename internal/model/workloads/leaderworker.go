package workloads

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

const (
	leaderWorkerPrefix = "leaderworkerset.sigs.k8s.io/"
	leaderTemplate     = "spec.leaderWorkerTemplate.leaderTemplate"
	workerTemplate     = "spec.leaderWorkerTemplate.workerTemplate"
	groupSize          = "spec.leaderWorkerTemplate.size"
	groupClaims        = "spec.leaderWorkerTemplate.volumeClaimTemplates"
	exclusiveGroups    = "metadata.annotations[" + leaderWorkerPrefix + "exclusive-topology]"
)

type leaderWorkerSpec struct {
	Replicas  int32 `json:"replicas"`
	Templates struct {
		Size   int32                          `json:"size"`
		Leader corev1.PodTemplateSpec         `json:"leaderTemplate"`
		Worker corev1.PodTemplateSpec         `json:"workerTemplate"`
		Claims []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
	} `json:"leaderWorkerTemplate"`
}

var leaderWorkerFields = append(claimFields(groupClaims), "spec.replicas", groupSize, exclusiveGroups)

func leaderWorkerPods(object *unstructured.Unstructured) []PodSet {
	size := Size(object.Object, groupSize, 1)
	if fieldpath.Map(object.Object, leaderTemplate) == nil {
		return At(object, groupMembers(object, MainSet, workerTemplate, 0, size))
	}
	leaders := groupMembers(object, "leader", leaderTemplate, 0, 1)
	leaders.Labels = map[string]string{leaderWorkerPrefix + "worker-index": "0"}
	workers := groupMembers(object, "worker", workerTemplate, 1, max(size-1, 0))
	return append(At(object, leaders), At(object, workers)...)
}

// lastGroupName is that of the last group's workers, or without workers that of the leaders.
func lastGroupName(object *unstructured.Unstructured) string {
	if Size(object.Object, groupSize, 1) < 2 {
		return Name(object)
	}
	return fmt.Sprintf("%s-%d", Name(object), max(Size(object.Object, "spec.replicas", 1)-1, 0))
}

// groupMembers returns so many pods of each group, from an index on.
func groupMembers(object *unstructured.Unstructured, name, path string, first, each int64) PodSet {
	groups := Size(object.Object, "spec.replicas", 1)
	set := PodSet{Name: name, Path: path, Count: groups * each, Replicas: groups, Minimum: each}
	set.Claims = claimTemplates(fieldpath.List(object.Object, groupClaims))
	set.Member = func(replica, index int64) Member {
		pod := fmt.Sprintf("%s-%d", Name(object), replica)
		if first+index > 0 {
			pod += fmt.Sprintf("-%d", first+index)
		}
		return Member{Claims: claimNames(set.Claims, pod), Labels: map[string]string{
			leaderWorkerPrefix + "name":         Name(object),
			leaderWorkerPrefix + "group-index":  strconv.FormatInt(replica, 10),
			leaderWorkerPrefix + "group-key":    Generated(object.GetNamespace(), Name(object), replica),
			leaderWorkerPrefix + "worker-index": strconv.FormatInt(first+index, 10),
		}}
	}
	if key := fieldpath.String(object.Object, exclusiveGroups); key != "" {
		set.Exclusive = &Exclusive{TopologyKey: key, Label: leaderWorkerPrefix + "group-key", Annotation: exclusiveGroups}
	}
	return set
}
