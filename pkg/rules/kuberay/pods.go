package kuberay

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	clusterLabel  = "ray.io/cluster"
	nodeTypeLabel = "ray.io/node-type"
	groupLabel    = "ray.io/group"
)

var derivePods = rules.Rule{
	ID: "kuberay/pods", Stage: rules.Derive, Kinds: allKinds,
	Doc: "One pod is derived for the head, each worker group and a RayJob's submitter, and meets the rules as a new Pod would. " +
		"None is derived while the object is suspended outside a queue, or when this cluster's operator does not run it.",
	Run: derive,
}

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
				workers+".groupName", workers+".replicas", workers+".minReplicas", workers+".maxReplicas", workers+".numOfHosts", workers+".suspend"),
			// A submitter's pod belongs to its RayJob through a Job.
			Between: []schema.GroupKind{rayCluster, rayJob, kinds.Job},
		}
		switch kind {
		case rayJob:
			// Its status.message is left out, since it can quote the job's log.
			described.Ends = &workloads.Ends{
				Field: "status.jobDeploymentStatus", Reason: "status.reason", Succeeded: []string{"Complete"}, Failed: []string{"Failed", "ValidationFailed"},
			}
		case rayCronJob:
			described.Ends, described.Timed = &workloads.Ends{}, true
		}
		all = append(all, described)
	}
	return all
}

func derive(pass *rules.Pass) []rules.Decision {
	l := layouts[pass.Kind]
	if _, here := whoRuns(pass); !here {
		return nil
	}
	for _, field := range []string{l.own + ".suspend", l.cluster + ".suspend"} {
		if pass.Get(field) == true && pass.Result.Queue == nil {
			return []rules.Decision{{
				Outcome: rules.Note, Field: field, Headline: "is suspended, and has no pods until " + field + " is false",
				Summary: "There are no pods while " + field + " is true.",
			}}
		}
	}
	if head := l.cluster + ".headGroupSpec.template"; pass.Get(head) == nil && !l.usesExistingCluster(pass.Object) {
		return []rules.Decision{{
			Outcome: rules.Block, Field: head,
			Summary: "The " + pass.Kind.Kind + " describes no head pod, so no Ray cluster comes of it.", Fix: "Add " + head + ", or check its indentation.",
		}}
	}
	pass.DerivePods()
	if pass.Kind == rayService && pass.Operation == rules.Update {
		pass.Assume("While a RayService is upgraded, its old and its new cluster exist at once; the pods of one are counted.")
	}
	return nil
}

func (l layout) usesExistingCluster(object *unstructured.Unstructured) bool {
	return l.submits && len(fieldpath.Map(object.Object, l.own+".clusterSelector")) > 0
}

// podSets are in Kueue's order: head, worker groups, submitter.
func (l layout) podSets(object *unstructured.Unstructured) (sets []workloads.PodSet) {
	// The operator generates the name of a cluster that it makes for a parent.
	cluster := workloads.Name(object)
	if l.cluster != "spec" {
		cluster += "-xxxxx"
	}
	add := func(set workloads.PodSet) {
		if set.Labels != nil {
			set.Member = workloads.Alike(map[string]string{clusterLabel: cluster})
		}
		sets = append(sets, workloads.At(object, set)...)
	}
	head := l.cluster + ".headGroupSpec.template"
	if !l.usesExistingCluster(object) {
		add(workloads.PodSet{Name: "head", Count: 1, Path: head, Labels: map[string]string{nodeTypeLabel: "head", groupLabel: "headgroup"}})
		for i, workers := range fieldpath.List(object.Object, l.cluster+".workerGroupSpecs") {
			name, hosts := fieldpath.String(workers, "groupName"), workloads.Size(workers, "numOfHosts", 1)
			add(workloads.PodSet{
				Name: name, Count: replicas(workers) * hosts, QueuedCount: new(workloads.Size(workers, "replicas", 0) * hosts),
				Path:   fieldpath.Index(l.cluster+".workerGroupSpecs", i) + ".template",
				Labels: map[string]string{nodeTypeLabel: "worker", groupLabel: name},
			})
		}
	}
	if mode := fieldpath.String(object.Object, l.own+".submissionMode"); !l.submits || (mode != "" && mode != "K8sJobMode") {
		return sets
	}
	submitter := workloads.PodSet{Name: "submitter", Count: 1, Path: l.own + ".submitterPodTemplate"}
	if fieldpath.Map(object.Object, submitter.Path) != nil {
		add(submitter)
	} else if len(sets) > 0 {
		submitter.Path, submitter.Template = "", defaultSubmitter(fieldpath.String(object.Object, head+".spec.containers[0].image"))
		sets = append(sets, submitter)
	}
	return sets
}

func defaultSubmitter(image string) map[string]any {
	return map[string]any{"spec": map[string]any{
		"restartPolicy": "Never",
		"containers": []any{map[string]any{
			"name": "ray-job-submitter", "image": image,
			"resources": map[string]any{"requests": map[string]any{"cpu": "500m", "memory": "200Mi"}},
		}},
	}}
}

// replicas is the size at which the operator keeps a worker group.
func replicas(workers any) int64 {
	if fieldpath.Bool(workers, "suspend") {
		return 0
	}
	return min(max(workloads.Size(workers, "replicas", 0), workloads.Size(workers, "minReplicas", 0)), workloads.Size(workers, "maxReplicas", math.MaxInt32))
}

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
