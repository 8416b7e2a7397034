package explain_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"

func TestEveryRuleIsDescribed(t *testing.T) {
	seen := map[string]bool{}
	for _, rule := range explain.Rules() {
		if !regexp.MustCompile(`^[a-z-]+/[a-z0-9-]+$`).MatchString(rule.ID) || seen[rule.ID] || !strings.HasSuffix(rule.Doc, ".") || rule.Run == nil {
			t.Errorf("%s needs an id of its own, a manual of whole sentences, and a function", rule.ID)
		}
		seen[rule.ID] = true
	}
}

func TestReleases(t *testing.T) {
	operator := func(image string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: o, namespace: x}, spec: {template: {spec: {containers: [{name: c, image: "` + image + `"}]}}}}`
	}
	for name, tc := range map[string]struct {
		c    ruletest.Case
		want string
	}{
		"files show no absence":  {ruletest.Case{}, "main default, 0 notes"},
		"no trace":               {ruletest.Case{Cluster: ruletest.EmptyCluster}, "none detected, 0 notes"},
		"assumed without a CRD":  {ruletest.Case{Cluster: ruletest.EmptyCluster, Assume: "kueue=v0.14.8"}, "v0.14.8 assumed, 0 notes"},
		"an object of its kinds": {ruletest.Case{Cluster: "{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: q, namespace: x}}"}, "main default, 0 notes"},
		"its webhook": {ruletest.Case{
			Cluster: "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: kueue-mutating-webhook-configuration}, webhooks: [{name: mjob.kb.io}]}",
		}, "main default, 0 notes"},
		"its image":               {ruletest.Case{Cluster: operator("mirror:5000/kueue/kueue:v0.16.9@sha256:00")}, "v0.16.9 detected, 0 notes"},
		"a later patch":           {ruletest.Case{Cluster: operator("kueue/kueue:v0.19.9")}, "v0.19.2 detected, 1 notes"},
		"a later release":         {ruletest.Case{Cluster: operator("kueue/kueue:v0.25.0")}, "main detected, 1 notes"},
		"a tag that says nothing": {ruletest.Case{Cluster: operator("kueue/kueue:latest")}, "main default, 1 notes"},
	} {
		t.Run(name, func(t *testing.T) {
			engine := tc.c.Engine(t)
			releases := engine.Releases()
			kueue := releases[slices.IndexFunc(releases, func(r rules.Release) bool { return r.Component == "kueue" })]
			if got := fmt.Sprintf("%s %s, %d notes", kueue.Name, kueue.Origin, len(engine.Notes())); got != tc.want {
				t.Errorf("got %s, want %s: %v", got, tc.want, engine.Notes())
			}
		})
	}
}

func TestInputRules(t *testing.T) {
	terms := strings.Repeat("{matchExpressions: [{key: a, operator: Exists}]}, ", rules.MaxTerms+1)
	jobs := strings.Repeat("{name: j, template: {spec: {template: {spec: {containers: [{name: c}]}}}}}, ", rules.MaxDerived+1)
	for name, tc := range map[string]struct {
		c    ruletest.Case
		want []string
	}{
		"the same object twice":   {ruletest.Case{Input: ruletest.Join(configMap, configMap)}, nil},
		"two objects of one name": {ruletest.Case{Input: ruletest.Join(configMap, configMap+"data: {a: b}")}, []string{"warn input/duplicate metadata.name"}},
		"a near miss": {
			ruletest.Case{Input: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {grove.io/auto-mnvl: enabled}}}"},
			[]string{"warn input/near-miss metadata.annotations[grove.io/auto-mnvl]"},
		},
		"a near miss of a kind":            {ruletest.Case{Input: "{apiVersion: ray.io/v1, kind: Rayjob, metadata: {name: a}}"}, []string{"warn input/near-miss kind"}},
		"a near miss of a group":           {ruletest.Case{Input: "{apiVersion: kueue.k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: a}}"}, []string{"warn input/near-miss apiVersion"}},
		"another kind of a modelled group": {ruletest.Case{Input: "{apiVersion: kubeflow.org/v1, kind: MXJob, metadata: {name: a}}"}, nil},
		"the annotation silences a warning": {
			ruletest.Case{Input: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {grove.io/auto-mnvl: enabled, gpupolicy/ignore: input/near-miss}}}"}, nil,
		},
		"but not a team's denial": {
			ruletest.Case{Input: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {grove.io/auto-mnvl: enabled, gpupolicy/ignore: input/near-miss}}}", Deny: []string{"input/near-miss"}},
			[]string{"deny input/near-miss metadata.annotations[grove.io/auto-mnvl]"},
		},
		"a kind of what is not installed": {
			ruletest.Case{Input: "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: a}}", Assume: "kueue=none"}, []string{"deny input/not-installed kind"},
		},
		"too many terms": {
			ruletest.Case{Input: "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}}}"},
			[]string{"unknown input/limit " + rules.RequiredTermsField},
		},
		"too many derived objects": {
			ruletest.Case{Input: "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: a}, spec: {replicatedJobs: [" + jobs + "]}}"}, []string{"unknown input/limit"},
		},
	} {
		t.Run(name, func(t *testing.T) { ruletest.Expect(t, tc.c.Run(t), tc.want...) })
	}
}

func TestALabelForWhatIsNotInstalled(t *testing.T) {
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: a, labels: {kueue.x-k8s.io/queue-name: q}}, spec: {template: {spec: {containers: [{name: c}]}}}}"
	for release, want := range map[string]bool{"none": true, "main": false} {
		result := ruletest.Case{Input: job, Assume: "kueue=" + release}.Run(t)
		if got := slices.ContainsFunc(result.Decisions, func(d rules.Decision) bool { return d.Rule == "input/unread-label" }); got != want {
			t.Errorf("with Kueue %s, the label is said to have no effect: %t", release, got)
		}
	}
}

func TestAPanicInARuleIsAnUnknown(t *testing.T) {
	broken := rules.Rule{ID: "team/broken", Stage: rules.Validate, Run: func(*rules.Pass) []rules.Decision { panic("oops") }}
	engine, err := explain.New(explain.Options{Rules: []rules.Rule{broken}}, ruletest.Objects(t, configMap)...)
	if err != nil {
		t.Fatal(err)
	}
	if result := slices.Collect(engine.Results())[0]; result.Verdict != rules.Undecided || !strings.Contains(result.Summary, "team/broken: oops") {
		t.Errorf("%s: %s", result.Verdict, result.Summary)
	}
}

func TestAnUpgradeThatRefusesUpdates(t *testing.T) {
	const stored = `{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: prod, namespace: ml}, spec: {topology: {class: gpu, version: v1.30.0,
		workers: {machineDeployments: [{name: h100, class: gpu, replicas: 2, metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "4"}}}]}}}}
---
{apiVersion: cluster.x-k8s.io/v1beta1, kind: ClusterClass, metadata: {name: gpu, namespace: ml, generation: 1}, spec: {workers: {machineDeployments: [{class: gpu}]}},
 status: {observedGeneration: 1, conditions: [{type: VariablesReconciled, status: "True"}]}}`
	under := func(release string) *rules.Result {
		return ruletest.Case{Cluster: stored, Assume: "cluster-api=" + release}.Engine(t).Resubmit(ruletest.Objects(t, stored)[0].Unstructured)
	}
	if difference := explain.Compare(under("v1.7.9"), under("v1.8.0")); difference == nil || !strings.Contains(difference.Summary, "Cluster ml/prod can no longer be updated") {
		t.Errorf("difference: %+v", difference)
	}
	if diff := cmp.Diff((*explain.Difference)(nil), explain.Compare(under("v1.8.0"), under("v1.9.5"))); diff != "" {
		t.Errorf("a release that changes nothing:\n%s", diff)
	}
}

func TestAnUpgradeThatTakesNVLink(t *testing.T) {
	const set = `{apiVersion: grove.io/v1alpha1, kind: PodCliqueSet, metadata: {name: llm, namespace: ml}, spec: {replicas: 1, template: {cliques: [
		{name: worker, spec: {roleName: worker, replicas: 2, podSpec: {containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 4}}}]}}}]}}}`
	automatic, grouped := ruletest.Case{Input: set, Assume: "grove=v0.1.0-alpha.8"}.Run(t), ruletest.Case{Input: set, Assume: "grove=main"}.Run(t)
	for verb, difference := range map[string]*explain.Difference{"loses": explain.Compare(automatic, grouped), "gains": explain.Compare(grouped, automatic)} {
		if want := "After the upgrade, PodCliqueSet ml/llm " + verb + " multi-node NVLink for clique worker."; difference == nil || difference.Summary != want {
			t.Errorf("want %q, got %+v", want, difference)
		}
	}
}
