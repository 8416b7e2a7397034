package workload_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const eightGPUs = `{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}}}`

func custom(apiVersion, kind, name, spec string) string {
	namespace := ", namespace: ml"
	if strings.HasPrefix(kind, "Cluster") {
		namespace = ""
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s%s}, spec: {%s}}", apiVersion, kind, name, namespace, spec)
}

func limits(gpus int) string  { return fmt.Sprintf("resources: {limits: {nvidia.com/gpu: %d}}", gpus) }
func podSpec(gpus int) string { return "containers: [{name: main, " + limits(gpus) + "}]" }

func trainJob(spec string) string {
	return custom("trainer.kubeflow.org/v1alpha1", "TrainJob", "w", "runtimeRef: {name: torch}, "+spec)
}

func trainingRuntime(policy string, jobs ...string) string {
	var entries []string
	for i, name := range jobs {
		step := ""
		if i == 0 {
			step = "metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}},"
		}
		entries = append(entries, "{name: "+name+", template: {"+step+" spec: {template: {spec: {containers: [{name: node, "+limits(1)+"}]}}}}}")
	}
	return custom("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "torch", policy+" template: {spec: {replicatedJobs: ["+strings.Join(entries, ", ")+"]}}")
}

func inference(predictor string) string {
	return custom("serving.kserve.io/v1beta1", "InferenceService", "w", "predictor: {"+predictor+"}")
}

func servingRuntime(name string, priority, gpus int, more string) string {
	return custom("serving.kserve.io/v1alpha1", "ClusterServingRuntime", name, fmt.Sprintf(
		"supportedModelFormats: [{name: hf, autoSelect: true, priority: %d}], containers: [{name: kserve-container, %s}], %s", priority, limits(gpus), more))
}

func llm(spec string) string {
	return custom("serving.kserve.io/v1alpha2", "LLMInferenceService", "w", spec)
}

func dynamo(version, spec string) string {
	return custom("nvidia.com/"+version, "DynamoGraphDeployment", "w", spec)
}

// outline gives the kind of each derived workload, and of each pod its count and GPUs.
func outline(result *rules.Result) string {
	var parts []string
	for each := range result.All() {
		switch {
		case each == result:
		case each.Subject.Kind == "Pod":
			parts = append(parts, fmt.Sprint(*each.Count, "x", fieldpath.Get(each.Object, "spec.containers[0].resources.limits[nvidia.com/gpu]")))
		default:
			parts = append(parts, each.Subject.Kind)
		}
	}
	return strings.Join(parts, " ")
}

func TestWhatControllersMake(t *testing.T) {
	const service = "services: {Decode: {replicas: 2, multinode: {nodeCount: 3}, resources: {limits: {gpu: '4'}}}}"
	preset := custom("serving.kserve.io/v1alpha2", "LLMInferenceServiceConfig", "big", "replicas: 3, template: {"+podSpec(4)+"}")
	groups := "template: {" + podSpec(1) + "}, worker: {" + podSpec(2) + "}, "
	for name, tc := range map[string]struct{ input, cluster, assume, want string }{
		"the runtime's size":  {trainJob(""), trainingRuntime("mlPolicy: {numNodes: 2},", "node"), "", "JobSet 2x1"},
		"the trainer's":       {trainJob("trainer: {numNodes: 4, resourcesPerNode: {limits: {nvidia.com/gpu: 8}}}"), trainingRuntime("", "node"), "", "JobSet 4x8"},
		"a launcher as node":  {trainJob("trainer: {numNodes: 4}"), trainingRuntime("mlPolicy: {mpi: {runLauncherAsNode: true}},", "launcher", "node"), "", "JobSet 1x1 3x1"},
		"without its runtime": {trainJob("trainer: {numNodes: 4, resourcesPerNode: {limits: {nvidia.com/gpu: 8}}}"), "", "", "JobSet 4x8"},
		"by priority": {
			inference("minReplicas: 2, model: {modelFormat: {name: hf}}"), ruletest.Join(servingRuntime("a", 1, 1, ""), servingRuntime("b", 2, 2, "")), "", "Deployment 2x2",
		},
		"the model's own GPUs": {inference("model: {runtime: a, " + limits(4) + "}"), servingRuntime("a", 1, 1, ""), "", "Deployment 1x4"},
		"a head and workers": {
			inference("model: {runtime: a}, workerSpec: {tensorParallelSize: 2, pipelineParallelSize: 3}"),
			servingRuntime("a", 1, 2, "workerSpec: {"+podSpec(2)+"}"), "", "Deployment 1x2 Deployment 2x2",
		},
		"GPUs in a preset":      {llm("baseRefs: [{name: big}]"), preset, "", "Deployment 3x4"},
		"data parallelism":      {llm(groups + "replicas: 2, parallelism: {data: 9, dataLocal: 2, tensor: 4}"), "", "", "LeaderWorkerSet 2x1 6x2"},
		"prefill and scaling":   {llm("template: {" + podSpec(1) + "}, prefill: {scaling: {minReplicas: 2}, template: {" + podSpec(2) + "}}"), "", "", "Deployment 1x1 Deployment 2x2"},
		"a graph with Grove":    {dynamo("v1alpha1", service), "", "", "PodCliqueSet PodClique 1x4 PodClique 1x4 PodClique 2x4 PodClique 2x4"},
		"a graph without Grove": {dynamo("v1alpha1", service), "", "grove=none", "LeaderWorkerSet 2x4 4x4"},
		"components":            {dynamo("v1beta1", "components: [{name: A, replicas: 3, podTemplate: {spec: {"+podSpec(2)+"}}}]"), "", "", "PodCliqueSet PodClique 3x2"},
	} {
		t.Run(name, func(t *testing.T) {
			cases := []ruletest.Case{{Input: tc.input, Cluster: tc.cluster, Assume: tc.assume}}
			if tc.cluster != "" {
				cases = append(cases, cases[0].Trimmed(t))
			}
			for _, c := range cases {
				result := c.Run(t)
				if diff := cmp.Diff(tc.want, outline(result)); diff != "" || result.Has(rules.Deny) || result.Has(rules.Warn) {
					t.Errorf("%s (-want +got):\n%s", result.Summary, diff)
				}
			}
		})
	}
}

func TestFindingsOfKinds(t *testing.T) {
	const restricted = "{apiVersion: v1, kind: Namespace, metadata: {name: ml, labels: {pod-security.kubernetes.io/enforce: restricted}}}"
	const gpuField = " spec.containers[0].resources"
	other := func(spec string) string { return custom("example.com/v1", "Trainer", "w", spec) }
	large := "trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 16}}}"
	for name, tc := range map[string]struct {
		input, cluster string
		want           []string
	}{
		"the known part is judged": {trainJob(large), eightGPUs, []string{"unknown workload/runtime spec.runtimeRef", "block placement/no-node" + gpuField}},
		"a gang": {
			trainJob("trainer: {numNodes: 9}"), ruletest.Join(eightGPUs, trainingRuntime("podGroupPolicy: {coscheduling: {}},", "node")), []string{"block placement/gang spec.trainer"},
		},
		"another controller": {trainJob("managedBy: example.com/x"), "", []string{"unknown workload/pods spec.managedBy"}},
		"no such format":     {inference("model: {modelFormat: {name: x}}"), servingRuntime("a", 1, 1, ""), []string{"block workload/runtime spec.predictor.model"}},
		"a disabled runtime": {inference("model: {runtime: a}"), servingRuntime("a", 1, 1, "disabled: true"), []string{"block workload/controller spec.predictor.model.runtime"}},
		"no controller of groups in a dump": {
			dynamo("v1alpha1", "services: {a: {multinode: {}}}"), eightGPUs, []string{"unknown workload/controller spec.services.a.multinode"},
		},
		"a lone worker":        {llm("worker: {}"), "", []string{"deny workload/controller spec.worker"}},
		"two parallelisms":     {llm("worker: {}, parallelism: {data: 2, pipeline: 2}"), "", []string{"deny workload/controller spec.parallelism"}},
		"a resized group":      {llm("worker: {}, parallelism: {pipeline: 2}"), llm("worker: {}, parallelism: {pipeline: 3}"), []string{"deny workload/controller spec.parallelism"}},
		"a template that fits": {other("pod: {spec: {" + podSpec(8) + "}}"), eightGPUs, nil},
		"one that does not":    {other("pod: {spec: {" + podSpec(16) + "}}"), eightGPUs, []string{"warn placement/no-node" + gpuField}},
		"GPUs elsewhere":       {other(limits(2)), "", []string{"unknown workload/other-kind spec.resources.limits[nvidia.com/gpu]"}},
		"a count of GPUs":      {other("values: {numGpus: 2}"), "", []string{"unknown workload/other-kind spec.values.numGpus"}},
		"no GPU":               {other("nodeSelector: {gpu: '1'}, " + limits(0)), "", nil},
		"a limit on nodes":     {custom("karpenter.sh/v1", "NodePool", "w", "limits: {nvidia.com/gpu: 8}"), "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, ruletest.Case{Input: tc.input, Cluster: tc.cluster}.Run(t), tc.want...)
		})
	}
	for _, input := range []string{other("pod: {spec: {" + podSpec(1) + "}}"), trainJob("")} {
		if result := (ruletest.Case{Input: input, Cluster: restricted}).Run(t); result.Has(rules.Deny) || !result.Has(rules.Warn) {
			t.Errorf("a pod that is not well known should get a warning: %s", result.Summary)
		}
	}
}

func TestKueueHoldsATrainJobByItsJobSet(t *testing.T) {
	const kueue = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: "
	queue := ruletest.Join(
		kueue+"LocalQueue, metadata: {name: q, namespace: ml}, spec: {clusterQueue: q}}",
		kueue+"ResourceFlavor, metadata: {name: f}, spec: {nodeLabels: {pool: a}}}",
		kueue+"ClusterQueue, metadata: {name: q}, spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [nvidia.com/gpu], "+
			"flavors: [{name: f, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]}]}}")
	run := func(nodes int, runtime string) *rules.Result {
		input := strings.Replace(trainJob(fmt.Sprintf("trainer: {numNodes: %d}", nodes)), "ml}", "ml, labels: {kueue.x-k8s.io/queue-name: q}}", 1)
		return ruletest.Case{Input: input, Cluster: ruletest.Join(queue, runtime), Assume: "kueue=v0.19.2"}.Run(t)
	}
	started := run(4, trainingRuntime("", "node"))
	got := []any{started.Queue.State, fieldpath.Get(started.Derived[0].Derived[0].Object, "spec.nodeSelector.pool"), run(5, trainingRuntime("", "node")).Queue.State, run(4, "").Queue.State}
	if diff := cmp.Diff([]any{rules.Starts, "a", rules.Waits, rules.QueueUnknown}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
