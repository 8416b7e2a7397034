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
	presetPrefix = "kserve-config-llm-"
	draPrefix    = "metadata.annotations[" + kserveGroup + "/exp-dra-"
)

var (
	llmConfig   = schema.GroupKind{Group: kserveGroup, Kind: "LLMInferenceServiceConfig"}
	llmPodSpecs = each("spec", "template", "worker", "prefill.template", "prefill.worker", "router.scheduler.template")
	llmSizes    = []string{"replicas", "scaling.minReplicas", "parallelism", "labels"}
	llmFields   = slices.Concat(each("spec", llmSizes...), each("spec.prefill", llmSizes...), each("spec.router.scheduler", "replicas", "pool.ref"))
)

type (
	llmWorkload struct {
		Replicas    int32          `json:"replicas"`
		Template    corev1.PodSpec `json:"template"`
		Worker      corev1.PodSpec `json:"worker"`
		Parallelism struct {
			Tensor    int32 `json:"tensor"`
			Pipeline  int32 `json:"pipeline"`
			Data      int32 `json:"data"`
			DataLocal int32 `json:"dataLocal"`
		} `json:"parallelism"`
	}
	llmSpec struct {
		llmWorkload
		Prefill llmWorkload `json:"prefill"`
	}
)

var llmService = Kind{
	GroupKind: schema.GroupKind{Group: kserveGroup, Kind: "LLMInferenceService"}, Versions: []string{"v1alpha1", "v1alpha2"}, Shape: shapeOf[llmSpec](),
	Fields: append([]string{"spec.baseRefs", draPrefix + "*]"}, llmFields...), PodSpecs: llmPodSpecs,
	Makes: makeLLM, Refuses: llmFaults, Children: []schema.GroupKind{kinds.Deployment, kinds.LeaderWorkerSet},
	Sources:     []Source{{Kind: llmConfig, Fields: llmFields, PodSpecs: llmPodSpecs, Everywhere: true}},
	SuspendWhen: kserveStop, Between: viaReplicated, RollsOut: true,
}

func makeLLM(object *unstructured.Unstructured, around Surroundings) (made Made) {
	var layers []map[string]any
	for i, base := range fieldpath.List(object.Object, "spec.baseRefs") {
		layers = append(layers, made.preset(object, around.View, fieldpath.Index("spec.baseRefs", i), fieldpath.String(base, "name")))
	}
	asked := merge(append(layers, fieldpath.Map(object.Object, "spec"))...)
	layers = nil
	for _, name := range presetsFor(asked) {
		layers = append(layers, made.preset(object, around.View, "spec", presetPrefix+name))
	}
	spec := merge(append(layers, asked)...)
	address := fieldpath.String(spec, "model.uri")
	made.addLLMWorkload(object, "spec", spec, "", address)
	if prefill := fieldpath.Map(spec, "prefill"); prefill != nil {
		made.addLLMWorkload(object, "spec.prefill", prefill, "-prefill", address)
	}
	if scheduler := fieldpath.Map(spec, "router.scheduler"); hasOwnScheduler(asked) {
		made.addReplicated(object, replicatedPods{
			name: Name(object) + "-kserve-router-scheduler", replicas: Size(scheduler, "replicas", 1),
			leader: templateOf(scheduler, fieldpath.Map(scheduler, "template")), paths: map[string]string{"": "spec.router.scheduler.template"},
		})
	}
	return made
}

func hasOwnScheduler(spec map[string]any) bool {
	return fieldpath.Map(spec, "router.scheduler") != nil && fieldpath.Get(spec, "router.scheduler.pool.ref") == nil
}

// presetsFor names the stock presets that shape the pods of a spec.
func presetsFor(spec map[string]any) (names []string) {
	add := func(prefix string, workload map[string]any) {
		switch {
		case workload["worker"] == nil:
			names = append(names, prefix+"template")
		case dataParallel(workload):
			names = append(names, prefix+"worker-data-parallel")
		default:
			names = append(names, prefix+"worker-pipeline-parallel")
		}
	}
	if prefill := fieldpath.Map(spec, "prefill"); prefill != nil {
		add("decode-", spec)
		add("prefill-", prefill)
	} else {
		add("", spec)
	}
	if hasOwnScheduler(spec) {
		names = append(names, "scheduler")
	}
	return names
}

// preset returns a preset's spec. One that is not found may be in a namespace that nothing names, so it is never absent.
func (m *Made) preset(object *unstructured.Unstructured, view *cluster.View, field, name string) map[string]any {
	found, presence := view.Get(cluster.Ref{Kind: llmConfig, Namespace: object.GetNamespace(), Name: name})
	if presence != cluster.Found {
		found = inKServeNamespace(view, llmConfig, name)
	}
	if found == nil {
		m.Gaps = append(m.Gaps, Gap{Field: field, Ref: cluster.Ref{Kind: llmConfig, Namespace: kserveNamespace, Name: name}})
		return nil
	}
	return fieldpath.Map(withoutTemplating(m.specOf(view, found)), "")
}

// withoutTemplating leaves out the values that KServe renders, none of which steers a pod.
func withoutTemplating(value any) any {
	templated := func(text string) bool { return strings.Contains(text, "{{") }
	switch value := value.(type) {
	case string:
		if templated(value) {
			return nil
		}
	case []any:
		items := []any{}
		for _, item := range value {
			if plain := withoutTemplating(item); plain != nil {
				items = append(items, plain)
			}
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for key, inner := range value {
			// A reference without its name would be invalid, where a volume without a source is not.
			isReference := slices.Contains([]string{"secret", "configMap", "valueFrom", "envFrom"}, key) && hasString(inner, templated)
			if plain := withoutTemplating(inner); plain != nil && !isReference {
				fields[key] = plain
			}
		}
		return fields
	}
	return value
}

func (m *Made) addLLMWorkload(object *unstructured.Unstructured, field string, workload map[string]any, suffix, model string) {
	labels := maps.Clone(fieldpath.Map(object.Object, "metadata.labels"))
	maps.DeleteFunc(labels, func(key string, _ any) bool { return !strings.HasPrefix(key, "kueue.x-k8s.io/") })
	template := func(key string) map[string]any {
		return templateOf(workload, m.withManagedClaim(object, withModelClaim(sketch(fieldpath.Map(workload, key)), model)))
	}
	pods := replicatedPods{
		name: Name(object) + "-kserve" + suffix, labels: labels, replicas: Size(workload, "replicas", 1),
		leader: template("template"), paths: map[string]string{"": field + ".template"},
	}
	if workload["scaling"] != nil {
		pods.replicas = Size(workload, "scaling.minReplicas", 1)
	}
	if workload["worker"] != nil {
		pods.name, pods.size = Name(object)+"-kserve-mn"+suffix, llmGroupSize(workload)
		pods.worker, pods.workerPaths = template("worker"), map[string]string{"": field + ".worker"}
	}
	if workload["worker"] != nil && workload["template"] == nil {
		pods.leader, pods.paths = pods.worker, pods.workerPaths
	}
	m.addReplicated(object, pods)
}

// withManagedClaim adds the device claim that the object's annotations ask for, and records its template.
func (m *Made) withManagedClaim(object *unstructured.Unstructured, spec map[string]any) map[string]any {
	setting := func(key string) string { return fieldpath.String(object.Object, draPrefix+key+"]") }
	if setting("device-class") == "" {
		return spec
	}
	request := map[string]any{"deviceClassName": setting("device-class"), "allocationMode": "ExactCount", "count": max(quantityOf(setting("device-count")), 1)}
	for line := range strings.Lines(setting("cel-selector")) {
		if expression := strings.TrimSpace(line); expression != "" {
			request = withItems(request, "selectors", fieldpath.With(nil, "cel.expression", expression))
		}
	}
	const claim = "managed-device"
	name := Name(object) + "-managed-dra"
	m.ClaimTemplates = map[string]map[string]any{name: fieldpath.With(nil, "devices.requests", []any{map[string]any{"name": "device", "exactly": request}})}
	spec = withItems(spec, "resourceClaims", map[string]any{"name": claim, "resourceClaimTemplateName": name})
	return withItems(spec, fieldpath.Key("containers", cmp.Or(setting("container-name"), "0"))+".resources.claims", map[string]any{"name": claim})
}

func dataParallel(workload map[string]any) bool {
	return Size(workload, "parallelism.data", 0) > 0 || Size(workload, "parallelism.dataLocal", 0) > 0
}

func llmGroupSize(workload map[string]any) int64 {
	if dataParallel(workload) {
		return max(Size(workload, "parallelism.data", 1)/max(Size(workload, "parallelism.dataLocal", 1), 1), 1)
	}
	return max(Size(workload, "parallelism.pipeline", 1), 1)
}

func llmFaults(object, old *unstructured.Unstructured) (faults []Fault) {
	for _, field := range []string{"spec", "spec.prefill"} {
		workload := fieldpath.Map(object.Object, field)
		data, pipeline := dataParallel(workload), Size(workload, "parallelism.pipeline", 0) > 0
		switch {
		case data && pipeline:
			faults = append(faults, Fault{Problem: TwoParallelisms, Field: field + ".parallelism"})
		case workload["worker"] != nil && !data && !pipeline && fieldpath.Get(object.Object, "spec.baseRefs") == nil:
			faults = append(faults, Fault{Problem: WorkerWithoutParallelism, Field: field + ".worker"})
		case old != nil && (data || pipeline) && resized(fieldpath.Map(old.Object, field), workload):
			faults = append(faults, Fault{Problem: GroupSizeChanged, Field: field + ".parallelism"})
		}
		if workload["scaling"] != nil && workload["replicas"] != nil {
			faults = append(faults, Fault{Problem: ScalingWithReplicas, Field: field + ".replicas"})
		}
	}
	return faults
}

func resized(before, after map[string]any) bool {
	hadGroups := dataParallel(before) || Size(before, "parallelism.pipeline", 0) > 0
	return hadGroups && llmGroupSize(before) != llmGroupSize(after)
}
