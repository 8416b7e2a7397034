package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

const (
	vap        = " policy/validating-admission-policy"
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, namespace: ml},
		spec: {template: {spec: {containers: [{name: c, image: "i:1", resources: {limits: {nvidia.com/gpu: 4}}}]}}}}`
)

func policy(resource, spec, binding string) string {
	return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: p}
spec: {matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [%s]}]}, %s}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: p, %s}}`, resource, spec, binding)
}

func TestAdmissionPolicies(t *testing.T) {
	const deny, never = "validationActions: [Deny]", `validations: [{expression: "false"}]`
	for name, tc := range map[string]struct {
		policy string
		want   []string
	}{
		"a policy on pods refuses a derived one": {policy("pods", `validations: [{expression: "object.spec.containers[0].resources.requests['nvidia.com/gpu'] == '1'"}]`, deny), []string{"deny" + vap}},
		"it sees defaults": {policy("pods, deployments", `validations: [{expression: "object.kind == 'Pod' ?
			object.spec.containers[0].imagePullPolicy == 'IfNotPresent' && object.spec.containers[0].resources.requests['nvidia.com/gpu'] == '4' : object.spec.replicas == 1"}]`, deny), nil},
		"a binding that warns":            {policy("deployments", never, "validationActions: [Warn]"), []string{"warn" + vap}},
		"the user is unknown":             {policy("deployments", `variables: [{name: who, expression: request.userInfo.username}], validations: [{expression: "variables.who == 'a'"}]`, deny), []string{"unknown" + vap}},
		"so is the authorizer":            {policy("deployments", `matchConditions: [{name: c, expression: "authorizer.group('').resource('pods').check('get').allowed()"}], `+never, deny), []string{"unknown" + vap}},
		"unless the rest passes":          {policy("deployments", `matchConditions: [{name: c, expression: "request.userInfo.username != 'a'"}], validations: [{expression: "true"}]`, deny), nil},
		"a Namespace that is not in view": {policy("deployments", never, deny+", matchResources: {namespaceSelector: {matchLabels: {tier: a}}}"), []string{"unknown" + vap}},
		"its name is known all the same":  {policy("deployments", never, deny+", matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ops}}}"), nil},
		"a parameter that is not in view": {policy("deployments", "paramKind: {apiVersion: v1, kind: ConfigMap}, "+never, deny+", paramRef: {name: limits}"), []string{"unknown" + vap}},
		"the cost limit holds": {policy("deployments", `variables: [{name: l, expression: "[0,1,2,3,4,5,6,7,8,9]"}], validations: [{expression: "`+
			strings.Repeat("variables.l.all(x, ", 8)+"true"+strings.Repeat(")", 8)+`"}]`, deny), []string{"deny" + vap}},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, ruletest.Case{Input: ruletest.Join(deployment, tc.policy)}.Run(t), tc.want...)
		})
	}
}

func TestAPolicyCannotQuoteASecret(t *testing.T) {
	result := ruletest.Case{Input: ruletest.Join("apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: hunter2}",
		policy("secrets", `validations: [{expression: "false", messageExpression: "object.stringData.key"}]`, "validationActions: [Deny]"))}.Run(t)
	if ruletest.Expect(t, result, "deny"+vap); strings.Contains(fmt.Sprint(*result), "hunter2") {
		t.Errorf("the value is in the result: %s", result.Summary)
	}
}

func TestAnInstalledCRDAndTheBuiltInModel(t *testing.T) {
	const cluster = `{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: r, namespace: ml},
		spec: {managedBy: example.com/mine, headGroupSpec: {template: {spec: {containers: [{name: c}]}}}}}`
	definition := func(spec string) string {
		return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rayclusters.ray.io},
			spec: {group: ray.io, scope: Namespaced, names: {kind: RayCluster, plural: rayclusters},
			versions: [{name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true, ` + spec + `}}}}}]}}`
	}
	denials := func(crd string) (ids []string) {
		for _, decision := range (ruletest.Case{Input: cluster, Cluster: definition(crd)}).Run(t).Decisions {
			if decision.Outcome == "deny" {
				ids = append(ids, strings.Split(decision.Rule, "/")[0])
			}
		}
		return ids
	}
	for crd, want := range map[string]string{
		"": "[kuberay]",
		"properties: {managedBy: {type: string, enum: [ray.io/kuberay-operator]}}": "[kuberay]",
		"properties: {managedBy: {type: string, enum: [example.com/mine]}}":        "[]",
		"properties: {managedBy: {type: string}}, required: [rayVersion]":          "[kuberay policy]",
	} {
		if got := fmt.Sprint(denials(crd)); got != want {
			t.Errorf("with %q the denials are by %s, want %s", crd, got, want)
		}
	}
}

func TestUnmodelledWebhooksAreNamed(t *testing.T) {
	webhook := func(name, resource string) string {
		return fmt.Sprintf(`{name: %s, rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: [%s]}]}`, name, resource)
	}
	result := ruletest.Case{Input: deployment, Cluster: fmt.Sprintf(
		"{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: all}, webhooks: [%s, %s, %s]}",
		webhook("mesh.example.com", "pods"), webhook("dns.example.com", "services"), webhook("fuse.serverful.fluid.io", "pods"))}.Run(t)
	if got, want := ruletest.Decision(t, result, "policy/unmodelled-webhook").Summary, "Not modelled, but also called for this Pod: mesh.example.com."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
