package workload

import (
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const mainSet = "main"

var podSetFinders = map[schema.GroupKind]func(*unstructured.Unstructured) []rules.PodSet{
	kinds.Deployment:      replicated,
	kinds.ReplicaSet:      replicated,
	kinds.StatefulSet:     statefulSetPods,
	kinds.DaemonSet:       daemonSetPods,
	kinds.Job:             func(job *unstructured.Unstructured) []rules.PodSet { return jobPods(job, "spec") },
	kinds.CronJob:         func(cron *unstructured.Unstructured) []rules.PodSet { return jobPods(cron, "spec.jobTemplate.spec") },
	kinds.JobSet:          jobSetPods,
	kinds.LeaderWorkerSet: leaderWorkerPods,
	kinds.PyTorchJob:      kubeflowPods("spec.pytorchReplicaSpecs", "training.kubeflow.org/replica-type"),
	kinds.MPIJob:          kubeflowPods("spec.mpiReplicaSpecs", "training.kubeflow.org/job-role"),
}

var derivePods = rules.Rule{
	ID:    "workload/pods",
	Stage: rules.Derive,
	Kinds: []schema.GroupKind{
		kinds.Deployment, kinds.ReplicaSet, kinds.StatefulSet, kinds.DaemonSet, kinds.Job, kinds.CronJob,
		kinds.JobSet, kinds.LeaderWorkerSet, kinds.PyTorchJob, kinds.MPIJob,
	},
	Reads: []rules.Read{
		{Kind: kinds.Deployment, Templates: []string{"spec.template"}, Fields: []string{"spec.replicas", "spec.selector"}},
		{Kind: kinds.ReplicaSet, Templates: []string{"spec.template"}, Fields: []string{"spec.replicas", "spec.selector"}},
		{Kind: kinds.DaemonSet, Templates: []string{"spec.template"}, Fields: []string{"spec.selector"}},
		{Kind: kinds.StatefulSet, Templates: []string{"spec.template"}, Fields: []string{"spec.replicas", "spec.selector", "spec.ordinals", "spec.volumeClaimTemplates[*].metadata.name"}},
		{Kind: kinds.Job, Templates: []string{"spec.template"}, Fields: []string{"spec.parallelism", "spec.completions", "spec.suspend"}},
		{Kind: kinds.CronJob, Templates: []string{"spec.jobTemplate.spec.template"}, Fields: []string{
			"spec.jobTemplate.metadata.labels", "spec.jobTemplate.spec.parallelism", "spec.jobTemplate.spec.completions",
		}},
		{Kind: kinds.JobSet, Templates: []string{"spec.replicatedJobs[*].template.spec.template"}, Fields: []string{
			"spec.suspend", "spec.replicatedJobs[*].name", "spec.replicatedJobs[*].replicas",
			"spec.replicatedJobs[*].template.spec.parallelism", "spec.replicatedJobs[*].template.spec.completions",
		}},
		{
			Kind: kinds.LeaderWorkerSet, Fields: []string{"spec.replicas", "spec.leaderWorkerTemplate.size"},
			Templates: []string{"spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate"},
		},
		{Kind: kinds.PyTorchJob, Templates: []string{"spec.pytorchReplicaSpecs[*].template"}, Fields: []string{"spec.pytorchReplicaSpecs[*].replicas"}},
		{Kind: kinds.MPIJob, Templates: []string{"spec.mpiReplicaSpecs[*].template"}, Fields: []string{"spec.mpiReplicaSpecs[*].replicas"}},
	},
	Doc: "One pod is derived for each template of a workload, and meets the rules as a new Pod would. " +
		"That is how the diff of a Deployment shows what a pod webhook does.\n\n" +
		"A CronJob whose job template is labelled for another system, such as a queue, derives its Job first.",
	Run: derive,
}

func derive(pass *rules.Pass) []rules.Decision {
	if pass.Kind == kinds.CronJob && labelledForOthers(pass) {
		deriveJob(pass)
		return nil
	}
	if len(pass.PodSets) == 0 && pass.Operation != rules.Stored {
		return []rules.Decision{{
			Outcome: rules.Block, Field: "spec",
			Summary: "The " + pass.Kind.Kind + " has no pod template, so no pod comes of it.",
			Fix:     "Add the template, or check its indentation.",
		}}
	}
	if !pass.Result.Queue.Elsewhere() {
		pass.DerivePods()
	}
	return nil
}

func labelledForOthers(pass *rules.Pass) bool {
	for key := range fieldpath.Map(pass.Object.Object, "spec.jobTemplate.metadata.labels") {
		if strings.Contains(key, "/") && !strings.Contains(key, "kubernetes.io/") && !strings.HasPrefix(key, "helm.sh/") {
			return true
		}
	}
	return false
}

func deriveJob(pass *rules.Pass) {
	job := rules.Apply(&unstructured.Unstructured{Object: fieldpath.Map(pass.Object.Object, "spec.jobTemplate")},
		rules.Edit{Field: "apiVersion", Value: "batch/v1"}, rules.Edit{Field: "kind", Value: "Job"},
		rules.Edit{Field: "metadata.name", Value: pass.DerivedName()}, rules.Edit{Field: "metadata.namespace", Value: pass.Object.GetNamespace()})
	pass.Derived = append(pass.Derived, rules.Derived{Object: job, Before: job, Paths: map[string]string{"": "spec.jobTemplate"}})
}

// podSet returns the set whose template is at path, or nothing if there is none.
func podSet(object *unstructured.Unstructured, name, path string, count int64, labels map[string]string) []rules.PodSet {
	template := fieldpath.Map(object.Object, path)
	if template == nil {
		return nil
	}
	return []rules.PodSet{{Name: name, Count: count, Path: path, Template: template, Labels: labels}}
}

// size keeps a count within what the API can store, so that products of two do not overflow.
func size(value any, path string) int64 {
	return min(max(fieldpath.IntOr(value, path, 1), 0), math.MaxInt32)
}

func replicated(object *unstructured.Unstructured) []rules.PodSet {
	return podSet(object, mainSet, "spec.template", size(object.Object, "spec.replicas"), nil)
}

// statefulSetPods drops a volume that a claim template overrides. The claims that the controller
// makes differ for each pod, and exist before it does.
func statefulSetPods(object *unstructured.Unstructured) []rules.PodSet {
	sets := replicated(object)
	for i := range sets {
		for _, claim := range fieldpath.List(object.Object, "spec.volumeClaimTemplates") {
			sets[i].Template = fieldpath.With(sets[i].Template, fieldpath.Key("spec.volumes", fieldpath.String(claim, "metadata.name")), nil)
		}
	}
	return sets
}

func daemonSetPods(object *unstructured.Unstructured) []rules.PodSet {
	return podSet(object, mainSet, "spec.template", rules.UnknownCount, nil)
}

func jobSize(spec any) int64 {
	if _, bounded := fieldpath.Int(spec, "completions"); bounded {
		return min(size(spec, "parallelism"), size(spec, "completions"))
	}
	return size(spec, "parallelism")
}

func jobPods(object *unstructured.Unstructured, spec string) []rules.PodSet {
	return podSet(object, mainSet, spec+".template", jobSize(fieldpath.Get(object.Object, spec)), nil)
}

func jobSetPods(object *unstructured.Unstructured) (sets []rules.PodSet) {
	for i, job := range fieldpath.List(object.Object, "spec.replicatedJobs") {
		name := fieldpath.String(job, "name")
		sets = append(sets, podSet(object, name, fieldpath.Index("spec.replicatedJobs", i)+".template.spec.template",
			size(job, "replicas")*jobSize(fieldpath.Get(job, "template.spec")), map[string]string{"jobset.sigs.k8s.io/replicatedjob-name": name})...)
	}
	return sets
}

func leaderWorkerPods(object *unstructured.Unstructured) []rules.PodSet {
	const templates = "spec.leaderWorkerTemplate"
	groups, members := size(object.Object, "spec.replicas"), size(object.Object, templates+".size")
	leaders := podSet(object, "leader", templates+".leaderTemplate", groups, map[string]string{"leaderworkerset.sigs.k8s.io/worker-index": "0"})
	if leaders == nil {
		return podSet(object, mainSet, templates+".workerTemplate", groups*members, nil)
	}
	return append(leaders, podSet(object, "worker", templates+".workerTemplate", groups*max(members-1, 0), nil)...)
}

func kubeflowPods(specs, roleLabel string) func(*unstructured.Unstructured) []rules.PodSet {
	return func(object *unstructured.Unstructured) (sets []rules.PodSet) {
		roles := fieldpath.Map(object.Object, specs)
		for _, role := range slices.Sorted(maps.Keys(roles)) {
			name := strings.ToLower(role)
			sets = append(sets, podSet(object, name, specs+"."+role+".template", size(roles[role], "replicas"), map[string]string{roleLabel: name})...)
		}
		return sets
	}
}

var jobDefaults = rules.Rule{
	ID:    "workload/job-defaults",
	Stage: rules.Mutate,
	Kinds: []schema.GroupKind{kinds.Job},
	Doc:   "The API server gives a Job without labels those of its pod template, before any webhook sees it.",
	Run: func(pass *rules.Pass) []rules.Decision {
		if inherited := fieldpath.Map(pass.Object.Object, "spec.template.metadata.labels"); len(inherited) > 0 && len(fieldpath.Map(pass.Object.Object, "metadata.labels")) == 0 {
			pass.SetDefault("metadata.labels", inherited)
		}
		return nil
	},
}
