package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const mutatingRule = "policy/mutating-admission-policy"

func mutatingPolicy(spec, patchType, expression string) string {
	field := map[string]string{"JSONPatch": "jsonPatch", "ApplyConfiguration": "applyConfiguration"}[patchType]
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicy, metadata: {name: m}, spec: {%s
  matchConstraints: {resourceRules: [{apiGroups: ["", example.com], apiVersions: [v1], operations: [CREATE], resources: [pods, widgets]}]},
  mutations: [{patchType: %s, %s: {expression: '%s'}}]}}
---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {name: m}, spec: {policyName: m}}`, spec, patchType, field, expression)
}

func podWith(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml}, spec: {" + spec + "}}"
}

func TestMutatingPolicies(t *testing.T) {
	const (
		written  = "containers: [{name: c, image: i, resources: {limits: {cpu: 1}}}]"
		tolerate = `[JSONPatch{op: "add", path: "/spec/tolerations/-", value: Object.spec.tolerations{key: "spot"}}]`
		broken   = `[JSONPatch{op: "add", path: "/spec/nodeSelector/a", value: "b"}]`
	)
	for name, tc := range map[string]struct {
		policy, want string
		findings     []string
	}{
		"a patch sees the defaults, and the object stays without them": {
			policy: mutatingPolicy("", "JSONPatch", tolerate), want: written + ", tolerations: [{key: spot}]",
		},
		"an apply configuration merges by name": {
			policy: mutatingPolicy("variables: [{name: dir, expression: 'object.spec.dnsPolicy'}],", "ApplyConfiguration",
				`Object{spec: Object.spec{containers: [Object.spec.containers{name: "c", workingDir: variables.dir}]}}`),
			want: strings.Replace(written, "image: i", "image: i, workingDir: ClusterFirst", 1),
		},
		"it is reinvoked": {
			policy: mutatingPolicy("reinvocationPolicy: IfNeeded,", "JSONPatch", tolerate), want: written + ", tolerations: [{key: spot}, {key: spot}]",
		},
		"a false condition":     {policy: mutatingPolicy("matchConditions: [{name: c, expression: 'false'}],", "JSONPatch", tolerate), want: written},
		"a failure":             {policy: mutatingPolicy("", "JSONPatch", broken), want: written, findings: []string{"deny " + mutatingRule}},
		"a failure is ignored":  {policy: mutatingPolicy("failurePolicy: Ignore,", "JSONPatch", broken), want: written},
		"the user is not known": {policy: mutatingPolicy(`matchConditions: [{name: c, expression: 'request.userInfo.username == "a"'}],`, "JSONPatch", tolerate), want: written, findings: []string{"unknown " + mutatingRule}},
		"what it makes is validated": {
			policy: mutatingPolicy("", "JSONPatch", `[JSONPatch{op: "remove", path: "/spec/containers/0/image"}]`),
			want:   strings.Replace(written, "image: i, ", "", 1), findings: []string{"deny workload/invalid-pod spec.containers[0].image"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := ruletest.Case{Input: podWith(written), Cluster: tc.policy}.Run(t)
			ruletest.Expect(t, result, tc.findings...)
			if diff := cmp.Diff(ruletest.Objects(t, podWith(tc.want))[0].Object, result.Object); diff != "" {
				t.Errorf("object (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAMutatingPolicyIsNamedAsTheOrigin(t *testing.T) {
	policy := mutatingPolicy("", "JSONPatch", `[JSONPatch{op: "add", path: "/spec/nodeSelector", value: {"pool": "a"}}]`)
	result := ruletest.Case{Input: podWith("containers: [{name: c}]"), Cluster: policy}.Run(t)
	decision := ruletest.Decision(t, result, mutatingRule)
	if decision.Outcome != rules.Changed || len(result.Additions) != 1 || result.Additions[0].By != "MutatingAdmissionPolicy m" {
		t.Errorf("decision %+v, additions %+v", decision, result.Additions)
	}
}

func TestAnApplyConfigurationFollowsTheCRD(t *testing.T) {
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {group: example.com,
  scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object,
  properties: {tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}}}}}}}]}}`
	widget := func(tags string) string {
		return "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: ml, labels: {a: b}}, spec: {tags: [" + tags + "]}}"
	}
	policy := mutatingPolicy("", "ApplyConfiguration", `Object{spec: Object.spec{tags: ["b"]}}`)
	result := ruletest.Case{Input: widget("a"), Cluster: ruletest.Join(crd, policy)}.Run(t)
	if diff := cmp.Diff(ruletest.Objects(t, widget("a, b"))[0].Object, result.Object); diff != "" {
		t.Errorf("object (-want +got):\n%s%s", diff, result.Summary)
	}
	ruletest.Expect(t, ruletest.Case{Input: ruletest.Join(widget("a"), policy)}.Run(t), "unknown "+mutatingRule)
}
