package kuberay

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
)

const (
	clusterLabel  = "ray.io/cluster"
	nodeTypeLabel = "ray.io/node-type"
	groupLabel    = "ray.io/group"

	headImage = ".headGroupSpec.template.spec.containers[0].image"
)

// table describes the Ray kinds.
func table() (all []workloads.Kind) {
	for _, kind := range allKinds {
		l := layouts[kind]
		workers := l.cluster + ".workerGroupSpecs[*]"
		described := workloads.Kind{
			GroupKind: kind, PodSets: l.podSets, Suspend: slices.Compact([]string{l.own + ".suspend", l.cluster + ".suspend"}),
			Templates: []string{l.cluster + ".headGroupSpec.template", workers + ".template", l.own + ".submitterPodTemplate"},
			Fields: append(l.managedByFields(),
				l.own+".clusterSelector", l.own+".submissionMode", l.cluster+".enableInTreeAutoscaling",
				workers+".groupName", workers+".replicas", workers+".minReplicas", workers+".maxReplicas", workers+".numOfHosts", workers+".suspend",
				workers+".labels", l.cluster+".headGroupSpec.labels", l.cluster+".autoscalerOptions.resources", l.cluster+".autoscalerOptions.securityContext"),
			Recorded: kind != rayCronJob,
			// A submitter's pod belongs to its RayJob through a Job.
			Between: []schema.GroupKind{rayCluster, rayJob, kinds.Job},
		}
		switch kind {
		case rayJob:
			// Its status.message is left out, since it can quote the job's log.
			described.Ends = &workloads.Ends{
				Field: "status.jobDeploymentStatus", Reason: "status.reason", Succeeded: []string{"Complete"}, Failed: []string{"Failed", "ValidationFailed"},
			}
		case rayService:
			described.Doubles = startsNewCluster
		case rayCronJob:
			described.Ends, described.Timed = &workloads.Ends{}, true
		}
		all = append(all, described)
	}
	return all
}

func (l layout) usesExistingCluster(object *unstructured.Unstructured) bool {
	return l.submits && len(fieldpath.Map(object.Object, l.own+".clusterSelector")) > 0
}

// mode is a job's submissionMode, and empty for the other kinds.
func (l layout) mode(object *unstructured.Unstructured) string {
	if !l.submits {
		return ""
	}
	return cmp.Or(fieldpath.String(object.Object, l.own+".submissionMode"), jobMode)
}

// clusterName has five letters for what the operator generates when it makes a cluster for a parent.
func (l layout) clusterName(object *unstructured.Unstructured) string {
	if l.cluster == "spec" {
		return workloads.Name(object)
	}
	return workloads.Name(object) + "-xxxxx"
}

// hosts is the number of pods in one replica of a group. A zero is lost when the operator copies an embedded spec.
func (l layout) hosts(workers any) int64 {
	hosts := workloads.Size(workers, "numOfHosts", 1)
	if l.cluster == "spec" {
		return hosts
	}
	return max(hosts, 1)
}

// groupOf returns the path of the head or worker group that a set is of.
func groupOf(set workloads.PodSet) string { return strings.TrimSuffix(set.Path, ".template") }

// podSets are in Kueue's order: head, worker groups, submitter.
func (l layout) podSets(object *unstructured.Unstructured) (sets []workloads.PodSet) {
	if !l.usesExistingCluster(object) {
		sets = l.clusterSets(object)
	}
	if l.mode(object) != jobMode {
		return sets
	}
	submitter := workloads.PodSet{Name: "submitter", Count: 1, Path: l.own + ".submitterPodTemplate", Member: workloads.Alike(map[string]string{
		"ray.io/originated-from-crd": rayJob.Kind, "ray.io/originated-from-cr-name": workloads.Name(object), createdByLabel: operatorName,
	})}
	if own := workloads.At(object, submitter); own != nil || (sets == nil && !l.usesExistingCluster(object)) {
		return append(sets, own...)
	}
	image := cmp.Or(fieldpath.String(object.Object, l.cluster+headImage), workloads.UnknownImage)
	submitter.Path = ""
	submitter.Template = map[string]any{"spec": map[string]any{"restartPolicy": "Never", "containers": []any{submitterContainer(image)}}}
	return append(sets, submitter)
}

func (l layout) clusterSets(object *unstructured.Unstructured) []workloads.PodSet {
	member := workloads.Alike(map[string]string{clusterLabel: l.clusterName(object)})
	sets := workloads.At(object, workloads.PodSet{
		Name: "head", Count: 1, Path: l.cluster + ".headGroupSpec.template", Member: member,
		Labels: map[string]string{nodeTypeLabel: "head", groupLabel: "headgroup"},
	})
	for i, workers := range fieldpath.List(object.Object, l.cluster+".workerGroupSpecs") {
		name, hosts := fieldpath.String(workers, "groupName"), l.hosts(workers)
		sets = append(sets, workloads.At(object, workloads.PodSet{
			Name: name, Count: replicas(workers) * hosts, QueuedCount: new(workloads.Size(workers, "replicas", 0) * hosts),
			Path: fieldpath.Index(l.cluster+".workerGroupSpecs", i) + ".template", Member: member,
			Labels: map[string]string{nodeTypeLabel: "worker", groupLabel: name},
		})...)
	}
	return sets
}

// replicas is the size at which the operator keeps a worker group.
func replicas(workers any) int64 {
	if fieldpath.Bool(workers, "suspend") {
		return 0
	}
	return min(max(workloads.Size(workers, "replicas", 0), workloads.Size(workers, "minReplicas", 0)), workloads.Size(workers, "maxReplicas", math.MaxInt32))
}
