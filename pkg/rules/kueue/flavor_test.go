package kueue_test

import (
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

func own(kind, name, rest string) string {
	return "apiVersion: kueue.x-k8s.io/v1beta2\nkind: " + kind + "\nmetadata: {name: " + name + "}\n" + rest
}

func flavor(name, spec string) string { return own("ResourceFlavor", name, "spec: {"+spec+"}") }

func TestFlavorFindingsAndTheirRepairs(t *testing.T) {
	const node = "apiVersion: v1\nkind: Node\nmetadata: {name: n1, labels: {pool: a}}\nspec: {taints: [{key: gpu, effect: NoSchedule}]}"
	const frozen = "nodeLabels: {pool: a}, topologyName: racks"
	for name, tc := range map[string]struct{ cluster, faulty, repaired, want string }{
		"label value":       {"", "nodeLabels: {gpu: a b}", "nodeLabels: {gpu: a-b}", "deny kueue/flavor-syntax spec.nodeLabels[gpu]"},
		"nine labels":       {"", "nodeLabels: {a: a, b: a, c: a, d: a, e: a, f: a, g: a, h: a, i: a}", "nodeLabels: {a: a, b: a, c: a, d: a, e: a, f: a, g: a, h: a}", "deny kueue/flavor-schema spec.nodeLabels"},
		"topology alone":    {"", "topologyName: racks", frozen, "deny kueue/flavor-schema spec.nodeLabels"},
		"repeated taint":    {"", "nodeTaints: [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]", "nodeTaints: [{key: a, effect: NoSchedule}]", "deny kueue/flavor-duplicate-taint spec.nodeTaints[1]"},
		"invalid on a pod":  {"", "tolerations: [{key: a, value: a b}]", "tolerations: [{key: a, value: b}]", "warn kueue/flavor-pod-toleration spec.tolerations[0]"},
		"keeps nobody out":  {"", "nodeTaints: [{key: a, effect: NoSchedule}], tolerations: [{key: a}]", "tolerations: [{key: a}]", "warn kueue/flavor-taints spec.nodeTaints"},
		"matches no node":   {node, "nodeLabels: {pool: b}", "nodeLabels: {pool: a}, tolerations: [{key: gpu}]", "warn kueue/flavor-nodes spec.nodeLabels"},
		"tainted nodes":     {node, "nodeLabels: {pool: a}", "nodeLabels: {pool: a}, nodeTaints: [{key: gpu, effect: NoSchedule}]", "warn kueue/flavor-nodes spec.nodeLabels"},
		"topology is final": {flavor("f", ""), frozen, "", "warn kueue/flavor-topology spec.topologyName"},
		"frozen labels":     {flavor("f", frozen), "nodeLabels: {pool: b}, topologyName: racks", frozen, "deny kueue/flavor-frozen spec.nodeLabels"},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: flavor("f", tc.faulty), Cluster: tc.cluster, Assume: "kueue=v0.19.2"}
			ruletest.Expect(t, c.Run(t), tc.want)
			c.Input = flavor("f", tc.repaired)
			ruletest.Expect(t, c.Run(t))
		})
	}
}

func TestEditsMendAWholeToleration(t *testing.T) {
	for _, toleration := range []string{"value: x", "key: a, operator: exists, value: x", `key: a, effect: "", tolerationSeconds: 1`} {
		t.Run(toleration, func(t *testing.T) {
			c := ruletest.Case{Input: flavor("f", "tolerations: [{"+toleration+"}]")}
			if !c.Run(t).Has(rules.Deny) {
				t.Fatal("it is admitted")
			}
			ruletest.Expect(t, c.Fixed(t))
		})
	}
}

func TestCRDNarrowsTheRelease(t *testing.T) {
	const definition = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: resourceflavors.kueue.x-k8s.io}\n" +
		"spec: {group: kueue.x-k8s.io, names: {kind: ResourceFlavor}, versions: [{name: v1beta1, served: true, schema: {openAPIV3Schema: {properties: {spec: {properties: {topologyName: {}}}}}}}]}"
	const job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: j, namespace: ml, labels: {kueue.x-k8s.io/queue-name: q}}\nspec: {template: {spec: {containers: [{name: a}]}}}"
	if by := ruletest.Decision(t, ruletest.Case{Input: job, Cluster: definition}.Run(t), "kueue/hold").By; by != "Kueue v0.14" {
		t.Errorf("decided by %s, want Kueue v0.14", by)
	}
}

func TestUnknownFieldIsRefusedWhateverItsValue(t *testing.T) {
	for field, spec := range map[string]string{"nodeSelector": "nodeSelector: null", "topologyName": "topologyName: null", "tolerations": "tolerations: []"} {
		t.Run(field, func(t *testing.T) {
			c := ruletest.Case{Input: strings.Replace(flavor("f", spec), "v1beta2", "v1beta1", 1), Assume: "kueue=v0.4.0", Replace: true}
			ruletest.Expect(t, c.Run(t), "deny kueue/flavor-unknown-field spec."+field)
			ruletest.Expect(t, c.Fixed(t))
		})
	}
}
