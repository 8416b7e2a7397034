package workload_test

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func pathsIn(value any, path string) []string {
	paths := []string{path}
	for key, inner := range fieldpath.Map(value, "") {
		paths = append(paths, pathsIn(inner, fieldpath.Step(path, key))...)
	}
	for i, inner := range fieldpath.List(value, "") {
		paths = append(paths, pathsIn(inner, fieldpath.Index(path, i))...)
	}
	return paths
}

// eachDamaged gives an object once for each field of its spec and each wrong value.
func eachDamaged(t *testing.T, text string, visit func(damaged string)) {
	object := ruletest.Objects(t, text)[0].Object
	for _, path := range pathsIn(object["spec"], "spec") {
		for _, value := range []any{nil, "x", int64(math.MaxInt32), []any{"x", nil}} {
			encoded, err := json.Marshal(fieldpath.With(object, path, value))
			if err != nil {
				t.Fatal(err)
			}
			visit(string(encoded))
		}
	}
}

// No rule checks a runtime, or the whole of these kinds, before they are merged. Run fails on a rule that panics.
func TestDamagedWorkloadsAndRuntimesGetAnAnswer(t *testing.T) {
	preset := custom("serving.kserve.io/v1alpha2", "LLMInferenceServiceConfig", "a", "worker: {"+podSpec(1)+"}, parallelism: {data: 2}")
	patches := "runtimePatches: [{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node}]}}}}], podSpecOverrides: [{targetJobs: [{name: node}], containers: [{name: node}]}]"
	for name, tc := range map[string]struct{ input, runtime string }{
		"TrainJob":            {trainJob(patches), trainingRuntime("mlPolicy: {numNodes: 2},", "node")},
		"InferenceService":    {inference("model: {runtime: a, storageUri: 'pvc://m'}, workerSpec: {tensorParallelSize: 2}"), servingRuntime("a", 1, 1, "workerSpec: {"+podSpec(1)+"}")},
		"LLMInferenceService": {llm("baseRefs: [{name: a}], router: {scheduler: {}}, prefill: {}"), preset},
		"Dynamo":              {dynamo("v1alpha1", "services: {a: {multinode: {nodeCount: 2}, volumeMounts: [{name: m}], extraPodSpec: {mainContainer: {"+limits(1)+"}}}}"), ""},
		"another kind":        {custom("example.com/v1", "Trainer", "w", "pod: {metadata: {labels: {a: b}}, spec: {"+podSpec(1)+"}}"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			answer := func(input, runtime string) {
				ruletest.Case{Input: input, Cluster: ruletest.Join(eightGPUs, runtime)}.Run(t)
				ruletest.Case{Cluster: ruletest.Join(input, eightGPUs, runtime)}.Stored(t)
			}
			eachDamaged(t, tc.input, func(damaged string) { answer(damaged, tc.runtime) })
			if tc.runtime != "" {
				eachDamaged(t, tc.runtime, func(damaged string) { answer(tc.input, damaged) })
			}
		})
	}
}
