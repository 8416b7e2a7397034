package clusterapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	minKey   = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
	maxKey   = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
	capacity = "capacity.cluster-autoscaler.kubernetes.io/"
	machine  = ", " + capacity + "cpu: '96', " + capacity + "memory: 1Ti"

	entry = " spec.topology.workers.machineDeployments[0]"
	named = " spec.topology.workers.machineDeployments[h100].replicas"
)

func bounds(low, high any) string {
	return fmt.Sprintf("%s: '%v', %s: '%v'", minKey, low, maxKey, high)
}

func at(key string) string { return " metadata.annotations[" + key + "]" }

func group(annotations, replicas string) string {
	return fmt.Sprintf(`apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
spec:
  clusterName: prod
  replicas: %s
  template: {spec: {infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3MachineTemplate, name: h100}}}
metadata:
  name: h100
  namespace: ml
  labels: {cluster.x-k8s.io/cluster-name: prod, topology.cluster.x-k8s.io/deployment-name: h100}
  annotations: {%s}
`, replicas, annotations)
}

func scaled(group string) string {
	return group + "  managedFields: [{manager: cluster-autoscaler, subresource: scale}]"
}

func cluster(annotations, replicas string) string {
	return fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: prod, namespace: ml},
  spec: {topology: {class: fleet, workers: {machineDeployments: [{name: h100, class: gpu, replicas: %s, metadata: {annotations: {%s}}}]}}}}`, replicas, annotations)
}

func class(annotations string) string {
	return fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta1, kind: ClusterClass, metadata: {name: fleet, namespace: ml, generation: 1},
  spec: {workers: {machineDeployments: [{class: gpu, template: {metadata: {annotations: {%s}}}}]}},
  status: {observedGeneration: 1, conditions: [{type: VariablesReconciled, status: "True"}], v1beta2: {conditions: [{type: VariablesReady, status: "True"}]}}}`, annotations)
}

func manager(tag string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: capi, namespace: capi, labels: {cluster.x-k8s.io/provider: cluster-api}},
  spec: {template: {spec: {containers: [{name: manager, image: "cluster-api-controller:` + tag + `", args: [--feature-gates=ClusterTopology=true]}]}}}}`
}

func TestFindings(t *testing.T) {
	const (
		infrastructure = `{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3MachineTemplate, metadata: {name: h100, namespace: ml}, status: {capacity: {cpu: "96", memory: 1Ti}}}`
		node           = `{apiVersion: v1, kind: Node, spec: {taints: [{key: gpu, effect: NoSchedule}]}, status: {allocatable: {nvidia.com/gpu: "8"}},
  metadata: {name: a, labels: {nvidia.com/gpu.product: H100}, annotations: {cluster.x-k8s.io/cluster-name: prod, cluster.x-k8s.io/owner-kind: MachineDeployment, cluster.x-k8s.io/owner-name: h100}}}`
	)
	join, sized, plain := ruletest.Join, bounds(1, 8), class("")
	olderClass := strings.Replace(plain, `, v1beta2: {conditions: [{type: VariablesReady, status: "True"}]}`, "", 1)
	for name, tc := range map[string]struct {
		input, cluster, release, want string
	}{
		"an autoscaled group":             {group(sized, "null"), "", "", ""},
		"a fixed group":                   {group("", "2"), "", "", ""},
		"an autoscaled entry":             {cluster(sized, "null"), "", "", ""},
		"the class is not in view":        {cluster("", "2"), "", "", "unknown cluster-api/cluster-class" + entry + ".replicas"},
		"the class comes with it":         {join(cluster("", "2"), class(sized)), "", "v1.8.0", "deny cluster-api/replicas-and-autoscaler" + named},
		"the class is missing":            {cluster("", "2"), ruletest.EmptyCluster, "", "warn cluster-api/cluster-class spec.topology.class"},
		"a conflict before v1.8":          {cluster(sized, "2"), plain, "v1.7.9", "warn cluster-api/overrides-autoscaler" + entry + ".replicas"},
		"a new class meets a conflict":    {class(sized), cluster("", "2"), "", "warn cluster-api/class-breaks-cluster" + named},
		"the Cluster has to go first":     {join(class(sized), cluster("", "null")), join(plain, cluster("", "2")), "", "warn cluster-api/class-breaks-cluster spec.workers"},
		"an older manager's class":        {cluster("", "2"), join(olderClass, manager("v1.7.9")), "v1.14.0", ""},
		"it is usable after an upgrade":   {cluster("", "2"), join(strings.Replace(olderClass, "annotations: {}", "annotations: {"+sized+"}", 1), manager("v1.7.9")), "v1.11.0", "deny cluster-api/replicas-and-autoscaler" + named},
		"a newer manager has not seen it": {cluster("", "2"), join(olderClass, manager("v1.11.0")), "v1.11.0", "warn cluster-api/cluster-class spec.topology.class"},
		"v1beta2 too early":               {strings.Replace(group("", "2"), "v1beta1", "v1beta2", 1), "", "v1.10.2", "deny cluster-api/not-in-release apiVersion"},
		"a wrong type":                    {group("", "two"), "", "", "deny cluster-api/field-type spec.replicas"},
		"git undoes the autoscaler":       {group(sized, "2"), scaled(group(sized, "6")), "", "warn cluster-api/shrink spec.replicas"},
		"git grows it again":              {group(sized, "6"), scaled(group(sized, "2")), "", "warn cluster-api/overrides-autoscaler spec.replicas"},
		"the author grows it":             {group("", "6"), group("", "2"), "", ""},
		"handed to the autoscaler":        {group(sized, "null"), group("", "6"), "", ""},
		"replicas dropped":                {group("", "null"), group("", "32"), "", "warn cluster-api/shrink spec.replicas"},
		"replicas dropped at zero":        {group("", "null"), group("", "0"), "", "warn cluster-api/overrides-autoscaler spec.replicas"},
		"replicas dropped on an entry":    {cluster("", "null"), join(cluster("", "32"), plain), "", "warn cluster-api/shrink" + entry + ".replicas"},
		"an entry takes the size back":    {cluster("", "2"), join(cluster(sized, "null"), plain, group(sized, "6")), "", "warn cluster-api/shrink" + entry + ".replicas"},
		"min raised on an entry":          {cluster(bounds(4, 8), "null"), join(cluster(sized, "null"), plain, group(sized, "2")), "", "warn cluster-api/outside-bounds" + entry + ".replicas"},
		"min above max":                   {group(bounds(7, 2), "3"), "", "", "warn cluster-api/bad-bounds" + at(minKey)},
		"min alone":                       {group(minKey+": '1'", "3"), "", "", "warn cluster-api/bad-bounds" + at(minKey)},
		"max from the class":              {cluster(minKey+": '1'", "null"), class(maxKey + ": '4'"), "", ""},
		"a word on an entry":              {cluster(bounds(1, "many"), "null"), plain, "", "warn cluster-api/bad-bounds" + entry + ".metadata.annotations[" + maxKey + "]"},
		"bounds among the labels":         {strings.Replace(group("", "2"), "labels: {", "labels: {"+sized+", ", 1), "", "", "warn cluster-api/misplaced-bounds metadata.labels[" + minKey + "]"},
		"zero without capacity":           {group(bounds(0, 4), "1"), ruletest.EmptyCluster, "", "warn cluster-api/scale-from-zero" + at(minKey)},
		"capacity from the template":      {group(bounds(0, 4), "1"), infrastructure, "", ""},
		"the template is not in view":     {group(bounds(0, 4), "1"), "", "", ""},
		"a model as gpu-type":             {group(bounds(0, 4)+machine+", "+capacity+"gpu-count: '8', "+capacity+"gpu-type: H100", "0"), infrastructure, "", "warn cluster-api/gpu-capacity" + at(capacity+"gpu-type")},
		"real nodes differ":               {group(bounds(0, 4)+machine, "1"), node, "", "warn cluster-api/template-node-gap" + at(capacity+"labels") + "|warn cluster-api/template-node-gap" + at(capacity+"taints") + "|warn cluster-api/accelerator-label spec.template"},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.release == "" {
				tc.release = rules.Main
			}
			result := ruletest.Case{Input: tc.input, Cluster: tc.cluster, Assume: "cluster-api=" + tc.release, Replace: true}.Run(t)
			ruletest.Expect(t, result, strings.FieldsFunc(tc.want, func(r rune) bool { return r == '|' })...)
		})
	}
}

func TestFixesMendDenials(t *testing.T) {
	for rule, tc := range map[string]ruletest.Case{
		"cluster-api/replicas-and-autoscaler": {Input: cluster(bounds(1, 8), "2"), Cluster: class("")},
		"cluster-api/worker-class":            {Input: strings.Replace(cluster("", "2"), "class: gpu", "class: gpus", 1), Cluster: class("")},
		"cluster-api/class-breaks-cluster":    {Input: class(bounds(1, 8)), Cluster: ruletest.Join(class(""), cluster("", "2"))},
		"cluster-api/negative-replicas":       {Input: group("", "-1")},
		"cluster-api/default-replicas":        {Input: group(bounds("1.0", 8), "null")},
	} {
		t.Run(rule, func(t *testing.T) {
			if outcome := ruletest.Decision(t, tc.Run(t), rule).Outcome; outcome != rules.Deny {
				t.Errorf("outcome %s, want a denial", outcome)
			}
			ruletest.Expect(t, tc.Fixed(t))
		})
	}
}

func TestSizeOwner(t *testing.T) {
	for want, input := range map[string]string{
		"sized by the autoscaler, between 2 and 8": ruletest.Join(cluster(minKey+": '2'", "null"), class(bounds(1, 8))),
		"held at 3 machines by the topology":       ruletest.Join(cluster("", "3"), class("")),
		"which is not in view":                     cluster("", "null"),
		"not autoscaled, and stays at 2":           group("", "2"),
	} {
		if got := ruletest.Decision(t, ruletest.Case{Input: input}.Run(t), "cluster-api/size-owner").Summary; !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestHandingOverNeedsBothBounds(t *testing.T) {
	for want, c := range map[string]ruletest.Case{
		"add the max-size": {Input: cluster(minKey+": '0'", "3"), Cluster: class("")},
		"add the min-size": {Input: cluster("", "3"), Cluster: class(maxKey + ": '4'")},
		"keep both":        {Input: cluster(minKey+": '0'", "3"), Cluster: class(maxKey + ": '4'")},
	} {
		if fix := ruletest.Decision(t, c.Run(t), "cluster-api/replicas-and-autoscaler").Fix; !strings.Contains(fix, want) {
			t.Errorf("%q lacks %q", fix, want)
		}
	}
}

func TestAClassInFilesSaysThatClustersWereNotChecked(t *testing.T) {
	for annotations, want := range map[string]bool{bounds(1, 8): true, "": false} {
		engine := ruletest.Case{Input: class(annotations)}.Engine(t)
		for result := range engine.Results() {
			ruletest.Expect(t, result)
		}
		if notes := strings.Join(engine.Notes(), "\n"); strings.Contains(notes, "Stored Clusters were not checked") != want {
			t.Errorf("annotations %q: notes %q", annotations, notes)
		}
	}
}
