package fluid_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	cache      = `{key: fluid.io/s-ml-imagenet, operator: In, values: ["true"]}`
	cachedH100 = "{matchExpressions: [{key: gpu, operator: In, values: [h100]}, " + cache + "]}"

	bound = `{apiVersion: v1, kind: List, items: [
		{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: imagenet, namespace: ml, labels: {fluid.io/s-ml-imagenet: "true"}}},
		{apiVersion: data.fluid.io/v1alpha1, kind: Dataset, metadata: {name: imagenet, namespace: ml}, status: {phase: Bound, runtimes: [{type: alluxio}]}},
		{apiVersion: data.fluid.io/v1alpha1, kind: AlluxioRuntime, metadata: {name: imagenet, namespace: ml}},
		{apiVersion: v1, kind: Node, metadata: {name: h100-1, labels: {gpu: h100, fluid.io/s-ml-imagenet: "true"}}},
		{apiVersion: v1, kind: Node, metadata: {name: a100-1, labels: {gpu: a100}}}]}`
)

func running(node, affinity string) string {
	owned := strings.Replace(pod(required, affinity+", nodeName: "+node), "labels:", "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: train, controller: true}], labels:", 1)
	return owned + "\nstatus: {phase: Running}"
}

func owner(affinity string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: train, namespace: ml}, spec: {template: {metadata: {labels: {%s}}, spec: %s}}}", required, podSpec(affinity))
}

func TestStoredPods(t *testing.T) {
	twoTerms := owner(requiring(h100, a100))
	for name, tc := range map[string]struct {
		cluster, release string
		added            []string
		want             []string
	}{
		"the template tells whose a term is": {ruletest.Join(running("h100-1", requiring(cachedH100)), owner(requiring(h100)), bound), "v1.0.8", []string{"fluid.io/s-ml-imagenet false"}, nil},
		"without one it is a guess":          {ruletest.Join(running("h100-1", requiring(cachedH100)), bound), "v1.0.8", []string{"fluid.io/s-ml-imagenet true"}, nil},
		"it escaped": {
			ruletest.Join(running("a100-1", requiring(cachedH100, a100)), twoTerms, bound), "v1.0.8",
			[]string{"fluid.io/s-ml-imagenet false"}, []string{"warn fluid/escaped " + rules.RequiredTermsField + "[1]"},
		},
		"it could have, and did not": {ruletest.Join(running("h100-1", requiring(cachedH100, a100)), twoTerms, bound), "v1.0.8", []string{"fluid.io/s-ml-imagenet false"}, nil},
		"Fluid was upgraded since": {
			ruletest.Join(running("h100-1", requiring(cachedH100, a100)), twoTerms, bound), "main",
			[]string{"fluid.io/s-ml-imagenet false"}, []string{"warn fluid/new-pod-differs spec.affinity.nodeAffinity"},
		},
		"its dataset is gone": {
			ruletest.Join(running("h100-1", requiring(cachedH100)), owner(requiring(h100))), "main",
			[]string{"fluid.io/s-ml-imagenet false"}, []string{"warn fluid/new-pod-differs"},
		},
		"the author wrote the key": {ruletest.Join(running("h100-1", requiring(cachedH100)), owner(requiring(cachedH100)), bound), "main", nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			result := ruletest.Case{Cluster: tc.cluster, Assume: "fluid=" + tc.release}.Stored(t)
			ruletest.Expect(t, result, tc.want...)
			var added []string
			for _, addition := range result.Additions {
				added = append(added, fmt.Sprint(addition.Requirement.Key, " ", addition.Probably))
			}
			if diff := cmp.Diff(tc.added, added); diff != "" {
				t.Errorf("additions and whether they are guesses (-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(ruletest.Objects(t, tc.cluster)[0].Object["spec"], fieldpath.Get(result.Object, "spec")); diff != "" {
				t.Errorf("a stored pod was injected again:\n%s", diff)
			}
		})
	}
}
