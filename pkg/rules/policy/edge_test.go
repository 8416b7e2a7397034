package policy_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	edgePod = `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml}, spec: {volumes: [{name: v, configMap: {name: c}}],
  containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 2}}, readinessProbe: {httpGet: {port: 80}}}]}}`
	edgeLimit = "{apiVersion: example.com/v1, kind: Limit, metadata: {name: l}, spec: {}}"
	edgeCRD   = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: limits.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: Limit, plural: limits}, versions: [{name: v1, served: true, subresources: {status: {}},
    schema: {openAPIV3Schema: {type: object, properties: {status: {type: object}, spec: {type: object, properties: {max: {type: integer, default: 4},
      pod: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}}}}}}}]}}`
	limitParams = "paramKind: {apiVersion: example.com/v1, kind: Limit},"
)

// edge is an object that meets a policy on everything. The verdicts are those of an API server.
type edge struct {
	input, stored, holds, policy, binding string
	want                                  rules.Verdict
}

func runEdges(t *testing.T, cases map[string]edge) {
	t.Helper()
	const head = "apiVersion: admissionregistration.k8s.io/v1\nmetadata: {name: p}\nkind: ValidatingAdmissionPolicy"
	const everything = "matchConstraints: {resourceRules: [{apiGroups: ['*'], apiVersions: ['*'], resources: ['*'], operations: ['*']}]}"
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			cluster := ruletest.Join(edgeCRD, tc.stored,
				fmt.Sprintf("%s\nspec: {%s %s, validations: [{expression: %q}]}", head, tc.policy, everything, cmp.Or(tc.holds, "true")),
				fmt.Sprintf("%sBinding\nspec: {%s policyName: p, validationActions: [Deny]}", head, tc.binding))
			result := ruletest.Case{Input: cmp.Or(tc.input, edgePod), Cluster: cluster, Replace: true}.Run(t)
			if want := cmp.Or(tc.want, rules.Admitted); result.Verdict != want {
				t.Errorf("%s, want %s: %s", result.Verdict, want, result.Summary)
			}
		})
	}
}

func TestAllThatAPolicySeesIsDefaulted(t *testing.T) {
	runEdges(t, map[string]edge{
		"old pod":             {stored: edgePod, holds: "object.spec == oldObject.spec"},
		"old custom resource": {input: edgeLimit, stored: edgeLimit, holds: "oldObject.spec.max == 4"},
		"parameter":           {stored: edgeLimit, policy: limitParams, binding: "paramRef: {name: l},", holds: "params.spec.max == 4"},
		"namespace":           {holds: "namespaceObject.status.phase == 'Active'"},
		"a false expression":  {stored: edgePod, holds: "object.spec != oldObject.spec", want: rules.Denied},
	})
}

func TestCommonDefaultsOfBuiltInKinds(t *testing.T) {
	core := func(kind, rest string) string {
		return "apiVersion: v1\nkind: " + kind + "\nmetadata: {name: a}\n" + rest
	}
	runEdges(t, map[string]edge{
		"Service":     {input: core("Service", "spec: {ports: [{port: 80}]}"), holds: "object.spec.type == 'ClusterIP' && object.spec.ports[0].targetPort == 80"},
		"claim":       {input: core("PersistentVolumeClaim", "spec: {}"), holds: "object.spec.volumeMode == 'Filesystem'"},
		"Secret":      {input: core("Secret", "stringData: {a: b}"), holds: "object.type == 'Opaque' && 'a' in object.data"},
		"Namespace":   {input: core("Namespace", ""), holds: "object.metadata.labels['kubernetes.io/metadata.name'] == 'a'"},
		"probe":       {holds: "object.spec.containers[0].readinessProbe.periodSeconds == 10"},
		"tolerations": {holds: "object.spec.tolerations.map(t, t.tolerationSeconds) == [300, 300]"},
		"volume":      {holds: "object.spec.volumes[0].configMap.defaultMode == 420"},
	})
}

func TestAPolicyThatCannotRunDenies(t *testing.T) {
	const maps, allow = "paramKind: {apiVersion: v1, kind: ConfigMap},", "paramRef: {name: l, parameterNotFoundAction: Allow},"
	const hooks = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a}}"
	runEdges(t, map[string]edge{
		"no namespace to look in":   {input: edgeLimit, policy: maps, binding: allow, want: rules.Denied},
		"the same, ignored":         {input: edgeLimit, policy: maps + " failurePolicy: Ignore,", binding: allow},
		"a Namespace is its own":    {input: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}", policy: maps, binding: allow},
		"a namespace too many":      {stored: edgeLimit, policy: limitParams, binding: "paramRef: {name: l, namespace: ml},", want: rules.Denied},
		"the kind is not installed": {policy: "paramKind: {apiVersion: example.com/v1, kind: Gone},", binding: allow, want: rules.Denied},
		"an audit annotation fails": {policy: "auditAnnotations: [{key: a, valueExpression: string(object.x)}],", want: rules.Denied},
		"webhooks are not exempt":   {input: hooks, holds: "false", want: rules.Denied},
	})
}

func TestFaultsOutsideTheSchema(t *testing.T) {
	for name, tc := range map[string]struct {
		rest    string
		replace bool
		want    []string
	}{
		"name":                {"metadata: {name: A_b}", false, []string{"deny workload/name metadata.name"}},
		"label":               {"metadata: {name: a, labels: {team: a b}}", false, []string{"deny policy/crd metadata.labels"}},
		"embedded resource":   {"metadata: {name: a}, spec: {pod: {apiVersion: v1}}", false, []string{"deny policy/crd spec.pod.kind"}},
		"unknown in a status": {"metadata: {name: a}, status: {phase: Done}", false, []string{"deny policy/crd status.phase"}},
		"an unknown null":     {"metadata: {name: a}, spec: {gone: null}", true, []string{"deny policy/crd spec.gone"}},
		"apply leaves it out": {"metadata: {name: a}, spec: {gone: null}", false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: "{apiVersion: example.com/v1, kind: Limit, " + tc.rest + "}", Cluster: edgeCRD, Replace: tc.replace}
			ruletest.Expect(t, c.Run(t), tc.want...)
		})
	}
}
