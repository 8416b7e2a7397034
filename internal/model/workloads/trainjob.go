package workloads

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	trainerGroup = "trainer.kubeflow.org"
	trainerStep  = "template.metadata.labels[" + trainerGroup + "/trainjob-ancestor-step]"
	trainerNode  = "node"
	jobPodSpec   = "template.spec.template.spec"
)

var (
	trainingRuntime        = schema.GroupKind{Group: trainerGroup, Kind: "TrainingRuntime"}
	clusterTrainingRuntime = schema.GroupKind{Group: trainerGroup, Kind: "ClusterTrainingRuntime"}
)

type trainJobSpec struct {
	Suspend bool `json:"suspend"`
	Runtime struct {
		Name string `json:"name"`
		Kind string `json:"kind"`
	} `json:"runtimeRef"`
	Trainer struct {
		NumNodes  int32                       `json:"numNodes"`
		Resources corev1.ResourceRequirements `json:"resourcesPerNode"`
	} `json:"trainer"`
}

var trainJob = Kind{
	GroupKind: schema.GroupKind{Group: trainerGroup, Kind: "TrainJob"}, Versions: []string{"v1alpha1"}, Shape: shapeOf[trainJobSpec](),
	Fields: []string{
		"spec.runtimeRef", "spec.managedBy", "spec.trainer.numNodes", "spec.trainer.resourcesPerNode",
		"spec.runtimePatches[*].trainingRuntimeSpec.template.spec.replicatedJobs[*].name",
		"spec.podTemplateOverrides[*].targetJobs", "spec.podSpecOverrides[*].targetJobs",
	},
	Templates: []string{"spec.runtimePatches[*].trainingRuntimeSpec.template.spec.replicatedJobs[*].template.spec.template", "spec.podTemplateOverrides[*]"},
	PodSpecs:  []string{"spec.podSpecOverrides[*]"},
	Makes:     makeJobSet, Children: []schema.GroupKind{kinds.JobSet},
	Sources:    []Source{trainingSource(trainingRuntime), trainingSource(clusterTrainingRuntime)},
	Controller: trainerGroup + "/trainjob-controller",
	Suspend:    suspend, Ends: &Ends{Succeeded: []string{"Complete"}, Failed: []string{"Failed"}}, Between: []schema.GroupKind{kinds.JobSet, kinds.Job},
}

func trainingSource(kind schema.GroupKind) Source {
	const jobs = "spec.template.spec.replicatedJobs[*]"
	fields := []string{"spec.mlPolicy", "spec.podGroupPolicy", jobs + ".template.metadata.labels", jobs + "." + jobPodSpec + ".containers[*].image"}
	for _, field := range jobSetFields {
		fields = append(fields, "spec.template."+field)
	}
	return Source{Kind: kind, Fields: fields, Templates: []string{jobs + ".template.spec.template"}}
}

// makeJobSet lays a TrainJob over its runtime. Without the runtime, the set has the trainer's job alone.
func makeJobSet(object *unstructured.Unstructured, around Surroundings) (made Made) {
	ref := cluster.Ref{Kind: clusterTrainingRuntime, Name: fieldpath.String(object.Object, "spec.runtimeRef.name")}
	if fieldpath.String(object.Object, "spec.runtimeRef.kind") == trainingRuntime.Kind {
		ref.Kind, ref.Namespace = trainingRuntime, object.GetNamespace()
	}
	runtime := made.fetch(around.View, "spec.runtimeRef", ref)
	set := fieldpath.Map(runtime, "template")
	if runtime == nil {
		job := fieldpath.With(map[string]any{"name": trainerNode}, trainerStep, "trainer")
		job = fieldpath.With(job, jobPodSpec+".containers", []any{map[string]any{"name": trainerNode}})
		set = fieldpath.With(nil, "spec.replicatedJobs", []any{job})
	}
	known := len(fieldpath.List(set, "spec.replicatedJobs"))
	for _, patch := range fieldpath.List(object.Object, "spec.runtimePatches") {
		set = merge(set, fieldpath.Map(patch, "trainingRuntimeSpec.template"))
	}
	// A patch adds no job.
	jobs := fieldpath.List(set, "spec.replicatedJobs")
	jobs = slices.Clone(jobs[:min(known, len(jobs))])
	paths := map[string]string{}
	for i := range jobs {
		job, trains := trainingJob(object, runtime, fieldpath.Map(jobs[i], ""))
		jobs[i] = job
		if trains {
			podSpec := fieldpath.Index("spec.replicatedJobs", i) + "." + jobPodSpec
			paths[podSpec], paths[podSpec+".containers[0].resources"] = "spec.trainer", "spec.trainer.resourcesPerNode"
		}
	}
	metadata := merge(pick(fieldpath.Map(set, "metadata"), "labels", "annotations"), pick(fieldpath.Map(object.Object, "spec"), "labels", "annotations"))
	metadata["name"] = Name(object)
	made.add(object, kinds.JobSet.WithVersion("v1alpha2"), metadata, fieldpath.With(fieldpath.Map(set, "spec"), "replicatedJobs", jobs), paths)
	made.Children[0].Gang = fieldpath.Map(runtime, "podGroupPolicy") != nil
	return made
}

// trainingJob completes one replicated job, and reports whether it has the trainer's resources.
func trainingJob(object *unstructured.Unstructured, runtime, job map[string]any) (completed map[string]any, trains bool) {
	name := fieldpath.String(job, "name")
	template := withOverrides(object, name, fieldpath.Map(job, "template.spec.template"))
	nodes := Size(object.Object, "spec.trainer.numNodes", Size(runtime, "mlPolicy.numNodes", 1))
	trains = fieldpath.String(job, trainerStep) == "trainer"
	counted := trains
	if mpi := fieldpath.Map(runtime, "mlPolicy.mpi"); mpi != nil {
		launcherTrains := fieldpath.Bool(mpi, "runLauncherAsNode")
		counted = name == trainerNode
		trains = trains || (counted && launcherTrains)
		if launcherTrains {
			nodes = max(nodes-1, 1)
		}
	}
	if trains {
		trainer := fieldpath.Map(object.Object, "spec.trainer")
		node := merge(pick(trainer, "image"), map[string]any{"name": trainerNode, "resources": trainer["resourcesPerNode"]})
		template = merge(template, fieldpath.With(nil, "spec.containers", []any{node}))
	}
	if counted {
		job = merge(job, fieldpath.With(nil, "template.spec", map[string]any{"parallelism": nodes, "completions": nodes}))
	}
	if fieldpath.Map(runtime, "podGroupPolicy.volcano") != nil {
		template = fieldpath.With(template, fieldpath.Key("metadata.annotations", VolcanoGroupKey), Name(object))
	}
	spec := merge(map[string]any{"restartPolicy": string(corev1.RestartPolicyOnFailure)}, fieldpath.Map(template, "spec"))
	sketched := sketch(spec)
	// The set's volumeClaimPolicies supply volumes, so the mounts stay.
	if fieldpath.Get(runtime, "template.spec.volumeClaimPolicies") != nil {
		sketched = merge(sketched, pick(spec, "containers"))
	}
	return fieldpath.With(job, "template.spec.template", fieldpath.With(template, "spec", sketched)), trains
}

// withOverrides applies what stood for runtimePatches up to v2.1.
func withOverrides(object *unstructured.Unstructured, job string, template map[string]any) map[string]any {
	for _, override := range slices.Concat(fieldpath.List(object.Object, "spec.podSpecOverrides"), fieldpath.List(object.Object, "spec.podTemplateOverrides")) {
		if fieldpath.Get(override, fieldpath.Key("targetJobs", job)) == nil {
			continue
		}
		fields := fieldpath.Map(override, "")
		template = merge(template, map[string]any{"spec": pick(fields, podSpecKeys...)}, pick(fields, "metadata", "spec"))
	}
	return template
}
