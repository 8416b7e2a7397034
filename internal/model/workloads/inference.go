package workloads

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	kserveGroup     = "serving.kserve.io"
	kserveNamespace = "kserve"
	kserveConfig    = "inferenceservice-config"
	kserveContainer = "kserve-container"
	gkeAccelerator  = "metadata.annotations[" + kserveGroup + "/gke-accelerator]"
	executorBackend = "annotations[multinode/executor-backend]"
	knativeGroup    = "serving.knative.dev"
)

var (
	servingRuntime        = schema.GroupKind{Group: kserveGroup, Kind: "ServingRuntime"}
	clusterServingRuntime = schema.GroupKind{Group: kserveGroup, Kind: "ClusterServingRuntime"}
	kserveStop            = map[string]string{"metadata.annotations[" + kserveGroup + "/stop]": "true"}

	inferenceParts = []string{"predictor", "transformer", "explainer"}
	// serverKeys can hold the model server. All but the first are older, and name the model's format.
	serverKeys = []string{"model", "pytorch", "tensorflow", "triton", "huggingface", "sklearn", "xgboost", "lightgbm", "onnx", "pmml", "paddle"}
)

type (
	inferencePart struct {
		corev1.PodSpec
		MinReplicas int32            `json:"minReplicas"`
		MaxReplicas int32            `json:"maxReplicas"`
		Model       corev1.Container `json:"model"`
	}
	inferenceSpec struct {
		Predictor   inferencePart `json:"predictor"`
		Transformer inferencePart `json:"transformer"`
		Explainer   inferencePart `json:"explainer"`
	}
)

var inferenceService = Kind{
	GroupKind: schema.GroupKind{Group: kserveGroup, Kind: "InferenceService"}, Versions: []string{"v1beta1"}, Shape: shapeOf[inferenceSpec](),
	Fields: slices.Concat(
		[]string{gkeAccelerator, "spec[*].minReplicas", "spec[*].labels"},
		each("spec.predictor[*]", "resources", "runtime", "modelFormat", "protocolVersion", "tensorParallelSize", "pipelineParallelSize"),
	),
	PodSpecs: append(each("spec", inferenceParts...), "spec.predictor.workerSpec"),
	Makes:    makeInference, Children: []schema.GroupKind{kinds.Deployment}, SuspendWhen: kserveStop, RollsOut: true,
	Sources: []Source{
		servingSource(servingRuntime), servingSource(clusterServingRuntime),
		{Kind: kinds.ConfigMap, Name: kserveConfig, Fields: []string{"data.resource"}, Everywhere: true},
	},
	Failure: "status.modelStatus.lastFailureInfo.reason",
	Between: []schema.GroupKind{
		kinds.Deployment, kinds.ReplicaSet,
		{Group: knativeGroup, Kind: "Service"}, {Group: knativeGroup, Kind: "Configuration"}, {Group: knativeGroup, Kind: "Revision"},
	},
}

func servingSource(kind schema.GroupKind) Source {
	return Source{Kind: kind, PodSpecs: []string{"spec", "spec.workerSpec"}, Fields: each("spec",
		"supportedModelFormats", "protocolVersions", "disabled", "multiModel", "labels", executorBackend,
		"containers[*].image", "workerSpec.containers[*].image", "workerSpec.tensorParallelSize", "workerSpec.pipelineParallelSize",
	)}
}

// makeInference gives a Deployment for each part. Knative makes one too, of a revision.
func makeInference(object *unstructured.Unstructured, around Surroundings) (made Made) {
	for _, name := range inferenceParts {
		field := "spec." + name
		part := fieldpath.Map(object.Object, field)
		if part == nil {
			continue
		}
		pods := replicatedPods{name: Name(object) + "-" + name, labels: fieldpath.Map(object.Object, "metadata.labels"), paths: map[string]string{"": field}}
		// A service that scales to zero needs a pod for its first request.
		pods.replicas = Size(part, "minReplicas", 1)
		if !around.Stored {
			pods.replicas = max(pods.replicas, 1)
		}
		spec := pick(part, podSpecKeys...)
		var runtime map[string]any
		if i := slices.IndexFunc(serverKeys, func(key string) bool { return fieldpath.Map(part, key) != nil }); i >= 0 {
			pods.paths["containers[0]"] = field + "." + serverKeys[i]
			server := fieldpath.Map(part, serverKeys[i])
			runtime = made.servingRuntime(object, around.View, serverKeys[i], server)
			container := merge(pick(server, containerKeys...), map[string]any{"name": kserveContainer})
			spec = merge(pick(runtime, podSpecKeys...), spec, map[string]any{"containers": []any{container}})
			spec = withModelClaim(spec, fieldpath.String(server, "storageUri"))
		}
		own := map[string]any{"labels": map[string]any{kserveGroup + "/inferenceservice": Name(object), "component": name}}
		metadata := merge(runtime, fieldpath.Map(object.Object, "metadata"), part, own)
		metadata = fieldpath.With(metadata, fieldpath.Key("annotations", corev1.LastAppliedConfigAnnotation), nil)
		template := func(spec map[string]any) map[string]any {
			return templateOf(metadata, withAccelerator(object, withStockResources(around.View, sketch(spec))))
		}
		workers := pods
		if fieldpath.Map(part, "workerSpec") != nil && runtime != nil {
			spec, workers.leader, workers.replicas = made.splitGPUs(spec, runtime, fieldpath.Map(part, "workerSpec"))
		}
		pods.leader = template(spec)
		made.addReplicated(object, pods)
		if workers.leader != nil && workers.replicas > 0 {
			workers.name, workers.leader, workers.paths = pods.name+"-worker", template(workers.leader), map[string]string{"": field + ".workerSpec"}
			made.addReplicated(object, workers)
		}
	}
	return made
}

// servingRuntime returns the spec of the runtime that the model names, or else of the best for its format.
func (m *Made) servingRuntime(object *unstructured.Unstructured, view *cluster.View, key string, server map[string]any) map[string]any {
	field := "spec.predictor." + key
	if name := fieldpath.String(server, "runtime"); name != "" {
		ref := cluster.Ref{Kind: servingRuntime, Namespace: object.GetNamespace(), Name: name}
		if _, presence := view.Get(ref); presence != cluster.Found {
			ref = cluster.Ref{Kind: clusterServingRuntime, Name: name}
		}
		runtime := m.fetch(view, field+".runtime", ref)
		if fieldpath.Bool(runtime, "disabled") {
			m.Faults = append(m.Faults, Fault{Problem: RuntimeDisabled, Field: field + ".runtime"})
		}
		return runtime
	}
	format := cmp.Or(fieldpath.String(server, "modelFormat.name"), key)
	multiNode := fieldpath.Map(object.Object, "spec.predictor.workerSpec") != nil
	complete := true
	for _, query := range []cluster.Query{{Kind: servingRuntime, Namespace: object.GetNamespace()}, {Kind: clusterServingRuntime}} {
		runtimes, all := view.List(query)
		complete = complete && all
		var best *unstructured.Unstructured
		highest := int64(-1)
		for _, runtime := range runtimes {
			spec := fieldpath.Map(runtime.Object, "spec")
			priority := priorityFor(spec, format, server)
			if priority > highest && multiNode == (spec["workerSpec"] != nil) {
				best, highest = runtime, priority
			}
		}
		if best != nil {
			return m.specOf(view, best)
		}
	}
	absent := complete && key == "model" && shows(view, clusterServingRuntime)
	m.Gaps = append(m.Gaps, Gap{Field: field, Ref: cluster.Ref{Kind: clusterServingRuntime}, Format: format, Absent: absent})
	return nil
}

// priorityFor is -1 if a runtime is not chosen for a model by itself.
func priorityFor(runtime map[string]any, format string, server map[string]any) int64 {
	protocol, protocols := server["protocolVersion"], fieldpath.List(runtime, "protocolVersions")
	speaks := protocol == nil || len(protocols) == 0 || slices.ContainsFunc(protocols, func(p any) bool { return fmt.Sprint(p) == fmt.Sprint(protocol) })
	if !speaks || fieldpath.Bool(runtime, "disabled") || fieldpath.Bool(runtime, "multiModel") {
		return -1
	}
	version := fieldpath.String(server, "modelFormat.version")
	for _, supported := range fieldpath.List(runtime, "supportedModelFormats") {
		sameVersion := version == "" || version == fieldpath.String(supported, "version")
		if fieldpath.String(supported, "name") == format && fieldpath.Bool(supported, "autoSelect") && sameVersion {
			return Size(supported, "priority", 0)
		}
	}
	return -1
}

// splitGPUs shares the GPUs of a model among a head and its workers.
func (m *Made) splitGPUs(head, runtime, own map[string]any) (headSpec, workerSpec map[string]any, workers int64) {
	settings := merge(fieldpath.Map(runtime, "workerSpec"), own)
	tensor, pipeline := max(Size(settings, "tensorParallelSize", 1), 1), max(Size(settings, "pipelineParallelSize", 1), 1)
	total := tensor * pipeline
	head, worker := sketch(head), sketch(pick(settings, podSpecKeys...))
	headKind, onHead := gpusOf(head)
	workerKind, onWorker := gpusOf(worker)
	switch {
	case fieldpath.String(runtime, executorBackend) == "mp":
		onHead, onWorker, workers = tensor, tensor, pipeline-1
	case onWorker == 0:
		onHead, onWorker = max(onHead, 1), 1
		workers = max(total-onHead, 0)
	case onHead >= total || onWorker >= total:
		onHead = total
	default:
		workers = (total - 1) / onWorker
		onHead = cmp.Or(onHead, total-workers*onWorker)
	}
	if onHead+workers*onWorker < total {
		m.Faults = append(m.Faults, Fault{Problem: TooFewGPUs, Field: "spec.predictor.workerSpec"})
	}
	kind := cmp.Or(headKind, workerKind, nvidiaGPU)
	return withGPUs(head, kind, onHead), withGPUs(worker, cmp.Or(workerKind, kind), onWorker), min(workers, maxCount)
}

// gpusOf returns what the first container asks for.
func gpusOf(spec map[string]any) (kind string, count int64) {
	resources := fieldpath.Map(spec, "containers[0].resources")
	for name, amount := range merge(fieldpath.Map(resources, "limits"), fieldpath.Map(resources, "requests")) {
		if gpuKey.MatchString(name) && name > kind {
			kind, count = name, min(quantityOf(amount), maxCount)
		}
	}
	return kind, count
}

// Quantity reads an amount that no rule has checked. It refuses an exponent, which can take for ever to compare.
func Quantity(value any) (resource.Quantity, bool) {
	const longest = 20
	text := fmt.Sprint(value)
	if len(text) > longest || strings.ContainsAny(text, "eE") {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

// quantityOf is 0 for what is no quantity.
func quantityOf(value any) int64 {
	quantity, _ := Quantity(value)
	return max(quantity.Value(), 0)
}

func withGPUs(spec map[string]any, kind string, count int64) map[string]any {
	for _, side := range []string{"requests", "limits"} {
		spec = fieldpath.With(spec, fieldpath.Key("containers[0].resources."+side, kind), strconv.FormatInt(count, 10))
	}
	return spec
}

func withAccelerator(object *unstructured.Unstructured, spec map[string]any) map[string]any {
	model := fieldpath.String(object.Object, gkeAccelerator)
	if _, gpus := gpusOf(spec); model == "" || gpus == 0 {
		return spec
	}
	return fieldpath.With(spec, "nodeSelector[cloud.google.com/gke-accelerator]", model)
}

// withStockResources fills in CPU and memory, where the server has neither a request nor a limit.
func withStockResources(view *cluster.View, spec map[string]any) map[string]any {
	stock := map[string]string{"cpuRequest": "1", "cpuLimit": "1", "memoryRequest": "2Gi", "memoryLimit": "2Gi"}
	if config := inKServeNamespace(view, kinds.ConfigMap, kserveConfig); config != nil {
		// KServe does not start with a setting that it cannot read.
		_ = json.Unmarshal([]byte(fieldpath.String(config.Object, "data.resource")), &stock)
	}
	const resources = "containers[0].resources"
	for _, name := range []string{"cpu", "memory"} {
		request, limit := resources+".requests."+name, resources+".limits."+name
		if fieldpath.Get(spec, request) != nil || fieldpath.Get(spec, limit) != nil {
			continue
		}
		for field, amount := range map[string]string{request: stock[name+"Request"], limit: stock[name+"Limit"]} {
			if amount != "" {
				spec = fieldpath.With(spec, field, amount)
			}
		}
	}
	return spec
}

// inKServeNamespace finds one of KServe's own objects: in the stock namespace, or else the only one of its name.
func inKServeNamespace(view *cluster.View, kind schema.GroupKind, name string) *unstructured.Unstructured {
	if object, presence := view.Get(cluster.Ref{Kind: kind, Namespace: kserveNamespace, Name: name}); presence == cluster.Found {
		return object
	}
	if all := view.All(cluster.Query{Kind: kind, Fields: cluster.ByName(name)}); len(all) == 1 {
		return all[0]
	}
	return nil
}

// withModelClaim mounts the claim that a model's address names.
func withModelClaim(spec map[string]any, address string) map[string]any {
	path, onClaim := strings.CutPrefix(address, "pvc://")
	claim, _, _ := strings.Cut(path, "/")
	if !onClaim || claim == "" {
		return spec
	}
	return mountClaim(spec, "kserve-pvc-source", claim, "/mnt/models")
}
