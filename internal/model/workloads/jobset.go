package workloads

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

const (
	jobSetPrefix      = "jobset.sigs.k8s.io/"
	jobSetExclusive   = "alpha.jobset.sigs.k8s.io/exclusive-topology"
	jobSetByNodeLabel = "alpha.jobset.sigs.k8s.io/node-selector"
	jobSetNodeLabel   = "alpha.jobset.sigs.k8s.io/namespaced-job"
	jobSetNodeTaint   = "alpha.jobset.sigs.k8s.io/no-schedule"
)

type jobSetSpec struct {
	Suspend        bool `json:"suspend"`
	ReplicatedJobs []struct {
		Name     string                  `json:"name"`
		Replicas int32                   `json:"replicas"`
		Template batchv1.JobTemplateSpec `json:"template"`
	} `json:"replicatedJobs"`
	Policies []struct {
		Templates []corev1.PersistentVolumeClaim `json:"templates"`
	} `json:"volumeClaimPolicies"`
}

var jobSetFields = append(slices.Concat(jobFields("spec.replicatedJobs[*].template.spec"), claimFields("spec.volumeClaimPolicies[*].templates")),
	"spec.replicatedJobs[*].name", "spec.replicatedJobs[*].replicas",
	fieldpath.Key("metadata.annotations", jobSetExclusive), fieldpath.Key("metadata.annotations", jobSetByNodeLabel),
	fieldpath.Key("spec.replicatedJobs[*].template.metadata.annotations", jobSetExclusive),
	fieldpath.Key("spec.replicatedJobs[*].template.metadata.annotations", jobSetByNodeLabel),
)

func jobSetPods(object *unstructured.Unstructured) (sets []PodSet) {
	for i := range fieldpath.List(object.Object, "spec.replicatedJobs") {
		sets = append(sets, replicatedJobPods(object, fieldpath.Index("spec.replicatedJobs", i))...)
	}
	return sets
}

func replicatedJobPods(object *unstructured.Unstructured, path string) []PodSet {
	entry := fieldpath.Get(object.Object, path)
	name, replicas := fieldpath.String(entry, "name"), Size(entry, "replicas", 1)
	spec := fieldpath.Map(entry, "template.spec")
	if spec["completionMode"] == nil {
		spec = fieldpath.With(spec, "completionMode", string(batchv1.IndexedCompletion))
	}
	set := PodSet{
		Name: name, Path: path + ".template.spec.template", Count: replicas * jobSize(spec), Replicas: replicas,
		Labels: map[string]string{jobSetPrefix + "replicatedjob-name": name},
	}
	set.Claims, set.SharedClaims = mountedClaims(object, set.Path), true
	exclusive, byNodeLabel := exclusiveJobs(object, path)
	if byNodeLabel {
		set.Complete = tolerateReservedNodes
	} else {
		set.Exclusive = exclusive
	}
	set.Member = func(replica, index int64) Member {
		job := fmt.Sprintf("%s-%s-%d", Name(object), name, replica)
		member := Member{Labels: jobLabels(job, spec, index), Claims: claimNames(set.Claims, Name(object))}
		member.Labels[jobSetPrefix+"jobset-name"] = Name(object)
		member.Labels[jobSetPrefix+"job-index"] = strconv.FormatInt(replica, 10)
		member.Labels[jobSetPrefix+"job-key"] = Generated(object.GetNamespace(), job)
		if byNodeLabel {
			member.NodeSelector = map[string]string{jobSetNodeLabel: object.GetNamespace() + "_" + job}
		}
		return member
	}
	return At(object, set)
}

// mountedClaims returns those of the set's claim templates that the containers of a pod template mount.
func mountedClaims(object *unstructured.Unstructured, template string) map[string]map[string]any {
	var all []any
	for _, policy := range fieldpath.List(object.Object, "spec.volumeClaimPolicies") {
		all = append(all, fieldpath.List(policy, "templates")...)
	}
	spec := fieldpath.Get(object.Object, template+".spec")
	containers := slices.Concat(fieldpath.List(spec, "containers"), fieldpath.List(spec, "initContainers"))
	claims := claimTemplates(all)
	maps.DeleteFunc(claims, func(volume string, _ map[string]any) bool {
		return !slices.ContainsFunc(containers, func(container any) bool {
			return fieldpath.Get(container, fieldpath.Key("volumeMounts", volume)) != nil
		})
	})
	return claims
}

// exclusiveJobs reads the annotations of a Job's template, or else those of the set.
// With byNodeLabel, each Job has nodes that were labelled for it, and needs no affinity.
func exclusiveJobs(object *unstructured.Unstructured, path string) (exclusive *Exclusive, byNodeLabel bool) {
	for _, at := range []string{path + ".template.metadata.annotations", "metadata.annotations"} {
		annotations := fieldpath.Strings(object.Object, at)
		if annotations[jobSetExclusive] == "" {
			continue
		}
		_, byNodeLabel = annotations[jobSetByNodeLabel]
		return &Exclusive{
			TopologyKey: annotations[jobSetExclusive], Label: jobSetPrefix + "job-key",
			Annotation: fieldpath.Key(at, jobSetExclusive), AllNamespaces: true,
		}, byNodeLabel
	}
	return nil, false
}

func tolerateReservedNodes(pod map[string]any) map[string]any {
	return withItems(pod, "spec.tolerations", map[string]any{"key": jobSetNodeTaint, "operator": "Exists", "effect": "NoSchedule"})
}
