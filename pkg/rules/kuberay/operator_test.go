package kuberay_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/ruletest"
)

func deployment(name, container, spec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: ray}, spec: {template: {spec: {%s "+
		"containers: [{name: op, image: 'kuberay/operator:v1.7.0', %s}]}}}}", name, spec, container)
}

func withArgs(args string) string { return deployment("op", "args: ["+args+"]", "") }

func TestRefusedAfterAdmission(t *testing.T) {
	const (
		cluster, group = "spec.rayClusterSpec", "spec.rayClusterSpec.workerGroupSpecs[0]"
		v2, sidecar    = "enableInTreeAutoscaling: true, autoscalerOptions: {version: v2},", "submissionMode: SidecarMode,"
	)
	inHead := func(input, fields string) string { return strings.Replace(input, "image: ray}]", fields, 1) }
	params := func(input, params string) string {
		return strings.Replace(input, "rayStartParams: {}", "rayStartParams: {"+params+"}", 1)
	}
	const restarts, redis = "image: ray}], restartPolicy: Always", "image: ray, env: [{name: RAY_REDIS_ADDRESS, value: r}]}]"
	for name, tc := range map[string]struct{ input, field string }{
		"negative minimum":      {job("", workers("minReplicas: -1")), group + ".minReplicas"},
		"minimum above maximum": {job("", workers("minReplicas: 3, maxReplicas: 2")), group + ".minReplicas"},
		"labels as a parameter": {params(job("", ""), "labels: a"), cluster + ".headGroupSpec.rayStartParams.labels"},
		"resources twice":       {params(job("", workers("resources: {GPU: '1'}")), "num-gpus: '1'"), group + ".rayStartParams.num-gpus"},
		"suspended group":       {job("", v2+workers("suspend: true")), group + ".suspend"},
		"v2 with restarts":      {inHead(job("", v2), restarts), cluster + ".headGroupSpec.template.spec.restartPolicy"},
		"idle timeout":          {job("", workers("idleTimeoutSeconds: 5")), group + ".idleTimeoutSeconds"},
		"idle timeout with v2":  {job("", v2+workers("idleTimeoutSeconds: 5")), ""},
		"v2 by its variable": {
			strings.ReplaceAll(job("", workers("idleTimeoutSeconds: 5")), "image: ray}", "image: ray, env: [{name: RAY_enable_autoscaler_v2, value: '1'}]}"), "",
		},
		"Redis":                 {inHead(job("", ""), redis), cluster + ".headGroupSpec.template.spec.containers[0].env[RAY_REDIS_ADDRESS]"},
		"Redis, switched on":    {strings.Replace(inHead(job("", ""), redis), "ml}", "ml, annotations: {ray.io/ft-enabled: 'true'}}", 1), ""},
		"suspended":             {job("suspend: true,", ""), "spec.suspend"},
		"sidecar with config":   {job(sidecar+"submitterConfig: {backoffLimit: 1},", ""), "spec.submitterConfig"},
		"sidecar with restarts": {inHead(job(sidecar, ""), restarts), cluster + ".headGroupSpec.template.spec.restartPolicy"},
	} {
		t.Run(name, func(t *testing.T) {
			c := ruletest.Case{Input: tc.input}
			result := c.Run(t)
			if tc.field == "" {
				ruletest.Expect(t, result)
				return
			}
			ruletest.Expect(t, result, "block kuberay/refused "+tc.field)
			if len(result.Derived) > 0 {
				t.Error("a refused object has pods")
			}
			ruletest.Expect(t, c.Fixed(t))
			c.Assume = "kuberay=v1.3.2"
			ruletest.Expect(t, c.Run(t), "warn kuberay/refused "+tc.field)
		})
	}
}

func TestTheOperatorsSettings(t *testing.T) {
	const unwatched, selector = "block kuberay/reconciler metadata.namespace", "clusterSelector: {ray.io/cluster: rl},"
	fromFile := deployment("op", "args: [--config=/etc/ray/config.yaml]", "volumes: [{name: c, configMap: {name: op}}],")
	file := func(text string) string {
		return ruletest.Join(fromFile, "{apiVersion: v1, kind: ConfigMap, metadata: {name: op, namespace: ray}, data: {config.yaml: '"+text+"'}}")
	}
	standing := autoscaled("", "replicas: 1")
	for name, tc := range map[string]struct{ spec, cluster, want string }{
		"elsewhere":              {"", withArgs("--watch-namespace, 'a,b'"), unwatched},
		"among the watched":      {"", withArgs("'--watch-namespace=a,ml'"), ""},
		"a second operator":      {"", ruletest.Join(withArgs("--watch-namespace=a"), deployment("other", "command: [m, -watch-namespace=ml]", "")), ""},
		"a variable":             {"", withArgs("--watch-namespace=$(OWN)"), "unknown kuberay/reconciler metadata.namespace"},
		"elsewhere by its file":  {"", file("watchNamespace: a"), unwatched},
		"a file without a list":  {"", file("logFile: a"), ""},
		"a file out of view":     {"", fromFile, "unknown kuberay/reconciler metadata.namespace"},
		"KAI and a submitter":    {"", withArgs("--batch-scheduler=kai-scheduler"), "block kuberay/pods spec.submissionMode"},
		"KAI over HTTP":          {"submissionMode: HTTPMode,", withArgs("--batch-scheduler=kai-scheduler"), ""},
		"scheduler-plugins":      {"", file("batchScheduler: scheduler-plugins"), "block kuberay/pods kind"},
		"Volcano and a selector": {selector, ruletest.Join(withArgs("--enable-batch-scheduler"), standing), "block kuberay/pods spec.clusterSelector"},
		"a missing cluster":      {selector, withArgs(""), "block kuberay/pods spec.clusterSelector[ray.io/cluster]"},
		"a standing cluster":     {selector, ruletest.Join(withArgs(""), standing), ""},
	} {
		t.Run(name, func(t *testing.T) {
			var want []string
			if tc.want != "" {
				want = append(want, tc.want)
			}
			c := ruletest.Case{Input: job(tc.spec, ""), Cluster: tc.cluster}
			ruletest.Expect(t, c.Run(t), want...)
			ruletest.Expect(t, c.Trimmed(t).Run(t), want...)
		})
	}
}

func TestTheInitContainerCanBeSwitchedOff(t *testing.T) {
	for value, want := range map[string]int{"false": 0, "true": 1} {
		c := ruletest.Case{Input: autoscaled("", "replicas: 1"), Cluster: deployment("op", "env: [{name: A}, {name: ENABLE_INIT_CONTAINER_INJECTION, value: '"+value+"'}]", "")}
		if got := fieldpath.List(c.Trimmed(t).Run(t).Derived[1].Object, "spec.initContainers"); len(got) != want {
			t.Errorf("with %s, the init containers are %v", value, got)
		}
	}
}

func TestEditsOfTemplates(t *testing.T) {
	const node = `{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: "8", pods: "9", nvidia.com/gpu: "8"}}}`
	spec := func(gpus int) string {
		return fmt.Sprintf("containers: [{name: ray, image: ray, resources: {limits: {nvidia.com/gpu: %d}, requests: {nvidia.com/gpu: %[1]d}}}]", gpus)
	}
	ray := func(kind, strategy string, gpus int) string {
		head := "headGroupSpec: {template: {spec: {" + spec(gpus) + "}}}"
		if kind == "RayService" {
			head = "rayClusterConfig: {" + head + "}"
		}
		return fmt.Sprintf("{apiVersion: ray.io/v1, kind: %s, metadata: {name: rl, namespace: ml}, spec: {upgradeStrategy: {type: '%s'}, %s}}", kind, strategy, head)
	}
	running := func(kind string, gpus int) string {
		return ruletest.Join(ray(kind, "", gpus), node, "{apiVersion: v1, kind: Pod, metadata: {name: head, namespace: ml, ownerReferences: [{apiVersion: ray.io/v1, kind: "+
			kind+", name: rl}]}, spec: {nodeName: n1, "+spec(4)+"}, status: {phase: Running}}")
	}
	for name, tc := range map[string]struct {
		kind, strategy string
		gpus           int
		want           []string
	}{
		"unchanged":             {"RayCluster", "", 4, nil},
		"changed":               {"RayCluster", "", 6, []string{"warn kuberay/stale-pods spec.headGroupSpec.template"}},
		"recreated":             {"RayCluster", "Recreate", 6, nil},
		"an unchanged service":  {"RayService", "", 4, nil},
		"room for two clusters": {"RayService", "", 2, nil},
		"room for one":          {"RayService", "", 6, []string{"warn kuberay/second-cluster spec.rayClusterConfig"}},
		"no upgrade":            {"RayService", "None", 6, []string{"warn kuberay/stale-pods spec.rayClusterConfig.headGroupSpec.template"}},
	} {
		t.Run(name, func(t *testing.T) {
			ruletest.Expect(t, ruletest.Case{Input: ray(tc.kind, tc.strategy, tc.gpus), Cluster: running(tc.kind, 4)}.Run(t), tc.want...)
		})
	}
	ruletest.Expect(t, ruletest.Case{Cluster: running("RayCluster", 4)}.Stored(t))
	ruletest.Expect(t, ruletest.Case{Cluster: running("RayCluster", 6)}.Stored(t), "warn kuberay/stale-pods")
}
