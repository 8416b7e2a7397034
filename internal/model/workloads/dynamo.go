package workloads

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	groveGroup  = "grove.io"
	groveSwitch = "metadata.annotations[nvidia.com/enable-grove]"
	dynamoQueue = "metadata.annotations[nvidia.com/kai-scheduler-queue]"
	nvidiaGPU   = "nvidia.com/gpu"
)

var cliqueSet = schema.GroupKind{Group: groveGroup, Kind: "PodCliqueSet"}

type (
	dynamoSize struct {
		Replicas  int32 `json:"replicas"`
		Multinode struct {
			NodeCount int32 `json:"nodeCount"`
		} `json:"multinode"`
	}
	dynamoSpec struct {
		Services   map[string]dynamoSize `json:"services"`
		Components []struct {
			dynamoSize
			Name     string                 `json:"name"`
			Template corev1.PodTemplateSpec `json:"podTemplate"`
		} `json:"components"`
	}
)

var dynamoGraph = Kind{
	GroupKind: schema.GroupKind{Group: "nvidia.com", Kind: "DynamoGraphDeployment"}, Versions: []string{"v1alpha1", "v1beta1"}, Shape: shapeOf[dynamoSpec](),
	Fields: slices.Concat(
		[]string{groveSwitch, dynamoQueue, "spec.labels", "spec.annotations[grove.io/*]"},
		each("spec.services[*]", "replicas", "multinode", "resources", "volumeMounts", "labels", "annotations[grove.io/*]", "extraPodSpec.mainContainer.resources"),
		each("spec.services[*].extraPodMetadata", "labels", "annotations[grove.io/*]"),
		each("spec.components[*]", "name", "replicas", "multinode", "podTemplate.metadata.annotations[grove.io/*]"),
	),
	Templates: []string{"spec.components[*].podTemplate"}, PodSpecs: []string{"spec.services[*].extraPodSpec"},
	Makes: makeGraph, Children: []schema.GroupKind{cliqueSet, kinds.Deployment, kinds.LeaderWorkerSet}, RollsOut: true,
	Between: append([]schema.GroupKind{
		cliqueSet, {Group: groveGroup, Kind: "PodClique"}, {Group: groveGroup, Kind: "PodCliqueScalingGroup"},
		{Group: "nvidia.com", Kind: "DynamoComponentDeployment"},
	}, viaReplicated...),
}

// service is one part of a graph, in either API version.
type service struct {
	name, field     string
	replicas, nodes int64
	template        map[string]any
	// paths maps paths in its pod spec.
	paths map[string]string
}

func makeGraph(object *unstructured.Unstructured, around Surroundings) (made Made) {
	// A service without replicas has no pod to judge, and Grove wants one of each clique.
	services := slices.DeleteFunc(servicesOf(object), func(s service) bool { return s.replicas == 0 })
	if len(services) > 0 && around.Installed(groveGroup) && !strings.EqualFold(fieldpath.String(object.Object, groveSwitch), "false") {
		made.addCliqueSet(object, services, around.View.Serves(kinds.KAIQueue.Group) == cluster.Found)
		return made
	}
	for _, s := range services {
		pods := replicatedPods{name: Name(object) + "-" + s.name, replicas: s.replicas, leader: s.template, paths: s.paths}
		if s.nodes > 1 {
			pods.size, pods.worker, pods.workerPaths = s.nodes, s.template, s.paths
		}
		if s.nodes > 1 && around.View.Serves(kinds.LeaderWorkerSet.Group) == cluster.Absent {
			fault := Fault{Problem: NoMultiNodeController, Field: s.field + ".multinode"}
			if !shows(around.View, kinds.LeaderWorkerSet) {
				fault.Problem = MultiNodeControllerUnseen
			}
			made.Faults = append(made.Faults, fault)
		}
		made.addReplicated(object, pods)
	}
	return made
}

func servicesOf(object *unstructured.Unstructured) (services []service) {
	add := func(name, field string, template map[string]any, paths map[string]string) {
		entry := fieldpath.Get(object.Object, field)
		s := service{name: strings.ToLower(name), field: field, replicas: Size(entry, "replicas", 1), nodes: 1, template: template, paths: paths}
		if fieldpath.Map(entry, "multinode") != nil {
			s.nodes = max(Size(entry, "multinode.nodeCount", 2), 1)
		}
		services = append(services, s)
	}
	for i, component := range fieldpath.List(object.Object, "spec.components") {
		field := fieldpath.Index("spec.components", i)
		template := templateOf(fieldpath.Map(component, "podTemplate.metadata"), fieldpath.Map(component, "podTemplate.spec"))
		add(fieldpath.String(component, "name"), field, template, map[string]string{"": field + ".podTemplate.spec"})
	}
	byName := fieldpath.Map(object.Object, "spec.services")
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		field := fieldpath.Step("spec.services", name)
		paths := map[string]string{"": field + ".extraPodSpec", "containers[0]": field + ".extraPodSpec.mainContainer"}
		if fieldpath.Get(byName[name], "resources") != nil {
			paths["containers[0].resources"] = field + ".resources"
			for _, side := range []string{"requests", "limits"} {
				paths["containers[0].resources."+side+"["+nvidiaGPU+"]"] = field + ".resources." + side + ".gpu"
			}
		}
		add(name, field, alphaTemplate(fieldpath.Map(byName[name], "")), paths)
	}
	return services
}

// alphaTemplate builds the pod of a service in v1alpha1.
func alphaTemplate(entry map[string]any) map[string]any {
	extra := fieldpath.Map(entry, "extraPodSpec")
	resources := pick(fieldpath.Map(entry, "resources"), "claims")
	for _, side := range []string{"requests", "limits"} {
		amounts := fieldpath.Map(entry, "resources."+side)
		gpus := map[string]any{cmp.Or(fieldpath.String(amounts, "gpuType"), nvidiaGPU): amounts["gpu"]}
		if amounts != nil {
			resources[side] = merge(pick(amounts, "cpu", "memory"), gpus, fieldpath.Map(amounts, "custom"))
		}
	}
	main := merge(fieldpath.Map(extra, "mainContainer"), map[string]any{"name": "main", "resources": resources})
	spec := merge(pick(extra, podSpecKeys...), map[string]any{"containers": []any{main}})
	for _, mount := range fieldpath.List(entry, "volumeMounts") {
		claim := fieldpath.String(mount, "name")
		spec = mountClaim(spec, claim, claim, cmp.Or(fieldpath.String(mount, "mountPoint"), "/"+claim))
	}
	return templateOf(merge(entry, fieldpath.Map(entry, "extraPodMetadata")), spec)
}

// addCliqueSet makes a clique of each service, and of one with several nodes a scaling group of a leader and its workers.
func (m *Made) addCliqueSet(object *unstructured.Unstructured, services []service, withKAI bool) {
	var cliques, groups []any
	paths := map[string]string{}
	addClique := func(s service, name string, replicas, minimum int64) {
		clique := merge(fieldpath.Map(s.template, "metadata"), map[string]any{"name": name, "spec": map[string]any{
			"roleName": name, "replicas": replicas, "minAvailable": minimum, "podSpec": s.template["spec"],
		}})
		if withKAI && cmp.Or(fieldpath.String(clique, "spec.podSpec.schedulerName"), KAIScheduler) == KAIScheduler {
			clique = fieldpath.With(clique, "spec.podSpec.schedulerName", KAIScheduler)
			clique = fieldpath.With(clique, fieldpath.Key("labels", KAIQueueKey), cmp.Or(fieldpath.String(object.Object, dynamoQueue), "dynamo"))
		}
		at := fieldpath.Index("spec.template.cliques", len(cliques))
		paths[at] = s.field
		maps.Copy(paths, below(at+".spec.podSpec", s.paths))
		cliques = append(cliques, clique)
	}
	for _, s := range services {
		if s.nodes == 1 {
			addClique(s, s.name, s.replicas, 1)
			continue
		}
		leader, worker := s.name+"-ldr", s.name+"-wkr"
		addClique(s, leader, 1, 1)
		addClique(s, worker, s.nodes-1, 1)
		groups = append(groups, map[string]any{"name": s.name, "cliqueNames": []any{leader, worker}, "replicas": s.replicas, "minAvailable": int64(1)})
	}
	template := map[string]any{"cliques": cliques}
	if groups != nil {
		template["podCliqueScalingGroups"] = groups
	}
	metadata := pick(fieldpath.Map(object.Object, "spec"), "labels", "annotations")
	metadata["name"] = Name(object)
	paths["metadata.annotations"], paths["metadata.name"] = "spec.annotations", "metadata.name"
	m.add(object, cliqueSet.WithVersion("v1alpha1"), metadata, map[string]any{"replicas": int64(1), "template": template}, paths)
}
