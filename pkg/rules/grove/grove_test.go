package grove_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	automatic = "grove=v0.1.0-alpha.8"
	optIn     = "grove=pr-559"

	enabled  = "grove.io/auto-mnnvl: enabled"
	disabled = "grove.io/auto-mnnvl: disabled"
	group    = "grove.io/mnnvl-group: g"

	setAuto     = " metadata.annotations[grove.io/auto-mnnvl]"
	setGroup    = " metadata.annotations[grove.io/mnnvl-group]"
	cliqueAuto  = " spec.template.cliques[0].annotations[grove.io/auto-mnnvl]"
	cliqueGroup = " spec.template.cliques[0].annotations[grove.io/mnnvl-group]"

	domainCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: computedomains.resource.nvidia.com},
  spec: {group: resource.nvidia.com, versions: [{name: v1beta1, served: true}]}}`
	webhooks = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: podcliqueset-validating-webhook},
  webhooks: [{name: pcs.validating.webhooks.grove.io}]}`
)

func clique(name, annotations string, gpus int) string {
	return fmt.Sprintf(`    - name: %[1]s
      annotations: {%s}
      spec:
        roleName: %[1]s
        replicas: 2
        podSpec:
          containers: [{name: main, image: llm, resources: {limits: {nvidia.com/gpu: %[3]d}}}]
`, name, annotations, gpus)
}

func scalingGroup(annotations string) string {
	return "    podCliqueScalingGroups: [{name: model, cliqueNames: [worker], annotations: {" + annotations + "}}]\n"
}

func set(annotations string, parts ...string) string {
	return fmt.Sprintf(`apiVersion: grove.io/v1alpha1
kind: PodCliqueSet
metadata: {name: llm, namespace: ml, annotations: {%s}}
spec:
  replicas: 1
  template:
    cliques:
%s`, annotations, cmp.Or(strings.Join(parts, ""), clique("worker", "", 4)))
}

func config(name string, on bool) string {
	return fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata:
  name: grove-operator-cm-%s
  namespace: grove
  labels: {app.kubernetes.io/name: grove-operator, app.kubernetes.io/component: operator-configmap}
data: {config.yaml: "network: {autoMNNVLEnabled: %t}"}`, name, on)
}

func installed(on bool, objects ...string) string {
	return ruletest.Join(append(objects, config("a", on), domainCRD, webhooks)...)
}

func TestFindings(t *testing.T) {
	worker, replace := clique("worker", "", 4), strings.ReplaceAll
	for name, tc := range map[string]struct {
		ruletest.Case
		want string
	}{
		"a group":                       {ruletest.Case{Input: set(group)}, ""},
		"no request":                    {ruletest.Case{Input: set("")}, ""},
		"a CPU clique inherits a group": {ruletest.Case{Input: set(group, clique("router", "", 0), worker)}, ""},
		"the same group on two levels":  {ruletest.Case{Input: set(group, clique("worker", group, 4))}, ""},
		"a clique opts out":             {ruletest.Case{Input: set(group, clique("small", "grove.io/mnnvl-group: none", 1), worker)}, ""},
		"a group on a CPU clique":       {ruletest.Case{Input: set("", clique("router", group, 0), worker)}, "warn grove/mnnvl-without-gpu" + cliqueGroup},
		"the same, denied by policy":    {ruletest.Case{Input: set(group, clique("router", "", 0)), Deny: []string{"grove/mnnvl-without-gpu"}}, "deny grove/mnnvl-without-gpu" + setGroup},
		"every clique overrides":        {ruletest.Case{Input: set(group, clique("worker", "grove.io/mnnvl-group: h", 4))}, "warn grove/overridden-request" + setGroup},
		"the old annotation":            {ruletest.Case{Input: set(enabled)}, "warn grove/ignored-annotation" + setAuto},
		"a group under automatic":       {ruletest.Case{Input: set(group), Assume: automatic}, "warn grove/ignored-annotation" + setGroup},
		"before MNNVL":                  {ruletest.Case{Input: set(enabled), Assume: "grove=v0.1.0-alpha.5"}, "warn grove/ignored-annotation" + setAuto},
		"a group named disabled":        {ruletest.Case{Input: set("grove.io/mnnvl-group: disabled")}, "warn grove/failed-opt-out" + setGroup},
		"disabled below enabled":        {ruletest.Case{Input: set(enabled, clique("worker", disabled, 4)), Assume: optIn}, "warn grove/failed-opt-out" + cliqueAuto},
		"enabled below disabled":        {ruletest.Case{Input: set(disabled, clique("worker", enabled, 4)), Assume: optIn}, ""},
		"a label":                       {ruletest.Case{Input: replace(set(group), "ml, annotations", "ml, labels")}, "warn grove/label-not-annotation metadata.labels[grove.io/mnnvl-group]"},
		"one-GPU pods":                  {ruletest.Case{Input: set(group, clique("worker", "", 1))}, "warn grove/small-pods spec.template.cliques[0].spec.replicas"},
		"a name that ends another":      {ruletest.Case{Input: set("", worker, clique("gpu-worker", "", 4))}, "warn grove/clique-name-suffix spec.template.cliques[1].name"},
		"an own claim":                  {ruletest.Case{Input: set(group) + "          resourceClaims: [{name: mnnvl-claim, resourceClaimName: mine}]"}, "warn grove/own-claim spec.template.cliques[0].spec.podSpec.resourceClaims[mnnvl-claim]"},
		"no replicas":                   {ruletest.Case{Input: replace(set(""), "  replicas: 1\n", "")}, "warn grove/no-replicas spec.replicas"},
		"more replicas than are listed": {ruletest.Case{Input: replace(set(group), "replicas: 1", "replicas: 2000000000")}, ""},
		"a long domain name":            {ruletest.Case{Input: set(group + strings.Repeat("g", 57))}, "block grove/domain-name-too-long" + setGroup},
		"a claim without a domain":      {ruletest.Case{Input: set(group, clique("router", "", 0), worker, scalingGroup(enabled)), Assume: optIn}, "warn grove/mnnvl-without-gpu" + setGroup + "|block grove/claim-without-domain" + setGroup},
		"the claim follows the set":     {ruletest.Case{Input: set(group, worker, scalingGroup(enabled)), Assume: optIn}, "block grove/claim-without-domain" + setGroup},
		"a wrong type":                  {ruletest.Case{Input: replace(set(""), "replicas: 1", "replicas: one")}, "deny grove/field-type spec.replicas"},
		"another version":               {ruletest.Case{Input: replace(set(""), "v1alpha1", "v2")}, "unknown grove/field-type apiVersion"},
		"an unknown member":             {ruletest.Case{Input: set("", clique("leader", "", 4), scalingGroup(""))}, "deny grove/structure spec.template.podCliqueScalingGroups[0].cliqueNames[0]"},
		"an update adds a clique":       {ruletest.Case{Input: set("", worker, clique("router", "", 0)), Cluster: installed(true, set(""))}, "deny grove/structure spec.template.cliques[1]"},
		"configurations disagree":       {ruletest.Case{Input: set(group), Cluster: installed(true, config("b", false))}, "unknown grove/mnnvl-switch" + setGroup},
		"no ComputeDomain CRD":          {ruletest.Case{Input: set(""), Cluster: ruletest.Join(config("a", true), webhooks)}, "deny grove/computedomain-crd"},
		"switched off later":            {ruletest.Case{Input: set(group), Cluster: installed(false, set(group))}, "warn grove/claim-without-domain" + setGroup},
		"scaled up while off":           {ruletest.Case{Input: replace(set(group), "replicas: 1", "replicas: 2"), Cluster: installed(false, set(group))}, "block grove/claim-without-domain" + setGroup},
		"alpha.6 refuses an older set":  {ruletest.Case{Input: set(""), Cluster: installed(true, set("")), Assume: "grove=v0.1.0-alpha.6"}, "deny grove/auto-enrol" + setAuto},
		"alpha.7 knows no group":        {ruletest.Case{Input: set("grove.io/mnnvl-group: Bad"), Assume: "grove=v0.1.0-alpha.7"}, "warn grove/ignored-annotation" + setGroup},
		"apply keeps what Grove added":  {ruletest.Case{Input: set(""), Cluster: installed(true, set(enabled)), Assume: automatic}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, tc.Run(t), strings.FieldsFunc(tc.want, func(r rune) bool { return r == '|' })...)
		})
	}
}

func TestFixesMendDenials(t *testing.T) {
	for rule, tc := range map[string]ruletest.Case{
		"grove/invalid-annotation":        {Input: set("grove.io/mnnvl-group: My.Group")},
		"grove/mnnvl-switch":              {Input: set(group), Cluster: installed(false)},
		"grove/immutable-annotation":      {Input: set(""), Cluster: installed(true, set(enabled)), Assume: automatic, Replace: true},
		"grove/scaling-group-annotations": {Input: set("", clique("worker", "", 4), scalingGroup(group)), Assume: automatic},
		"grove/mnnvl-without-gpu":         {Input: set(group, clique("router", "", 0)), Deny: []string{"grove/mnnvl-without-gpu"}},
	} {
		t.Run(rule, func(t *testing.T) {
			if outcome := ruletest.Decision(t, tc.Run(t), rule).Outcome; outcome != rules.Deny {
				t.Errorf("outcome %s, want a denial", outcome)
			}
			ruletest.Expect(t, tc.Fixed(t))
		})
	}
}

func TestDetection(t *testing.T) {
	const operator = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: grove-operator, namespace: grove,
  labels: {app.kubernetes.io/name: grove-operator, chart: grove-charts-v0.1.0-alpha.7}},
  spec: {template: {spec: {containers: [{name: grove-operator, image: "registry:5000/grove-operator%s"}]}}}}`
	const oldCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: podcliquesets.grove.io}, spec: {versions: [{schema: {openAPIV3Schema:
  {properties: {spec: {properties: {template: {properties: {podCliqueScalingGroups: {items: {properties: {cliqueNames: {type: array}}}}}}}}}}}}]}}`
	for image, want := range map[string]string{
		":v0.1.0-alpha.10-rc1": "v0.1.0-alpha.10-rc1", ":v0.1.0-alpha.13": "v0.1.0-alpha.12-rc1", ":v0.2.0": rules.Main,
		"@sha256:abc": "v0.1.0-alpha.7", ":v0.1.0-dev": "v0.1.0-alpha.8", ":v0.0.0-gabc123": "v0.1.0-alpha.8",
	} {
		for _, release := range (ruletest.Case{Cluster: ruletest.Join(fmt.Sprintf(operator, image), oldCRD)}).Engine(t).Releases() {
			if release.Component == "grove" && release.Name != want {
				t.Errorf("image %s gives %s, want %s", image, release.Name, want)
			}
		}
	}
}

func TestStoredPodsClaimIsGroves(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: ml, labels: {grove.io/podclique: llm-0-worker},
  ownerReferences: [{apiVersion: grove.io/v1alpha1, kind: PodCliqueSet, name: llm}]},
  spec: {containers: [{name: main}], resourceClaims: [{name: mnnvl-claim, resourceClaimTemplateName: llm-0-g}]}}`
	additions := ruletest.Case{Cluster: installed(true, pod, set("", clique("router", "", 0), clique("worker", group, 4)))}.Stored(t).Additions
	if len(additions) != 1 || additions[0].Probably || !strings.Contains(additions[0].Cause, "on clique worker") {
		t.Errorf("additions %+v, want the claim, caused by clique worker", additions)
	}
}

func TestUnannotatedSetIsToldHowToOptIn(t *testing.T) {
	result := ruletest.Case{Cluster: installed(true, set(""))}.Stored(t)
	if fix := ruletest.Decision(t, result, "grove/mnnvl").Fix; !strings.Contains(fix, "grove.io/mnnvl-group") || !strings.Contains(fix, "outage") {
		t.Errorf("fix %q names no annotation or no outage", fix)
	}
}

func TestALaterTagIsAssumedAsGrouped(t *testing.T) {
	c := ruletest.Case{Input: set(enabled), Assume: "grove=v0.1.0-alpha.13"}
	ruletest.Expect(t, c.Run(t), "warn grove/ignored-annotation"+setAuto)
	engine := c.Engine(t)
	engine.Releases()
	if notes := strings.Join(engine.Notes(), "\n"); !strings.Contains(notes, "v0.1.0-alpha.13 is not modelled") {
		t.Errorf("notes %q do not say that another release stands in", notes)
	}
}

func TestAdviceToOptInMindsTheSwitch(t *testing.T) {
	for _, release := range []string{automatic, optIn, "grove=main"} {
		for _, on := range []bool{true, false} {
			fix := ruletest.Decision(t, ruletest.Case{Cluster: installed(on, set("")), Assume: release}.Stored(t), "grove/mnnvl").Fix
			if strings.Contains(fix, "autoMNNVLEnabled") == on {
				t.Errorf("%s, switch on %t: fix %q", release, on, fix)
			}
		}
	}
}

func TestAClaimWithoutDomainIsNoNVLink(t *testing.T) {
	result := ruletest.Case{Input: set(group, clique("worker", "", 4), scalingGroup(enabled)), Assume: optIn}.Run(t)
	if summary := ruletest.Decision(t, result, "grove/mnnvl").Summary; !strings.Contains(summary, "gets no multi-node NVLink") {
		t.Errorf("summary %q", summary)
	}
}
