package fluid_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	optIn    = `fuse.serverful.fluid.io/inject: "true"`
	required = optIn + ", fluid.io/dataset.imagenet.sched: required"
	sched    = "metadata.labels[fluid.io/dataset.imagenet.sched]"
	claim    = "spec.volumes[0].persistentVolumeClaim.claimName"

	deviceClaim = "resourceClaims: [{name: gpus, resourceClaimName: gpus}]"

	h100, a100 = "{matchExpressions: [{key: gpu, operator: In, values: [h100]}]}", "{matchExpressions: [{key: gpu, operator: In, values: [a100]}]}"
)

func podSpec(more string) string {
	return `{containers: [{name: main, image: i, volumeMounts: [{name: data, mountPath: /data}]}],
		volumes: [{name: data, persistentVolumeClaim: {claimName: imagenet}}], ` + more + `}`
}

func pod(labels, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: train, namespace: ml, labels: {%s}}\nspec: %s", labels, podSpec(spec))
}

func requiring(terms ...string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + strings.Join(terms, ", ") + "]}}}"
}

// inGit is a Dataset beside its runtime, with no status and no claim.
func inGit(name, runtimeKind, runtimeSpec string) string {
	return fmt.Sprintf(`apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: %[1]s, namespace: ml}
---
{apiVersion: data.fluid.io/v1alpha1, kind: %[2]s, metadata: {name: %[1]s, namespace: ml}, spec: {%[3]s}}`, name, runtimeKind, runtimeSpec)
}

var imagenet = inGit("imagenet", "AlluxioRuntime", "")

func TestWarnings(t *testing.T) {
	secondDataset := strings.Replace(pod(required+", fluid.io/dataset.coco.sched: required", ""), "volumes: [", "volumes: [{name: coco, persistentVolumeClaim: {claimName: coco}}, ", 1)
	for name, tc := range map[string]struct {
		pod, more, assume string
		want              []string
		// stays is set where the fix is no change to the pod alone.
		stays bool
	}{
		"well-formed":                     {pod: pod(required, requiring(h100, a100))},
		"one term on a tag":               {pod: pod(required, requiring(h100)), assume: "fluid=v1.0.8"},
		"opted out on purpose":            {pod: pod(`fluid.io/enable-injection: "false"`, "")},
		"no opt-in":                       {pod: pod("app: train", ""), want: []string{"warn fluid/opt-in metadata.labels"}},
		"opt-in misspelt":                 {pod: pod(`fuse.serverful.fluid.io/inject: "True"`, ""), want: []string{"warn fluid/opt-in metadata.labels[fuse.serverful.fluid.io/inject]"}},
		"escape through a second term":    {pod: pod(required, requiring(h100, a100)), assume: "fluid=v1.0.8", want: []string{"warn fluid/unconstrained-term " + rules.RequiredTermsField + "[1]"}},
		"escape through an unlike term":   {pod: pod(required, requiring(h100, "{matchExpressions: [{key: pool, operator: Exists}]}")), assume: "fluid=v1.0.8", want: []string{"warn fluid/unconstrained-term " + rules.RequiredTermsField + "[1]"}},
		"two datasets are alternatives":   {pod: secondDataset, more: inGit("coco", "JuiceFSRuntime", ""), want: []string{"warn fluid/alternative-requirements spec.affinity.nodeAffinity"}, stays: true},
		"a zone cancels the cache":        {pod: pod(required, "nodeSelector: {topology.kubernetes.io/zone: a}"), want: []string{"warn fluid/cache-affinity-cancelled spec.nodeSelector[topology.kubernetes.io/zone]"}, stays: true},
		"its own term makes up for it":    {pod: pod(required, "nodeSelector: {topology.kubernetes.io/zone: a}, "+requiring(cachedH100))},
		"but not in one term of two":      {pod: pod(required, "nodeSelector: {topology.kubernetes.io/zone: a}, "+requiring(cachedH100, a100)), want: []string{"warn fluid/cache-affinity-cancelled spec.nodeSelector[topology.kubernetes.io/zone]"}, stays: true},
		"its own term, no opt-in":         {pod: pod("app: train", requiring(cachedH100))},
		"a claim forbids opting in":       {pod: pod("app: train", deviceClaim)},
		"so does a newer field":           {pod: pod("app: train", "securityContext: {appArmorProfile: {type: RuntimeDefault}}")},
		"a claim beside a sched label":    {pod: pod("fluid.io/dataset.imagenet.sched: required", deviceClaim), want: []string{"warn fluid/opt-in metadata.labels"}, stays: true},
		"a resource claim":                {pod: pod(optIn, deviceClaim), want: []string{"deny fluid/resource-claims spec.resourceClaims"}},
		"a hook that loses its action":    {pod: strings.Replace(pod(optIn, ""), "image: i,", "image: i, lifecycle: {preStop: {sleep: {seconds: 3}}},", 1), assume: "fluid=v1.0.1", want: []string{"deny fluid/dropped-field spec.containers[0].lifecycle.preStop.sleep"}},
		"sched is true":                   {pod: pod(optIn+`, fluid.io/dataset.imagenet.sched: "true"`, ""), want: []string{"warn fluid/sched-label " + sched}},
		"sched names no claim":            {pod: pod(optIn+", fluid.io/dataset.coco.sched: required", ""), want: []string{"warn fluid/sched-label metadata.labels[fluid.io/dataset.coco.sched]"}},
		"sched on a serverless pod":       {pod: pod(`serverless.fluid.io/inject: "true", fluid.io/dataset.imagenet.sched: required`, ""), want: []string{"warn fluid/sched-label " + sched}},
		"an init container mounts it":     {pod: pod(optIn, "initContainers: [{name: warm, volumeMounts: [{name: data, mountPath: /d}]}]"), want: []string{"warn fluid/init-container-mount spec.initContainers[0].volumeMounts[0].mountPropagation"}},
		"a newer field":                   {pod: pod(optIn, "securityContext: {appArmorProfile: {type: RuntimeDefault}}"), want: []string{"warn fluid/dropped-field spec.securityContext.appArmorProfile"}, stays: true},
		"a term that Fluid makes useless": {pod: pod(required, requiring("{matchExpressions: [{key: fluid.io/s-ml-imagenet, operator: DoesNotExist}]}")), want: []string{"warn workload/impossible-term " + rules.RequiredTermsField + "[0]"}, stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: ruletest.Join(tc.pod, imagenet, tc.more), Assume: tc.assume}
			ruletest.Expect(t, c.Run(t), tc.want...)
			if !tc.stays {
				ruletest.Expect(t, c.Fixed(t))
			}
		})
	}
}

func TestAThinRuntimeLabelsNoNodes(t *testing.T) {
	reference := `{apiVersion: data.fluid.io/v1alpha1, kind: Dataset, metadata: {name: imagenet, namespace: ml}, spec: {mounts: [{mountPoint: "dataset://shared/imagenet"}]}}`
	for _, dataset := range []string{inGit("imagenet", "ThinRuntime", ""), reference} {
		c := ruletest.Case{Input: ruletest.Join(pod(required, ""), dataset)}
		ruletest.Expect(t, c.Run(t), "warn fluid/no-cache-nodes "+sched)
		ruletest.Expect(t, c.Fixed(t))
	}
}

func TestDatasetsInFiles(t *testing.T) {
	dataset, _, _ := strings.Cut(imagenet, "\n---")
	for name, tc := range map[string]struct {
		c       ruletest.Case
		verdict rules.Verdict
		want    []string
	}{
		"beside its runtime":                {ruletest.Case{Input: imagenet}, rules.Admitted, nil},
		"beside its runtime, in a cluster":  {ruletest.Case{Input: imagenet, Cluster: ruletest.EmptyCluster}, rules.Admitted, nil},
		"files cannot show a missing claim": {ruletest.Case{}, rules.Undecided, []string{"unknown fluid/dataset " + claim}},
		"nor a missing runtime":             {ruletest.Case{Input: dataset}, rules.Undecided, []string{"unknown fluid/dataset " + claim}},
		"a cluster can":                     {ruletest.Case{Input: dataset, Cluster: ruletest.EmptyCluster}, rules.Denied, []string{"deny fluid/dataset " + claim}},
		"a stored Dataset is as it is":      {ruletest.Case{Cluster: imagenet}, rules.Denied, []string{"deny fluid/dataset " + claim}},
	} {
		t.Run(name, func(t *testing.T) {
			tc.c.Input = ruletest.Join(pod(required, ""), tc.c.Input)
			result := tc.c.Run(t)
			ruletest.Expect(t, result, tc.want...)
			if result.Verdict != tc.verdict {
				t.Errorf("verdict %s, want %s", result.Verdict, tc.verdict)
			}
			if tc.verdict == rules.Admitted && !strings.Contains(ruletest.Decision(t, result, "fluid/dataset").Summary, "taken to bind") {
				t.Error("the report does not say that the Dataset is taken to bind")
			}
		})
	}
}

func TestAClaimOutOfViewHidesNoOtherDataset(t *testing.T) {
	input := strings.Replace(pod(required, ""), "claimName: imagenet}}", "claimName: imagenet}}, {name: out, persistentVolumeClaim: {claimName: checkpoints}}", 1)
	result := ruletest.Case{Input: ruletest.Join(input, imagenet)}.Run(t)
	ruletest.Expect(t, result, "unknown fluid/dataset spec.volumes[1].persistentVolumeClaim.claimName")
	if key := fieldpath.String(result.Object, rules.RequiredTermsField+"[0].matchExpressions[0].key"); key != "fluid.io/s-ml-imagenet" {
		t.Errorf("required key %q", key)
	}
}

func TestOlderReleases(t *testing.T) {
	badPrefetch := strings.Replace(pod(optIn, ""), "labels:", `annotations: {file-prefetcher.fluid.io/inject: "true", file-prefetcher.fluid.io/async-prefetch: maybe}, labels:`, 1)
	const async = " fluid/plugin-error metadata.annotations[file-prefetcher.fluid.io/async-prefetch]"
	for release, want := range map[string][]string{"v1.0.5": nil, "v1.0.6": {"deny" + async}, "v1.0.7": {"warn" + async}} {
		c := ruletest.Case{Input: ruletest.Join(badPrefetch, imagenet), Assume: "fluid=" + release}
		ruletest.Expect(t, c.Run(t), want...)
		ruletest.Expect(t, c.Fixed(t))
	}
	ruletest.Expect(t, ruletest.Case{Input: pod(optIn, ""), Cluster: ruletest.EmptyCluster, Assume: "fluid=v1.0.0"}.Run(t))
	first := ruletest.Case{Input: ruletest.Join(pod(optIn, ""), imagenet), Assume: "fluid=v1.0.0"}.Run(t).Object
	if fieldpath.Get(first, rules.RequiredTermsField) == nil || fieldpath.Get(first, "metadata.annotations") != nil {
		t.Errorf("v1.0.0 requires the node key and records no usage, but gave %v", first)
	}
}

func TestDetection(t *testing.T) {
	for tag, want := range map[string]string{
		"v1.0.3-ccdf3a9": "v1.0.3 detected 0", "v1.0.8-abcdef0@sha256:00": "v1.0.8 detected 1", "v1.1.0-36f0467": "main detected 0",
		"v1.1.0-bfd548f": "v1.1.0-bfd548f detected 0", "v1.2.0-abcdef0": "main detected 1", "latest": "main default 1",
	} {
		engine := ruletest.Case{Cluster: `{apiVersion: apps/v1, kind: Deployment, metadata: {name: fluid-webhook, namespace: caches},
			spec: {template: {spec: {containers: [{name: manager, image: "mirror:5000/fluid-webhook:` + tag + `"}]}}}}`}.Engine(t)
		release := engine.Releases()[0]
		if got := fmt.Sprint(release.Name, " ", release.Origin, " ", len(engine.Notes())); got != want {
			t.Errorf("%s: release, origin and notes are %q, want %q", tag, got, want)
		}
	}
}

func TestMultiNodeNVLinkMeetsFluid(t *testing.T) {
	set := `{apiVersion: grove.io/v1alpha1, kind: PodCliqueSet, metadata: {name: llm, namespace: ml, annotations: {grove.io/mnnvl-group: g}},
		spec: {replicas: 1, template: {cliques: [{name: worker, labels: {` + optIn + `},
		spec: {roleName: worker, replicas: 2, podSpec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 4}}}]}}}]}}}`
	result := ruletest.Case{Input: set}.Run(t)
	ruletest.Expect(t, result, "deny fluid/resource-claims spec.resourceClaims")
	if summary := ruletest.Decision(t, result, "fluid/resource-claims").Summary; !strings.Contains(summary, "mnnvl-claim (from Grove") {
		t.Errorf("the denial does not say whose claim it is: %s", summary)
	}
	ruletest.Expect(t, ruletest.Case{Input: strings.Replace(set, optIn, "", 1)}.Run(t))
}

func TestAResourceClaimIsRefusedWhateverTheVolumesAre(t *testing.T) {
	result := ruletest.Case{Input: pod(optIn, deviceClaim)}.Run(t)
	ruletest.Expect(t, result, "unknown fluid/dataset "+claim, "deny fluid/resource-claims spec.resourceClaims")
	if result.Verdict != rules.Denied {
		t.Errorf("verdict %s, want a denial", result.Verdict)
	}
}

func TestAMissedServerlessOptInIsMendedAsServerless(t *testing.T) {
	for _, labels := range []string{`serverless.fluid.io/inject: "True"`, `fuse.sidecar.fluid.io/inject: "true"`} {
		c := ruletest.Case{Input: ruletest.Join(pod(labels, ""), imagenet)}
		if fix := ruletest.Decision(t, c.Run(t), "fluid/opt-in").Fix; !strings.Contains(fix, "serverless.fluid.io/inject") {
			t.Errorf("%s: fix %q", labels, fix)
		}
		ruletest.Decision(t, c.Fixed(t), "fluid/sidecar")
	}
}

func TestRequiredTiersAreAlternatives(t *testing.T) {
	const profile = `{apiVersion: v1, kind: ConfigMap, metadata: {name: webhook-plugins, namespace: fluid-system}, data: {pluginsProfile:
		"{plugins: {serverful: {withDataset: [NodeAffinityWithCache]}}, pluginConfig: [{name: NodeAffinityWithCache, args: 'required: [fluid.io/node, fluid.io/fuse]'}]}"}}`
	c := ruletest.Case{Input: ruletest.Join(pod(required, requiring(h100)), imagenet, profile)}
	ruletest.Expect(t, c.Run(t), "warn fluid/alternative-requirements spec.affinity.nodeAffinity")
	ruletest.Expect(t, c.Fixed(t))
	c.Assume = "fluid=v1.0.8"
	ruletest.Expect(t, c.Run(t))
}
